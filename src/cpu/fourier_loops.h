// Fourier transforms of several signals at once, one in each lane of a vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/isa_level.h"

namespace rushlight::cpu {

struct Signals {
  std::byte* data;
  const std::vector<ptrdiff_t>& strides;  // in bytes
  bool is_complex;
};

struct FourierJob {
  Signals from;
  Signals to;
  const std::vector<size_t>& shape;  // with the whole length of a signal
  size_t dim;
  bool forward;
  double scale;
  bool is_double;
};

/// A loop is slow on signals that do not fill its vector, so narrower ones are kept. All give the
/// same bits.
struct FourierLoops {
  static constexpr int64_t kNarrowestBytes = 16;
  /// Each has vectors twice as wide as the one before, or is null.
  void (*transform[3])(const FourierJob& job);
};

RUSHLIGHT_LOOP_TABLE(FourierLoops, fourier_loops)

}  // namespace rushlight::cpu
