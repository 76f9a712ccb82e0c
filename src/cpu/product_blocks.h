// Shares a stack of matrix products among threads.
#pragma once

#include <rushlight/runtime.h>

#include <algorithm>

#include "cpu/cpu_backend.h"
#include "cpu/thin_loops.h"

namespace rushlight::cpu {

inline constexpr int64_t kMultiplyAddsPerUnitOfWork = 8;
inline constexpr int64_t kColumnGranule = 16;
inline constexpr int64_t kRowGranule = 6;

/// This thread's kWorkspaceBytes.
std::byte* workspace();

/// The results are of type T, and so are the operands unless they say otherwise.
template <class T, class B = T, class A = T>
struct Stack {
  using Operands = Product<T, Matrix<const A>, Matrix<const B>>;

  Operands first;
  int64_t count;
  int64_t a_stride;
  int64_t b_stride;

  [[nodiscard]] int64_t work() const {
    // Thin products are bound by reading the operands, not by arithmetic.
    return count * first.k *
           std::max(first.m * first.n / kMultiplyAddsPerUnitOfWork, first.m + first.n);
  }

  /// The part of one product that starts at a row and a column.
  [[nodiscard]] Operands block(int64_t index, int64_t row, int64_t column, int64_t height,
                               int64_t width) const {
    Operands part{first.c.from(row, column),         first.a.from(row, 0),
                  first.b.from(0, column),           std::min(height, first.m - row),
                  std::min(width, first.n - column), first.k,
                  first.addend.from(row, column)};
    part.c.data += index * first.m * first.n;
    part.a.data += index * a_stride;
    part.b.data += index * b_stride;
    return part;
  }

  /// A product with one column is the same memory as its transpose, which has one row.
  [[nodiscard]] Stack as_row() const {
    if constexpr (std::is_same_v<A, B>) {
      if (first.n == 1 && first.addend.data == nullptr) {
        return {{{first.c.data, first.m, 1},
                 first.b.transposed(),
                 first.a.transposed(),
                 1,
                 first.m,
                 first.k},
                count,
                b_stride,
                a_stride};
      }
    }
    return *this;
  }
};

template <class T>
Matrix<const T> first_matrix(const Tensor& tensor, const Geometry& stack) {
  const auto* start = reinterpret_cast<const T*>(tensor.untyped_storage().data_ptr());
  return {start + stack.offset, stack.strides[1], stack.strides[2]};
}

/// The arguments of LinearKernels::biased_product, whose bias may be undefined.
template <class T, class B = T>
Stack<T, B> stack_of(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
                     const Geometry& b, const Tensor& bias) {
  return {{{out.data_ptr<T>(), b.sizes[2], 1},
           first_matrix<T>(left, a),
           first_matrix<B>(right, b),
           a.sizes[1],
           b.sizes[2],
           a.sizes[2],
           {bias.defined() ? bias.data_ptr<T>() : nullptr, 0, 1}},
          a.sizes[0],
          a.strides[0],
          b.strides[0]};
}

/// Runs `kernel` on blocks of c that are at most `widest` columns wide and about `tallest` high.
template <class Stacked, class Kernel>
void for_each_block(const Stacked& stack, int64_t widest, int64_t tallest, const Kernel& kernel) {
  const auto& whole = stack.first;
  const int64_t threads = stack.work() < 2 * kWorkPerThread ? 1 : get_num_threads();
  if (threads == 1 && stack.count == 1 && whole.n <= widest && whole.m <= tallest) {
    kernel(whole);
    return;
  }
  int64_t across = ceil_div(whole.n, widest);
  int64_t down = ceil_div(whole.m, tallest);
  if (stack.count < threads && whole.m >= 2 * threads * whole.k) {
    // The result outweighs b. Cut by rows, it stays in the caches that the next op will want it in.
    down = ceil_div(down, threads) * threads;
  } else if (stack.count * across * down < 4 * threads) {
    // Cutting rows makes each thread pack the same b, so columns are cut while they are plentiful.
    const int64_t parts = ceil_div(threads, stack.count);
    const bool cut_columns = whole.n >= parts * 4 * kColumnGranule || whole.n > whole.m;
    int64_t& cuts = cut_columns ? across : down;
    cuts = ceil_div(cuts, parts) * parts;
  }
  const auto piece_size = [](int64_t size, int64_t parts, int64_t granule) {
    return ceil_div(ceil_div(size, parts), granule) * granule;
  };
  const int64_t width = piece_size(whole.n, across, kColumnGranule);
  const int64_t height = piece_size(whole.m, down, kRowGranule);
  across = ceil_div(whole.n, width);
  down = ceil_div(whole.m, height);
  parallel_for(stack.count * down * across, stack.work(), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      kernel(stack.block(task / across / down, task / across % down * height, task % across * width,
                         height, width));
    }
  });
}

/// Runs `kernel` on runs of whole columns, for a product that costs nothing to cut finely.
template <class Stacked, class Kernel>
void for_each_run(const Stacked& stack, int64_t widest, const Kernel& kernel) {
  constexpr int64_t kGranule = 8;
  const int64_t across = ceil_div(stack.first.n, kGranule);
  // Each piece starts with nothing fetched, so a few long ones are better.
  const int64_t work = std::max(stack.work() / 4, std::min(stack.work(), 2 * kWorkPerThread));
  parallel_for(stack.count * across, work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin, length = 0; task < end; task += length) {
      const int64_t index = task < across ? 0 : task / across;
      const int64_t first = task - (index * across);
      length = std::min({end - task, across - first, widest / kGranule});
      kernel(stack.block(index, 0, first * kGranule, stack.first.m, length * kGranule));
    }
  });
}

/// LinearKernels::biased_product, for floats of 16 bits or more.
void multiply_reals(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
                    const Geometry& b, const Tensor& bias);

}  // namespace rushlight::cpu
