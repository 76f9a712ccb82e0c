#pragma once

#include <rushlight/tensor.h>

#include "core/fused.h"

namespace rushlight {

enum class Metric : uint8_t { Manhattan, Euclidean, Chebyshev };

class DistanceKernels {
 public:
  virtual ~DistanceKernels() = default;

  /// From each row of `points`, [batch, m, k], to each column of `others`, [batch, k, n]. Both are
  /// float64, contiguous and not empty. `out` is float32 or float64. With `only_later` it lacks the
  /// pairs whose column is not after their row.
  virtual void measure(const Tensor& out, const Tensor& points, const Tensor& others, Metric metric,
                       bool only_later) const = 0;
};

}  // namespace rushlight
