// What a Tensor handle points to. It is here only so that accessors can be inlined.
#pragma once

#include <rushlight/detail/ref.h>
#include <rushlight/dtype.h>
#include <rushlight/shape.h>
#include <rushlight/storage.h>

#include <memory>

#pragma GCC visibility push(default)
namespace rushlight {

/// Autograd's state for one tensor, opaque to the core.
struct AutogradSlot : Pooled {
  virtual ~AutogradSlot() = default;
};

/// A version cell for a tensor that does not use its storage's, such as the result of `data()`.
struct SeparateVersion : Pooled {
  RefCount refs;
  VersionCell cell;

  friend void retain(SeparateVersion* version) noexcept { version->refs.increment(); }
  friend void release(SeparateVersion* version) noexcept {
    if (version->refs.decrement()) delete version;
  }
};

/// How a view came about, which decides whether autograd can follow a write through it.
enum class ViewOrigin : uint8_t { Ordinary, OneOfMany, NoGradMode, CustomFunction };

// Note [One Python object per tensor]
// Once a tensor reaches Python, its Python object owns the TensorImpl, and every C++ handle counts
// as a reference to that object instead. So identity, attributes and weak references last as long
// as either side holds the tensor, and Python's collector sees exact counts. Handles to such a
// tensor are copied and dropped only under the interpreter's lock; kernels never touch them.
struct OwnerHooks {
  void (*retain)(void* owner) noexcept;
  void (*release)(void* owner) noexcept;
};
extern OwnerHooks owner_hooks;

struct TensorImpl : Pooled {
  TensorImpl(Ref<Storage> memory, Geometry&& layout, DType element);
  /// Row-major. The sizes must be valid.
  TensorImpl(Ref<Storage> memory, IntList sizes, DType element);
  /// Recomputes `numel` and `contiguous` from the geometry.
  void refresh();

  [[nodiscard]] VersionCell& version() const {
    return separate_version ? separate_version->cell : storage->version();
  }

  RefCount refs;
  void* owner = nullptr;  // see Note [One Python object per tensor]
  Ref<Storage> storage;
  Geometry geometry;
  int64_t numel = 0;
  DType dtype;
  bool contiguous = true;
  bool requires_grad = false;  // its own flag; a view also inherits its base's
  ViewOrigin view_origin = ViewOrigin::Ordinary;
  uint32_t history_version = 0;  // the version at which a view's grad_fn was last right
  Ref<SeparateVersion> separate_version;
  Ref<TensorImpl> base;  // for a view, the root of its chain of views
  std::unique_ptr<AutogradSlot> autograd;

  friend void retain(TensorImpl* impl) noexcept {
    if (impl->owner != nullptr) {
      owner_hooks.retain(impl->owner);
    } else {
      impl->refs.increment();
    }
  }
};
void release(TensorImpl* impl) noexcept;

}  // namespace rushlight
#pragma GCC visibility pop
