// Intrusive reference counting, and the pool that small objects come from.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#pragma GCC visibility push(default)
namespace rushlight {

/// Allocates from per-thread free lists. Any thread may free the block, giving the same size.
void* allocate_small(size_t size);
void free_small(void* block, size_t size) noexcept;

/// A base for the objects that are made and dropped on every op.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized delete is its match
  static void* operator new(size_t size) { return allocate_small(size); }
  static void operator delete(void* block, size_t size) noexcept { free_small(block, size); }
};

class RefCount {
 public:
  void increment() noexcept { count_.fetch_add(1, std::memory_order_relaxed); }
  /// Returns true for the last reference. A sole owner races with nobody, so it skips the write.
  bool decrement() noexcept {
    return value() == 1 || count_.fetch_sub(1, std::memory_order_acq_rel) == 1;
  }
  [[nodiscard]] int64_t value() const noexcept { return count_.load(std::memory_order_acquire); }

 private:
  std::atomic<int64_t> count_{1};
};

/// An owning pointer to any T that has free functions `retain(T*)` and `release(T*)`.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) noexcept : object_(other.object_) {
    if (object_) retain(object_);
  }
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) release(object_);
  }

  /// Takes over a reference that the caller holds, such as that of a new object.
  static Ref adopt(T* object) noexcept {
    Ref result;
    result.object_ = object;
    return result;
  }
  /// Adds a reference.
  static Ref share(T* object) noexcept {
    retain(object);
    return adopt(object);
  }
  /// Hands the reference to the caller.
  T* leak() noexcept { return std::exchange(object_, nullptr); }

  [[nodiscard]] T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;

 private:
  T* object_ = nullptr;
};

}  // namespace rushlight
#pragma GCC visibility pop
