// The inner loops of matrix products, and of all that is made of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/isa_level.h"
#include "scalar/vocabulary.h"

namespace rushlight::cpu {

/// A matrix with strides in elements. Without data it stands for zeros.
template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  RUSHLIGHT_INLINE T* row(int64_t index) const { return data + (index * row_stride); }
  RUSHLIGHT_INLINE int64_t offset_of(int64_t column) const { return column * column_stride; }
  RUSHLIGHT_INLINE Matrix from(int64_t top, int64_t left) const {
    return {data == nullptr ? data : row(top) + offset_of(left), row_stride, column_stride};
  }
  RUSHLIGHT_INLINE Matrix transposed() const { return {data, column_stride, row_stride}; }
  RUSHLIGHT_INLINE operator Matrix<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, row_stride, column_stride};
  }
};

/// A matrix whose element (i, j) is data[rows[i] + columns[j]], such as the patches of an image.
template <class T>
struct Tabled {
  const T* data;
  const int64_t* rows;
  const int64_t* columns;

  RUSHLIGHT_INLINE const T* row(int64_t index) const { return data + rows[index]; }
  RUSHLIGHT_INLINE int64_t offset_of(int64_t column) const { return columns[column]; }
  RUSHLIGHT_INLINE Tabled from(int64_t top, int64_t left) const {
    return {data, rows + top, columns + left};
  }
};

/// A matrix that `pack` has cut into panels of a few columns, each with `depth` contiguous rows.
template <class T>
struct Panels {
  const T* data;
  int64_t depth;

  /// `column` must be a multiple of kWidestPanel.
  RUSHLIGHT_INLINE Panels after(int64_t column) const { return {data + (column * depth), depth}; }
};
inline constexpr int64_t kWidestPanel = 64;
/// The elements that `pack` may write.
constexpr int64_t packed_size(int64_t rows, int64_t columns) {
  return rows * ((columns + kWidestPanel - 1) / kWidestPanel) * kWidestPanel;
}

struct Bytes {
  const void* start = nullptr;
  int64_t count = 0;
};

/// c[m, n] = a[m, k] b[k, n] + addend, where k > 0. The rows of c and of the addend are contiguous,
/// and the addend may be c itself.
template <class T, class Left = Matrix<const T>, class Right = Matrix<const T>>
struct Product {
  Matrix<T> c;
  Left a;
  Right b;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<const T> addend{};
  /// What a product by panels fetches meanwhile, for the next one.
  Bytes upcoming{};
};

// Blocks of a product: b's stays in the L2 cache while strips of a pass through L1.
inline constexpr int64_t kBlockDepth = 256;
inline constexpr int64_t kBlockWidthBytes = 1024;
inline constexpr int64_t kBlockHeight = 48;
inline constexpr int64_t kWorkspaceBytes = kBlockDepth * (kBlockWidthBytes + (kBlockHeight * 8));

template <class T>
struct ProductLoops {
  /// Any strides, with n at most one block wide.
  void (*general)(const Product<T>& product, std::byte* workspace);

  /// For a b that is used many times. A product may use just its first rows and columns.
  Panels<T> (*pack)(T* room, Matrix<const T> b, int64_t rows, int64_t columns);
  void (*by_panels)(const Product<T, Matrix<const T>, Panels<T>>& product);
  void (*tabled_by_panels)(const Product<T, Tabled<T>, Panels<T>>& product);
  /// Copies a matrix into one with contiguous rows.
  void (*copy)(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns);

  // For a convolution with too few filters to fill a vector. Both run along contiguous rows of
  // `length`, which start at data[rows[i] + columns[j]].

  /// out[i] = start + the sum over j of weights[j] times such a row.
  void (*weigh_rows)(Matrix<T> out, Tabled<T> image, const T* weights, T start, int64_t rows,
                     int64_t columns, int64_t length);
  /// totals[j] += the sum over i of the dot product of factors[i] and such a row.
  void (*dot_rows)(double* totals, Tabled<T> image, Matrix<const T> factors, int64_t rows,
                   int64_t columns, int64_t length);
};

struct ProductTable {
  ProductLoops<float> singles;
  ProductLoops<double> doubles;
  /// Each float of a and b is two bfloat16 that follow each other along k. Null without the
  /// instruction for that, and it has only `general`, `pack` and `by_panels`.
  const ProductLoops<float>* paired;
};
RUSHLIGHT_LOOP_TABLE(ProductTable, product_table)

template <class T>
const ProductLoops<T>& product_loops() {
  if constexpr (std::is_same_v<T, float>) {
    return product_table().singles;
  } else {
    return product_table().doubles;
  }
}

}  // namespace rushlight::cpu
