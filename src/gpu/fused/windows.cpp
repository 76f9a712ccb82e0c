// Unfolding images for a convolution, and folding them back, with a thread for each result.
#include "core/fused/windows.h"

#include "gpu/fused/dense_launch.h"
#include "gpu/fused/families.h"
#include "gpu/fused/window_axis.h"

namespace rushlight::gpu {
namespace {

RUSHLIGHT_SHARED_STRUCT(UnfoldArguments, i64 starts[2]; i64 count; i64 batch; i64 channels;
                        i64 strides[4]; WindowAxis y; WindowAxis x;);

enum Direction : uint8_t { kUnfold, kFold };

std::string write_windows(const Recipe& recipe) {
  return join({WindowAxis::source, UnfoldArguments::source, kDenseSource, conversions(recipe),
               "#define FOLDS ", recipe.variant, R"c(
FUNCTION Offset peel(Position* rest, i64 size) {
  const Position whole = *rest;
  *rest = whole / (Position)size;
  return whole - *rest * (Position)size;
}
#define PIXEL STORED(image, 1)[n * args.strides[0] + c * args.strides[1] + y * args.strides[2] + x * args.strides[3]]

KERNEL void run(GLOBAL char* columns, GLOBAL char* image, const UnfoldArguments args) {
  if (ITEM >= args.count) return;
  Position rest = ITEM;
#if FOLDS
  const Offset x = peel(&rest, args.x.input), y = peel(&rest, args.y.input);
  const Offset c = peel(&rest, args.channels), n = rest;
  T total = 0;
  for (Offset i = 0; i < args.y.size; ++i) {
    const Offset down = y + args.y.padding - i * args.y.dilation, row = down / (Offset)args.y.stride;
    if (down < 0 || row * args.y.stride != down || row >= args.y.output) continue;
    for (Offset j = 0; j < args.x.size; ++j) {
      const Offset across = x + args.x.padding - j * args.x.dilation;
      const Offset stop = across / (Offset)args.x.stride;
      if (across < 0 || stop * args.x.stride != across || stop >= args.x.output) continue;
      const i64 tap = (c * args.y.size + i) * args.x.size + j;
      total += DATA(columns, 0)[((tap * args.batch + n) * args.y.output + row) * args.x.output + stop];
    }
  }
  PIXEL = stored(total);
#else
  const Offset stop = peel(&rest, args.x.output), row = peel(&rest, args.y.output);
  const Offset n = peel(&rest, args.batch), j = peel(&rest, args.x.size), i = peel(&rest, args.y.size);
  const Offset c = rest;
  const i64 y = row * args.y.stride + i * args.y.dilation - args.y.padding;
  const i64 x = stop * args.x.stride + j * args.x.dilation - args.x.padding;
  Stored1 value = 0;
  if (y >= 0 && y < args.y.input && x >= 0 && x < args.x.input) value = PIXEL;
  STORED(columns, 0)[ITEM] = value;
#endif
}
)c"});
}

void launch(Direction direction, const Tensor& columns, const Tensor& image,
            const WindowKernels::Axes& axes) {
  const int64_t count = (direction == kFold ? image : columns).numel();
  UnfoldArguments arguments{
      {}, count, image.size(0), image.size(1), {}, window_axis(axes[0]), window_axis(axes[1])};
  std::ranges::copy(image.stride(), arguments.strides);
  int64_t reach = count + kGroupSize;
  for (const PoolAxis& axis : axes)
    reach = std::max({reach, axis.input + axis.padding, axis.size * axis.dilation, axis.stride});
  launch_dense(recipe_for(write_windows, image.dtype()), direction, reach,
               ceil_div(count, kGroupSize), {&columns, &image}, arguments);
}

class GpuWindows final : public WindowKernels {
 public:
  [[nodiscard]] int64_t most_unfolded(const Tensor& image) const override {
    return std::max<int64_t>(gpu_of(image).memory().limit() / 256, 1);
  }
  void unfold(const Tensor& columns, const Tensor& image, const Axes& axes) const override {
    launch(kUnfold, columns, image, axes);
  }
  void fold(const Tensor& image, const Tensor& columns, const Axes& axes) const override {
    launch(kFold, columns, image, axes);
  }
};

}  // namespace

const WindowKernels& window_kernels() {
  static const GpuWindows kernels;
  return kernels;
}

}  // namespace rushlight::gpu
