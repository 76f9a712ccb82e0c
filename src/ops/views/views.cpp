// Views that rearrange all of a tensor's elements.
#include "core/mismatch.h"
#include "ops/support/common.h"
#include "ops/table.h"

namespace rushlight {
namespace {

// For every view that keeps the elements in order.
Tensor derive_reshape(Tensor output, const Tensor& input, const char* node) {
  return derive(std::move(output), input, node,
                [](Backward& pass) { pass.give(0, reshape(pass.grad(), input_shape(pass))); });
}

// Replaces a -1 by the size that makes the shape hold `numel` elements.
Dims infer_shape(const char* op, IntList shape, int64_t numel) {
  Dims sizes = shape.copy();
  int64_t* unknown = nullptr;
  for (int64_t& size : sizes) {
    if (size != -1) continue;
    if (unknown != nullptr)
      fail(op, ": only one dimension can be inferred, but the shape ", shape, " has several of -1");
    unknown = &size;
    size = 1;
  }
  const int64_t known = checked_numel(op, sizes);
  if (unknown != nullptr && known == 0 && numel == 0)
    fail(op, ": the -1 in ", shape, " could be any size, as the tensor is empty; give it a value");
  if (unknown != nullptr ? known == 0 || numel % known != 0 : known != numel) {
    fail(op, ": shape '", shape, "' is invalid for input of size ", numel,
         "; the sizes must multiply to the number of elements");
  }
  if (unknown != nullptr) *unknown = numel / known;
  return sizes;
}

bool is_one_run(const Tensor& input) {
  return input.is_contiguous() && input.numel() > 1 && input.stride(-1) == 1;
}

Tensor view_with(const Tensor& input, Dims&& sizes, Dims&& strides) {
  return derive_reshape(
      make_view(input, {std::move(sizes), std::move(strides), input.storage_offset()}), input,
      "ViewBackward0");
}

Tensor swap_dims(const Tensor& input, int64_t dim0, int64_t dim1, const char* node) {
  Geometry geometry = input.geometry();
  if (dim0 != dim1) {
    std::swap(geometry.sizes[dim0], geometry.sizes[dim1]);
    std::swap(geometry.strides[dim0], geometry.strides[dim1]);
  }
  return derive(make_view(input, std::move(geometry)), input, node,
                [=](const Tensor& grad) { return swap_dims(grad, dim0, dim1, node); });
}

}  // namespace

Tensor view(const Tensor& input, IntList shape) {
  Dims sizes = infer_shape("view", shape, input.numel());
  if (is_one_run(input)) return view_with(input, std::move(sizes), contiguous_strides(sizes));
  std::optional<Dims> strides = strides_for_view(input.geometry(), sizes);
  if (!strides) {
    fail("view: view size is not compatible with the tensor's layout: no strides give the shape ",
         sizes, " to elements with shape ", input.shape(), " and strides ", input.stride(),
         ". Use reshape(), which copies when it must", show_unmergeable(input.geometry(), sizes));
  }
  return view_with(input, std::move(sizes), std::move(*strides));
}

Tensor view(const Tensor& input, DType dtype) {
  if (dtype != input.dtype() && (input.is_quantized() || is_quantized(dtype))) {
    fail<NotImplementedError>("view: ", input.dtype(), " cannot be read as ", dtype,
                              "; use int_repr(), dequantize() or quantize_per_tensor()");
  }
  Geometry geometry = input.geometry();
  const int64_t from = input.element_size();
  const int64_t to = element_size(dtype);
  if (from != to) {
    bool fits = input.dim() > 0 && geometry.strides.back() == 1;
    const auto rescale = [&](int64_t& count) {
      fits = fits && count * from % to == 0;
      count = count * from / to;
    };
    rescale(geometry.offset);
    for (int64_t dim = 0; dim < input.dim(); ++dim)
      rescale(dim + 1 < input.dim() ? geometry.strides[dim] : geometry.sizes[dim]);
    if (!fits) {
      fail("view: ", input.dtype(), input.shape(), " with strides ", input.stride(),
           " cannot be read as ", dtype,
           ": its last dimension must be contiguous, and its rows must start and end on whole "
           "elements");
    }
  }
  Tensor result = alias(input, std::move(geometry));
  result.impl().dtype = dtype;
  return result;
}

Tensor reshape(const Tensor& input, IntList shape) {
  Dims sizes = infer_shape("reshape", shape, input.numel());
  if (is_one_run(input)) return view_with(input, std::move(sizes), contiguous_strides(sizes));
  if (std::optional<Dims> strides = strides_for_view(input.geometry(), sizes))
    return view_with(input, std::move(sizes), std::move(*strides));
  return derive_reshape(alias(input.detach().contiguous(), contiguous_geometry(sizes)), input,
                        "UnsafeViewBackward0");
}

Tensor flatten(const Tensor& input, int64_t start_dim, int64_t end_dim) {
  const int64_t first = wrap_dim("flatten", start_dim, input.dim());
  const int64_t last = wrap_dim("flatten", end_dim, input.dim());
  if (first > last)
    fail("flatten: start_dim (", start_dim, ") cannot come after end_dim (", end_dim, ")");
  if (input.dim() == 0) return reshape(input, 1);
  if (first == last) return input;
  Dims sizes = input.shape().first(first).copy();
  sizes.push_back(input.shape().first(last + 1).after(first).numel());
  sizes.append(input.shape().after(last + 1).begin(), input.shape().end());
  return reshape(input, sizes);
}

Tensor as_strided(const Tensor& input, IntList size, IntList stride,
                  std::optional<int64_t> storage_offset) {
  if (size.size() != stride.size())
    fail("as_strided: the size ", size, " and the stride ", stride, " must have the same length");
  Geometry geometry{size.copy(), stride.copy(), storage_offset.value_or(input.storage_offset())};
  const int64_t bytes = input.untyped_storage().nbytes();
  const int64_t room = input.dtype() == quint4x2 ? 2 * bytes : bytes / input.element_size();
  const bool is_empty = checked_numel("as_strided", size, input.element_size()) == 0;
  const std::optional<Extent> extent = extent_of(geometry);
  if (geometry.offset < 0 || !(is_empty || (extent && extent->first >= 0 && extent->last < room))) {
    fail("as_strided: size ", size, ", stride ", stride, " and offset ", geometry.offset,
         " are out of bounds for a storage of ", room, " elements");
  }
  Tensor result = make_view(input, std::move(geometry));
  if (should_record(input))
    attach(result, make_strided_view_node(gradient_edge(input), input, result));
  return result;
}

Tensor expand(const Tensor& input, IntList size) {
  const int64_t lead = size.rank() - input.dim();
  Dims sizes = size.copy();
  for (int64_t dim = std::max<int64_t>(lead, 0); lead >= 0 && dim < size.rank(); ++dim) {
    if (sizes[dim] == -1) sizes[dim] = input.shape()[dim - lead];
  }
  if (!is_expandable_to(input.shape(), sizes)) {
    fail("expand: the shape ", input.shape(), " cannot be expanded to ", size,
         ": only sizes of 1 can grow, and new dimensions go in front. Use repeat() to tile",
         show_expansion(input.shape(), sizes));
  }
  checked_numel("expand", sizes, input.element_size());
  Dims strides = broadcast_strides(input.geometry(), sizes);
  for (int64_t dim = lead - 1; dim >= 0 && input.dim() > 0; --dim) {
    if (sizes[dim] == 1) strides[dim] = sizes[dim + 1] * strides[dim + 1];
  }
  // The engine sums every gradient down to its tensor's shape.
  return derive(make_view(input, {std::move(sizes), std::move(strides), input.storage_offset()}),
                input, "ExpandBackward0", [](const Tensor& grad) { return grad; });
}

Tensor permute(const Tensor& input, IntList dims) {
  if (dims.rank() != input.dim())
    fail("permute: ", dims, " must list each of the ", input.dim(),
         " dimensions of a tensor of shape ", input.shape());
  DimSet::of("permute", dims, input.dim());
  Geometry geometry = input.geometry();
  Dims inverse(dims.size());
  for (int64_t place = 0; place < dims.rank(); ++place) {
    const int64_t dim = wrap_dim("permute", dims[place], input.dim());
    geometry.sizes[place] = input.shape()[dim];
    geometry.strides[place] = input.stride()[dim];
    inverse[dim] = place;
  }
  return derive(make_view(input, std::move(geometry)), input, "PermuteBackward0",
                [inverse](const Tensor& grad) { return permute(grad, inverse); });
}

Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1) {
  return swap_dims(input, wrap_dim("transpose", dim0, input.dim()),
                   wrap_dim("transpose", dim1, input.dim()), "TransposeBackward0");
}

Tensor t(const Tensor& input) {
  if (input.dim() > 2)
    fail("t: expects a tensor with <= 2 dimensions, but the shape is ", input.shape(),
         "; use transpose(dim0, dim1)");
  return swap_dims(input, 0, input.dim() == 2 ? 1 : 0, "TBackward0");
}

Tensor squeeze(const Tensor& input, DimList dim) {
  const DimSet chosen =
      dim.given() ? DimSet::of("squeeze", dim.dims(), input.dim()) : DimSet::all();
  Geometry geometry = input.geometry();
  for (int64_t i = input.dim() - 1; i >= 0; --i) {
    if (!chosen.has(i) || geometry.sizes[i] != 1) continue;
    geometry.sizes.erase_at(i);
    geometry.strides.erase_at(i);
  }
  const char* listed = dim.dims().size() == 1 ? "SqueezeBackward1" : "SqueezeBackward2";
  return derive_reshape(make_view(input, std::move(geometry)), input,
                        dim.given() ? listed : "SqueezeBackward0");
}

Tensor unsqueeze(const Tensor& input, int64_t dim) {
  const int64_t place = wrap_dim("unsqueeze", dim, input.dim() + 1);
  Geometry geometry = input.geometry();
  geometry.strides.insert_at(
      place, place < input.dim() ? geometry.sizes[place] * geometry.strides[place] : 1);
  geometry.sizes.insert_at(place, 1);
  return derive_reshape(make_view(input, std::move(geometry)), input, "UnsqueezeBackward0");
}

Tensor Tensor::T() const {
  Dims reversed;
  for (int64_t i = dim() - 1; i >= 0; --i) reversed.push_back(i);
  return permute(reversed);
}

Tensor Tensor::mT() const {
  if (dim() == 1) fail("mT: needs a matrix or a stack of them, but the shape is ", shape());
  return transpose(dim() == 0 ? 0 : -2, -1);
}

Tensor Tensor::view(IntList shape) const { return rushlight::view(*this, shape); }
Tensor Tensor::view(DType dtype) const { return rushlight::view(*this, dtype); }
Tensor Tensor::reshape(IntList shape) const { return rushlight::reshape(*this, shape); }
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  return rushlight::flatten(*this, start_dim, end_dim);
}
Tensor Tensor::as_strided(IntList size, IntList stride,
                          std::optional<int64_t> storage_offset) const {
  return rushlight::as_strided(*this, size, stride, storage_offset);
}
Tensor Tensor::expand(IntList size) const { return rushlight::expand(*this, size); }
Tensor Tensor::permute(IntList dims) const { return rushlight::permute(*this, dims); }
Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  return rushlight::transpose(*this, dim0, dim1);
}
Tensor Tensor::t() const { return rushlight::t(*this); }
Tensor Tensor::squeeze(DimList dim) const { return rushlight::squeeze(*this, dim); }
Tensor Tensor::unsqueeze(int64_t dim) const { return rushlight::unsqueeze(*this, dim); }

void register_views(OpTable& table) {
  table.add("shares_memory(input, other)", shares_memory, kFunction,
            "Whether any byte belongs to an element of both tensors. The answer is exact.");
  table.add(
      "view(input, *size)", [](const Tensor& input, IntList size) { return view(input, size); },
      kMethod,
      "A view with another shape; one size may be -1. Raises if no strides can express it.");
  table.add(
      "view(input, dtype)", [](const Tensor& input, DType dtype) { return view(input, dtype); },
      kMethod, "With a dtype: the same bytes, read as that dtype.");
  table.add(
      "view_as(input, other)",
      [](const Tensor& input, const Tensor& other) { return input.view_as(other); }, kMethod,
      "A view with the shape of other.");
  table.add("reshape(input, *shape)", reshape, kBoth,
            "The same elements in another shape: a view if one exists, and otherwise a copy.");
  table.add("flatten(input, start_dim=0, end_dim=-1)", flatten, kBoth,
            "Merges a range of dimensions, as reshape does.");
  table.add("as_strided(input, size, stride, storage_offset=None)", as_strided, kBoth,
            "Any view that stays inside the tensor's storage.");
  table.add(
      "expand(input, *size)", expand, kMethod,
      "A view that repeats dimensions of size 1. A size of -1 leaves its dimension as it is.");
  table.add("permute(input, *dims)", permute, kBoth,
            "A view with the dimensions in the given order.");
  table.add("transpose(input, dim0, dim1)", transpose, kBoth,
            "A view with two dimensions swapped.");
  table.add("t(input)", t, kBoth, "The transposed view of a tensor with at most two dimensions.");
  table.add("squeeze(input, *dim=None)", squeeze, kBoth,
            "A view without those of the dimensions that have size 1.");
  table.add("unsqueeze(input, dim)", unsqueeze, kBoth, "A view with a new dimension of size 1.");
  table.add(
      "detach(input)", [](const Tensor& input) { return input.detach(); }, kBoth,
      "The same memory, cut off from the graph.");
}

}  // namespace rushlight
