// From a dtype to its C++ type, and casts between those types.
#pragma once

#include <rushlight/scalar.h>

#include <complex>
#include <type_traits>

namespace rushlight {

/// How many dtypes can be computed with. The quantized ones come after them.
inline constexpr size_t kDTypeCount = static_cast<size_t>(quint8);
inline constexpr int64_t kMaxElementSize = 16;

template <class T>
inline constexpr bool kIsComplex = is_complex(dtype_of<T>);
template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

template <class T>
inline constexpr bool kIsFloat8 = requires { T::format; };

[[noreturn]] void fail_quantized(DType dtype);

/// Calls `body.template operator()<T>()` with the element type of `dtype`.
template <class Body>
decltype(auto) visit_dtype(DType dtype, Body&& body) {
  switch (dtype) {
#define RUSHLIGHT_CASE(id, type, ...) \
  case DType::id: return body.template operator()<type>();
    RUSHLIGHT_DTYPES(RUSHLIGHT_CASE)
#undef RUSHLIGHT_CASE
    default: fail_quantized(dtype);
  }
}

/// The dtype in which arithmetic on `dtype` is done.
constexpr DType compute_dtype(DType dtype) {
  switch (dtype) {
    case DType::Bool: return uint8;
    case DType::UInt16: return int32;
    case DType::UInt32: return int64;
    case DType::Float8E4M3FN:
    case DType::Float8E5M2:
    case DType::Float8E4M3FNUZ:
    case DType::Float8E5M2FNUZ:
    case DType::Float8E8M0FNU:
    case DType::Float16:
    case DType::BFloat16: return float32;
    case DType::Complex32: return complex64;
    default: return dtype;
  }
}

/// The dtype of a complex number's parts; any other dtype itself.
constexpr DType real_dtype(DType dtype) {
  switch (dtype) {
    case DType::Complex32: return float16;
    case DType::Complex64: return float32;
    case DType::Complex128: return float64;
    default: return dtype;
  }
}

/// The complex dtype whose parts hold the floating dtype `dtype`.
constexpr DType complex_dtype(DType dtype) {
  if (dtype == float16) return complex32;
  return dtype == float64 ? complex128 : complex64;
}

/// The dtype that a plain number of this kind becomes.
DType default_dtype_of(Kind kind);

/// Of an 8-bit float.
Float8Format format_of(DType dtype);

/// Of an inexact dtype, or its parts.
double largest_finite(DType dtype);

/// Throws unless `value` can be stored in `dtype` without overflow.
void check_fits(const char* op, const Scalar& value, DType dtype);

/// A cast between any two element types. A cast to a real type drops the imaginary part.
template <class To, class From>
[[gnu::always_inline]] inline To element_cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From> || kIsFloat8<From>) {
    return element_cast<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<From, ComplexHalf>) {
    return element_cast<To>(
        std::complex<float>(static_cast<float>(value.real), static_cast<float>(value.imag)));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (std::is_same_v<To, ComplexHalf>) {
    const auto wide = element_cast<std::complex<float>>(value);
    return {Half(wide.real()), Half(wide.imag())};
  } else if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return element_cast<To>(value.real());
  } else if constexpr (kIsComplex<To> && !kIsComplex<From>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsHalf<To> || kIsFloat8<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       (sizeof(To) < 4 || std::is_same_v<To, uint32_t>)) {
    // Through int64, so that -1.0 wraps to 255 on every processor.
    return static_cast<To>(static_cast<int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace rushlight
