// Scatters that add up or multiply values of a half type. In its own dtype, a total of bfloat16
// ones would stop at 256.
#pragma once

#include "ops/support/common.h"

namespace rushlight {

inline bool needs_wide_totals(const Tensor& target, Reduction combine) {
  return !is_extreme(combine) && is_inexact(target.dtype()) &&
         compute_dtype(target.dtype()) != target.dtype() && !may_self_overlap(target.geometry());
}

/// Lets `accumulate(totals)` work on a wider copy of `target`. If the `count` places that it
/// reaches are few, only they are copied, by `take(from)` and `put(to, values)`.
template <class Take, class Put, class Accumulate>
void with_wide_totals(const Tensor& target, int64_t count, const Take& take, const Put& put,
                      const Accumulate& accumulate) {
  constexpr int64_t kPassesOverPlaces = 4;
  const no_grad guard;
  const Tensor totals = empty_like(target, {compute_dtype(target.dtype())});
  const auto transfer = [&](const Tensor& to, const Tensor& from) {
    if (count < target.numel() / kPassesOverPlaces) return put(to, take(from).to(to.dtype()));
    backend_of(to).copy(to, from);
  };
  transfer(totals, target);
  accumulate(totals);
  transfer(target, totals);
}

}  // namespace rushlight
