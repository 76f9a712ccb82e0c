// More ways to view, rearrange, join and cut tensors. The commonest are in views.h.
#pragma once

#include <rushlight/gather.h>
#include <rushlight/views.h>

#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {

// Views

/// `length` entries along `dim`. A negative `start` counts from the end.
Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length);
/// One entry along `dim`, without that dimension.
Tensor select(const Tensor& input, int64_t dim, int64_t index);
/// Every entry along `dim`, without that dimension.
std::vector<Tensor> unbind(const Tensor& input, int64_t dim = 0);
/// Moves dimensions to new places. The others keep their order.
Tensor movedim(const Tensor& input, IntList source, IntList destination);
inline Tensor swapaxes(const Tensor& input, int64_t axis0, int64_t axis1) {
  return transpose(input, axis0, axis1);
}
/// Splits one dimension into several; one size may be -1.
Tensor unflatten(const Tensor& input, int64_t dim, IntList sizes);
/// Windows of `size` entries, `step` apart along `dim`. A new last dimension runs along each.
Tensor unfold(const Tensor& input, int64_t dim, int64_t size, int64_t step);
inline Tensor broadcast_to(const Tensor& input, IntList size) { return expand(input, size); }
std::vector<Tensor> broadcast_tensors(TensorList tensors);
Size broadcast_shapes(IntList first, IntList second);
/// A vector gains a first dimension, and then a last one.
Tensor atleast_1d(const Tensor& input);
Tensor atleast_2d(const Tensor& input);
Tensor atleast_3d(const Tensor& input);
/// Each vector, spread over a grid with one dimension per vector. "xy" swaps the first two.
std::vector<Tensor> meshgrid(TensorList tensors, std::string_view indexing = "ij");

/// Exactly `sections` views, whose sizes differ by at most 1.
std::vector<Tensor> tensor_split(const Tensor& input, int64_t sections, int64_t dim = 0);
/// The views between the given positions.
std::vector<Tensor> tensor_split(const Tensor& input, IntList indices, int64_t dim = 0);
inline std::vector<Tensor> tensor_split(const Tensor& input, std::initializer_list<int64_t> indices,
                                        int64_t dim = 0) {
  return tensor_split(input, IntList(indices), dim);
}

// Copies

/// The elements as a contiguous vector, which is a view if the input is contiguous.
Tensor ravel(const Tensor& input);
Tensor flip(const Tensor& input, IntList dims);
/// Shifts the elements round. Without `dims`, it shifts the flattened input.
Tensor roll(const Tensor& input, IntList shifts, IntList dims = {});
/// Turns by `k` right angles, from the first of `dims` toward the second.
Tensor rot90(const Tensor& input, int64_t k = 1, IntList dims = {0, 1});
/// `pad` holds (before, after) for the last dimension, then the one before. Negative counts crop.
Tensor constant_pad_nd(const Tensor& input, IntList pad, const Scalar& value = 0);
/// Like repeat, with a count of 1 for the leading dimensions that are left out.
Tensor tile(const Tensor& input, IntList dims);
/// Repeats each entry along `dim`, or each element. `output_size` is the total, if known.
Tensor repeat_interleave(const Tensor& input, int64_t repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {});
Tensor repeat_interleave(const Tensor& input, const Tensor& repeats,
                         std::optional<int64_t> dim = {}, std::optional<int64_t> output_size = {});
/// Sums over the dimensions along which `size` broadcasts to the input's shape.
Tensor sum_to_size(const Tensor& input, IntList size);

/// These join along dimension 1 (0 for vectors), 0, 2 and 1, after adding missing dimensions.
Tensor hstack(TensorList tensors);
Tensor vstack(TensorList tensors);
Tensor dstack(TensorList tensors);
Tensor column_stack(TensorList tensors);
/// A row for each way to pick one element from every vector.
Tensor cartesian_prod(TensorList tensors);
/// A row for each way to pick `r` elements of a vector, in order.
Tensor combinations(const Tensor& input, int64_t r = 2, bool with_replacement = false);

// Changing a tensor itself

/// Gives the tensor a dense layout, and grows its storage if need be. New elements are not
/// initialised. Without a format, a tensor that has the shape already stays as it is.
Tensor resize_(const Tensor& input, IntList size, std::optional<MemoryFormat> format = {});
/// Makes the tensor view what `source` does.
Tensor set_(const Tensor& input, const Tensor& source);
/// Makes it any view of the storage of `source`, which grows if need be. The offset counts from
/// the first element of `source`, and no strides mean row-major ones.
Tensor set_(const Tensor& input, const Tensor& source, int64_t storage_offset, IntList size,
            IntList stride = {});

}  // namespace rushlight
#pragma GCC visibility pop
