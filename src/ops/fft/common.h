// What the files of Fourier ops share.
#pragma once

#include <rushlight/fft.h>
#include <rushlight/shapes.h>

#include "ops/support/host_call.h"

namespace rushlight::fft {

/// Cuts the end off a dimension, or pads it with zeros.
Tensor resized(const Tensor& input, int64_t dim, int64_t length);

}  // namespace rushlight::fft
