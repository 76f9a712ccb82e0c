// Tables of inner loops that are filled for the processor at hand.
#pragma once

#include <cstddef>

namespace rushlight::cpu {

/// 0 for the baseline, 1 for AVX2 and 2 for AVX-512. Throws if RUSHLIGHT_ISA names none of them.
size_t isa_level();

/// Which instructions of kernels/dot_instructions.h may be used at that level.
struct DotInstructions {
  bool bytes = false;
  bool bfloat16 = false;
};
DotInstructions dot_instructions();

#if defined(__x86_64__) && !defined(RUSHLIGHT_BASELINE_ONLY)
inline constexpr bool kHasWiderSets = true;
#else
inline constexpr bool kHasWiderSets = false;
#endif

}  // namespace rushlight::cpu

/// Defines `const Table& name()`. A file in cpu/kernels/ supplies `void install(Table&)`, which is
/// built once per instruction set; each overwrites the entries that it has.
#define RUSHLIGHT_LOOP_TABLE(Table, name)             \
  namespace baseline {                                \
  void install(Table& table);                         \
  }                                                   \
  namespace avx2 {                                    \
  void install(Table& table);                         \
  }                                                   \
  namespace avx512 {                                  \
  void install(Table& table);                         \
  }                                                   \
  inline const Table& name() {                        \
    static const Table filled = [] {                  \
      Table table{};                                  \
      baseline::install(table);                       \
      if constexpr (kHasWiderSets) {                  \
        if (isa_level() >= 1) avx2::install(table);   \
        if (isa_level() >= 2) avx512::install(table); \
      }                                               \
      return table;                                   \
    }();                                              \
    return filled;                                    \
  }
