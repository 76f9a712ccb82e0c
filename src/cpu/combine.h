// How a scan or a scatter merges two plain numbers.
#pragma once

#include <bit>

#include "core/elements.h"
#include "core/op_codes.h"

namespace rushlight::cpu {

/// NaN beats every number. Ops refuse the extremes of complex numbers beforehand.
template <Reduction kOp, class T>
T combine(T total, T value) {
  if constexpr (kOp == Reduction::Sum) {
    return static_cast<T>(total + value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return kOp == Reduction::Max ? total || value : total && value;
  } else if constexpr (kOp == Reduction::Product || kIsComplex<T>) {
    return static_cast<T>(total * value);
  } else if constexpr (std::is_floating_point_v<T>) {
    // In this form the choice takes no branch, and keeps a total that is NaN.
    if (value != value) [[unlikely]]  // NOLINT(misc-redundant-expression)
      return value;
    const bool wins = kOp == Reduction::Max ? total < value : value < total;
    // A plain choice would become a branch around the store that follows.
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const auto held = std::bit_cast<Bits>(total);
    return std::bit_cast<T>(held ^ ((held ^ std::bit_cast<Bits>(value)) & -Bits{wins}));
  } else {
    const bool no_better = kOp == Reduction::Max ? value <= total : value >= total;
    return no_better ? total : value;
  }
}

/// Calls `body.template operator()<op>()`.
template <class Body>
decltype(auto) visit_reduction(Reduction op, Body&& body) {
  switch (op) {
    case Reduction::Max: return body.template operator()<Reduction::Max>();
    case Reduction::Min: return body.template operator()<Reduction::Min>();
    case Reduction::Product: return body.template operator()<Reduction::Product>();
    default: return body.template operator()<Reduction::Sum>();
  }
}

}  // namespace rushlight::cpu
