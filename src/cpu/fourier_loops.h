// Fourier transforms of several signals at once, one in each lane of a vector.
#pragma once

#include <cstdint>

#include "cpu/isa_level.h"

namespace rushlight::cpu {

/// Works in place on aligned vectors. A complex number is two of them, and a real signal's spectrum
/// lacks the imaginary parts that are always zero.
using FourierLoop = void (*)(void* data, int64_t length, bool is_complex, bool forward,
                             double scale);

/// Few or long signals are better served by narrow vectors, so those are kept. All give the same
/// bits.
struct FourierLoops {
  struct Width {
    int64_t lanes;
    FourierLoop loop;  // or null
  };
  /// From one lane up.
  Width singles[4];
  Width doubles[4];
};

RUSHLIGHT_LOOP_TABLE(FourierLoops, fourier_loops)

}  // namespace rushlight::cpu
