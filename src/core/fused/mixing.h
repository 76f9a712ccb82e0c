#pragma once

#include <rushlight/tensor.h>

#include "core/fused.h"

namespace rushlight {

/// A sparse matrix, by rows. Row i has the entries from starts[i] up to starts[i + 1].
struct Mixture {
  Tensor starts;   // int64
  Tensor places;   // int64, and trusted to be in range
  Tensor weights;  // or undefined, for ones. An entry of weight zero is left out.
};

class MixingKernels {
 public:
  virtual ~MixingKernels() = default;

  /// Multiplies the middle of three dimensions by the mixture. All tensors are contiguous and not
  /// empty, and the numbers are all float32 or all float64.
  virtual void mix(const Tensor& out, const Tensor& input, const Mixture& mixture) const = 0;
  /// For each entry, the inner product of its row's row of `left` and its place's row of `right`.
  /// The same holds of these tensors, and the weights are not read.
  virtual void sample(const Tensor& out, const Tensor& left, const Tensor& right,
                      const Mixture& mixture) const = 0;
};

}  // namespace rushlight
