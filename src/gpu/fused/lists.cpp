#include "core/fused/lists.h"

#include "gpu/fused/families.h"
#include "gpu/fused/list_launch.h"

namespace rushlight::gpu {
namespace {

// The words are the length of a piece's rows, and where in the result's they start.
constexpr ListShape kJoining{.tensors = 1, .words = 2, .shared_tensors = 1, .shared_words = 1};
// The word is the first of the entry's totals.
constexpr ListShape kSquaring{.tensors = 1, .words = 1, .shared_tensors = 1, .shared_words = 0};
constexpr ListShape kScaling{.tensors = 1, .words = 0, .shared_tensors = 2, .shared_words = 0};

std::string write_join(const Recipe& /*recipe*/) {
  return list_source(kJoining, R"c(
  EACH_ELEMENT {
    const i64 row = (Position)i / (Position)OWN(0);
    ((GLOBAL Stored1*)shared0)[row * (*SHARED_WORDS(0) - OWN(0)) + OWN(1) + i] = ((GLOBAL Stored1*)own0)[i];
  }
)c");
}

std::string write_squares(const Recipe& recipe) {
  return conversions(recipe) + list_source(kSquaring, R"c(
  SHARED Widest parts[GROUP_SIZE];
  Widest total = 0;
  EACH_ELEMENT {
    const Widest x = loaded(((GLOBAL Stored1*)own0)[i]);
    total += x * x;
  }
  parts[THREAD] = total;
  BARRIER;
  if (THREAD < 16) {
    for (u32 other = 16; other < GROUP_SIZE; other += 16) total += parts[THREAD + other];
    parts[THREAD] = total;
  }
  BARRIER;
  if (THREAD != 0) return;
  for (u32 other = 1; other < 16; ++other) total += parts[other];
  ((GLOBAL Widest*)shared0)[OWN(0) + group] = total;
)c");
}

std::string write_scale(const Recipe& recipe) {
  return join(
      {conversions(recipe), "#define CHECKS ", recipe.variant, "\n", list_source(kScaling, R"c(
  const T factor = *(GLOBAL T*)shared0;
  EACH_ELEMENT {
    const Stored1 result = stored(loaded(((GLOBAL Stored1*)own0)[i]) * factor);
    ((GLOBAL Stored1*)own0)[i] = result;
    if (CHECKS && !isfinite(loaded(result))) *(GLOBAL T*)shared1 = 1;
  }
)c")});
}

class GpuLists final : public ListKernels {
 public:
  void join(const Tensor& out, TensorList pieces, int64_t rows) const override {
    const DType carrier = carrier_of(out.dtype());
    Recipe recipe{write_join, carrier, {carrier, carrier}};
    recipe.wide = needs_wide(out.numel());
    ListLaunch launch(gpu_of(out), recipe, kJoining, {out}, std::array{out.numel() / rows});
    int64_t start = 0;
    for (const Tensor& piece : pieces) {
      launch.add(piece.numel(), {piece}, {piece.numel() / rows, start});
      start += piece.numel() / rows;
    }
    launch.finish();
  }

  void sum_squares(const Tensor& total, TensorList tensors) const override {
    GpuBackend& backend = gpu_of(total);
    int64_t groups = 0;
    for (const Tensor& tensor : tensors) groups += ceil_div(tensor.numel(), kListBlock);
    const Tensor parts = backend.scratch(groups, backend.at_best(float64));
    ListLaunch launch(backend, recipe_for(write_squares, tensors[0].dtype()), kSquaring, {parts},
                      {});
    int64_t first = 0;
    for (const Tensor& tensor : tensors) {
      launch.add(tensor.numel(), {tensor}, {first});
      first += ceil_div(tensor.numel(), kListBlock);
    }
    launch.finish();
    backend.reduce(Reduction::Sum, total, parts, DimSet::all(), 1);
  }

  void scale(TensorList tensors, const Tensor& factor, const Tensor& overflowed) const override {
    Recipe recipe = recipe_for(write_scale, tensors[0].dtype());
    recipe.variant = overflowed.defined() ? 1 : 0;
    ListLaunch launch(gpu_of(factor), recipe, kScaling, {factor, overflowed}, {});
    for (const Tensor& tensor : tensors) launch.add(tensor.numel(), {tensor}, {}, true);
    launch.finish();
  }
};

}  // namespace

const ListKernels& list_kernels() {
  static const GpuLists kernels;
  return kernels;
}

}  // namespace rushlight::gpu
