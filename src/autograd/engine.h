// Runs a graph backward.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/node.h"

namespace rushlight {

struct Seed {
  Edge edge;
  Tensor grad;
};

struct BackwardJob {
  std::span<const Seed> seeds;
  /// Only the paths to these are followed. With none, every path is.
  std::span<const Edge> targets;
  /// Return the targets' gradients, instead of adding to any `grad`.
  bool capture;
  bool retain_graph;
  bool create_graph;
};

/// Returns one gradient per target, if they are captured; undefined where no path leads to it.
std::vector<Tensor> run_backward(const BackwardJob& job);

/// Tells this thread's innermost pass from all others; -1 if there is none.
int64_t running_pass_number();
/// Whether that pass brings gradients to the node.
bool is_reached_by_running_pass(const Node& node);

/// Whether this thread's innermost pass follows only the paths to chosen inputs.
bool is_backward_selective();

/// Calls `callback` once this thread's innermost or outermost pass has ended well.
void call_after_backward(std::function<void()> callback, bool outermost);

/// Whether the history of `outputs`, or of their tangents, leads to a living leaf that is not among
/// `leaves`.
bool reaches_other_leaves(TensorList outputs, TensorList leaves);

/// Adds a gradient to the `grad` of the accumulator's tensor, if that still exists.
void accumulate(Accumulator& accumulator, Tensor grad);

}  // namespace rushlight
