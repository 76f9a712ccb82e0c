#include "gpu/fused/attention_kernels.h"

#include "gpu/fused/dense_launch.h"
#include "gpu/philox.h"

namespace rushlight::gpu {
namespace {

constexpr int64_t kThreadsPerRow = 16;
constexpr int64_t kRowsPerGroup = kGroupSize / kThreadsPerRow;

RUSHLIGHT_SHARED_STRUCT(RowsLayout, i64 sizes[4]; i64 to[3]; i64 from[3]; i64 groups;);
RUSHLIGHT_SHARED_STRUCT(RowsArguments, i64 starts[12]; RowsLayout copies[4];);

// Bit i of the variant says that source i is a T.
std::string write_row_copy(const Recipe& recipe) {
  return join({RowsLayout::source, RowsArguments::source, kDenseSource, conversions(recipe),
               "#define TEAM ", kThreadsPerRow, "\n#define WIDE_SOURCES ", recipe.variant, R"c(
#define PLACE(strides) \
  (row / rows / heads * strides[0] + row / rows % heads * strides[1] + row % rows * strides[2])
#define COPY(k)                                                                                  \
  if (group >= 0 && group < args.copies[k].groups) {                                             \
    const Position heads = args.copies[k].sizes[1], rows = args.copies[k].sizes[2];              \
    const Position row = group * (GROUP_SIZE / TEAM) + THREAD / TEAM;                            \
    const i64 length = row < args.copies[k].sizes[0] * heads * rows ? args.copies[k].sizes[3] : 0; \
    const i64 to = PLACE(args.copies[k].to), from = PLACE(args.copies[k].from);                  \
    for (i64 i = THREAD % TEAM; i < length; i += TEAM) {                                         \
      const T x = (WIDE_SOURCES >> k) & 1 ? DATA(from##k, 3 * k + 1)[from + i]                   \
                                          : loaded(STORED(from##k, 3 * k + 1)[from + i]);        \
      const bool is_bad = HAS(3 * k + 2) && !isfinite(x);                                        \
      has_bad = has_bad || is_bad;                                                               \
      STORED(to##k, 3 * k)[to + i] = stored(is_bad ? 0 : x);                                     \
    }                                                                                            \
    reports = HAS(3 * k + 2) && length > 0;                                                      \
    report = bad##k + args.starts[3 * k + 2] + row;                                              \
  }                                                                                              \
  group -= args.copies[k].groups;
#define BUFFERS(k) GLOBAL char* to##k, GLOBAL char* from##k, GLOBAL char* bad##k

KERNEL void run(BUFFERS(0), BUFFERS(1), BUFFERS(2), BUFFERS(3), const RowsArguments args) {
  SHARED u32 found[GROUP_SIZE];
  i64 group = GROUP;
  bool has_bad = false, reports = false;
  GLOBAL char* report = 0;
  COPY(0) COPY(1) COPY(2) COPY(3)
  found[THREAD] = has_bad;
  BARRIER;
  if (!reports || THREAD % TEAM != 0) return;
  for (u32 other = 1; other < TEAM; ++other) has_bad = has_bad || found[THREAD + other];
  *report = has_bad;
}
)c"});
}

RUSHLIGHT_SHARED_STRUCT(WeighArguments, i64 starts[13]; i64 depth; i64 raw_keys[3];
                        i64 raw_queries[3]; i64 width; i64 values[3]; i64 first_matrix;
                        i64 first_row; i64 rows; i64 all_rows; i64 length; i64 heads; i64 group;
                        i64 queries; i64 keys; i64 bias[3]; i64 kept[3]; i64 team; i64 is_causal;
                        i64 draws; u64 seed; u64 first_block; i64 chance[2]; i64 scale[2];
                        i64 gain[2];);

// A team takes each row. A row that sees nothing has weights of zero. The products saw zeros in
// place of all that is not finite, so what a row may see of that is brought in here. In backward,
// it spoils the row only if the row's gradient is not zero.
std::string write_weigh(const Recipe& recipe) {
  return join({WeighArguments::source, kNumberSource, kDenseSource, conversions(recipe), kPhilox,
               kFoldSource, "#define HIDING ", static_cast<int64_t>(Attention::kHiding),
               "\n#define BACKWARD ", recipe.variant, R"c(
#define LARGER(a, b) ((b) > (a) || (b) != (b) ? (b) : (a))
#define EACH(end) for (i64 i = member; i < end; i += team)
#define PLACE(strides) \
  (head / args.heads * strides[0] + head % args.heads * strides[1] + query * strides[2])
#define BYTE(buffer, operand, i) AT(u8, buffer, args.starts[operand] + (i))
#define SCORE (DATA(scores, 0)[first + i] * number(args.scale) + (HAS(4) ? DATA(bias, 4)[biases + i] : 0))
#define SHARED_PLACE(strides) \
  (matrix / shared_heads * strides[0] + matrix % shared_heads * strides[1] + i * strides[2])
#define IS_VISIBLE (!HAS(4) || highest - DATA(bias, 4)[biases + i] < HIDING)
#define IS_KEPT \
  (args.draws ? drawn(args.seed, args.first_block, draw + i) < (float)number(args.chance) \
              : !HAS(5) || BYTE(kept, 5, flags + i))

FUNCTION float drawn(u64 seed, u64 first_block, i64 place) {
  u32 words[4];
  philox(seed, first_block + (place >> 2), 0, words);
  return UNIT(place & 2 ? (place & 1 ? words[3] : words[2]) : (place & 1 ? words[1] : words[0]));
}

KERNEL void run(GLOBAL char* scores, GLOBAL char* weights, GLOBAL char* weight_grads,
                GLOBAL char* score_grads, GLOBAL char* bias, GLOBAL char* kept,
                GLOBAL char* bad_queries, GLOBAL char* bad_keys, GLOBAL char* bad_values,
                GLOBAL char* values, GLOBAL char* result, GLOBAL char* raw_keys,
                GLOBAL char* raw_queries, const WeighArguments args) {
  SHARED T parts[GROUP_SIZE];
  const u32 thread = THREAD, team = args.team, member = thread % team;
  const i64 own = (i64)GROUP * (GROUP_SIZE / team) + thread / team;
  const i64 length = own < args.all_rows ? args.length : 0, first = own * args.length;
  const i64 matrix = args.first_matrix + own / args.rows, row = args.first_row + own % args.rows;
  const i64 head = matrix * args.group + row / args.queries, query = row % args.queries;
  const i64 seen = args.is_causal && query < length ? query + 1 : length;
  const i64 biases = PLACE(args.bias), flags = PLACE(args.kept), keys = matrix * args.keys;
  const i64 draw = (head * args.queries + query) * args.keys;

  const i64 shared_heads = args.heads / args.group;

  T highest = -INFINITE, overflows = 0;
  if (HAS(4)) EACH(seen) highest = fmax(highest, DATA(bias, 4)[biases + i]);
  FOLD(highest, fmax)
  const bool is_bad = HAS(6) && length > 0 && BYTE(bad_queries, 6, head * args.queries + query);
  if (HAS(6)) EACH(seen) {
    overflows += BYTE(bad_values, 8, keys + i) && IS_VISIBLE;
    if (!(is_bad || BYTE(bad_keys, 7, keys + i)) || !IS_VISIBLE) continue;
    T score = 0;
    for (i64 j = 0; j < args.depth; ++j) {
      score += loaded(STORED(raw_queries, 12)[PLACE(args.raw_queries) + j]) *
               loaded(STORED(raw_keys, 11)[SHARED_PLACE(args.raw_keys) + j]);
    }
    DATA(scores, 0)[first + i] = score;
  }
  FOLD(overflows, PLUS)

  T peak = -INFINITE, total = 0;
  EACH(seen) peak = LARGER(peak, SCORE);
  FOLD(peak, LARGER)
  const bool is_blind = peak == -INFINITE;
  EACH(seen) total += exp(SCORE - peak);
  FOLD(total, PLUS)
#if BACKWARD
  T along = 0, size = 0;
  EACH(seen) {
    const T grad = IS_KEPT ? DATA(weight_grads, 2)[first + i] * number(args.gain) : 0;
    along += exp(SCORE - peak) * grad;
    size += fabs(DATA(weight_grads, 2)[first + i]);
  }
  FOLD(along, PLUS)
  FOLD(size, PLUS)
  const bool is_void = is_blind || (HAS(6) && total != total && size == 0);
  if (overflows > 0 && size != 0) along = NOT_A_NUMBER;
#else
  const bool is_void = is_blind;
  for (i64 column = member; HAS(10) && length > 0 && column < args.width; column += team) {
    T left_out = 0;
    for (i64 i = 0; overflows > 0 && i < seen; ++i) {
      const T x = loaded(STORED(values, 9)[SHARED_PLACE(args.values) + column]);
      if (!isfinite(x) && IS_VISIBLE && IS_KEPT) left_out += x;
    }
    STORED(result, 10)[(head * args.queries + query) * args.width + column] = stored(left_out);
  }
#endif
  EACH(length) {
    const bool counts = i < seen && !is_void;
    const T weight = counts ? exp(SCORE - peak) / total : 0;
    const T factor = counts && IS_KEPT ? number(args.gain) : 0;
    STORED(weights, 1)[first + i] = stored(weight * factor);
#if BACKWARD
    const T slope = DATA(weight_grads, 2)[first + i] * factor - along / total;
    STORED(score_grads, 3)[first + i] = stored(counts ? weight * slope : 0);
#endif
  }
}
)c"});
}

void copy_leading_strides(i64 (&to)[3], const Tensor& tensor) {
  if (tensor.defined()) std::ranges::copy(tensor.stride().first(3), to);
}

}  // namespace

void copy_rows(std::span<const RowCopy> copies) {
  const DType dtype = copies[0].to.dtype();
  RowsArguments arguments{};
  std::array<const Tensor*, 12> operands{};
  uint16_t wide_sources = 0;
  int64_t groups = 0;
  for (size_t i = 0; i < copies.size(); ++i) {
    const RowCopy& copy = copies[i];
    RowsLayout& layout = arguments.copies[i];
    std::ranges::copy(copy.to.shape(), layout.sizes);
    copy_leading_strides(layout.to, copy.to);
    copy_leading_strides(layout.from, copy.from);
    groups += layout.groups = ceil_div(copy.to.shape().first(3).numel(), kRowsPerGroup);
    std::ranges::copy(std::array{&copy.to, &copy.from, &copy.is_bad}, &operands[3 * i]);
    if (copy.from.dtype() != dtype) wide_sources |= 1U << i;
  }
  launch_dense(recipe_for(write_row_copy, dtype), wide_sources, groups * kRowsPerGroup, groups,
               operands, arguments);
}

void weigh(const ScoreBlock& block, const Attention& attention, const BadRows& bad,
           const Tensor& result) {
  const IntList shape = block.scores.shape();
  const int64_t team = folding_team(shape[2]);
  const Draws draws = attention.draws.value_or(Draws{});
  WeighArguments arguments{.starts = {},
                           .depth = attention.key.size(3),
                           .raw_keys = {},
                           .raw_queries = {},
                           .width = attention.value.size(3),
                           .values = {},
                           .first_matrix = block.first_matrix,
                           .first_row = block.first_row,
                           .rows = shape[1],
                           .all_rows = shape[0] * shape[1],
                           .length = shape[2],
                           .heads = attention.query.size(1),
                           .group = attention.group,
                           .queries = attention.query.size(2),
                           .keys = attention.key.size(2),
                           .bias = {},
                           .kept = {},
                           .team = team,
                           .is_causal = attention.is_causal ? 1 : 0,
                           .draws = attention.draws ? 1 : 0,
                           .seed = draws.seed,
                           .first_block = draws.first,
                           .chance = {},
                           .scale = {},
                           .gain = {}};
  copy_leading_strides(arguments.raw_keys, attention.key);
  copy_leading_strides(arguments.raw_queries, attention.query);
  copy_leading_strides(arguments.values, attention.value);
  copy_leading_strides(arguments.bias, attention.bias);
  copy_leading_strides(arguments.kept, attention.kept);
  const DType compute = block.scores.dtype();
  store_number(arguments.chance, draws.chance, compute);
  store_number(arguments.scale, attention.scale, compute);
  store_number(arguments.gain, attention.gain, compute);
  launch_dense(recipe_for(write_weigh, block.weights.dtype()), block.score_grads.defined() ? 1 : 0,
               0, ceil_div(arguments.all_rows, kGroupSize / team),
               {&block.scores, &block.weights, &block.weight_grads, &block.score_grads,
                &attention.bias, &attention.kept, bad.data(), &bad[1], &bad[2], &attention.value,
                &result, &attention.key, &attention.query},
               arguments);
}

}  // namespace rushlight::gpu
