// The less common functions of SIMD vectors. For floats most are short formulas worked in double,
// and for doubles they are the C library's, lane by lane.
#pragma once

#include "cpu/kernels/vec_math.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

/// The coefficients go from the constant up.
template <class T, class... Rest>
RUSHLIGHT_INLINE Vec<T> polynomial(Vec<T> x, std::type_identity_t<T> first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return multiply_add(polynomial(x, rest...), x, first);
  }
}

template <class T>
RUSHLIGHT_INLINE Vec<T> at_most(Vec<T> x, std::type_identity_t<T> limit) {
  return select(x > limit, limit, x);
}

template <class T>
RUSHLIGHT_INLINE Vec<T> expm1(Vec<T> x) {
  using Facts = FloatFacts<T>;
  const auto [n, excess] =
      split_exp<Facts::kExpTerms>(-at_most(-at_most(x, Facts::kExpLimit), 2 * Facts::kTanhLimit));
  const Vec<T> half = round_scaled(n, T(0.5));
  const Vec<T> scale = power_of_two(half);
  return copysign(
      multiply_add(excess, scale, scale - power_of_two(half - n)) * power_of_two(n - half), x);
}

// What the addition rounds away comes back as the first term of a series.
template <class T>
RUSHLIGHT_INLINE Vec<T> log1p(Vec<T> x) {
  const Vec<T> sum = x + T(1);
  const Vec<T> lost = (x - (sum - T(1))) / sum;
  return copysign(log(sum) + select(is_nan(lost), T(0), lost), x);
}

// The polynomial is a fit of (2^r - 1 - r ln 2) / r^2.
RUSHLIGHT_INLINE SplitExp<float> split_exp2(Vec<float> x) {
  const Vec<float> n = round_scaled(x, 1.0F);
  const Vec<float> r = x - n;
  return {n,
          multiply_add(
              r, std::numbers::ln2_v<float>,
              r * polynomial(r, static_cast<float>(std::numbers::ln2 - std::numbers::ln2_v<float>),
                             0x1.ebfbep-3F, 0x1.c6b08ep-5F, 0x1.3b2a52p-7F, 0x1.5d87cp-10F,
                             0x1.441398p-13F, 0x1.008bdep-16F))};
}

// Both polynomials are least-squares fits at Chebyshev points: of erf(x) / x - 1 in x^2 below 1,
// and of log2(erfc(x)) in x - 1 from there to 4.
RUSHLIGHT_INLINE Vec<float> erf(Vec<float> x) {
  const Vec<float> near =
      multiply_add(x,
                   polynomial(x * x, 0x1.06eba8p-3F, -0x1.81273ep-2F, 0x1.ce2d18p-4F,
                              -0x1.b7fb38p-6F, 0x1.541636p-8F, -0x1.a46b4p-11F, 0x1.4a9dacp-14F),
                   x);
  const Vec<float> power = polynomial(at_most(abs(x), 4) - 1.0F, -0x1.558eaep+1F, -0x1.e75328p+1F,
                                      -0x1.37629ap+0F, -0x1.eb220ep-5F, 0x1.da1768p-7F,
                                      -0x1.788fe6p-9F, 0x1.a582fp-12F, -0x1.da0f42p-16F);
  const auto [n, excess] = split_exp<6>(power * std::numbers::ln2_v<float>);
  const Vec<float> scale = power_of_two(n);
  return select(abs(x) < 1.0F, near, copysign(1.0F - multiply_add(excess, scale, scale), x));
}

// Fits of erf(x) / x - 1 in x^2 below 1, and of exp(x^2) erfc(x) in 2 / (2 + x) - 1/2 up to 6.
RUSHLIGHT_INLINE Vec<double> erf(Vec<double> x) {
  const Vec<double> near = multiply_add(
      x,
      polynomial(x * x, 0x1.06eba8214db68p-3, -0x1.812746b0379c1p-2, 0x1.ce2f21a040f66p-4,
                 -0x1.b82ce31203772p-6, 0x1.565bccfa44156p-8, -0x1.c02db0665e53dp-11,
                 0x1.f9a2be4f731a1p-14, -0x1.f4ca838adb73bp-17, 0x1.b981d78881a5dp-20,
                 -0x1.5c131500d3f88p-23, 0x1.d76af6ca49787p-27, -0x1.ac9585a44fe29p-31),
      x);
  const Vec<double> size = at_most(abs(x), 6);
  const Vec<double> tail =
      exp(-(size * size)) *
      polynomial(
          (2.0 - size) / multiply_add(size, 2.0, 4.0), 0x1.058671b52c776p-2, 0x1.b57034efd3f74p-1,
          0x1.eeea7dc8a78a1p-1, 0x1.437f0b68c0489p-1, 0x1.e9471597be87ap-5, -0x1.ca95ed50b7c81p-3,
          -0x1.bc25a48873fcfp-5, 0x1.016b5b63ce721p-3, 0x1.6d5ee91b54222p-7, -0x1.6da887a2804f7p-4,
          0x1.cdd4519ae1742p-6, 0x1.ce6ac975b91e0p-5, -0x1.d5b4578dde1bbp-5, -0x1.5e89dbd23021dp-7,
          0x1.0d39558a33004p-4, -0x1.559a2f0faada6p-5, -0x1.30be46f379823p-4);
  return select(abs(x) < 1.0, near, copysign(1.0 - tail, x));
}

// Takes the place of gelu's own, since without erf's relative accuracy near zero it needs only one
// polynomial: a fit of log2(erfc(x / sqrt(2))) / x up to 6, which puts the result within 4e-8.
RUSHLIGHT_INLINE Vec<float> normal_cdf(Vec<float> x) {
  const Vec<float> size = xsimd::min(abs(x).lanes, Batch<float>(6));
  const auto [n, excess] = split_exp2(
      size * polynomial(size, -0x1.26aeeep+0F, -0x1.d635f4p-2F, -0x1.aea096p-5F, 0x1.d71d96p-8F,
                        -0x1.069608p-12F, -0x1.14e2ap-13F, 0x1.bcec04p-16F, -0x1.b9b37ep-20F));
  const Vec<float> scale = select(size < 6.0F, power_of_two(n - 1.0F), 0.0F);
  const Vec<float> tail = multiply_add(excess, scale, scale);
  return select(x < 0.0F, tail, 1.0F - tail);
}

// Plain lgamma writes the sign to a global variable, for which threads would race.
RUSHLIGHT_INLINE Vec<double> lgamma(Vec<double> x) {
  return each_lane(x, x, [](double a, double) {
    int sign = 0;
    return ::lgamma_r(a, &sign);
  });
}

/// These need only be as precise as a float, and take only values that a float holds.
namespace wide {

using V = Vec<double>;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

RUSHLIGHT_INLINE V exp(V x) {
  const auto [n, excess] = split_exp<8>(saturate(x, 200.0));
  return (excess + 1.0) * power_of_two(n);
}
RUSHLIGHT_INLINE V exp2(V x) { return wide::exp(x * std::numbers::ln2); }
RUSHLIGHT_INLINE V log2(V x) { return xsimd::log(x.lanes) * std::numbers::log2e; }
RUSHLIGHT_INLINE V log10(V x) { return xsimd::log(x.lanes) * std::numbers::log10e; }

RUSHLIGHT_INLINE V atan(V x) { return copysign(xsimd::atan(at_most(abs(x), 1e100).lanes), x); }
RUSHLIGHT_INLINE V asin(V x) { return wide::atan(x / sqrt((1.0 - x) * (1.0 + x))); }
RUSHLIGHT_INLINE V acos(V x) { return 2.0 * wide::atan(sqrt((1.0 - x) / (1.0 + x))); }
RUSHLIGHT_INLINE V atan2(V y, V x) {
  const V slope = select(abs(x) == abs(y), select(y == 0.0, V(0.0), 1.0), abs(y / x));
  const V angle = wide::atan(slope);
  return copysign(select(copysign(V(1.0), x) < 0.0, std::numbers::pi - angle, angle), y);
}
RUSHLIGHT_INLINE V hypot(V x, V y) {
  return select(abs(x) == kInfinity || abs(y) == kInfinity, kInfinity, sqrt((x * x) + (y * y)));
}

RUSHLIGHT_INLINE V sinh(V x) {
  const V growth = expm1(at_most(abs(x), 100));
  return copysign((growth + (growth / (growth + 1.0))) * 0.5, x);
}
RUSHLIGHT_INLINE V cosh(V x) {
  const V growth = wide::exp(x);
  return (growth + (1.0 / growth)) * 0.5;
}
RUSHLIGHT_INLINE V asinh(V x) {
  const V squared = at_most(x * x, 1e100);
  return copysign(log1p(abs(x) + (squared / (1.0 + sqrt(1.0 + squared)))), x);
}
RUSHLIGHT_INLINE V acosh(V x) { return log1p(x - 1.0 + (sqrt(x - 1.0) * sqrt(x + 1.0))); }
RUSHLIGHT_INLINE V atanh(V x) {
  const V inside = select(abs(x) < 0x1p-14, x, rough_log((1.0 + x) / (1.0 - x)) * 0.5);
  return select(abs(x) < 1.0, inside, select(abs(x) == 1.0, x * kInfinity, V(NAN)));
}

// The polynomial is a fit of exp(x^2) erfc(x) / t in t, up to x = 11, where erfc underflows.
RUSHLIGHT_INLINE V erfc(V x) {
  const V size = at_most(abs(x), 11);
  const V t = 2.0 / (2.0 + size);
  const V tail = wide::exp(-(size * size)) * t *
                 polynomial(t, 0x1.20de58c99a8e3p-2, 0x1.20c087422c176p-2, 0x1.fcbee5a9e130dp-3,
                            0x1.4e3c5a1e15964p-3, 0x1.3b7fa3873b9d4p-3, -0x1.0a1607332badep-2,
                            0x1.2a214e69a7384p-1, -0x1.243f7a3c7affep+0, 0x1.31ca5221c935ap+0,
                            -0x1.627adf3c44f2ap-1, 0x1.ba28df5333e32p-3, -0x1.d52f816dbbf12p-6);
  return select(x < 0.0, 2.0 - tail, tail);
}

// The polynomial is a fit of erfinv(x) / x in sqrt(4 - log(1 - x^2)) - 3.25, for all floats.
RUSHLIGHT_INLINE V erfinv(V x) {
  const V t = sqrt(4.0 - rough_log((1.0 - x) * (1.0 + x))) - 3.25;
  const V inside =
      x * polynomial(t, 0x1.32c79486ee442p+1, 0x1.4052c46e12f73p+0, -0x1.1beb510cf6507p-4,
                     -0x1.6993e70a888cfp-8, 0x1.0cf7a50a23b4bp-5, -0x1.d977b4f86f28fp-6,
                     0x1.69354b17a921ap-7, 0x1.ab2ee8080d869p-9, -0x1.c786d28407dcep-8,
                     0x1.f600e762aef1ep-9, 0x1.85fd8301a2f8ap-13, -0x1.05809b84716e7p-9,
                     0x1.2b5feaf446461p-10, 0x1.8fd922ba8a801p-12, -0x1.2212cd5e36b13p-11,
                     -0x1.26ba3933a4e10p-18, 0x1.04ffee27a56abp-13, -0x1.abe9977bf9880p-18,
                     -0x1.9013e89c95458p-17);
  return select(abs(x) < 1.0, inside, select(abs(x) == 1.0, x * kInfinity, V(NAN)));
}

// Stirling's series, from further right. It cancels near the zeros, which go to the C library.
RUSHLIGHT_INLINE V lgamma(V x) {
  V z = x;
  V skipped = 1.0;
#pragma GCC unroll 7
  for (int k = 0; k < 7; ++k, z = z + 1.0) skipped = skipped * z;
  const V step = 1.0 / z;
  const V series = step * polynomial(step * step, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680,
                                     1.0 / 1188, -691.0 / 360360);
  constexpr double kLogRootOfTwoPi = 0.91893853320467274;
  const V result = multiply_add(z - 0.5, xsimd::log(z.lanes), kLogRootOfTwoPi - z) +
                   (series - xsimd::log(skipped.lanes));
  const auto holds = x > 0.0 && x < kInfinity && abs(result) > 1e-4;
  return xsimd::all(holds) ? result : select(holds, result, RUSHLIGHT_ISA::lgamma(x));
}

}  // namespace wide

#define RUSHLIGHT_FROM_C(name)                                          \
  RUSHLIGHT_INLINE Vec<double> name(Vec<double> x) {                    \
    return each_lane(x, x, [](double a, double) { return ::name(a); }); \
  }
#define RUSHLIGHT_UNARY(name)                                                                   \
  RUSHLIGHT_FROM_C(name)                                                                        \
  RUSHLIGHT_INLINE Vec<float> name(Vec<float> x) {                                              \
    return in_double(                                                                           \
        x, x, [](wide::V a, wide::V) __attribute__((always_inline)) { return wide::name(a); }); \
  }
#define RUSHLIGHT_BINARY(name)                                                       \
  RUSHLIGHT_INLINE Vec<double> name(Vec<double> x, Vec<double> y) {                  \
    return each_lane(x, y, [](double a, double b) { return ::name(a, b); });         \
  }                                                                                  \
  RUSHLIGHT_INLINE Vec<float> name(Vec<float> x, Vec<float> y) {                     \
    return in_double(x, y, [](wide::V a, wide::V b) __attribute__((always_inline)) { \
      return wide::name(a, b);                                                       \
    });                                                                              \
  }
RUSHLIGHT_UNARY(acos)
RUSHLIGHT_UNARY(acosh)
RUSHLIGHT_UNARY(asin)
RUSHLIGHT_UNARY(asinh)
RUSHLIGHT_UNARY(atan)
RUSHLIGHT_UNARY(atanh)
RUSHLIGHT_UNARY(cosh)
RUSHLIGHT_UNARY(erfc)
RUSHLIGHT_UNARY(exp2)
RUSHLIGHT_UNARY(log10)
RUSHLIGHT_UNARY(log2)
RUSHLIGHT_UNARY(sinh)
RUSHLIGHT_BINARY(atan2)
RUSHLIGHT_BINARY(hypot)
RUSHLIGHT_FROM_C(tan)
#undef RUSHLIGHT_BINARY
#undef RUSHLIGHT_UNARY
#undef RUSHLIGHT_FROM_C

RUSHLIGHT_INLINE Vec<float> tan(Vec<float> x) { return sin(x) / cos(x); }

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
