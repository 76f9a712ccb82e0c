// The inner loops, as a table that is filled for the processor at hand.
// They run on one thread over raw memory; strides, casts and threads are their callers' job.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/elements.h"
#include "cpu/isa_level.h"
#include "scalar/formulas.h"

namespace rushlight::cpu {

/// Computes `count` contiguous elements. `out` may be one of the inputs.
using Loop = void (*)(void* out, const void* const* inputs, int64_t count);

/// A rectangle of elements, with steps in bytes.
struct Tile {
  std::byte* data;
  int64_t columns;
  int64_t rows;
  int64_t column_step;
  int64_t row_step;
};

/// Folds a tile with contiguous rows into one total per row, or per column. Kernels that also track
/// where the extreme lies store `first` plus its place in the tile into `positions`.
using Fold = void (*)(void* totals, int64_t* positions, const Tile& tile, int64_t first);
struct FoldPair {
  Fold rows;
  Fold columns;
};

inline constexpr size_t kTwisterWords = 624;
inline constexpr int64_t kNormalBlock = 16;

template <class Entry>
struct ByDType {
  RUSHLIGHT_INLINE Entry& operator[](DType dtype) { return entries[static_cast<size_t>(dtype)]; }
  RUSHLIGHT_INLINE const Entry& operator[](DType dtype) const {
    return entries[static_cast<size_t>(dtype)];
  }
  Entry entries[kDTypeCount];
};

struct Kernels {
  ByDType<Loop> map[scalar::AllFormulas::size];
  /// For a few formulas of two floats: one whose first, or second, input is a single number.
  Loop map_with_one[scalar::AllFormulas::size][2];
  ByDType<ByDType<Loop>> convert;  // [to][from]
  void (*copy_tile)(const Tile& to, const Tile& from, int64_t element_size);

  ByDType<FoldPair> fold[kReductionCount];            // by Reduction
  ByDType<FoldPair> fold_and_place[kReductionCount];  // likewise

  /// Advances the Mersenne Twister's state by a whole round, and writes the round's output.
  void (*twist)(uint32_t* state, uint32_t* words);
  /// Turns blocks of uniform numbers into normal ones, in place.
  ByDType<void (*)(void* data, int64_t blocks, double deviation)> box_muller;
};

RUSHLIGHT_LOOP_TABLE(Kernels, kernels)

}  // namespace rushlight::cpu
