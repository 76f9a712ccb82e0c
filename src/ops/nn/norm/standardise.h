// The arithmetic of the norms, on operands that have been checked.
#pragma once

#include "core/fused/norms.h"

namespace rushlight::functional {

/// Either may be undefined.
struct Affine {
  Tensor weight;
  Tensor bias;
};

/// Layer or RMS norm over the last `norm.length` elements.
Tensor standardise_rows(const char* op, const Tensor& input, const Affine& affine,
                        const RowNorm& norm);

/// Which elements of [batch, channels, ...] share their statistics.
struct Grouping {
  int64_t groups;
  /// If so, each channel is a group.
  bool across_batch;
};

/// Of each group, as [samples or 1, groups, 1], in the dtype of the arithmetic and without history.
struct Moments {
  Tensor mean;
  Tensor variance;
};

/// Uses `moments` as constants if they are defined. Otherwise it uses the input's own, and leaves
/// them there unless the input is empty. It calls `track` with those before it saves anything for
/// backward, which is where a checkpoint's second run may stop.
Tensor standardise_channels(
    const Tensor& input, const Affine& affine, Grouping grouping, double eps, Moments& moments,
    const std::function<void()>& track = [] {});

}  // namespace rushlight::functional
