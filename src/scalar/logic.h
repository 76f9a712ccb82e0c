// Formulas for comparisons, truth values and bits.
#pragma once

#include "scalar/vocabulary.h"

namespace rushlight::scalar {

struct Equal : Predicate<2, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return a == b;
  }
};

struct NotEqual : Predicate<2, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return !(a == b);
  }
};

struct Less : Predicate<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return a < b;
  }
};

struct LessEqual : Predicate<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return a <= b;
  }
};

struct Greater : Predicate<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return a > b;
  }
};

struct GreaterEqual : Predicate<2, kReal> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return a >= b;
  }
};

struct LogicalNot : Predicate<1, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T x) {
    return x == T(0);
  }
};

struct BitwiseNot : Formula<1, kIntegers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x) {
    return ~x;
  }
};

struct BitwiseAnd : Formula<2, kIntegers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return a & b;
  }
};

struct BitwiseOr : Formula<2, kIntegers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return a | b;
  }
};

struct BitwiseXor : Formula<2, kIntegers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T a, T b) {
    return a ^ b;
  }
};

struct LogicalAnd : Predicate<2, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return !(a == T(0) || b == T(0));
  }
};

struct LogicalOr : Predicate<2, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return !(a == T(0) && b == T(0));
  }
};

struct LogicalXor : Predicate<2, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T a, T b) {
    return LogicalOr::apply(a, b) && !LogicalAnd::apply(a, b);
  }
};

struct IsFinite : Predicate<1, kNumbers> {
  template <class T>
  RUSHLIGHT_INLINE static auto apply(T x) {
    return x * T(0) == T(0);
  }
};

/// `nextafter`, on the bits of floats of any width, which count up from zero in either sign.
struct NextBits : Formula<3, kIntegers> {
  template <class T>
  RUSHLIGHT_INLINE static T apply(T x, T goal, T infinity) {
    const T size_bits = infinity | (infinity - T(1));
    const T size = x & size_bits;
    const T goal_size = goal & size_bits;
    const T away = (goal & ~size_bits) | T(1);
    const T moved = select((x ^ goal) < T(0) || goal_size < size, T(x - T(1)), T(x + T(1)));
    const T next = select(size == T(0), select(goal_size == T(0), goal, away), moved);
    return select(size > infinity || goal_size > infinity, size_bits, select(x == goal, x, next));
  }
};

RUSHLIGHT_WORD_FORMULA(ShiftLeft, shifted_left, 2, kIntegers);
RUSHLIGHT_WORD_FORMULA(ShiftRight, shifted_right, 2, kIntegers);

using LogicFormulas =
    FormulaList<Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, LogicalNot, BitwiseNot,
                BitwiseAnd, BitwiseOr, BitwiseXor, LogicalAnd, LogicalOr, LogicalXor, IsFinite,
                NextBits, ShiftLeft, ShiftRight>;

}  // namespace rushlight::scalar
