// What the ops of shapes.h, gather.h and matrices.h share.
#pragma once

#include <rushlight/matrices.h>
#include <rushlight/shapes.h>

#include "ops/support/checks.h"
#include "ops/support/common.h"
#include "ops/table.h"

namespace rushlight {

/// Like wrap_dim, but a 0-d tensor has no dimension to name.
int64_t existing_dim(const char* op, const Tensor& input, int64_t dim);
/// Applies `change` to each tensor.
std::vector<Tensor> each_of(TensorList tensors, Tensor (*change)(const Tensor&));

/// An end of a range that is made with these options.
Scalar endpoint(const char* op, const Operand& operand, const TensorOptions& options);
/// `number` as an element of `dtype` holds it. Throws if it overflows.
Scalar as_element(const char* op, const Scalar& number, DType dtype);
/// A number or a 0-d tensor, as a 0-d tensor with the dtype and device of `target`.
Tensor fill_value_for(const char* op, const Operand& value, const Tensor& target);
/// masked_fill under another name.
Tensor fill_where(const char* op, const char* node, const Tensor& input, const Tensor& mask,
                  const Operand& value, Into into);

}  // namespace rushlight
