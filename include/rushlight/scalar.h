// A plain number that remembers whether it is a bool, an integer, a float or complex.
#pragma once

#include <rushlight/dtype.h>

#include <complex>
#include <concepts>
#include <cstdint>

#pragma GCC visibility push(default)
namespace rushlight {

class Scalar {
 public:
  constexpr Scalar() = default;
  template <std::integral T>
  constexpr Scalar(T value)
      : real_(static_cast<double>(value)),
        integer_(static_cast<int64_t>(value)),
        kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Integer),
        beyond_int64_(std::unsigned_integral<T> && integer_ < 0) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)), kind_(Kind::Float) {}
  template <class T>
  constexpr Scalar(std::complex<T> value)
      : real_(value.real()), imag_(value.imag()), kind_(Kind::Complex) {}

  /// An integer too large for int64, known by the nearest double.
  static constexpr Scalar huge_integer(double nearest) {
    Scalar result(nearest);
    result.kind_ = Kind::Integer;
    result.beyond_int64_ = true;
    return result;
  }

  /// Reads one element from host memory.
  static Scalar load(const void* element, DType dtype);
  /// Writes one element to host memory, wrapping or rounding as a cast does.
  void store(void* element, DType dtype) const;

  [[nodiscard]] constexpr Kind kind() const { return kind_; }
  [[nodiscard]] constexpr bool is_integral() const { return kind_ <= Kind::Integer; }
  [[nodiscard]] constexpr bool beyond_int64() const { return beyond_int64_; }
  /// Whether the value is beyond int64 but within uint64, whose bits `integer` then gives.
  [[nodiscard]] constexpr bool is_large_unsigned() const { return beyond_int64_ && integer_ < 0; }
  /// The exact value, if the scalar is integral and within int64.
  [[nodiscard]] constexpr int64_t integer() const { return integer_; }
  [[nodiscard]] constexpr double real() const { return real_; }
  [[nodiscard]] constexpr double imag() const { return imag_; }
  [[nodiscard]] constexpr bool equals(double value) const { return real_ == value && imag_ == 0; }
  /// Whether the value lies in the range of `dtype`.
  [[nodiscard]] bool fits(DType dtype) const;

  template <class T>
  [[nodiscard]] T to() const {
    if constexpr (std::floating_point<T>) {
      return is_integral() && !beyond_int64_ ? static_cast<T>(integer_) : static_cast<T>(real_);
    } else {
      T result{};
      store(&result, dtype_of<T>);
      return result;
    }
  }

 private:
  double real_ = 0;
  double imag_ = 0;
  int64_t integer_ = 0;
  Kind kind_ = Kind::Integer;
  bool beyond_int64_ = false;
};

}  // namespace rushlight
#pragma GCC visibility pop
