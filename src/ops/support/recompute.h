// Higher derivatives of a fused op, taken from the same op composed of public ones.
#pragma once

#include <algorithm>

#include "core/levels.h"
#include "ops/support/common.h"

namespace rushlight {

/// `should_record`, for inputs of which some may be undefined.
inline bool should_record_any(TensorList inputs) {
  return std::ranges::any_of(
      inputs, [](const Tensor& input) { return input.defined() && should_record(input); });
}

/// The gradients of `compute()`, for a backward that records nothing itself.
template <class Compute>
std::vector<Tensor> grads_of(const Compute& compute, TensorList leaves, const Tensor& grad) {
  const inference_mode recording(false);
  const Tensor result = compute();
  if (!result.requires_grad()) return std::vector<Tensor>(leaves.size());
  return autograd::grad({result}, leaves, {grad}, {.allow_unused = true});
}

/// Whether a fused backward kernel may serve: it records no graph, and knows nothing of lanes.
inline bool may_fuse_backward() { return !is_grad_enabled() && !is_batching(); }

/// Reruns a node's op on its saved inputs as `composed`, and differentiates that.
template <class Composed>
void backward_by_recomputing(const Backward& pass, const Composed& composed) {
  const bool records = is_grad_enabled();
  const inference_mode recording(false);
  std::vector<Tensor> inputs;
  std::vector<Tensor> wanted;
  for (size_t i = 0; i < pass.node.edges.size(); ++i) {
    const Tensor input = pass.saved(i);
    // A fresh view of each keeps their gradients apart when one was computed from another.
    inputs.push_back(pass.needs(i) ? input.view_as(input) : input);
    if (pass.needs(i)) wanted.push_back(inputs.back());
  }
  const std::vector<Tensor> results = composed(pass, inputs);
  std::vector<Tensor> outputs;
  std::vector<Tensor> grads;
  for (size_t i = 0; i < pass.output_grads.size(); ++i) {
    if (!pass.output_grads[i].defined() || !results[i].requires_grad()) continue;
    outputs.push_back(results[i]);
    grads.push_back(pass.output_grads[i]);
  }
  const std::vector<Tensor> found =
      autograd::grad(outputs, wanted, grads, {.create_graph = records, .allow_unused = true});
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (pass.needs(i)) pass.give(i, found[next++]);
  }
}

/// A node that saves its inputs, some of which may be undefined, in its first slots. Its backward
/// is `fused(pass)` if that may serve, and otherwise differentiates
/// `composed(pass, inputs)`, a vector of the op's outputs.
template <class Fused, class Composed>
Ref<Node> make_recomputing_node(const char* name, TensorList inputs, Fused fused,
                                Composed composed) {
  Edges edges;
  for (const Tensor& input : inputs)
    edges.push_back(input.defined() ? gradient_edge(input) : Edge());
  Ref<Node> node =
      make_node(name, std::move(edges),
                [fused = std::move(fused), composed = std::move(composed)](Backward& pass) {
                  may_fuse_backward() ? fused(pass) : backward_by_recomputing(pass, composed);
                });
  for (const Tensor& input : inputs) node->save(input);
  return node;
}

}  // namespace rushlight
