// The patch of a product's result that is held in registers: 12 of 16 of them, or 24 of 32.
#pragma once

#include <utility>

#include "cpu/kernels/rows.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

inline constexpr int64_t kPatchRows = 6;
inline constexpr int64_t kPatchVectors = RUSHLIGHT_ISA_LEVEL == 2 ? 4 : 2;
template <class T>
inline constexpr int64_t kPanelWidth = kPatchVectors * Vec<T>::size;

/// A Lookahead in several places at once, which memory serves faster than one.
struct Streams : Lookahead {
  int64_t bytes_apart;
};

/// Calls `body.operator()<rows>(first)` on strips that cover `count` rows, `height` at a time.
template <int64_t kTallest, class Body>
RUSHLIGHT_INLINE void for_each_strip(int64_t count, int64_t height, const Body& body) {
  [&]<int64_t... kLess>(std::integer_sequence<int64_t, kLess...>) __attribute__((always_inline)) {
    for (int64_t first = 0; first < count; first += height) {
      const int64_t rows = lesser(height, count - first);
      ((rows == kLess + 1 ? body.template operator()<kLess + 1>(first) : void()), ...);
    }
  }(std::make_integer_sequence<int64_t, kTallest>());
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
