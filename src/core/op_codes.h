// The numbers by which ops tell a backend what to compute.
#pragma once

#include <cstdint>

namespace rushlight {

/// A formula's position in scalar::AllFormulas.
enum class FormulaId : uint16_t {};

/// SumOfNumbers leaves out NaN. It and SumOfSquares are for floats only, and are no way to combine
/// in a scan or a scatter.
enum class Reduction : uint8_t { Sum, Max, Min, Product, SumOfSquares, SumOfNumbers };
inline constexpr int kReductionCount = 6;

constexpr bool is_extreme(Reduction op) { return op == Reduction::Max || op == Reduction::Min; }
/// The reduction that merges partial results of `op`.
constexpr Reduction merger_of(Reduction op) {
  return op >= Reduction::SumOfSquares ? Reduction::Sum : op;
}

}  // namespace rushlight
