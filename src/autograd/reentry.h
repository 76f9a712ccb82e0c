// Running a node whose `vmap` has ended.
//
// Note [Backward through vmap]
// A node remembers at which levels its outputs have lanes. If a pass began inside such a level, it
// is one pass for each lane, and nothing more is needed. Any other level is opened again while the
// node runs. A gradient is then summed over that level's lanes if its input has none there.
#pragma once

#include <functional>

#include "graph/extras.h"

namespace rushlight {

class [[nodiscard]] Reentry {
 public:
  using Gradients = SmallVector<Tensor, 3>;

  static bool is_needed(const Node& node) {
    return node.extras && !node.extras->levels.empty() &&
           !node.extras->levels.without(open_levels()).empty();
  }

  explicit Reentry(Node& node);

  /// For Backward::reopened. Null if hooks must see the gradient of each lane.
  [[nodiscard]] const Levels* levels() const {
    return node_.extras->hooks.empty() ? &reopened_ : nullptr;
  }
  /// Gives each gradient the lanes of its output, since a hook may have put a constant there.
  void spread(std::span<Tensor> output_grads) const;
  /// The gradients of the node's inputs, given those of its outputs. If `differentiate` narrows a
  /// level, it is called again for each other lane.
  [[nodiscard]] Gradients run(
      std::span<Tensor> output_grads,
      const std::function<Gradients(std::span<Tensor>)>& differentiate) const;

 private:
  Node& node_;
  Levels reopened_;
  LevelScope scope_;
};

}  // namespace rushlight
