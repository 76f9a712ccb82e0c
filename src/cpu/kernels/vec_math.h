// Transcendental functions of SIMD vectors. xsimd's exp overflows early and flushes small results,
// and its pow is up to a hundred ULP off, so those and what builds on them are written here.
#pragma once

#include <limits>
#include <numbers>

#include "cpu/kernels/vec.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

template <class T>
struct FloatFacts;

template <>
struct FloatFacts<float> {
  using Bits = uint32_t;
  // Adding it leaves the nearest integer in the low bits.
  static constexpr float kRounder = 0x1.8p23F;
  static constexpr float kExpLimit = 105;         // beyond it, exp is zero or infinite
  static constexpr float kTanhLimit = 10;         // beyond it, tanh is 1
  static constexpr float kLn2High = 0x1.62Ep-1F;  // short enough that small multiples are exact
  static constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  static constexpr int kExpTerms = 7;
};

template <>
struct FloatFacts<double> {
  using Bits = uint64_t;
  static constexpr double kRounder = 0x1.8p52;
  static constexpr double kExpLimit = 747;
  static constexpr double kTanhLimit = 20;
  static constexpr double kLn2High = 0x1.62E42FEp-1;
  static constexpr double kLn2Low = 0x1.F473DE6AF278Fp-30;
  static constexpr int kExpTerms = 13;
};

constexpr double inverse_factorial(int n) { return n == 0 ? 1 : inverse_factorial(n - 1) / n; }

/// 1/kFirst! + x/(kFirst + kStep)! + x^2/(kFirst + 2 kStep)! + ..., up to kLast.
template <int kFirst, int kLast, int kStep = 1, class T>
RUSHLIGHT_INLINE Vec<T> factorial_series(Vec<T> x) {
  constexpr auto kCoefficient = static_cast<T>(inverse_factorial(kFirst));
  if constexpr (kFirst >= kLast) {
    return kCoefficient;
  } else {
    return multiply_add(factorial_series<kFirst + kStep, kLast, kStep>(x), x, kCoefficient);
  }
}

/// Shifts the integer that a sum with kRounder holds in its low bits.
template <class T>
RUSHLIGHT_INLINE Vec<T> shift_left(Vec<T> rounded, int bits) {
  return xsimd::bitwise_cast<T>(xsimd::bitwise_cast<typename FloatFacts<T>::Bits>(rounded.lanes)
                                << bits);
}

/// 2^n for a whole n within the normal range.
template <class T>
RUSHLIGHT_INLINE Vec<T> power_of_two(Vec<T> n) {
  using Limits = std::numeric_limits<T>;
  return shift_left(n + (FloatFacts<T>::kRounder + (Limits::max_exponent - 1)), Limits::digits - 1);
}

/// Whether `multiply_add` rounds once.
#if RUSHLIGHT_ISA_LEVEL >= 1 || defined(__aarch64__)
inline constexpr bool kFuses = true;
#else
inline constexpr bool kFuses = false;
#endif

/// The whole number nearest to x * scale, which must be small.
template <class T>
RUSHLIGHT_INLINE Vec<T> round_scaled(Vec<T> x, T scale) {
  return multiply_add(x, scale, FloatFacts<T>::kRounder) - FloatFacts<T>::kRounder;
}

/// exp(x) = 2^n * (1 + excess), with a small excess.
template <class T>
struct SplitExp {
  Vec<T> n;
  Vec<T> excess;
};

template <int kTerms, class T>
RUSHLIGHT_INLINE SplitExp<T> split_exp(Vec<T> x) {
  const Vec<T> n = round_scaled(x, std::numbers::log2e_v<T>);
  const Vec<T> r =
      multiply_add(n, -FloatFacts<T>::kLn2Low, multiply_add(n, -FloatFacts<T>::kLn2High, x));
  return {n, multiply_add(r * r, factorial_series<2, kTerms>(r), r)};
}

/// Limits x to [-limit, limit], and keeps NaN.
template <class T>
RUSHLIGHT_INLINE Vec<T> saturate(Vec<T> x, T limit) {
  // Given a NaN, xsimd's min and max return their first argument.
  return xsimd::min(xsimd::max(x.lanes, Batch<T>(-limit)), Batch<T>(limit));
}

/// (1 + excess) * 2^n, which reaches both the subnormals and the largest finite numbers.
template <class T>
RUSHLIGHT_INLINE Vec<T> joined(SplitExp<T> parts) {
  const auto [n, excess] = parts;
#if RUSHLIGHT_ISA_LEVEL == 2
  return times_power_of_two((excess + T(1)).lanes, n.lanes);
#else
  const Vec<T> half = round_scaled(n, T(0.5));
  const Vec<T> scale = power_of_two(half);
  return multiply_add(excess, scale, scale) * power_of_two(n - half);
#endif
}

template <class T>
RUSHLIGHT_INLINE Vec<T> exp(Vec<T> x) {
  return joined(split_exp<FloatFacts<T>::kExpTerms>(saturate(x, FloatFacts<T>::kExpLimit)));
}

template <class T>
RUSHLIGHT_INLINE Vec<T> tanh(Vec<T> x) {
  const Vec<T> size = select(abs(x) > FloatFacts<T>::kTanhLimit, FloatFacts<T>::kTanhLimit, abs(x));
  const auto [n, excess] = split_exp<FloatFacts<T>::kExpTerms>(size + size);
  const Vec<T> scale = power_of_two(n);
  const Vec<T> expm1 = multiply_add(excess, scale, scale - T(1));
  return copysign(expm1 / (expm1 + T(2)), x);
}

RUSHLIGHT_INLINE Vec<float> log(Vec<float> x) { return xsimd::log(x.lanes); }

// xsimd's is wrong for subnormal doubles, so those are scaled up first.
RUSHLIGHT_INLINE Vec<double> log(Vec<double> x) {
  const auto tiny = x < std::numeric_limits<double>::min();
  const Vec<double> scaled = select(tiny, x * 0x1p64, x);
  return xsimd::log(scaled.lanes) - select(tiny, Vec<double>(64 * std::numbers::ln2), 0.0).lanes;
}

template <class T>
RUSHLIGHT_INLINE Vec<T> fmod(Vec<T> a, Vec<T> b) {
  // While the quotient is a small whole number, the fused step is exact. It may be one too large.
  const Vec<T> whole = trunc(abs(a) / abs(b));
  if (kFuses && xsimd::all(whole < FloatFacts<T>::kRounder / 2 &&
                           abs(b) < std::numeric_limits<T>::infinity())) {
    const Vec<T> rest = multiply_add(-whole, abs(b), abs(a));
    return copysign(select(rest < T(0), rest + abs(b), rest), a);
  }
  return each_lane(a, b, [](double x, double y) { return std::fmod(x, y); });
}

RUSHLIGHT_INLINE Vec<double> pow(Vec<double> base, Vec<double> exponent) {
  return each_lane(base, exponent, [](double x, double y) { return std::pow(x, y); });
}

/// The logarithm of a finite, positive float that has been widened, within 1e-11 of its size.
RUSHLIGHT_INLINE Vec<double> rough_log(Vec<double> x) {
  constexpr auto kRootOfHalf = __builtin_bit_cast(uint64_t, std::numbers::sqrt2 / 2);
  constexpr uint64_t kFraction = (uint64_t{1} << 52U) - 1;
  // x = 2^n m, where m is within a factor of sqrt(2) of 1.
  const auto bits =
      xsimd::bitwise_cast<uint64_t>(x.lanes) + (__builtin_bit_cast(uint64_t, 1.0) - kRootOfHalf);
  const Vec<double> n =
      xsimd::bitwise_cast<double>((bits >> 52) | __builtin_bit_cast(uint64_t, 0x1p52)) -
      (0x1p52 + 1023);
  const Vec<double> m = xsimd::bitwise_cast<double>((bits & kFraction) + kRootOfHalf);
  // log(m) = 2 atanh(s)
  const Vec<double> s = (m - 1.0) / (m + 1.0);
  Vec<double> series = 2.0 / 13;
#pragma GCC unroll 6
  for (int power = 11; power > 0; power -= 2) series = multiply_add(series, s * s, 2.0 / power);
  return multiply_add(n, std::numbers::ln2, s * series);
}

RUSHLIGHT_INLINE Vec<float> pow(Vec<float> base, Vec<float> exponent) {
  using Limits = std::numeric_limits<float>;
  // exp magnifies the error of its argument a hundredfold here, so that is computed in double.
  // Zero and infinity act as finite numbers with so large an exponent that the result saturates.
  const auto is_extreme = base == 0.0F || abs(base) == Limits::infinity();
  const Vec<float> size = in_double(
      abs(base),
      select(is_nan(base), base, select(is_extreme, exponent * Limits::infinity(), exponent)),
      [](Vec<double> x, Vec<double> y) __attribute__((always_inline)) {
        const auto [n, excess] = split_exp<FloatFacts<float>::kExpTerms>(
            saturate<double>(y * rough_log(x), FloatFacts<float>::kExpLimit));
        return (excess + 1.0) * power_of_two(n);
      });
  const auto whole = trunc(exponent) == exponent;
  const auto odd = whole && !(trunc(exponent * 0.5F) == exponent * 0.5F);
  const auto undefined = base < 0.0F && base > -Limits::infinity() && !whole;
  const auto one =
      exponent == 0.0F || base == 1.0F || (base == -1.0F && abs(exponent) == Limits::infinity());
  return select(
      one, 1.0F,
      select(undefined, Vec<float>(Limits::quiet_NaN()), select(odd, copysign(size, base), size)));
}

/// sin(x) or, for kCosine, cos(x), of floats. Reducing in double keeps the digits near each zero.
template <bool kCosine>
RUSHLIGHT_INLINE Vec<float> wave(Vec<float> angle) {
  constexpr float kReach = 0x1p24F;  // as far as the first part of pi has exact multiples
  const Vec<float> near =
      in_double(angle, angle, [](Vec<double> x, Vec<double>) __attribute__((always_inline)) {
        constexpr double kPiHigh = 0x1.921FB54p1;
        constexpr double kPiLow = 0x1.10B4611A62633p-29;
        constexpr double kShift = kCosine ? 0.5 : 0;
        const Vec<double> rounded =
            multiply_add(x, std::numbers::inv_pi, kShift) + FloatFacts<double>::kRounder;
        const Vec<double> half_turns = (rounded - FloatFacts<double>::kRounder) - kShift;
        const Vec<double> r =
            multiply_add(half_turns, -kPiLow, multiply_add(half_turns, -kPiHigh, x));
        const Vec<double> sine = r * factorial_series<1, 13, 2>(-(r * r));
        // Odd half-turns flip the sign.
        return Vec<double>(sine.lanes ^ shift_left(rounded, 63).lanes);
      });
  const auto far = abs(angle) > kReach;
  const Vec<float> result = kCosine ? near : select(angle == 0.0F, angle, near);
  if (!xsimd::any(far)) return result;
  return select(
      far,
      each_lane(angle, angle, [](double x, double) { return kCosine ? std::cos(x) : std::sin(x); }),
      result);
}

RUSHLIGHT_INLINE Vec<float> sin(Vec<float> x) { return wave<false>(x); }
RUSHLIGHT_INLINE Vec<float> cos(Vec<float> x) { return wave<true>(x); }

/// The same of doubles. The angle less its quarter turns is kept as the sum of two.
template <bool kCosine>
RUSHLIGHT_INLINE Vec<double> wave(Vec<double> angle) {
  using V = Vec<double>;
  constexpr double kReach = 0x1p20;
  const auto slowly = [&] {
    return each_lane(angle, angle,
                     [](double x, double) { return kCosine ? std::cos(x) : std::sin(x); });
  };
  if (!kFuses) return slowly();
  const V turns = round_scaled(angle, 2 * std::numbers::inv_pi);
  const V rough = multiply_add(turns, -0x1.921fb54442d18p+0, angle);
  const V excess = turns * 0x1.1a62633145c07p-54;
  const V r = rough - excess;
  const V rest =
      multiply_add(turns, 0x1.f1976b7ed8fbcp-110,
                   ((rough - r) - excess) - multiply_add(turns, 0x1.1a62633145c07p-54, -excess));
  const V z = r * r;
  const V near_one = multiply_add(z, -0.5, 1.0);
  const V sine = r + multiply_add(-(r * z), factorial_series<3, 17, 2>(-z), rest * near_one);
  const V cosine = near_one + (multiply_add(r * -0.5, r, 1.0 - near_one) +
                               multiply_add(z * z, factorial_series<4, 18, 2>(-z), -(r * rest)));
  const V quarter = turns + (FloatFacts<double>::kRounder + (kCosine ? 1 : 0));
  const auto is_odd = copysign(V(1.0), shift_left(quarter, 63)) < 0.0;
  const V near =
      select(is_odd, cosine, sine).lanes ^ (shift_left(quarter, 62).lanes & Batch<double>(-0.0));
  const V result = kCosine ? near : select(angle == 0.0, angle, near);
  const auto far = abs(angle) > kReach;
  return xsimd::any(far) ? select(far, slowly(), result) : result;
}

RUSHLIGHT_INLINE Vec<double> sin(Vec<double> x) { return wave<false>(x); }
RUSHLIGHT_INLINE Vec<double> cos(Vec<double> x) { return wave<true>(x); }

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
