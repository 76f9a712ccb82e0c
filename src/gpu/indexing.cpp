// Gather, scatter and the offsets that drive them; see Note [Offsets].
#include <numeric>

#include "core/determinism.h"
#include "gpu/gpu_backend.h"
#include "scalar/formulas.h"

namespace rushlight::gpu {
namespace {

RUSHLIGHT_SHARED_STRUCT(IndexArguments, Walk walk; i64 size; i64 stride;);

// The status is a flag and an index. Any of several bad indices may be the one that stays.
std::string write_index_offsets(const Recipe& /*recipe*/) {
  return join({IndexArguments::source, R"(
KERNEL void run(GLOBAL char* out, GLOBAL char* indices, GLOBAL char* status, GLOBAL char* unused,
                const IndexArguments args) {
  if (ITEM >= args.walk.count) return;
  Offset offsets[4];
  locate(&args.walk, ITEM, offsets);
  const i64 index = AT(Stored1, indices, args.walk.starts[1] + offsets[1]);
  if (index < -args.size || index >= args.size) {
    AT(i64, status, 0) = 1;
    AT(i64, status, 8) = index;
    return;
  }
  AT(i64, out, args.walk.starts[0] + offsets[0]) = (index < 0 ? index + args.size : index) * args.stride;
}
)"});
}

constexpr int64_t kFlagsPerThread = 16;
RUSHLIGHT_SHARED_STRUCT(MaskArguments, i64 start; i64 count; i64 lists; i64 scale;);

// It runs twice: to count each group's true flags, and then, told where each group's list starts,
// to list their positions.
std::string write_mask_positions(const Recipe& /*recipe*/) {
  return join({MaskArguments::source, "#define RUN ", kFlagsPerThread, R"(
KERNEL void run(GLOBAL char* out, GLOBAL char* mask, GLOBAL char* tallies, GLOBAL char* unused,
                const MaskArguments args) {
  SHARED u32 found[GROUP_SIZE];
  const u32 thread = THREAD;
  const i64 first = ((i64)GROUP * GROUP_SIZE + thread) * RUN;
  u32 flags = 0, own = 0;
  for (int i = 0; i < RUN && first + i < args.count; ++i) {
    const u32 flag = mask[args.start + first + i] != 0;
    flags |= flag << i;
    own += flag;
  }
  u32 so_far = own;
  for (u32 reach = 1; reach < GROUP_SIZE; reach *= 2) {
    found[thread] = so_far;
    BARRIER;
    if (thread >= reach) so_far += found[thread - reach];
    BARRIER;
  }
  if (!args.lists) {
    if (thread == GROUP_SIZE - 1) AT(i64, tallies, (i64)GROUP * 8) = so_far;
    return;
  }
  i64 next = AT(i64, tallies, (i64)GROUP * 8) + so_far - own;
  for (int i = 0; i < RUN; ++i) {
    if ((flags >> i) & 1) AT(i64, out, 8 * next++) = (first + i) * args.scale;
  }
}
)"});
}

// The row-major positions of the true flags, times `scale`.
Tensor true_positions(GpuBackend& backend, const Tensor& flags, int64_t scale) {
  const Recipe recipe{write_mask_positions, int64};
  const int64_t groups = ceil_div(flags.numel(), kGroupSize * kFlagsPerThread);
  const Tensor tallies = backend.scratch(groups, int64);
  Buffers buffers{Buffer{}, place_of(flags).buffer, place_of(tallies).buffer};
  MaskArguments arguments{place_of(flags).offset, flags.numel(), 0, scale};
  backend.launch(recipe, groups, buffers, arguments);

  // The result's size must come to the host anyway, and there is one tally per 4,096 flags.
  const Tensor host = allocate("index", cpu_backend(), groups, int64);
  backend.copy(host, tallies);
  const std::span counts(host.data_ptr<int64_t>(), groups);
  Tensor positions = backend.scratch(std::reduce(counts.begin(), counts.end()), int64);
  if (positions.numel() == 0) return positions;
  std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), int64_t{0});
  backend.copy(tallies, host);
  buffers[0] = place_of(positions).buffer;
  arguments.lists = 1;
  backend.launch(recipe, groups, buffers, arguments);
  return positions;
}

RUSHLIGHT_SHARED_STRUCT(TransferArguments, Walk walk;);

// The variants of the kernel. Those below them are the Reductions by which a scatter combines.
constexpr uint16_t kGather = kReductionCount;
constexpr uint16_t kScatter = kGather + 1;

// Offsets may repeat, so combining is atomic. It swaps the whole word around a part.
constexpr std::string_view kAtomicAdd = R"(
FUNCTION void add_part(GLOBAL char* frame, i64 at, Part value) {
#if defined(NATIVE_FLOAT_ADD) && PART_IS_NATIVE
  NATIVE_FLOAT_ADD(&AT(Part, frame, at), value);
#else
  const int slot = at % sizeof(Word) / sizeof(Part);
  GLOBAL Word* word = &AT(Word, frame, at - at % sizeof(Word));
  union { Word word; Part parts[sizeof(Word) / sizeof(Part)]; } both;
  Word seen = *word, expected;
  do {
    both.word = expected = seen;
    both.parts[slot] = sum_of(both.parts[slot], value);
    seen = SWAP(word, expected, both.word);
  } while (seen != expected);
#endif
}

#define MOVE(at)                                                       \
  for (int i = 0; i < sizeof(Stored0); i += sizeof(Part))              \
    add_part(frame, at + i, AT(Part, plain, here + i));
)";

// The parts of a complex number add up separately.
DType atomic_part(DType dtype, uint16_t variant) {
  return variant == static_cast<uint16_t>(Reduction::Product) ? dtype : real_dtype(dtype);
}

std::string accumulation(const Recipe& recipe) {
  const auto op = static_cast<Reduction>(recipe.variant);
  const DType part = atomic_part(recipe.stored[0], recipe.variant);
  const DType compute = recipe.compute;
  const bool wide = element_size(part) == 8;
  return join({combination(op, compute), "typedef ", type_name(part), " Part;\ntypedef ",
               wide ? "u64" : "u32", " Word;\n#define SWAP ", wide ? "swap64" : "swap32",
               "\n#define PART_IS_NATIVE ",
               op == Reduction::Sum && (part == float32 || part == float64) ? 1 : 0,
               "\nFUNCTION Part sum_of(Part a, Part b) { const T x = combined(",
               cast(compute, part, "a"), ", ", cast(compute, part, "b"), "); return ",
               cast(part, compute, "x"), "; }", kAtomicAdd});
}

std::string write_transfer(const Recipe& recipe) {
  const std::string move = recipe.variant == kGather
                               ? "#define MOVE(at) AT(Pack0, plain, here) = AT(Pack0, frame, at);"
                               : "#define MOVE(at) AT(Pack0, frame, at) = AT(Pack0, plain, here);";
  return join(
      {TransferArguments::source, recipe.variant < kGather ? accumulation(recipe) : move, R"(
KERNEL void run(GLOBAL char* plain, GLOBAL char* frame, GLOBAL char* shifts, GLOBAL char* unused,
                const TransferArguments args) {
  if (ITEM >= args.walk.count) return;
  Offset offsets[4];
  locate(&args.walk, ITEM, offsets);
  const i64 here = args.walk.starts[0] + offsets[0];
  const i64 shift = AT(i64, shifts, args.walk.starts[2] + offsets[2]) * (i64)sizeof(Stored0);
  MOVE(args.walk.starts[1] + offsets[1] + shift)
}
)"});
}

// `plain` is gather's output or scatter's values.
void launch_transfer(GpuBackend& backend, uint16_t variant, const Tensor& plain,
                     const Tensor& frame, const Tensor& offsets) {
  if (frame.numel() == 0) return;
  const DType dtype = variant < kGather ? plain.dtype() : carrier_of(plain.dtype());
  Recipe recipe{write_transfer, compute_dtype(atomic_part(dtype, variant)), {dtype}};
  recipe.variant = variant;
  Operands operands(frame.shape());
  operands.set(0, plain);
  operands.set(1, frame);
  operands.set(2, offsets);
  operands.plan.simplify();
  backend.launch_over(recipe, operands, TransferArguments{});
}

// Threads reach a repeated offset in any order, and the CPU in the order of the index.
void scatter_on_host(const Tensor& frame, const Tensor& offsets, const Tensor& values,
                     std::optional<Reduction> combine) {
  const auto fetched = [](const Tensor& tensor) {
    const Tensor own = unexpanded(tensor);
    Tensor copy = allocate("scatter", cpu_backend(), own.shape(), own.dtype());
    backend_of(own).copy(copy, own);
    return copy;
  };
  const Tensor memory =
      alias(frame, {{frame.untyped_storage().nbytes() / frame.element_size()}, {1}});
  const Tensor copy = fetched(memory);
  cpu_backend().scatter(alias(copy, Geometry(frame.geometry())), fetched(offsets), fetched(values),
                        combine);
  backend_of(memory).copy(memory, copy);
}

}  // namespace

std::optional<int64_t> GpuBackend::index_offsets(const Tensor& offsets, const Tensor& index,
                                                 int64_t size, int64_t stride) {
  if (index.numel() == 0) return {};
  const Tensor status = scratch(2, int64);
  copy(status, 0);
  Operands operands(offsets.shape());
  operands.set(0, offsets);
  operands.set(1, index);
  operands.buffers[2] = place_of(status).buffer;
  operands.plan.simplify();
  launch_over({write_index_offsets, int64, {int64, index.dtype()}}, operands,
              IndexArguments{{}, size, stride});
  const Tensor report = rushlight::allocate("index", cpu_backend(), 2, int64);
  copy(report, status);
  const auto* words = report.data_ptr<int64_t>();
  return words[0] != 0 ? std::optional(words[1]) : std::nullopt;
}

Tensor GpuBackend::mask_offsets(const Tensor& mask, IntList strides) {
  if (mask.numel() == 0) return scratch(int64_t{0}, int64);
  const Tensor flags = contiguous_as(mask, bool_);
  LoopPlan plan(mask.shape());
  plan.set_operand(0, {mask.geometry().sizes, strides.copy()}, 1);
  plan.simplify(1);
  if (plan.count_from(1) == 1) return true_positions(*this, flags, plan.axes[0].steps[0]);

  const Tensor rest = true_positions(*this, flags, 1);
  const Tensor index = scratch(rest.shape(), int64);
  Tensor offsets = scratch(rest.shape(), int64);
  copy(offsets, 0);
  const auto compute = [this](FormulaId formula, const Tensor& out,
                              std::initializer_list<Operand> inputs) {
    map(formula, int64, out, inputs);
  };
  for (const Axis& axis : plan.axes) {
    compute(scalar::id<scalar::Remainder>, index, {rest, axis.size});
    compute(scalar::id<scalar::AddScaled>, offsets, {offsets, index, axis.steps[0]});
    compute(scalar::id<scalar::TruncDiv>, rest, {rest, axis.size});
  }
  return offsets;
}

void GpuBackend::gather(const Tensor& out, const Tensor& frame, const Tensor& offsets) {
  launch_transfer(*this, kGather, out, frame, offsets);
}

void GpuBackend::scatter(const Tensor& frame, const Tensor& offsets, const Tensor& values,
                         std::optional<Reduction> combine) {
  if (Determinism::is_required && frame.numel() > 0)
    return scatter_on_host(frame, offsets, values, combine);
  if (combine == Reduction::Product && frame.dtype() == complex128)
    fail<NotImplementedError>(
        "scatter: ", device_,
        " cannot multiply complex128 numbers atomically; use complex64, or the CPU");
  launch_transfer(*this, combine ? static_cast<uint16_t>(*combine) : kScatter, values, frame,
                  offsets);
}

}  // namespace rushlight::gpu
