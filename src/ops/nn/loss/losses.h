// What the losses share.
#pragma once

#include "ops/nn/common.h"

namespace rushlight::functional {

enum class LossReduction : uint8_t { None, Sum, Mean };

LossReduction loss_reduction(std::string_view name);

/// The losses, their sum or their mean, as `dtype`.
Tensor reduced(const Tensor& losses, std::string_view reduction, DType dtype);
/// With "mean", divides by the total weight rather than by the count.
Tensor weighted_reduced(const Tensor& losses, const Tensor& weights, std::string_view reduction,
                        DType dtype);

/// Reduces all the elements, without history. A mean of nothing is NaN.
Tensor total_of(const Tensor& losses, Reduction op, int64_t divisor, DType dtype);

inline DType common_dtype(const Tensor& input, const Tensor& target) {
  return result_type({input, target});
}

template <class Loss>
void add_loss(OpTable& table, std::string_view signature, Loss loss, int casts = kFloat) {
  table.add(signature, loss, kFunction | casts, "See the function of this name in nn.functional.");
}

}  // namespace rushlight::functional
