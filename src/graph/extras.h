// What only a few nodes have: hooks, the line that made them, unusual saved tensors, and what
// the transforms keep.
#pragma once

#include <rushlight/hooks.h>

#include <string>

#include "core/levels.h"
#include "graph/node.h"

namespace rushlight {

/// In the order in which they run.
enum class HookStage : uint8_t {
  Gradient,     // the gradients of the node's outputs are complete, though the node may not run
  BeforeNode,   // the node is about to run
  Accumulated,  // an accumulator has added to `grad`
  AfterNode,
};

/// The gradients that a hook sees, and may replace.
struct HookCall {
  Node& node;
  std::span<Tensor> output_grads{};
  std::span<Tensor> input_grads{};
};

struct Hook {
  HookStage stage;
  std::function<void(const HookCall&)> call;
  void* host_object = nullptr;  // one that `call` keeps alive, for the host's collector
};

class PackedTensor;
class NodeTangents;

struct NodeExtras {
  std::vector<std::shared_ptr<const Hook>> hooks;
  std::string origin;
  /// By slot, what stands for a saved tensor; see Note [The record seam].
  std::vector<std::shared_ptr<PackedTensor>> packed;
  /// Makes the history of a saved output, for a node that is not in the graph itself but runs
  /// inside another.
  std::function<Edge(const Tensor& output)> output_history;
  /// The levels of `vmap` that must be open for the node to run, and those at which each output
  /// has lanes; see Note [Backward through vmap].
  Levels levels;
  SmallVector<Levels, 1> output_levels;
  /// Of an accumulator, as Storage::birth.
  uint32_t birth = 0;
  /// See Note [Tangents].
  std::shared_ptr<NodeTangents> tangents;
};

inline const Levels& levels_of(const Edge& edge) {
  static const Levels none;
  const NodeExtras* extras = edge ? edge.node->extras.get() : nullptr;
  const bool is_known = extras != nullptr && edge.output < extras->output_levels.size();
  return is_known ? extras->output_levels[edge.output] : none;
}

inline NodeExtras& extras_of(Node& node) {
  if (!node.extras) node.extras = std::make_shared<NodeExtras>();
  return *node.extras;
}

/// The host's call stack as text, for anomaly mode. Null if there is no host.
extern std::string (*describe_caller)();

/// If this is not null, the thread adds each node that it makes.
extern constinit thread_local std::vector<Ref<Node>>* new_nodes;

HookHandle add_hook(Node& node, Hook hook);
/// Where a tensor's hook of this stage belongs. Throws if the tensor cannot have one.
Edge hook_site(const Tensor& tensor, HookStage stage);
/// Puts a hook's result, unless that is undefined, in the place of a gradient that it must match.
void replace_gradient(Tensor& grad, Tensor replacement);

void run_listed_hooks(HookStage stage, const HookCall& call);
inline void run_hooks(HookStage stage, const HookCall& call) {
  if (call.node.extras) [[unlikely]]
    run_listed_hooks(stage, call);
}

}  // namespace rushlight
