// What is worked out from a pattern's indices, and kept for as long as they stay the same.
#pragma once

#include "ops/sparse/sparse.h"

namespace rushlight::sparse {

/// Throws if an index is out of range.
void check_indices(const char* op, const Pattern& pattern);
/// A number for each entry, which grows in the order of `layout`.
Tensor keys_of(const Pattern& pattern, Layout layout);

struct Merging {
  SharedPattern coalesced;
  /// Where each entry goes. Undefined if all stay where they are.
  Tensor places;
};
Merging merging_of(const Pattern& pattern);

/// The entries of a matrix, grouped along one dimension.
struct Grouping {
  /// Group i is from starts[i] up to starts[i + 1].
  Tensor starts;
  /// The index of each entry in the other dimension. It is in range, and the program cannot reach
  /// it.
  Tensor places;
  /// Which entry each is. Undefined if they were grouped already.
  Tensor order;
};
Grouping grouping_of(const Pattern& pattern, int64_t dim);

}  // namespace rushlight::sparse
