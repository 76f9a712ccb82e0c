// Forward mode; see Note [Tangents].
#pragma once

#include "graph/tangents.h"

namespace rushlight {

/// Pushes tangents through the nodes that this thread has made since the last call.
void carry_tangents();

/// A tensor over the memory of `primal`, with this tangent.
Tensor make_dual(const Tensor& primal, const Tensor& tangent, uint32_t level);
/// The same with no tangent at the level, and the tangent that it had, if any.
std::pair<Tensor, Tensor> unpack_dual(const Tensor& dual, uint32_t level);
/// Like `detach`, but the tangents stay.
Tensor without_history(const Tensor& input);

}  // namespace rushlight
