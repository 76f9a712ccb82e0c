// What `use_deterministic_algorithms` asks for, in the whole process.
#pragma once

#include <atomic>

namespace rushlight {

struct Determinism {
  /// Scatters take repeated indices in order, on a GPU too.
  static inline std::atomic<bool> is_required{false};
  static inline std::atomic<bool> fills_memory{false};
};

}  // namespace rushlight
