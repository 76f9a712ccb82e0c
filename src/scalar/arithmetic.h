// Formulas for arithmetic and rounding. Each is branch-free in its values, so that the
// same text serves one number, a SIMD vector or a device kernel. Integers wrap.
#pragma once

#include <numbers>

#include "scalar/vocabulary.h"

namespace rushlight::scalar {

struct Neg : Formula<1, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return -x;
  }
};

struct Abs : Formula<1, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    if constexpr (Integer<T>) {
      return select(x < T(0), T(-x), x);
    } else {
      return abs(x);
    }
  }
};

struct Sgn : Formula<1, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    if constexpr (Complex<T>) {
      return select(x == T(0), T(0), x / abs(x));
    } else {
      return select(x > T(0), T(1), select(x < T(0), T(-1), T(0)));
    }
  }
};

struct Conj : Formula<1, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    if constexpr (Complex<T>) {
      return conj(x);
    } else {
      return x;
    }
  }
};

struct Square : Formula<1, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return x * x;
  }
};

struct Cube : Formula<1, kInexact> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return x * x * x;
  }
};

struct Reciprocal : Formula<1, kInexact, kDivision> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return T(1) / x;
  }
};

struct Relu : Formula<1, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return select(x < T(0), T(0), x);
  }
};

struct ReluGrad : Formula<2, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T grad, T y) {
    return select(y <= T(0), T(0), grad);
  }
};

struct Add : Formula<2, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return a + b;
  }
};

struct Sub : Formula<2, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return a - b;
  }
};

struct AddScaled : Formula<3, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b, T alpha) {
    return a + (alpha * b);
  }
};

struct Mul : Formula<2, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return a * b;
  }
};

struct Div : Formula<2, kInexact, kDivision> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return a / b;
  }
};

struct AddQuotient : Formula<3, kInexact, kDivision> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b, T c) {
    return a + (b / c);
  }
};

struct TruncDiv : Formula<2, kReal, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    if constexpr (Integer<T>) {
      return quotient(a, b);
    } else {
      return trunc(a / b);
    }
  }
};

/// Whether truncating and flooring division differ, given the remainder of the former.
template <class T>
RUSHLIGHT_INLINE auto floor_differs(T rest, T divisor) {
  return (rest < T(0) && divisor > T(0)) || (rest > T(0) && divisor < T(0));
}

struct Remainder : Formula<2, kReal, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    const T rest = fmod(a, b);
    return select(floor_differs(rest, b), T(rest + b), rest);
  }
};

struct FloorDiv : Formula<2, kReal, kTranscendental> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    const T rest = fmod(a, b);
    const T borrow = select(floor_differs(rest, b), T(1), T(0));
    if constexpr (Integer<T>) {
      return quotient(a, b) - borrow;
    } else {
      // floor(a / b) would be one too high wherever the division rounds up to a whole number.
      const T whole = nearest((a - rest) / b) - borrow;
      return select(b == T(0), a / b, select(whole == T(0), copysign(T(0), a / b), whole));
    }
  }
};

struct Maximum : Formula<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return select(a < b || is_nan(b), b, a);
  }
};

struct Minimum : Formula<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return select(a > b || is_nan(b), b, a);
  }
};

struct Clamp : Formula<3, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T low, T high) {
    return Minimum::apply(Maximum::apply(x, low), high);
  }
};

struct Where : Formula<3, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T condition, T a, T b) {
    return select(condition == T(0), b, a);
  }
};

struct Trunc : Formula<1, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    if constexpr (Integer<T>) {
      return x;
    } else {
      return trunc(x);
    }
  }
};

struct Round : Formula<1, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    if constexpr (Integer<T>) {
      return x;
    } else {
      return copysign(nearest(x), x);
    }
  }
};

struct Floor : Formula<1, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    const T whole = Trunc::apply(x);
    return select(whole > x, T(whole - T(1)), whole);
  }
};

struct Ceil : Formula<1, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    const T whole = Trunc::apply(x);
    return select(whole < x, T(whole + T(1)), whole);
  }
};

struct Frac : Formula<1, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return x - trunc(x);
  }
};

struct Heaviside : Formula<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T at_zero) {
    return select(x == T(0), at_zero, select(x > T(0), T(1), T(0)));
  }
};

struct Fmax : Formula<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return select(a < b || is_nan(a), b, a);
  }
};

struct Fmin : Formula<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return select(a > b || is_nan(a), b, a);
  }
};

struct Lerp : Formula<3, kInexact> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T start, T end, T weight) {
    const T gap = end - start;
    if constexpr (Complex<T>) {
      return start + (weight * gap);
    } else {
      return select(abs(weight) < T(0.5), start + (weight * gap), end - (gap * (T(1) - weight)));
    }
  }
};

struct Muted : Formula<2, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T weight) {
    return select(weight == T(0) && is_nan(x * weight), T(0), x);
  }
};

/// A difference, which is zero between equal infinities too.
struct Gap : Formula<2, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return select(a == b, T(0), a - b);
  }
};

struct NanToNum : Formula<3, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T instead, T largest) {
    return select(is_nan(x), instead, select(abs(x) > largest, copysign(largest, x), x));
  }
};

struct RealAngle : Formula<1, kFloats> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return select(x < T(0), T(std::numbers::pi), select(is_nan(x), x, T(0)));
  }
};

RUSHLIGHT_WORD_FORMULA(Copysign, copysign, 2, kFloats);
RUSHLIGHT_WORD_FORMULA(Fmod, fmod, 2, kReal, kTranscendental);
RUSHLIGHT_WORD_FORMULA(Gcd, gcd, 2, kIntegers, kTranscendental);

using ArithmeticFormulas =
    FormulaList<Neg, Abs, Sgn, Conj, Square, Cube, Reciprocal, Relu, ReluGrad, Add, Sub, AddScaled,
                Mul, Div, TruncDiv, Remainder, FloorDiv, Maximum, Minimum, Clamp, Where, Trunc,
                Round, Floor, Ceil, Frac, Heaviside, Fmax, Fmin, Lerp, Muted, Gap, Copysign, Fmod,
                Gcd, AddQuotient, NanToNum, RealAngle>;

}  // namespace rushlight::scalar
