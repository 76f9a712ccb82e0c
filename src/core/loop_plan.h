// The fewest nested loops that walk several strided operands in step.
#pragma once

#include <rushlight/shape.h>

#include <array>

namespace rushlight {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t rounded_up(int64_t count, int64_t granule) {
  return ceil_div(count, granule) * granule;
}

inline constexpr size_t kMaxOperands = 4;
/// One number of bytes per operand.
using Steps = std::array<int64_t, kMaxOperands>;

struct Axis {
  int64_t size;
  Steps steps;
};

class LoopPlan {
 public:
  LoopPlan() = default;
  /// One axis per entry of `sizes`, along which no operand moves yet.
  explicit LoopPlan(IntList sizes);

  /// Gives an operand the steps of `geometry`, broadcast to the plan's sizes.
  void set_operand(size_t operand, const Geometry& geometry, int64_t element_size);
  /// Drops axes of size 1, puts the fastest axis of operand `leader` first, and merges neighbours
  /// that every operand crosses evenly. At least two axes remain.
  void simplify(size_t leader = 0);

  /// How many positions the axes from `first` on have together.
  [[nodiscard]] int64_t count_from(size_t first) const;
  /// How far each operand is from its start at one of those positions.
  [[nodiscard]] Steps offsets_at(size_t first, int64_t position) const;

  SmallVector<Axis, 5> axes;
};

}  // namespace rushlight
