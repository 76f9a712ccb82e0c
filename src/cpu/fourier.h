// Fourier transforms along one dimension.
#pragma once

#include <rushlight/tensor.h>

namespace rushlight::cpu {

/// See Routines.
void fourier_transform(const Tensor& out, const Tensor& input, int64_t dim, bool forward,
                       double scale);

}  // namespace rushlight::cpu
