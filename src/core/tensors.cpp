#include "core/tensors.h"

#include "core/fail.h"
#include "core/profile.h"

namespace rushlight {
namespace {

struct ByteRange {
  const std::byte* begin;
  const std::byte* end;
};

ByteRange bytes_of(const Tensor& tensor) {
  const std::byte* start = tensor.untyped_storage().address();
  const Extent extent = extent_of(tensor.geometry()).value_or(Extent{});
  return {start + (extent.first * tensor.element_size()),
          start + ((extent.last + 1) * tensor.element_size())};
}

Ref<Storage> storage_for(const char* op, Backend& backend, IntList sizes, DType dtype) {
  if (is_quantized(dtype)) fail_quantized(dtype);
  const int64_t size = element_size(dtype);
  const int64_t bytes = checked_numel(op, sizes, size) * size;
  Ref<Storage> storage = backend.allocate(bytes, dtype);
  if (profile::is_on()) [[unlikely]]
    profile::count_allocation(bytes);
  return storage;
}

}  // namespace

// The constructors are here so that the functions below, which every op calls, can inline them.

TensorImpl::TensorImpl(Ref<Storage> memory, Geometry&& layout, DType element)
    : storage(std::move(memory)), geometry(std::move(layout)), dtype(element) {
  refresh();
}

TensorImpl::TensorImpl(Ref<Storage> memory, IntList sizes, DType element)
    : storage(std::move(memory)), dtype(element) {
  geometry.sizes.resize_for_overwrite(sizes.size());
  geometry.strides.resize_for_overwrite(sizes.size());
  int64_t count = 1;
  int64_t step = 1;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    const int64_t size = geometry.sizes[dim] = sizes[dim];
    geometry.strides[dim] = step;
    step *= std::max<int64_t>(size, 1);
    count *= size;
  }
  numel = count;
}

void TensorImpl::refresh() {
  if (geometry.sizes.size() > kMaxDims) [[unlikely]]
    fail_shape("tensor", geometry.sizes);
  int64_t count = 1;
  bool row_major = true;
  for (size_t dim = geometry.sizes.size(); dim-- > 0;) {
    row_major = row_major && (geometry.sizes[dim] == 1 || geometry.strides[dim] == count);
    count *= geometry.sizes[dim];
  }
  numel = count;
  contiguous = row_major || count == 0;
}

[[gnu::flatten]] Tensor make_tensor(Ref<Storage> storage, Geometry&& geometry, DType dtype) {
  return Tensor(
      Ref<TensorImpl>::adopt(new TensorImpl(std::move(storage), std::move(geometry), dtype)));
}

Tensor adopt_memory(void* first, Geometry&& geometry, DType dtype, Storage::Deleter deleter,
                    void* context) {
  const int64_t size = element_size(dtype);
  const bool is_empty = checked_numel("from_blob", geometry.sizes, size) == 0;
  const std::optional<Extent> extent = is_empty ? Extent{0, -1} : extent_of(geometry);
  if (!extent) fail("from_blob: the strides ", geometry.strides, " overflow 64 bits");
  geometry.offset = -extent->first;
  Tensor result = make_tensor({}, std::move(geometry), dtype);
  result.impl().storage =
      Storage::wrap(cpu_backend(), static_cast<std::byte*>(first) + (extent->first * size),
                    (extent->last - extent->first + 1) * size, deleter, context);
  result.untyped_storage().mark_foreign();
  return result;
}

Tensor allocate(const char* op, Backend& backend, Geometry&& geometry, DType dtype) {
  Ref<Storage> storage = storage_for(op, backend, geometry.sizes, dtype);
  return make_tensor(std::move(storage), std::move(geometry), dtype);
}

[[gnu::flatten]] Tensor allocate(const char* op, Backend& backend, IntList sizes, DType dtype) {
  Ref<Storage> storage = storage_for(op, backend, sizes, dtype);
  return Tensor(Ref<TensorImpl>::adopt(new TensorImpl(std::move(storage), sizes, dtype)));
}

[[gnu::flatten]] Tensor alias(const Tensor& input, Geometry&& geometry) {
  const TensorImpl& source = input.impl();
  Tensor result = make_tensor(source.storage, std::move(geometry), source.dtype);
  if (source.separate_version) result.impl().separate_version = source.separate_version;
  return result;
}

Tensor unexpanded(const Tensor& input) {
  Geometry geometry = input.geometry();
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    if (geometry.strides[dim] == 0) geometry.sizes[dim] = std::min<int64_t>(geometry.sizes[dim], 1);
  }
  return alias(input, std::move(geometry));
}

Geometry geometry_like(const char* op, const Tensor& input, MemoryFormat format) {
  const Geometry& source = input.geometry();
  return {source.sizes, format == preserve_format ? preserved_strides(source)
                                                  : strides_in_format(op, source.sizes, format)};
}

Tensor duplicate(const Tensor& input, DType dtype, MemoryFormat format) {
  Backend& backend = backend_of(input);
  // A dimension of size 1 may have any stride, and preserve_format keeps it.
  const bool is_row_major =
      format == contiguous_format ||
      (format == preserve_format && input.is_contiguous() &&
       std::ranges::all_of(input.shape(), [](int64_t size) { return size > 1; }));
  Tensor result = is_row_major
                      ? allocate("clone", backend, input.shape(), dtype)
                      : allocate("clone", backend, geometry_like("clone", input, format), dtype);
  backend.copy(result, input);
  return result;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  // Two storages can hold the same bytes only if at least one of them wraps outside memory.
  const Storage& first = a.untyped_storage();
  const Storage& second = b.untyped_storage();
  if (&first != &second && !first.is_foreign() && !second.is_foreign()) return false;
  if (a.numel() == 0 || b.numel() == 0) return false;
  const ByteRange one = bytes_of(a);
  const ByteRange other = bytes_of(b);
  return std::less{}(one.begin, other.end) && std::less{}(other.begin, one.end);
}

bool is_clobbered_by(const Tensor& input, const Tensor& target) {
  const bool same_elements = input.is_same(target) ||
                             (first_address(input) == first_address(target) &&
                              input.element_size() == target.element_size() &&
                              input.shape() == target.shape() && input.stride() == target.stride());
  if (same_elements) return !target.is_contiguous() && may_self_overlap(target.geometry());
  return may_overlap(input, target);
}

}  // namespace rushlight
