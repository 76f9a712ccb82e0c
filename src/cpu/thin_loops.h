// The inner loops of products that have few rows.
//
// Note [Few rows]
// Such a product is bound by reading b, which is a layer's weight or attention's cache. So b is
// read once, where it lies and in its own dtype, and the next part is fetched during the
// arithmetic. Nothing is kept between calls, so no write to a weight can go unseen.
#pragma once

#include <tuple>

#include "core/elements.h"
#include "cpu/product_loops.h"

namespace rushlight::cpu {

inline constexpr int64_t kCombineHeight = 12;
inline constexpr int64_t kCombineWidth = 1024;

/// For sums of type T, of products of an A and a B.
template <class T, class B = T, class A = T>
struct ThinLoops {
  using Operands = Product<T, Matrix<const A>, Matrix<const B>>;

  /// The rows of a and the columns of b are contiguous.
  void (*dot_columns)(const Operands& product);
  /// The rows of b are contiguous, and c is at most kCombineHeight by kCombineWidth.
  void (*combine_rows)(const Operands& product, std::byte* workspace);
  /// Of two contiguous vectors.
  double (*dot)(const A* a, const B* b, int64_t length);
};

/// Two bfloat16 at a time. It has only `dot_columns`, and only with the instruction for that.
using PairedLoops = ThinLoops<float, BFloat16, BFloat16>;

struct ThinTable : std::tuple<ThinLoops<float>, ThinLoops<double>, ThinLoops<float, Half>,
                              ThinLoops<float, BFloat16>, PairedLoops> {};
RUSHLIGHT_LOOP_TABLE(ThinTable, thin_table)

template <class T, class B = T, class A = T>
const ThinLoops<T, B, A>& thin_loops() {
  return std::get<ThinLoops<T, B, A>>(thin_table());
}

}  // namespace rushlight::cpu
