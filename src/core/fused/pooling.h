#pragma once

#include <rushlight/tensor.h>

#include <array>

#include "core/fused.h"

namespace rushlight {

/// The windows along one dimension. A `size` of zero makes them adaptive: window i then covers
/// [i, i + 1) * input / output, rounded outward.
struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

/// Pooling in three dimensions; with fewer, the first axes are left as they start.
struct Pool {
  std::array<PoolAxis, 3> axes;
  /// What an average divides by. Zero means the elements of each window.
  int64_t divisor = 0;
  bool counts_padding = false;
  /// How many planes lie interleaved in every tensor, as they do with the channels last.
  int64_t channels = 1;

  [[nodiscard]] int64_t inputs() const { return axes[0].input * axes[1].input * axes[2].input; }
  [[nodiscard]] int64_t outputs() const { return axes[0].output * axes[1].output * axes[2].output; }
};

/// These work on contiguous, non-empty stacks of planes, of float32 or float64.
class PoolingKernels {
 public:
  virtual ~PoolingKernels() = default;

  /// Whether a Pool may have more `channels` than one.
  [[nodiscard]] virtual bool takes_channels_last() const { return false; }

  /// `indices`, if defined, gets the place in its plane of each window's first maximum, or its last
  /// NaN. That is -1 for a dilated window that holds only padding.
  virtual void maximum(const Tensor& out, const Tensor& indices, const Tensor& input,
                       const Pool& pool) const = 0;
  virtual void average(const Tensor& out, const Tensor& input, const Pool& pool) const = 0;
  /// Of `maximum` if `indices` is defined, and otherwise of `average`.
  virtual void backward(const Tensor& input_grad, const Tensor& grad, const Tensor& indices,
                        const Pool& pool) const = 0;
};

}  // namespace rushlight
