// Pooling. A thread makes one element: forward from its window, and backward from the windows that
// cover it, so that no sum depends on the order in which threads run.
#include "core/fused/pooling.h"

#include <algorithm>

#include "gpu/fused/dense_launch.h"
#include "gpu/fused/families.h"
#include "gpu/fused/window_axis.h"

namespace rushlight::gpu {
namespace {

RUSHLIGHT_SHARED_STRUCT(PoolArguments, i64 starts[4]; WindowAxis axes[3]; i64 count; i64 divisor;
                        i64 counts_padding;);

enum Method : uint8_t { kMaximum, kAverage };

constexpr std::string_view kWindows = R"c(
typedef struct { Offset first, count, divisor; } Span;

FUNCTION Offset divided_up(Offset a, Offset b) { return (a + b - 1) / b; }
FUNCTION Offset least(Offset a, Offset b) { return a < b ? a : b; }

FUNCTION Span window_of(WindowAxis axis, Offset index, i64 counts_padding) {
  const Offset input = axis.input, output = axis.output, dilation = axis.dilation;
  Span span;
  if (axis.size == 0) {
    span.first = index * input / output;
    span.divisor = span.count = divided_up((index + 1) * input, output) - span.first;
    return span;
  }
  const Offset start = index * (Offset)axis.stride - (Offset)axis.padding;
  const Offset skipped = start < 0 ? divided_up(-start, dilation) : 0;
  span.first = start + skipped * dilation;
  span.count = least(axis.size, divided_up(input - start, dilation)) - skipped;
  span.divisor = counts_padding ? least(axis.size, input + axis.padding - start) : span.count;
  return span;
}

FUNCTION Span windows_over(WindowAxis axis, Offset index) {
  const Offset input = axis.input, output = axis.output, stride = axis.stride;
  Span span;
  if (axis.size == 0) {
    span.first = index * output / input;
    span.count = divided_up((index + 1) * output, input) - span.first;
    return span;
  }
  const Offset latest = index + axis.padding, earliest = latest - axis.dilation * (axis.size - 1);
  span.first = earliest > 0 ? divided_up(earliest, stride) : 0;
  span.count = least(output, latest / stride + 1) - span.first;
  return span;
}

#define SIDE(axis, side) ((Position)args.axes[axis].side)
#define PLANE(side) (SIDE(0, side) * SIDE(1, side) * SIDE(2, side))
#define LOCATE(side)                                                                    \
  if (ITEM >= args.count) return;                                                       \
  const Position plane = ITEM / PLANE(side), here = ITEM - plane * PLANE(side);         \
  const Offset column = here % SIDE(2, side), row = here / SIDE(2, side) % SIDE(1, side); \
  const Offset layer = here / SIDE(2, side) / SIDE(1, side);
#define EACH_PLACE                                                                      \
  for (Offset d = 0; d < depth.count; ++d)                                              \
    for (Offset h = 0; h < height.count; ++h)                                           \
      for (Offset w = 0; w < width.count; ++w)
#define WINDOW(axis, index) window_of(args.axes[axis], index, args.counts_padding)
#define INDICES ((GLOBAL i64*)(indices + args.starts[2]))
#define SIGNATURE \
  GLOBAL char* out, GLOBAL char* source, GLOBAL char* indices, GLOBAL char* unused, const PoolArguments args
)c";

std::string preamble(const Recipe& recipe) {
  return join({WindowAxis::source, PoolArguments::source, kDenseSource, kWindows,
               "#define MAXIMUM ", recipe.variant == kMaximum ? "1" : "0", "\n"});
}

std::string write_forward(const Recipe& recipe) {
  return preamble(recipe) + R"c(
KERNEL void run(SIGNATURE) {
  LOCATE(output)
  const Span depth = WINDOW(0, layer), height = WINDOW(1, row), width = WINDOW(2, column);
  GLOBAL T* x = DATA(source, 1) + plane * PLANE(input);
  T result = MAXIMUM ? -INFINITE : 0;
  Offset best = -1;
  EACH_PLACE {
    const Offset place = ((depth.first + d * SIDE(0, dilation)) * SIDE(1, input) +
                          height.first + h * SIDE(1, dilation)) * SIDE(2, input) +
                         width.first + w * SIDE(2, dilation);
    const T value = x[place];
    if (!MAXIMUM) {
      result += value;
    } else if (best < 0 || value > result || value != value) {
      result = value;
      best = place;
    }
  }
  if (!MAXIMUM)
    result /= (T)(args.divisor ? args.divisor : (i64)depth.divisor * height.divisor * width.divisor);
  DATA(out, 0)[ITEM] = result;
  if (HAS(2)) INDICES[ITEM] = best;
}
)c";
}

std::string write_backward(const Recipe& recipe) {
  return preamble(recipe) + R"c(
KERNEL void run(SIGNATURE) {
  LOCATE(input)
  const Span depth = windows_over(args.axes[0], layer), height = windows_over(args.axes[1], row);
  const Span width = windows_over(args.axes[2], column);
  T total = 0;
  EACH_PLACE {
    const Position at = plane * PLANE(output) + width.first + w +
                        ((depth.first + d) * SIDE(1, output) + height.first + h) * SIDE(2, output);
#if MAXIMUM
    if (INDICES[at] == (i64)here) total += DATA(source, 1)[at];
#else
    total += DATA(source, 1)[at] / (T)(args.divisor ? args.divisor :
        (i64)WINDOW(0, depth.first + d).divisor * WINDOW(1, height.first + h).divisor *
        WINDOW(2, width.first + w).divisor);
#endif
  }
  DATA(out, 0)[ITEM] = total;
}
)c";
}

void launch_pool(Writer writer, Method method, const Tensor& out, const Tensor& source,
                 const Tensor& indices, const Pool& pool) {
  PoolArguments arguments{{}, {}, out.numel(), pool.divisor, pool.counts_padding ? 1 : 0};
  int64_t reach = std::max(out.numel(), source.numel());
  for (size_t i = 0; i < 3; ++i) {
    const auto [input, output, size, stride, padding, dilation] = pool.axes[i];
    arguments.axes[i] = window_axis(pool.axes[i]);
    reach = std::max(reach, size == 0 ? (input + 1) * (output + 1)
                                      : input + (2 * padding) + (size * dilation) + stride);
  }
  launch_dense({writer, out.dtype()}, method, reach, ceil_div(out.numel(), kGroupSize),
               {&out, &source, &indices, nullptr}, arguments);
}

class GpuPooling final : public PoolingKernels {
 public:
  void maximum(const Tensor& out, const Tensor& indices, const Tensor& input,
               const Pool& pool) const override {
    launch_pool(write_forward, kMaximum, out, input, indices, pool);
  }
  void average(const Tensor& out, const Tensor& input, const Pool& pool) const override {
    launch_pool(write_forward, kAverage, out, input, {}, pool);
  }
  void backward(const Tensor& input_grad, const Tensor& grad, const Tensor& indices,
                const Pool& pool) const override {
    launch_pool(write_backward, indices.defined() ? kMaximum : kAverage, input_grad, grad, indices,
                pool);
  }
};

}  // namespace

const PoolingKernels& pooling_kernels() {
  static const GpuPooling kernels;
  return kernels;
}

}  // namespace rushlight::gpu
