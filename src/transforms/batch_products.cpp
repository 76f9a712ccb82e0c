// Products of matrices that are stacked along several dimensions, in as few calls as strides allow.
#include "transforms/batch.h"

namespace rushlight::batch {
namespace {

// How many of the stack's last dimensions leave the tensor on one matrix, and how many places
// those dimensions have.
std::pair<int64_t, int64_t> shared_stack(const Tensor& matrices) {
  int64_t dims = 0;
  int64_t places = 1;
  for (int64_t dim = matrices.dim() - 3; dim >= 0; --dim, ++dims) {
    if (matrices.shape()[dim] > 1 && matrices.stride()[dim] != 0) break;
    places *= matrices.shape()[dim];
  }
  return {dims, places};
}

Tensor transposed(const Tensor& matrices) {
  Geometry geometry = matrices.geometry();
  const size_t last = geometry.sizes.size() - 1;
  std::swap(geometry.sizes[last - 1], geometry.sizes[last]);
  std::swap(geometry.strides[last - 1], geometry.strides[last]);
  return alias(matrices, std::move(geometry));
}

// The matrices of the stack's last dimensions, as one tall one.
Tensor piled(const Tensor& matrices, int64_t dims, int64_t places) {
  Dims sizes = matrices.shape().first(matrices.dim() - 2 - dims).copy();
  sizes.push_back(places * matrices.size(-2));
  sizes.push_back(matrices.size(-1));
  if (std::optional<Dims> strides = strides_for_view(matrices.geometry(), sizes))
    return alias(matrices, {sizes, std::move(*strides), matrices.storage_offset()});
  return alias(duplicate(matrices, matrices.dtype(), contiguous_format),
               contiguous_geometry(sizes));
}

Tensor without_stack(const Tensor& matrices, int64_t dims) {
  Geometry geometry = matrices.geometry();
  for (; dims > 0; --dims) {
    geometry.sizes.erase_at(geometry.sizes.size() - 3);
    geometry.strides.erase_at(geometry.strides.size() - 3);
  }
  return alias(matrices, std::move(geometry));
}

std::optional<Geometry> as_one_stack(const Geometry& geometry) {
  const IntList sizes = geometry.sizes;
  Dims merged{sizes.first(sizes.size() - 2).numel(), sizes[-2], sizes[-1]};
  std::optional<Dims> strides = strides_for_view(geometry, merged);
  if (!strides) return {};
  return Geometry{std::move(merged), std::move(*strides), geometry.offset};
}

Geometry first_part(Geometry geometry) {
  geometry.sizes.erase_at(0);
  geometry.strides.erase_at(0);
  return geometry;
}

// Writes the products at `offset` in the storage of `out`.
void multiply_stacks(Backend& below, const Tensor& out, int64_t offset, const Tensor& left,
                     const Geometry& a, const Tensor& right, const Geometry& b) {
  const std::optional<Geometry> lefts = as_one_stack(a);
  const std::optional<Geometry> rights = as_one_stack(b);
  if (lefts && rights) {
    const Dims sizes{lefts->sizes[0], lefts->sizes[1], rights->sizes[2]};
    below.matmul(alias(out, {sizes, contiguous_strides(sizes), offset}), left, *lefts, right,
                 *rights);
    return;
  }
  Geometry own_a = first_part(a);
  Geometry own_b = first_part(b);
  const int64_t step = IntList(own_a.sizes).first(own_a.sizes.size() - 1).numel() * b.sizes.back();
  for (int64_t i = 0; i < a.sizes[0]; ++i) {
    multiply_stacks(below, out, offset + (i * step), left, own_a, right, own_b);
    own_a.offset += a.strides[0];
    own_b.offset += b.strides[0];
  }
}

}  // namespace

void multiply(Backend& below, const Tensor& out, const Tensor& left, const Tensor& right) {
  if (left.size(-1) == 0) return below.copy(out, 0);
  const auto [dims, places] = shared_stack(right);
  // One matrix times many vectors is the vectors, as rows, times its transpose.
  if (right.size(-1) == 1 && shared_stack(left).second > places)
    return multiply(below, out, transposed(right), transposed(left));
  const Tensor rows = piled(left, dims, places);
  const Tensor columns = without_stack(right, dims);
  multiply_stacks(below, out, out.storage_offset(), rows, rows.geometry(), columns,
                  columns.geometry());
}

}  // namespace rushlight::batch
