// Matrix products. Both operands must have the same dtype.
#pragma once

#include <rushlight/tensor.h>

#pragma GCC visibility push(default)
namespace rushlight {

/// Python's `@`: vectors, matrices, or stacks of matrices whose leading dimensions broadcast.
Tensor matmul(const Tensor& input, const Tensor& other);
/// The product of two matrices.
Tensor mm(const Tensor& input, const Tensor& other);
/// The inner product of two vectors, without conjugation.
Tensor dot(const Tensor& input, const Tensor& other);

}  // namespace rushlight
#pragma GCC visibility pop
