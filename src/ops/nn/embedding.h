// What the look-ups of a table's rows share.
#pragma once

#include "ops/index/along.h"
#include "ops/nn/common.h"

namespace rushlight::functional {

/// Whole rows of `width` elements, one for each element of a contiguous int64 tensor.
inline Along whole_rows(const Tensor& rows, int64_t width, const char* op = "embedding",
                        BadIndex bad_index = BadIndex::IndexError) {
  return {op, "EmbeddingBackward0", 0,
          alias(rows, {{rows.numel(), width}, {1, 0}, rows.storage_offset()}), bad_index};
}

/// The indices, as contiguous int64.
Tensor checked_rows(const char* op, const Tensor& input, const Tensor& weight);
std::optional<int64_t> padding_row(const char* op, const Tensor& weight,
                                   std::optional<int64_t> padding_idx);
/// Scales down, in place, those of the rows whose norm is above `max_norm`.
void shorten_rows(const Tensor& weight, const Along& along, double max_norm, double norm_type);

}  // namespace rushlight::functional
