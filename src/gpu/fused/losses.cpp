#include "core/fused/losses.h"

#include "gpu/fused/families.h"
#include "gpu/gpu_backend.h"

namespace rushlight::gpu {
namespace {

RUSHLIGHT_SHARED_STRUCT(LossArguments, i64 starts[4]; i64 items; i64 count; i64 inner; i64 ignored;
                        i64 grad_step; i64 scale[2];);

// A thread per sample. The tallies add up to the samples that count, or to a negative number if a
// class is out of range.
std::string write_pick(const Recipe& /*recipe*/) {
  return join({LossArguments::source, R"(
KERNEL void run(GLOBAL char* losses, GLOBAL char* logs, GLOBAL char* classes, GLOBAL char* tallies,
                const LossArguments args) {
  if (ITEM >= args.items) return;
  const i64 sample = ITEM, row = ITEM / (Position)args.inner;
  const i64 wanted = AT(i64, classes, args.starts[2] + sample * 8);
  const bool counts = wanted != args.ignored, within = wanted >= 0 && wanted < args.count;
  const i64 at = (row * (args.count - 1) + wanted) * args.inner + sample;
  T loss = 0;
  if (counts && within) loss = -AT(T, logs, args.starts[1] + at * sizeof(T));
  AT(T, losses, args.starts[0] + sample * sizeof(T)) = loss;
  AT(i64, tallies, args.starts[3] + sample * 8) = !counts ? 0 : within ? 1 : -args.items;
}
)"});
}

// A thread per element of the gradient.
std::string write_spread(const Recipe& recipe) {
  return join({LossArguments::source, kNumberSource, "#define THROUGH_SOFTMAX ", recipe.variant, R"(
KERNEL void run(GLOBAL char* out, GLOBAL char* logs, GLOBAL char* classes, GLOBAL char* grads,
                const LossArguments args) {
  if (ITEM >= args.items) return;
  const Position inner = THROUGH_SOFTMAX ? 1 : args.inner;
  const Position line = ITEM / inner, row = line / (Position)args.count;
  const i64 sample = row * inner + (ITEM - line * inner), at = (i64)ITEM * sizeof(T);
  const i64 wanted = AT(i64, classes, args.starts[2] + sample * 8);
  const T grad = AT(T, grads, args.starts[3] + sample * args.grad_step);
  const T factor = wanted == args.ignored ? 0 : grad * number(args.scale);
  T value = wanted == (i64)(line - row * (Position)args.count) ? -factor : 0;
#if THROUGH_SOFTMAX
  if (factor != 0) value += exp(AT(T, logs, args.starts[1] + at)) * factor;
#endif
  AT(T, out, args.starts[0] + at) = value;
}
)"});
}

// Runs a thread for each element of the first tensor.
void launch(Recipe recipe, const std::array<Tensor, 4>& tensors, const ClassTargets& targets,
            double scale = 1) {
  const int64_t items = tensors[0].numel();
  const int64_t grad_step = tensors[3].numel() > 1 ? tensors[3].element_size() : 0;
  LossArguments arguments{{}, items, targets.count, targets.inner, targets.ignored, grad_step, {}};
  store_number(arguments.scale, scale, recipe.compute);
  Buffers buffers{};
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) continue;
    buffers[i] = place_of(tensors[i]).buffer;
    arguments.starts[i] = place_of(tensors[i]).offset;
  }
  recipe.wide = needs_wide(items);
  gpu_of(tensors[0]).launch(recipe, ceil_div(items, kGroupSize), buffers, arguments);
}

class GpuLosses final : public LossKernels {
 public:
  [[nodiscard]] std::optional<int64_t> pick(const Tensor& losses, const Tensor& logs,
                                            const ClassTargets& targets) const override {
    GpuBackend& backend = gpu_of(losses);
    const Tensor tallies = backend.scratch(losses.numel(), int64);
    launch({write_pick, logs.dtype()}, {losses, logs, targets.classes, tallies}, targets);
    const Tensor total = backend.scratch(IntList(), int64);
    backend.reduce(Reduction::Sum, total, tallies, DimSet::all(), 1);
    const auto counted = backend.read(total).to<int64_t>();
    return counted >= 0 ? std::optional(counted) : std::nullopt;
  }

  void spread(const Tensor& input_grad, const Tensor& grad, double scale, const Tensor& logs,
              const ClassTargets& targets) const override {
    Recipe recipe{write_spread, grad.dtype()};
    recipe.variant = logs.defined() ? 1 : 0;
    launch(recipe, {input_grad, logs, targets.classes, grad}, targets, scale);
  }
};

}  // namespace

const LossKernels& loss_kernels() {
  static const GpuLosses kernels;
  return kernels;
}

}  // namespace rushlight::gpu
