// What the ops of shapes.h, gather.h and matrices.h share.
#pragma once

#include <rushlight/matrices.h>
#include <rushlight/shapes.h>

#include "ops/support/common.h"
#include "ops/table.h"

namespace rushlight {

/// Gives the node of a composed op's fresh result the name that PyTorch prints.
Tensor recorded_as(const char* node, Tensor result);

void check_same_dtype(const char* op, const Tensor& first, const Tensor& second);
/// Like wrap_dim, but a 0-d tensor has no dimension to name.
int64_t existing_dim(const char* op, const Tensor& input, int64_t dim);
/// Applies `change` to each tensor.
std::vector<Tensor> each_of(TensorList tensors, Tensor (*change)(const Tensor&));

/// `number` as an element of `dtype` holds it. Throws if it overflows.
Scalar as_element(const char* op, const Scalar& number, DType dtype);
/// A number or a 0-d tensor, as a 0-d tensor with the dtype and device of `target`.
Tensor fill_value_for(const char* op, const Operand& value, const Tensor& target);
/// masked_fill under another name.
Tensor fill_where(const char* op, const char* node, const Tensor& input, const Tensor& mask,
                  const Operand& value, Into into);

/// Hands a fresh result to `out=`, if there is one.
Tensor deliver(const char* op, Tensor result, Into into);
/// The tensor that an op which writes part of its input should write to: the input, or a copy.
inline Tensor write_target(const Tensor& input, Into into) {
  return into.in_place() ? input : input.clone(contiguous_format);
}

}  // namespace rushlight
