// Reading and writing the elements that index tensors and masks pick. An index that is out of range
// throws before anything is written. A write goes to a copy of the input, or with
// `Into::self(input)` to the input itself.
#pragma once

#include <rushlight/tensor.h>

#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {

/// For dim 1 of a matrix, result[i][j] = input[i][index[i][j]].
Tensor gather(const Tensor& input, int64_t dim, const Tensor& index);
/// Like gather, but the input and the indices broadcast. Without `dim`, both are flattened.
Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim = {});
/// For dim 1 of a matrix, result[i][index[i][j]] = src[i][j].
Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src,
               Into into = {});
Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                   Into into = {});
/// `reduce` is "sum", "prod", "mean", "amax" or "amin". Without `include_self`, the input's value
/// counts only where nothing is written.
Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self = true, Into into = {});

// These pick whole entries along `dim`, by a vector of positions.

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index);
Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                  Into into = {});
Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha = 1, Into into = {});
Tensor index_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self = true, Into into = {});
Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, const Operand& value,
                  Into into = {});

/// `input[indices] = values`, or `+=` with every repeat counted.
Tensor index_put(const Tensor& input, TensorList indices, const Tensor& values,
                 bool accumulate = false, Into into = {});
/// These index the elements in row-major order.
Tensor take(const Tensor& input, const Tensor& index);
Tensor put(const Tensor& input, const Tensor& index, const Tensor& source, bool accumulate = false,
           Into into = {});
/// Positions in row-major order, as one tensor of coordinates per dimension of `shape`.
std::vector<Tensor> unravel_index(const Tensor& indices, IntList shape);

// A mask is bool, and broadcasts with the input.

/// `value` is a number or a 0-d tensor.
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value, Into into = {});
Tensor masked_select(const Tensor& input, const Tensor& mask);
/// Writes the elements of `source`, one after the other, where the mask is true.
Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source,
                      Into into = {});
/// A row of coordinates for each element that is not zero.
Tensor nonzero(const Tensor& input);
/// The same, cut or padded to `size` rows.
Tensor nonzero_static(const Tensor& input, int64_t size, int64_t fill_value = -1);

}  // namespace rushlight
#pragma GCC visibility pop
