// A SIMD vector of floats or doubles that speaks the vocabulary of the formulas.
// It wraps xsimd's so that a function there can be replaced where it is not accurate enough.
#pragma once

#include <cmath>

#include "cpu/kernels/isa.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

template <class T>
struct Vec {
  using Lane = T;
  using Mask = xsimd::batch_bool<T, Arch>;
  static constexpr int64_t size = Batch<T>::size;

  Vec() = default;
  RUSHLIGHT_INLINE Vec(Batch<T> batch) : lanes(batch) {}
  RUSHLIGHT_INLINE Vec(T value) : lanes(value) {}

  RUSHLIGHT_INLINE static Vec load(const T* data) { return Batch<T>::load_unaligned(data); }
  RUSHLIGHT_INLINE static Vec load(const T* data, int64_t count) { return load_first(data, count); }
  RUSHLIGHT_INLINE void store(T* data) const { lanes.store_unaligned(data); }
  RUSHLIGHT_INLINE void store(T* data, int64_t count) const { store_first(data, count, lanes); }

  // With AVX-512, xsimd subtracts from zero, which loses the sign of -0.0.
  RUSHLIGHT_INLINE friend Vec operator-(Vec x) { return x.lanes ^ Batch<T>(T(-0.0)); }
  RUSHLIGHT_INLINE friend Vec operator+(Vec a, Vec b) { return a.lanes + b.lanes; }
  RUSHLIGHT_INLINE friend Vec operator-(Vec a, Vec b) { return a.lanes - b.lanes; }
  RUSHLIGHT_INLINE friend Vec operator*(Vec a, Vec b) { return a.lanes * b.lanes; }
  RUSHLIGHT_INLINE friend Vec operator/(Vec a, Vec b) { return exact_quotient(a.lanes, b.lanes); }
  RUSHLIGHT_INLINE friend Mask operator==(Vec a, Vec b) { return a.lanes == b.lanes; }
  RUSHLIGHT_INLINE friend Mask operator<(Vec a, Vec b) { return a.lanes < b.lanes; }
  RUSHLIGHT_INLINE friend Mask operator<=(Vec a, Vec b) { return a.lanes <= b.lanes; }
  RUSHLIGHT_INLINE friend Mask operator>(Vec a, Vec b) { return b < a; }
  RUSHLIGHT_INLINE friend Mask operator>=(Vec a, Vec b) { return b <= a; }

  RUSHLIGHT_INLINE friend Vec select(Mask condition, Vec yes, Vec no) {
    return xsimd::select(condition, yes.lanes, no.lanes);
  }
  RUSHLIGHT_INLINE friend Mask is_nan(Vec x) { return xsimd::isnan(x.lanes); }
  /// a * b + c, fused where the processor can.
  RUSHLIGHT_INLINE friend Vec multiply_add(Vec a, Vec b, Vec c) {
    return xsimd::fma(a.lanes, b.lanes, c.lanes);
  }
  RUSHLIGHT_INLINE friend Vec abs(Vec x) { return xsimd::abs(x.lanes); }
  RUSHLIGHT_INLINE friend Vec copysign(Vec x, Vec sign) {
    return xsimd::copysign(x.lanes, sign.lanes);
  }
  RUSHLIGHT_INLINE friend Vec trunc(Vec x) { return copysign(xsimd::trunc(x.lanes), x); }
  RUSHLIGHT_INLINE friend Vec nearest(Vec x) { return xsimd::nearbyint(x.lanes); }
  RUSHLIGHT_INLINE friend Vec sqrt(Vec x) { return exact_root(x.lanes); }
  RUSHLIGHT_INLINE friend T sum_of_lanes(Vec x) { return xsimd::reduce_add(x.lanes); }

  Batch<T> lanes;
};

/// Applies a function of doubles to each lane in turn.
template <class T, class Function>
RUSHLIGHT_INLINE Vec<T> each_lane(Vec<T> a, Vec<T> b, Function function) {
  T first[Vec<T>::size];
  T second[Vec<T>::size];
  a.store(first);
  b.store(second);
  for (int64_t i = 0; i < Vec<T>::size; ++i)
    first[i] = static_cast<T>(function(first[i], second[i]));
  return Vec<T>::load(first);
}

/// Applies a function of double vectors to both halves of float vectors.
template <class Function>
RUSHLIGHT_INLINE Vec<float> in_double(Vec<float> a, Vec<float> b, Function function) {
  const Vec<double> low = function(low_as_double(a.lanes), low_as_double(b.lanes));
  const Vec<double> high = function(high_as_double(a.lanes), high_as_double(b.lanes));
  return joined_as_float(low.lanes, high.lanes);
}

/// Transposes a part of one square.
template <class T>
RUSHLIGHT_INLINE void transpose_edge(T* to, int64_t to_stride, const T* from, int64_t from_stride,
                                     int64_t rows, int64_t columns) {
  constexpr int64_t kSide = Vec<T>::size;
  // Only AVX-512 has quick partial stores, and it has the widest edges.
  if (RUSHLIGHT_ISA_LEVEL == 2 && 4 * rows * columns >= kSide * kSide) {
    Batch<T> square[kSide];
    for (int64_t i = 0; i < kSide; ++i)
      square[i] = i < rows ? load_first(from + (i * from_stride), columns) : T(0);
    transpose_square(square);
    for (int64_t i = 0; i < kSide; ++i) {
      if (i < columns) store_first(to + (i * to_stride), rows, square[i]);
    }
    return;
  }
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to + (column * to_stride) + row, from + (row * from_stride) + column, sizeof(T));
  }
}

/// Writes the transpose of a `rows` by `columns` matrix with contiguous rows.
template <class T>
RUSHLIGHT_INLINE void transpose_into(T* to, int64_t to_stride, const T* from, int64_t from_stride,
                                     int64_t rows, int64_t columns) {
  constexpr int64_t kSide = Vec<T>::size;
  const int64_t whole_rows = rows - (rows % kSide);
  const int64_t whole_columns = columns - (columns % kSide);
  for (int64_t column = 0; column < whole_columns; column += kSide) {
    for (int64_t row = 0; row < whole_rows; row += kSide) {
      Batch<T> square[kSide];
      for (int64_t i = 0; i < kSide; ++i)
        square[i] = Batch<T>::load_unaligned(from + ((row + i) * from_stride) + column);
      transpose_square(square);
      for (int64_t i = 0; i < kSide; ++i)
        square[i].store_unaligned(to + ((column + i) * to_stride) + row);
    }
  }
  for (int64_t row = whole_rows, column = 0; row < rows && column < whole_columns; column += kSide)
    transpose_edge(to + (column * to_stride) + row, to_stride, from + (row * from_stride) + column,
                   from_stride, rows - row, kSide);
  for (int64_t row = 0, column = whole_columns; row < rows && column < columns; row += kSide)
    transpose_edge(to + (column * to_stride) + row, to_stride, from + (row * from_stride) + column,
                   from_stride, rows - row < kSide ? rows - row : kSide, columns - column);
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
