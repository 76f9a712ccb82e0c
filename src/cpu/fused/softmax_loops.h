#pragma once

#include "cpu/kernels.h"

namespace rushlight::cpu {

/// The sum of exp(x - peak) over a row.
struct Exponentials {
  double peak;
  double total;
};

/// Over contiguous rows. An output may be one of the inputs.
struct SoftmaxLoops {
  ByDType<void (*)(void* out, const void* input, int64_t rows, int64_t length, bool logarithm)>
      forward;
  ByDType<void (*)(void* out, const void* grad, const void* result, int64_t rows, int64_t length,
                   bool logarithm)>
      backward;
  /// The softmax of one row in place, for attention: negative infinities alone give zeros.
  ByDType<Exponentials (*)(void* row, int64_t length)> weigh;
};

RUSHLIGHT_LOOP_TABLE(SoftmaxLoops, softmax_loops)

}  // namespace rushlight::cpu
