// The words that formulas are written in, defined here for plain integers and complex numbers.
// A backend's own value type, such as a SIMD vector, supplies the same words by argument-dependent
// lookup, and names its element type `Lane`.
#pragma once

#include <rushlight/dtype.h>

#include <complex>
#include <concepts>
#include <utility>

#include "core/inline.h"

namespace rushlight::scalar {

template <class T>
struct LaneOf {
  using type = T;
};
template <class T>
  requires requires { typename T::Lane; }
struct LaneOf<T> {
  using type = typename T::Lane;
};

template <class T>
concept Integer = std::integral<typename LaneOf<T>::type>;
template <class T>
concept Complex = is_complex(dtype_of<typename LaneOf<T>::type>);

/// The dtypes that a formula is defined on.
enum Domain : uint8_t {
  kIntegers = 1,
  kFloats = 2,
  kComplex = 4,
  kReal = kIntegers | kFloats,
  kInexact = kFloats | kComplex,
  kNumbers = kReal | kComplex,
};

constexpr bool contains(Domain domain, DType dtype) {
  if (is_complex(dtype)) return (domain & kComplex) != 0;
  return (domain & (is_floating_point(dtype) ? kFloats : kIntegers)) != 0;
}

/// Roughly the time per element in additions, which decides when threads pay off.
/// A special function is real, and computes in float64. Few are vectorised.
enum Cost : uint8_t { kCheap = 1, kDivision = 2, kTranscendental = 8, kSpecial = 64 };

template <int kArity, Domain kDomain, Cost kCost = kCheap>
struct Formula {
  static constexpr int arity = kArity;
  static constexpr Domain domain = kDomain;
  static constexpr Cost cost = kCost;
  static constexpr bool gives_bool = false;
};

template <int kArity, Domain kDomain>
struct Predicate : Formula<kArity, kDomain> {
  static constexpr bool gives_bool = true;
};

template <class... Formulas>
struct FormulaList {
  static constexpr size_t size = sizeof...(Formulas);
};
template <class... A, class... B>
constexpr FormulaList<A..., B...> operator+(FormulaList<A...> /*first*/,
                                            FormulaList<B...> /*second*/) {
  return {};
}

/// A formula that is one word of the vocabulary.
#define RUSHLIGHT_WORD_FORMULA(Name, word, ...)              \
  struct Name : Formula<__VA_ARGS__> {                       \
    template <class T, class... Others>                      \
    RUSHLIGHT_INLINE static T apply(T x, Others... others) { \
      return word(x, others...);                             \
    }                                                        \
  }

template <class T>
RUSHLIGHT_INLINE T select(bool condition, T yes, std::type_identity_t<T> no) {
  return condition ? yes : no;
}

template <std::integral T>
RUSHLIGHT_INLINE bool is_nan(T /*x*/) {
  return false;
}

/// Rounds toward zero. A zero divisor, which ops refuse beforehand, and INT_MIN / -1 do not trap.
template <std::integral T>
RUSHLIGHT_INLINE T quotient(T a, T b) {
  const bool negates = std::is_signed_v<T> && b == T(-1);
  return static_cast<T>(negates || b == 0 ? a * b : a / b);
}

template <std::integral T>
RUSHLIGHT_INLINE T fmod(T a, T b) {
  return static_cast<T>(a - (quotient(a, b) * b));
}

template <std::integral T>
RUSHLIGHT_INLINE T pow(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(static_cast<int64_t>(base));
  for (auto bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0;
       bits >>= 1U, square *= square) {
    if ((bits & 1U) != 0) result *= square;
  }
  return static_cast<T>(result);
}

/// A count that is negative, or not below the width, shifts every bit out.
template <std::integral T>
RUSHLIGHT_INLINE T shifted_left(T x, T count) {
  const auto bits = static_cast<std::make_unsigned_t<T>>(count);
  return bits < 8 * sizeof(T) ? static_cast<T>(static_cast<std::make_unsigned_t<T>>(x) << bits)
                              : T(0);
}

template <std::integral T>
RUSHLIGHT_INLINE T shifted_right(T x, T count) {
  const auto bits = static_cast<std::make_unsigned_t<T>>(count);
  return static_cast<T>(bits < 8 * sizeof(T) ? x >> bits : x >> ((8 * sizeof(T)) - 1) >> 1);
}

template <std::integral T>
RUSHLIGHT_INLINE T gcd(T a, T b) {
  while (b != 0) a = std::exchange(b, fmod(a, b));
  return static_cast<T>(a < 1 ? -a : a);
}

/// The square of a float cannot overflow a double, which is much quicker than `hypot`.
RUSHLIGHT_INLINE float abs(std::complex<float> z) {
  const double size = std::sqrt((double{z.real()} * z.real()) + (double{z.imag()} * z.imag()));
  return std::isnan(size) ? std::abs(z) : static_cast<float>(size);
}

template <class T>
RUSHLIGHT_INLINE std::complex<T> expm1(std::complex<T> z) {
  if (!(std::abs(z.real()) < 1)) return std::exp(z) - T(1);
  const T sine = std::sin(z.imag() / 2);
  return {(std::expm1(z.real()) * std::cos(z.imag())) - (2 * sine * sine),
          std::exp(z.real()) * std::sin(z.imag())};
}

template <class T>
RUSHLIGHT_INLINE std::complex<T> log1p(std::complex<T> z) {
  if (!(std::abs(z) < T(0.5))) return std::log(z + T(1));
  return {std::log1p((z.real() * (2 + z.real())) + (z.imag() * z.imag())) / 2,
          std::atan2(z.imag(), 1 + z.real())};
}

}  // namespace rushlight::scalar
