// Norms. A team of threads in one group shares each row, or each segment of a set.
#include "core/fused/norms.h"

#include <algorithm>
#include <bit>

#include "gpu/fused/channels.h"
#include "gpu/fused/dense_launch.h"
#include "gpu/fused/families.h"

namespace rushlight::gpu {
namespace {

constexpr int64_t kSmallestTeam = 8;
constexpr int64_t kElementsPerThread = 8;

// TEAM_SUM gives every member the sum of their values. Members are `spacing` threads apart, and a
// team has a multiple of eight.
constexpr std::string_view kTeams = R"c(
#define TEAM_SUM(value)                                                             \
  own[THREAD] = value;                                                              \
  BARRIER;                                                                          \
  if (member < 8) {                                                                 \
    T part = 0;                                                                     \
    for (u32 m = 0; m < team; m += 8) part += own[THREAD + m * spacing];            \
    eighths[THREAD] = part;                                                         \
  }                                                                                 \
  BARRIER;                                                                          \
  value = 0;                                                                        \
  for (u32 m = 0; m < 8; ++m) value += eighths[THREAD - member * spacing + m * spacing];
)c";

RUSHLIGHT_SHARED_STRUCT(RowArguments, i64 starts[5]; i64 eps[2]; i64 rows; i64 width; i64 team;
                        i64 centred;);

enum RowKernel : uint8_t { kNormalise, kInputGrad };

// `other` is the bias, or in backward the gradient. Backward may lack either of its results.
std::string write_rows(const Recipe& recipe) {
  return join({RowArguments::source, kNumberSource, kDenseSource, kTeams, "#define VARIANT ",
               recipe.variant, R"c(
#define EACH_COLUMN for (Position i = member; i < width; i += team)
KERNEL void run(GLOBAL char* input, GLOBAL char* out, GLOBAL char* weight, GLOBAL char* other,
                GLOBAL char* statistics, const RowArguments args) {
  SHARED T own[GROUP_SIZE];
  SHARED T eighths[GROUP_SIZE];
  const u32 team = args.team, member = THREAD % team, spacing = 1;
  const Position row = (Position)GROUP * (GROUP_SIZE / team) + THREAD / team;
  const Position width = row < args.rows ? args.width : 0, first = row * width;
  GLOBAL T* x = DATA(input, 0) + first;
  T centre = 0, squares = 0;
  if (args.centred) EACH_COLUMN centre += x[i];
  TEAM_SUM(centre)
  centre /= (T)args.width;
  T drift = 0;  // the deviations' own mean shows how the first sum was rounded
  if (args.centred) EACH_COLUMN drift += x[i] - centre;
  TEAM_SUM(drift)
  centre += drift / (T)args.width;
  EACH_COLUMN squares += (x[i] - centre) * (x[i] - centre);
  TEAM_SUM(squares)
  const T scale = 1 / sqrt(squares / (T)args.width + number(args.eps));
#define STANDARD ((x[i] - centre) * scale)
#define WEIGHTED(value) (HAS(2) ? (value) * DATA(weight, 2)[i] : (value))
#if VARIANT == 0
  EACH_COLUMN DATA(out, 1)[first + i] = WEIGHTED(STANDARD) + (HAS(3) ? DATA(other, 3)[i] : 0);
#else
  GLOBAL T* grad = DATA(other, 3) + first;
  T shift = 0, slope = 0;
  EACH_COLUMN {
    const T g = WEIGHTED(grad[i]);
    if (args.centred) shift += g;
    slope += g * STANDARD;
  }
  TEAM_SUM(shift)
  TEAM_SUM(slope)
  shift /= (T)args.width;
  slope /= (T)args.width;
  if (HAS(1))
    EACH_COLUMN DATA(out, 1)[first + i] = (WEIGHTED(grad[i]) - shift - STANDARD * slope) * scale;
  if (HAS(4) && member == 0 && width > 0) {
    DATA(statistics, 4)[2 * row] = centre;
    DATA(statistics, 4)[2 * row + 1] = scale;
  }
#endif
}
)c"});
}

RUSHLIGHT_SHARED_STRUCT(SetArguments, i64 starts[4]; i64 outer; i64 count; i64 inner; i64 team;
                        i64 segment; i64 blocks;);

enum SumKernel : uint8_t { kSquares, kGradient, kRowGradient };

// Writes a pair of sums for each segment of each set, as [segments, 2, sets]; or for squares, just
// one. kRowGradient takes columns as the sets, and has a centre and a scale for each row.
std::string write_sums(const Recipe& recipe) {
  return join({SetArguments::source, kDenseSource, kTeams, conversions(recipe), "#define VARIANT ",
               recipe.variant, R"c(
KERNEL void run(GLOBAL char* out, GLOBAL char* input, GLOBAL char* grad, GLOBAL char* centres,
                const SetArguments args) {
  SHARED T own[GROUP_SIZE];
  SHARED T eighths[GROUP_SIZE];
  const Position inner = args.inner, count = args.count;
  const u32 team = args.team, teams = GROUP_SIZE / team, spacing = inner > 1 ? 1 : teams;
  const u32 member = THREAD / spacing % team;
  const Position segment = (Position)GROUP / (Position)args.blocks;
  const Position set = ((Position)GROUP - segment * (Position)args.blocks) * teams +
                       (inner > 1 ? THREAD / team : THREAD % teams);
  Position end = (segment + 1) * args.segment;
  if (end > args.outer * inner) end = args.outer * inner;
  if (set >= count) end = 0;
  T first = 0, second = 0;
  for (Position i = segment * args.segment + member; i < end; i += team) {
    const Position row = i / inner, at = (row * count + set) * inner + (i - row * inner);
#if VARIANT == 2
    const T g = DATA(grad, 2)[at];
    first += g * (DATA(input, 1)[at] - DATA(centres, 3)[2 * row]) * DATA(centres, 3)[2 * row + 1];
    second += g;
#else
    const T deviation = loaded(STORED(input, 1)[at]) - DATA(centres, 3)[set];
    const T g = VARIANT == 0 ? deviation : loaded(STORED(grad, 2)[at]);
    first += g;
    second += g * deviation;
#endif
  }
  TEAM_SUM(second)
#if VARIANT == 0
  if (member == 0 && set < count) DATA(out, 0)[segment * count + set] = second;
#else
  TEAM_SUM(first)
  if (member == 0 && set < count) {
    DATA(out, 0)[2 * segment * count + set] = first;
    DATA(out, 0)[(2 * segment + 1) * count + set] = second;
  }
#endif
}
)c"});
}

std::string write_combine(const Recipe& recipe) {
  return join({SetArguments::source, kDenseSource, conversions(recipe), R"c(
KERNEL void run(GLOBAL char* out, GLOBAL char* input, GLOBAL char* grad, GLOBAL char* table,
                const SetArguments args) {
  const Position count = args.count;
  if (ITEM >= args.outer * args.count * args.inner) return;
  GLOBAL T* c = DATA(table, 3) + ITEM / (Position)args.inner % count;
  const T y = (loaded(STORED(input, 1)[ITEM]) - c[0]) * c[count] + c[2 * count];
  STORED(out, 0)[ITEM] = stored(HAS(2) ? y + loaded(STORED(grad, 2)[ITEM]) * c[3 * count] : y);
}
)c"});
}

int64_t team_for(int64_t elements) {
  const auto wanted = static_cast<uint64_t>(ceil_div(elements, kElementsPerThread));
  return std::clamp(static_cast<int64_t>(std::bit_ceil(wanted)), kSmallestTeam, kGroupSize);
}

void launch_rows(RowKernel kernel, const Tensor& out, const Tensor& input, const Tensor& weight,
                 const Tensor& other, const RowNorm& norm, const Tensor& statistics = {}) {
  RowArguments arguments{{},
                         {},
                         input.numel() / norm.length,
                         norm.length,
                         team_for(norm.length),
                         norm.centred ? 1 : 0};
  store_number(arguments.eps, norm.eps, input.dtype());
  launch_dense({write_rows, input.dtype()}, kernel, 2 * input.numel(),
               ceil_div(arguments.rows, kGroupSize / arguments.team),
               {&input, &out, &weight, &other, &statistics}, arguments);
}

Tensor segment_sums(SumKernel kernel, const Tensor& input, const Tensor& grad,
                    const Tensor& centres, const Sets& sets) {
  constexpr int64_t kSegmentPerThread = 32;
  const int64_t team = sets.inner == 1 ? kSmallestTeam : team_for(sets.set_size());
  const int64_t segment = team * kSegmentPerThread;
  const int64_t segments = ceil_div(sets.set_size(), segment);
  const int64_t blocks = ceil_div(sets.count, kGroupSize / team);
  Tensor sums =
      gpu_of(input).scratch({segments, kernel == kSquares ? 1 : 2, sets.count}, centres.dtype());
  launch_dense(recipe_for(write_sums, input.dtype()), kernel, 2 * input.numel(), segments * blocks,
               {&sums, &input, &grad, &centres},
               SetArguments{{}, sets.outer, sets.count, sets.inner, team, segment, blocks});
  return sums;
}

class GpuNorms final : public NormKernels {
 public:
  void normalise_rows(const Tensor& out, const Tensor& input, const Tensor& weight,
                      const Tensor& bias, const RowNorm& norm) const override {
    launch_rows(kNormalise, out, input, weight, bias, norm);
  }

  Tensor rows_backward(const Tensor& input_grad, const Tensor& grad, const Tensor& input,
                       const Tensor& weight, const RowNorm& norm,
                       bool with_parameters) const override {
    const int64_t rows = input.numel() / norm.length;
    const Tensor statistics =
        with_parameters ? gpu_of(input).scratch({rows, 2}, input.dtype()) : Tensor();
    launch_rows(kInputGrad, input_grad, input, weight, grad, norm, statistics);
    if (!with_parameters) return {};
    return segment_sums(kRowGradient, input, grad, statistics, {rows, norm.length, 1});
  }

  [[nodiscard]] bool takes_halves() const override { return true; }

  [[nodiscard]] bool prepare(const Tensor& coefficients, const Tensor& means,
                             const Tensor& variances, const Tensor& weight, const Tensor& bias,
                             double eps) const override {
    const IntList shape = coefficients.shape();
    launch_channels(kForward, shape.after(1).numel(),
                    {coefficients, means, variances, weight, bias}, {shape[3], shape[2] * shape[3]},
                    {eps, 0, 0});
    return true;
  }

  [[nodiscard]] bool prepare_backward(const Tensor& coefficients, const Tensor& sums,
                                      const Tensor& means, const Tensor& variances,
                                      const Tensor& weight, double eps,
                                      int64_t set_size) const override {
    launch_channels(kBackward, means.numel(), {coefficients, means, variances, weight, sums},
                    {1, means.numel()}, {eps, static_cast<double>(-set_size), 0});
    return true;
  }

  [[nodiscard]] bool track(TensorList running, TensorList fresh, double keep,
                           std::array<double, 2> shares) const override {
    launch_channels(kTrack, fresh[0].numel(), {running[0], fresh[0], fresh[1], {}, running[1]},
                    {1, 1}, {keep, shares[0], shares[1]});
    return true;
  }

  void moments(const Tensor& out, const Tensor& input, const Sets& sets) const override {
    const auto row_of_out = [&](int64_t row) {
      return alias(out, {{sets.count}, {1}, out.storage_offset() + (row * sets.count)});
    };
    Geometry geometry = contiguous_geometry({sets.outer, sets.count, sets.inner});
    geometry.offset = input.storage_offset();
    DimSet within_set = DimSet::only(0);
    within_set.add(2);
    GpuBackend& gpu = gpu_of(input);
    gpu.reduce(Reduction::Sum, row_of_out(0), alias(input, std::move(geometry)), within_set,
               sets.set_size());
    gpu.reduce(Reduction::Sum, row_of_out(1), segment_sums(kSquares, input, {}, out, sets),
               DimSet::only(0), sets.set_size());
  }

  void gradient_sums(const Tensor& out, const Tensor& grad, const Tensor& input,
                     const Tensor& centres, const Sets& sets) const override {
    gpu_of(input).reduce(Reduction::Sum, out, segment_sums(kGradient, input, grad, centres, sets),
                         DimSet::only(0), 1);
  }

  void combine(const Tensor& out, const Tensor& input, const Tensor& grad,
               const Tensor& coefficients, const Sets& sets) const override {
    launch_dense(recipe_for(write_combine, input.dtype()), 0,
                 std::max(input.numel(), coefficients.numel()), ceil_div(input.numel(), kGroupSize),
                 {&out, &input, &grad, &coefficients},
                 SetArguments{{}, sets.outer, sets.count, sets.inner, 0, 0, 0});
  }
};

}  // namespace

const NormKernels& norm_kernels() {
  static const GpuNorms kernels;
  return kernels;
}

}  // namespace rushlight::gpu
