// Changing a tensor's shape. A view shares memory with its input, so a write to one shows in both.
#pragma once

#include <rushlight/tensor.h>

#pragma GCC visibility push(default)
namespace rushlight {

/// A view with another shape; one size may be -1. Throws if no strides can express it.
Tensor view(const Tensor& input, IntList shape);
/// The same bytes, read as another dtype.
Tensor view(const Tensor& input, DType dtype);
/// A view if one exists, and otherwise a copy.
Tensor reshape(const Tensor& input, IntList shape);
/// Merges the dimensions from `start_dim` to `end_dim`, as reshape does.
Tensor flatten(const Tensor& input, int64_t start_dim = 0, int64_t end_dim = -1);
/// Any view that stays inside the input's storage.
Tensor as_strided(const Tensor& input, IntList size, IntList stride,
                  std::optional<int64_t> storage_offset = {});
/// A view that repeats dimensions of size 1. A size of -1 leaves its dimension as it is.
Tensor expand(const Tensor& input, IntList size);
Tensor permute(const Tensor& input, IntList dims);
Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1);
/// The transpose of a tensor with at most two dimensions.
Tensor t(const Tensor& input);
/// Drops those of the dimensions that have size 1.
Tensor squeeze(const Tensor& input, DimList dim = {});
Tensor unsqueeze(const Tensor& input, int64_t dim);

/// Views of `size` elements each along `dim`; the last may be shorter.
std::vector<Tensor> split(const Tensor& input, int64_t size, int64_t dim = 0);
/// Views of the given sizes along `dim`.
std::vector<Tensor> split(const Tensor& input, IntList sizes, int64_t dim = 0);
inline std::vector<Tensor> split(const Tensor& input, std::initializer_list<int64_t> sizes,
                                 int64_t dim = 0) {
  return split(input, IntList(sizes), dim);
}
/// At most `chunks` views of equal size along `dim`; the last may be shorter.
std::vector<Tensor> chunk(const Tensor& input, int64_t chunks, int64_t dim = 0);

// These always copy.

Tensor clone(const Tensor& input, MemoryFormat format = preserve_format);
/// Tiles the input the given number of times along each dimension.
Tensor repeat(const Tensor& input, IntList repeats);
/// Joins tensors along a dimension that they have.
Tensor cat(TensorList tensors, int64_t dim = 0);
/// Joins tensors of one shape along a new dimension.
Tensor stack(TensorList tensors, int64_t dim = 0);

/// Whether any byte belongs to an element of both. It is exact: `x[::2]` and `x[1::2]` share none.
bool shares_memory(const Tensor& input, const Tensor& other);

}  // namespace rushlight
#pragma GCC visibility pop
