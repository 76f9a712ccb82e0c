// Making tensors from data, ranges and constants.
#pragma once

#include <rushlight/tensor.h>

#include <functional>
#include <span>

#pragma GCC visibility push(default)
namespace rushlight {

/// Numbers in nested braces, such as `{{1, 2}, {3, 4}}`.
class NestedList {
 public:
  template <std::convertible_to<Scalar> T>
  NestedList(T number) : values_(1, Scalar(number)) {}
  NestedList(std::initializer_list<NestedList> items);

  [[nodiscard]] IntList shape() const { return shape_; }
  [[nodiscard]] std::span<const Scalar> values() const { return values_; }

 private:
  Dims shape_;
  std::vector<Scalar> values_;
};

/// A tensor of the given numbers: bool, int64 or the default floating dtype, unless told otherwise.
Tensor tensor(const NestedList& data, const TensorOptions& options = {});
/// A copy of a tensor, without its history.
Tensor tensor(const Tensor& data, const TensorOptions& options = {});
/// The tensor itself if it has the dtype and device asked for, and otherwise a cast of it.
Tensor as_tensor(const Tensor& data, std::optional<DType> dtype = {},
                 std::optional<Device> device = {});

/// Host memory that belongs to someone else.
struct Blob {
  void* data;
  DType dtype;
  Size shape;
  Size strides{};                      ///< In elements; row-major if left out.
  std::function<void()> on_release{};  ///< Runs when the last tensor over the memory is gone.
  bool read_only = false;
};
/// A tensor over outside memory, without a copy. The memory must outlast the tensor and its views:
/// `clone()` it, or let `on_release` own it.
Tensor from_blob(Blob blob);
/// The same for row-major elements: `from_blob(pixels.data(), {height, width})`. Through a pointer
/// to const, the tensor is read-only.
template <class T>
Tensor from_blob(T* data, IntList shape, const std::function<void()>& on_release = {}) {
  using Element = std::remove_const_t<T>;
  return from_blob({.data = const_cast<Element*>(data),
                    .dtype = dtype_of<Element>,
                    .shape = shape,
                    .on_release = on_release,
                    .read_only = std::is_const_v<T>});
}

/// A copy of a vector or array of numbers, with their dtype unless told otherwise.
template <class Range>
  requires requires(const Range& data) { std::span(data); }  // <ranges> is slow to compile
Tensor tensor(const Range& data, const TensorOptions& options = {}) {
  const std::span items(data);
  return tensor(from_blob(items.data(), static_cast<int64_t>(items.size())), options);
}

/// The elements are not initialised.
Tensor empty(IntList size, const TensorOptions& options = {},
             MemoryFormat format = contiguous_format);
Tensor empty_strided(IntList size, IntList stride, const TensorOptions& options = {});
/// `physical_layout` lists the dimensions in their order in memory, outermost first.
Tensor empty_permuted(IntList size, IntList physical_layout, const TensorOptions& options = {});
Tensor zeros(IntList size, const TensorOptions& options = {});
Tensor ones(IntList size, const TensorOptions& options = {});
/// The dtype follows the kind of `value`, unless told otherwise.
Tensor full(IntList size, const Scalar& value, const TensorOptions& options = {});

// These take shape, dtype, device and the order of dimensions in memory from `input`.
Tensor empty_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = preserve_format);
Tensor zeros_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = preserve_format);
Tensor ones_like(const Tensor& input, const TensorOptions& options = {},
                 MemoryFormat format = preserve_format);
Tensor full_like(const Tensor& input, const Scalar& value, const TensorOptions& options = {},
                 MemoryFormat format = preserve_format);

/// start, start + step, ... up to but not including `end`.
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step = 1,
              const TensorOptions& options = {});
inline Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}
Tensor arange(const Scalar& end, const TensorOptions& options = {});
/// `steps` evenly spaced values, both ends included.
Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps,
                const TensorOptions& options = {});
/// `base` raised to each value of linspace.
Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps, double base = 10,
                const TensorOptions& options = {});
/// Ones on the diagonal of an n by m matrix.
Tensor eye(int64_t n, int64_t m, const TensorOptions& options = {});
Tensor eye(int64_t n, const TensorOptions& options = {});

/// PyTorch's typed constructors: `FloatTensor({1, 2})` holds the numbers 1 and 2.
template <DType kDType>
struct TypedConstructor {
  Tensor operator()(const NestedList& data) const { return tensor(data, {.dtype = kDType}); }
  constexpr operator DType() const { return kDType; }
};
inline constexpr TypedConstructor<float32> FloatTensor;
inline constexpr TypedConstructor<float64> DoubleTensor;
inline constexpr TypedConstructor<float16> HalfTensor;
inline constexpr TypedConstructor<uint8> ByteTensor;
inline constexpr TypedConstructor<int16> ShortTensor;
inline constexpr TypedConstructor<int32> IntTensor;
inline constexpr TypedConstructor<int64> LongTensor;
inline constexpr TypedConstructor<bool_> BoolTensor;

}  // namespace rushlight
#pragma GCC visibility pop
