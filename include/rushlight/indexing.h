// Subscripts.
//
//   x[0]                               x[0]
//   x[{0, Slice{1}, None}]             x[0, 1:, None]
//   x[{Ellipsis, Slice{None, -1, 2}}]  x[..., :-1:2]
//   x[x > 0]                           x[x > 0]
//   x[{Slice{}, 0}] = 5                x[:, 0] = 5
//   x[x < 0] *= -1                     x[x < 0] *= -1
//
// LibTorch's `x.index({...})` and `x.index_put_({...}, value)` also read and write.
#pragma once

#include <rushlight/tensor.h>

#include <cstddef>

#pragma GCC visibility push(default)
namespace rushlight {

/// Python's `start:stop:step`. The step may be negative.
struct Slice {
  std::optional<int64_t> start{};
  std::optional<int64_t> stop{};
  int64_t step = 1;
};

/// One entry of a subscript.
class Index {
 public:
  enum class Type : uint8_t { Integer, Slice, NewAxis, Ellipsis, Bool, Tensor };

  Index(Type type) : type_(type) {}
  Index(std::nullopt_t /*none*/) : type_(Type::NewAxis) {}
  template <std::integral T>
  Index(T value)
      : type_(std::same_as<T, bool> ? Type::Bool : Type::Integer),
        integer_(static_cast<int64_t>(value)) {}
  Index(Slice slice) : type_(Type::Slice), slice_(slice) {}
  /// Integer positions, or a bool mask.
  Index(Tensor tensor) : type_(Type::Tensor), tensor_(std::move(tensor)) {}

  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] int64_t integer() const { return integer_; }
  [[nodiscard]] const Slice& slice() const { return slice_; }
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

 private:
  Type type_;
  int64_t integer_ = 0;
  Slice slice_;
  Tensor tensor_;
};

/// Python's `...`: all the dimensions that the other entries leave.
inline constexpr Index::Type Ellipsis = Index::Type::Ellipsis;

/// `input[indices]`: a view, or a copy if any index is a tensor or a bool.
Tensor index(const Tensor& input, std::span<const Index> indices);
/// `input[indices] = value`. A bad index throws before anything is written.
void index_put_(const Tensor& input, std::span<const Index> indices, const Operand& value);
/// The view `start:stop:step` along one dimension.
Tensor slice(const Tensor& input, int64_t dim, std::optional<int64_t> start,
             std::optional<int64_t> stop = {}, int64_t step = 1);
/// The positions at which `condition` is not zero, as one index tensor per dimension.
std::vector<Tensor> where(const Tensor& condition);

/// What `x[indices]` gives: a tensor, and assigning to that expression writes to `x`. Once it is
/// kept in a variable, it behaves as any other tensor.
class Subscripted : public Tensor {
 public:
  Subscripted(const Tensor& whole, std::span<const Index> indices)
      : Tensor(rushlight::index(whole, indices)),
        whole_(whole),
        indices_(indices.begin(), indices.end()) {}
  Subscripted(const Subscripted&) = default;
  Subscripted& operator=(const Subscripted&) & = default;
  using Tensor::operator=;

  // NOLINTNEXTLINE(misc-unconventional-assign-operator): this object may be a stale copy by now
  void operator=(const Operand& value) && { rushlight::index_put_(whole_, indices_, value); }
  void operator+=(const Operand& other) && { write_back(add_(other)); }
  void operator-=(const Operand& other) && { write_back(sub_(other)); }
  void operator*=(const Operand& other) && { write_back(mul_(other)); }
  void operator/=(const Operand& other) && { write_back(div_(other)); }
  void operator%=(const Operand& other) && { write_back(remainder_(other)); }
  void operator&=(const Operand& other) && { write_back(bitwise_and_(other)); }
  void operator|=(const Operand& other) && { write_back(bitwise_or_(other)); }
  void operator^=(const Operand& other) && { write_back(bitwise_xor_(other)); }

 private:
  void write_back(const Tensor& part) const {
    if (&part.storage() != &whole_.storage()) rushlight::index_put_(whole_, indices_, part);
  }

  Tensor whole_;
  std::vector<Index> indices_;
};

/// Walks the first dimension, giving views.
class TensorIterator {
 public:
  using value_type = Tensor;
  using difference_type = std::ptrdiff_t;

  TensorIterator() = default;
  TensorIterator(const Tensor& tensor, int64_t position) : tensor_(&tensor), position_(position) {}

  Tensor operator*() const;
  TensorIterator& operator++() {
    ++position_;
    return *this;
  }
  TensorIterator operator++(int) { return {*tensor_, position_++}; }
  bool operator==(const TensorIterator&) const = default;

 private:
  const Tensor* tensor_ = nullptr;
  int64_t position_ = 0;
};

}  // namespace rushlight
#pragma GCC visibility pop
