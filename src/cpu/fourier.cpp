// Shares a batch of Fourier transforms among threads and vectors.
#include "cpu/fourier.h"

#include <rushlight/runtime.h>

#include <bit>

#include "core/elements.h"
#include "core/host.h"
#include "cpu/fourier_loops.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

struct SignalArray {
  explicit SignalArray(const Tensor& tensor) : data(tensor.data_ptr()), is_complex(tensor.is_complex()) {
    for (const int64_t stride : tensor.stride()) strides.push_back(stride * tensor.element_size());
  }
  [[nodiscard]] Signals from(size_t dim, int64_t first) const {
    return {data + (first * strides[dim]), strides, is_complex};
  }

  std::byte* data;
  bool is_complex;
  std::vector<ptrdiff_t> strides;
};

// The dimension to share out among threads; `dim` itself if there is only one signal.
size_t longest_other(const std::vector<size_t>& shape, size_t dim) {
  size_t best = dim;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (d != dim && shape[d] > (best == dim ? 1 : shape[best])) best = d;
  }
  return best;
}

// The widest loop that these signals fill, unless they would no longer fit the cache together.
int64_t widest_for(int64_t signals, int64_t length, int64_t fewest_lanes) {
  constexpr int64_t kCachedBytes = int64_t{1} << 19;
  int64_t level = std::ssize(fourier_loops().transform) - 1;
  while (level > 0 &&
         (fourier_loops().transform[level] == nullptr || signals < fewest_lanes << level ||
          length > kCachedBytes / FourierLoops::kNarrowestBytes >> level))
    --level;
  return level;
}

}  // namespace

void fourier_transform(const Tensor& out, const Tensor& input, int64_t dim, bool forward,
                       double scale) {
  if (out.numel() == 0) return;
  const IntList sizes = input.is_complex() ? out.shape() : input.shape();
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  const SignalArray from(input);
  const SignalArray to(out);
  const DType real = real_dtype(out.dtype());
  const auto axis = static_cast<size_t>(dim);
  const size_t split = longest_other(shape, axis);
  const int64_t length = sizes[dim];
  const int64_t count = sizes[split];
  const int64_t others = split == axis ? 0 : sizes.numel() / length / count;
  const int64_t lanes = FourierLoops::kNarrowestBytes / element_size(real);
  const int64_t group =
      split == axis ? count : lanes << widest_for(count / get_num_threads(), length, lanes);
  const int64_t work = sizes.numel() * std::bit_width(shape[axis]);

  HostSuspension suspension;
  if (work >= kLongWork) {
    suspension.pin(input);
    suspension.pin(out);
    suspension.begin();
  }
  parallel_for(ceil_div(count, group), work, [&](int64_t begin, int64_t end) {
    std::vector<size_t> part = shape;
    const int64_t stop = std::min(end * group, count);
    for (int64_t first = begin * group, taken = 0; first < stop; first += taken) {
      taken = stop - first;
      const int64_t level = widest_for(taken * others, length, lanes);
      if (level > 0 && others == 1) taken -= taken % (lanes << level);
      part[split] = taken;
      fourier_loops().transform[level]({from.from(split, first), to.from(split, first), part, axis,
                                        forward, scale, real == float64});
    }
  });
}

}  // namespace rushlight::cpu
