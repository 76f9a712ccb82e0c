// Making and comparing tensors below autograd: nothing here records history.
#pragma once

#include <rushlight/tensor.h>

#include "core/backend.h"

namespace rushlight {

Tensor make_tensor(Ref<Storage> storage, Geometry&& geometry, DType dtype);

/// A tensor over host memory that `deleter` will give back, unless this throws. `first` is the
/// element at position zero.
Tensor adopt_memory(void* first, Geometry&& geometry, DType dtype, Storage::Deleter deleter,
                    void* context);

/// Uninitialised memory for a dense geometry. Throws, naming `op`, if the sizes are invalid.
Tensor allocate(const char* op, Backend& backend, Geometry&& geometry, DType dtype);
Tensor allocate(const char* op, Backend& backend, IntList sizes, DType dtype);

/// A tensor with the memory and the version cell of `input`. The geometry must lie in the storage.
Tensor alias(const Tensor& input, Geometry&& geometry);
inline Tensor alias(const Tensor& input) { return alias(input, Geometry(input.geometry())); }

/// An alias without the repeats that `expand` gave the tensor, from which it broadcasts back.
Tensor unexpanded(const Tensor& input);

/// The geometry of a dense copy of `input` in a memory format.
Geometry geometry_like(const char* op, const Tensor& input, MemoryFormat format);
/// A dense copy.
Tensor duplicate(const Tensor& input, DType dtype, MemoryFormat format = preserve_format);
/// `input` itself if it is contiguous and of this dtype, and otherwise such a copy.
inline Tensor contiguous_as(const Tensor& input, DType dtype) {
  return input.is_contiguous() && input.dtype() == dtype
             ? input
             : duplicate(input, dtype, contiguous_format);
}

/// Where the first element lies, for comparing. Unlike `data_ptr`, it needs no values.
inline uintptr_t first_address(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.untyped_storage().address()) +
         (tensor.storage_offset() * tensor.element_size());
}
/// False only if the tensors have no byte in common.
bool may_overlap(const Tensor& a, const Tensor& b);
/// Whether a write to `target` would change `tensor`, or at least its version.
inline bool is_touched_by(const Tensor& tensor, const Tensor& target) {
  return &tensor.impl().version() == &target.impl().version() || may_overlap(tensor, target) ||
         (tensor.untyped_storage().is_mirrored() && target.untyped_storage().is_mirrored());
}
/// Whether writing `target` element by element could change `input` before it is read.
bool is_clobbered_by(const Tensor& input, const Tensor& target);

}  // namespace rushlight
