// A vector whose first N elements need no allocation.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
namespace rushlight {

// Copying all of the inline room, whether it is in use or not, is deliberate.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the inline room
  explicit SmallVector(size_t count) { resize(count); }
  SmallVector(size_t count, const T& value) {
    reserve(count);
    while (size_ < count) new (data_ + size_++) T(value);
  }
  SmallVector(const T* first, const T* last) { append(first, last); }
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  SmallVector(const SmallVector& other) { copy(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { dispose(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      dispose();
      data_ = room();
      capacity_ = N;
      take(other);
    }
    return *this;
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  T& back() { return data_[size_ - 1]; }
  T& operator[](size_t index) { return data_[index]; }
  [[nodiscard]] const T* data() const { return data_; }
  [[nodiscard]] const T* begin() const { return data_; }
  [[nodiscard]] const T* end() const { return data_ + size_; }
  [[nodiscard]] const T& back() const { return data_[size_ - 1]; }
  const T& operator[](size_t index) const { return data_[index]; }

  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]]
      grow(count);
  }
  void resize(size_t count) {
    reserve(count);
    while (size_ > count) pop_back();
    while (size_ < count) new (data_ + size_++) T();
  }
  /// Leaves new elements unset.
  void resize_for_overwrite(size_t count)
    requires std::is_trivially_copyable_v<T>
  {
    reserve(count);
    size_ = static_cast<uint32_t>(count);
  }
  void push_back(T value) {
    reserve(size_ + 1);
    new (data_ + size_++) T(std::move(value));
  }
  void pop_back() { data_[--size_].~T(); }
  void clear() { resize(0); }
  void append(const T* first, const T* last) {
    reserve(size_ + static_cast<size_t>(last - first));
    if constexpr (kPlain) {
      T* next = end();
      size_ += static_cast<uint32_t>(last - first);
      for (; first != last; ++first) new (next++) T(*first);
    } else {
      for (; first != last; ++first) new (data_ + size_++) T(*first);
    }
  }
  void insert_at(size_t index, T value) {
    push_back(std::move(value));
    for (size_t i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase_at(size_t index) {
    for (size_t i = index + 1; i < size_; ++i) data_[i - 1] = std::move(data_[i]);
    pop_back();
  }

 private:
  static constexpr bool kPlain = std::is_trivially_copyable_v<T>;

  T* room() { return reinterpret_cast<T*>(room_); }
  [[nodiscard]] bool is_inline() const { return capacity_ == N; }

  void copy(const SmallVector& other) {
    if (kPlain && other.is_inline()) {
      std::memcpy(room_, other.room_, sizeof room_);  // a fixed size compiles to a few moves
      size_ = other.size_;
    } else {
      append(other.begin(), other.end());
    }
  }
  void take(SmallVector& other) noexcept {
    size_ = other.size_;
    if (!other.is_inline()) {
      data_ = std::exchange(other.data_, other.room());
      capacity_ = std::exchange(other.capacity_, N);
    } else if constexpr (kPlain) {
      std::memcpy(room_, other.room_, sizeof room_);
    } else {
      std::uninitialized_move(other.begin(), other.end(), data_);
      std::destroy(other.begin(), other.end());
    }
    other.size_ = 0;
  }
  void dispose() noexcept {
    std::destroy(begin(), end());
    if (!is_inline()) ::operator delete(static_cast<void*>(data_));
  }
  [[gnu::noinline]] void grow(size_t count) {
    if (count > UINT32_MAX / 2) throw std::bad_alloc();
    const size_t capacity = std::max<size_t>(count, size_t{2} * capacity_);
    T* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));
    std::uninitialized_move(begin(), end(), larger);
    dispose();
    data_ = larger;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  T* data_ = room();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) unsigned char room_[N * sizeof(T)];
};

#pragma GCC diagnostic pop

}  // namespace rushlight
#pragma GCC visibility pop
