// Sizes, strides and lists of dimensions.
#pragma once

#include <rushlight/detail/small_vector.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace rushlight {

inline constexpr int64_t kMaxDims = 128;

/// One integer per dimension.
using Dims = SmallVector<int64_t, 5>;

/// A borrowed list of integers, written as `{2, 3}`, a single integer or a vector. It is for
/// arguments: a variable that keeps a list is a Size.
class IntList {
 public:
  constexpr IntList() = default;
  constexpr IntList(const int64_t* data, size_t size) : data_(data), size_(size) {}
  constexpr IntList(const std::initializer_list<int64_t>& items)
      : IntList(items.begin(), items.size()) {}
  constexpr IntList(const int64_t& item) : IntList(&item, 1) {}
  IntList(const Dims& items) : IntList(items.data(), items.size()) {}
  IntList(const std::vector<int64_t>& items) : IntList(items.data(), items.size()) {}

  [[nodiscard]] constexpr size_t size() const { return size_; }
  [[nodiscard]] constexpr int64_t rank() const { return static_cast<int64_t>(size_); }
  [[nodiscard]] constexpr bool empty() const { return size_ == 0; }
  [[nodiscard]] constexpr const int64_t* begin() const { return data_; }
  [[nodiscard]] constexpr const int64_t* end() const { return data_ + size_; }
  /// Unchecked. A negative index counts from the end, as in Python.
  template <std::integral T>
  constexpr int64_t operator[](T index) const {
    return data_[std::cmp_less(index, 0) ? index + size_ : index];
  }
  [[nodiscard]] constexpr IntList first(size_t count) const { return {data_, count}; }
  [[nodiscard]] constexpr IntList after(size_t count) const {
    return {data_ + count, size_ - count};
  }
  [[nodiscard]] Dims copy() const { return {begin(), end()}; }
  [[nodiscard]] std::vector<int64_t> vec() const { return {begin(), end()}; }

  /// The product of the entries.
  [[nodiscard]] constexpr int64_t numel() const {
    uint64_t product = 1;
    for (const int64_t size : *this) product *= static_cast<uint64_t>(size);
    return static_cast<int64_t>(product);
  }

  friend constexpr bool operator==(IntList a, IntList b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  const int64_t* data_ = nullptr;
  size_t size_ = 0;
};

/// A list of integers that owns them.
class Size : public IntList {
 public:
  Size() = default;
  Size(IntList items) : items_(items.copy()) { point_at_items(); }
  Size(const Dims& items) : Size(IntList(items)) {}
  Size(const std::vector<int64_t>& items) : Size(IntList(items)) {}
  Size(std::initializer_list<int64_t> items) : Size(IntList(items)) {}
  Size(const Size& other) : Size(IntList(other)) {}
  Size& operator=(const Size& other) {
    items_ = other.items_;
    point_at_items();
    return *this;
  }

 private:
  void point_at_items() { IntList::operator=(items_); }

  Dims items_;
};

/// An IntList that may be left out. Where it names dimensions, that means all of them.
class DimList {
 public:
  constexpr DimList() = default;
  constexpr DimList(std::nullopt_t /*none*/) {}
  constexpr DimList(IntList dims) : dims_(dims), given_(true) {}
  constexpr DimList(const std::initializer_list<int64_t>& dims) : DimList(IntList(dims)) {}
  DimList(const std::vector<int64_t>& dims) : DimList(IntList(dims)) {}
  constexpr DimList(const int64_t& dim) : DimList(IntList(dim)) {}
  /// LibTorch's `x.std(false)` would otherwise name dimension 0. Write `x.std(None, 0)`.
  DimList(std::same_as<bool> auto a_flag_is_not_a_dimension) = delete;

  [[nodiscard]] constexpr bool given() const { return given_; }
  [[nodiscard]] constexpr IntList dims() const { return dims_; }

 private:
  IntList dims_;
  bool given_ = false;
};

/// Where a tensor's elements lie in its storage, counted in elements. Strides may be negative.
struct Geometry {
  Dims sizes;
  Dims strides;
  int64_t offset = 0;
};

enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
inline constexpr MemoryFormat contiguous_format = MemoryFormat::Contiguous;
inline constexpr MemoryFormat preserve_format = MemoryFormat::Preserve;
inline constexpr MemoryFormat channels_last = MemoryFormat::ChannelsLast;
inline constexpr MemoryFormat channels_last_3d = MemoryFormat::ChannelsLast3d;

}  // namespace rushlight
#pragma GCC visibility pop
