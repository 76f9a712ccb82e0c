// Triangles, diagonals, and the products that are built on matmul.
#pragma once

#include <rushlight/creation.h>
#include <rushlight/matmul.h>

#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {

// Diagonals are numbered from the main one, upward.

/// A view without `dim1` and `dim2`, whose last dimension runs along their diagonal.
Tensor diagonal(const Tensor& input, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Matrices of zeros, with the input's last dimension on a diagonal.
Tensor diag_embed(const Tensor& input, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);
/// A matrix with a vector on its diagonal, or a copy of a matrix's diagonal.
Tensor diag(const Tensor& input, int64_t diagonal = 0);
Tensor trace(const Tensor& input);
/// With `wrap`, the diagonal of a tall matrix starts again, one row after its end.
Tensor fill_diagonal_(const Tensor& input, const Scalar& fill_value, bool wrap = false);
/// Matrices of zeros but for the given blocks. A vector is a row.
Tensor block_diag(TensorList tensors);

/// Zeroes each matrix above, or below, a diagonal.
Tensor tril(const Tensor& input, int64_t diagonal = 0, Into into = {});
Tensor triu(const Tensor& input, int64_t diagonal = 0, Into into = {});
/// The rows and the columns of a triangle's elements.
Tensor tril_indices(int64_t row, int64_t col, int64_t offset = 0,
                    const TensorOptions& options = {});
Tensor triu_indices(int64_t row, int64_t col, int64_t offset = 0,
                    const TensorOptions& options = {});

Tensor mv(const Tensor& input, const Tensor& vec);
/// The products of two stacks of equally many matrices.
Tensor bmm(const Tensor& input, const Tensor& mat2);
/// The inner product of two vectors, with the first conjugated.
Tensor vdot(const Tensor& input, const Tensor& other);
/// Sums products over the last dimension of both.
Tensor inner(const Tensor& input, const Tensor& other);
Tensor outer(const Tensor& input, const Tensor& vec2);
Tensor kron(const Tensor& input, const Tensor& other);
/// Without `dim`, the vectors lie along the first dimension of size 3.
Tensor cross(const Tensor& input, const Tensor& other, std::optional<int64_t> dim = {});

// beta * input + alpha * a product. If beta is zero, the input is left out, even if it is NaN.

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
             const Scalar& alpha = 1);
Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, const Scalar& beta = 1,
             const Scalar& alpha = 1);
Tensor addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2, const Scalar& beta = 1,
            const Scalar& alpha = 1);
Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
               const Scalar& beta = 1, const Scalar& alpha = 1);
/// The product is bmm, summed over the stack.
Tensor addbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
              const Scalar& beta = 1, const Scalar& alpha = 1);

/// Sums products over the paired dimensions. Those left of `a` come before those left of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, IntList dims_a, IntList dims_b);
/// Sums products as an equation such as "bij,bjk->bik" says, taking the cheapest pair first.
Tensor einsum(std::string_view equation, TensorList operands);

}  // namespace rushlight
#pragma GCC visibility pop
