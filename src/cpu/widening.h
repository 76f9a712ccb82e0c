// Moving matrices of half types to and from float.
#pragma once

#include "cpu/kernels.h"
#include "cpu/product_loops.h"

namespace rushlight::cpu {

/// Casts a matrix with contiguous rows into another.
template <class To, class From>
void convert_rows(Matrix<To> to, Matrix<From> from, int64_t rows, int64_t columns) {
  const Loop loop = kernels().convert[dtype_of<To>][dtype_of<std::remove_const_t<From>>];
  const bool is_dense = to.row_stride == columns && from.row_stride == columns;
  for (int64_t row = 0; row < (is_dense ? 1 : rows); ++row) {
    const void* source = from.row(row);
    loop(to.row(row), &source, is_dense ? rows * columns : columns);
  }
}

/// The matrix itself if it is of type T, and otherwise a copy in `room` that is laid out like it.
template <class T, class Stored>
Matrix<const T> widened(T* room, Matrix<const Stored> from, int64_t rows, int64_t columns) {
  if constexpr (std::is_same_v<T, Stored>) {
    return from;
  } else {
    const Matrix<T> copy{room, columns, 1};
    if (from.column_stride == 1) {
      convert_rows(copy, from, rows, columns);
    } else if (from.row_stride == 1) {
      return widened(room, from.transposed(), columns, rows).transposed();
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < columns; ++i)
          copy.row(row)[i] = static_cast<T>(*from.from(row, i).data);
      }
    }
    return copy;
  }
}

}  // namespace rushlight::cpu
