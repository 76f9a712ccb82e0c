// Formulas for powers, logarithms and trigonometry.
#pragma once

#include <cmath>
#include <numbers>

#include "scalar/arithmetic.h"

namespace rushlight::scalar {

RUSHLIGHT_WORD_FORMULA(Sqrt, sqrt, 1, kInexact, kDivision);
RUSHLIGHT_WORD_FORMULA(Exp, exp, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Expm1, expm1, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Log, log, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Log2, log2, 1, kFloats, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Log10, log10, 1, kFloats, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Log1p, log1p, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Sin, sin, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Cos, cos, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Tan, tan, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Asin, asin, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Acos, acos, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Atan, atan, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Sinh, sinh, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Cosh, cosh, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Tanh, tanh, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Asinh, asinh, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Acosh, acosh, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Atanh, atanh, 1, kInexact, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Erf, erf, 1, kFloats, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Erfc, erfc, 1, kFloats, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Atan2, atan2, 2, kFloats, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Hypot, hypot, 2, kFloats, kTranscendental);

struct Rsqrt : Formula<1, kInexact, kDivision> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return T(1) / sqrt(x);
  }
};

struct Pow : Formula<2, kNumbers, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T base, T exponent) {
    if constexpr (Complex<T>) {
      return select(exponent == T(0), T(1), pow(base, exponent));
    } else {
      return pow(base, exponent);
    }
  }
};

struct TanhGrad : Formula<2, kInexact> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T y) {
    return grad * (T(1) - (y * y));
  }
};

struct Sigmoid : Formula<1, kInexact, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    if constexpr (Complex<T>) {
      return T(1) / (T(1) + exp(-x));
    } else {
      const T small = exp(-abs(x));  // exp(-x) would overflow before the result underflows
      return select(x < T(0), small, T(1)) / (T(1) + small);
    }
  }
};

struct SigmoidGrad : Formula<2, kInexact> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T y) {
    return grad * (T(1) - y) * y;
  }
};

struct Exp2 : Formula<1, kInexact, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    if constexpr (Complex<T>) {
      return exp(x * T(std::numbers::ln2));
    } else {
      return exp2(x);
    }
  }
};

struct LogAddExp : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return Maximum::apply(a, b) + log1p(exp(-abs(Gap::apply(a, b))));
  }
};

struct LogAddExp2 : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    const T gap = -abs(Gap::apply(a, b)) * T(std::numbers::ln2);
    return Maximum::apply(a, b) + (log1p(exp(gap)) / T(std::numbers::ln2));
  }
};

struct Xlogy : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T y) {
    return select(x == T(0) && !is_nan(y), T(0), x * log(y));
  }
};

struct Xlog1py : Formula<2, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T y) {
    return select(x == T(0) && !is_nan(y), T(0), x * log1p(y));
  }
};

struct Entr : Formula<1, kFloats, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return select(x < T(0), T(-HUGE_VAL), Xlogy::apply(-x, x));
  }
};

using TranscendentalFormulas =
    FormulaList<Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh,
                Asinh, Acosh, Atanh, Erf, Erfc, Atan2, Hypot, Rsqrt, Pow, TanhGrad, Sigmoid,
                SigmoidGrad, Exp2, Log2, Log10, LogAddExp, LogAddExp2, Xlogy, Xlog1py, Entr>;

}  // namespace rushlight::scalar
