// Crossing the edge of a `vmap`, with history; see Note [Lanes].
#pragma once

#include "core/lanes.h"
#include "graph/node.h"

namespace rushlight {

// The level must be open for both of these.

/// The tensor whose lanes are these rows.
Tensor enter_lanes(const Tensor& rows, const Ref<Level>& level);
/// A row for each lane that is computed.
Tensor leave_lanes(const Tensor& input, const Ref<Level>& level);

/// The same values, held once for each lane of the levels.
Tensor spread_over(Tensor input, const Levels& levels);
/// The sum over the lanes that the tensor has at these levels.
Tensor sum_over(Tensor input, const Levels& levels);

/// For a derivative that multiplies two tensors, and can sum over lanes inside that product. If the
/// engine would sum the gradient of `input` over lanes, this brings both tensors to one rank, puts
/// those lanes in a new first dimension, and returns true.
bool stack_summed_lanes(const Backward& pass, size_t input, Tensor& first, Tensor& second);

}  // namespace rushlight
