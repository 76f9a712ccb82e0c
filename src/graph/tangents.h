// Where forward mode keeps its tangents.
//
// Note [Tangents]
// A tangent belongs to the output of a node, so every dual tensor has a history, and ops record it
// as they would for backward. When a call ends, autograd/forward.cpp pushes tangents through the
// nodes that it made. Views, writes, backward passes and the tangents' own ops all record nodes, so
// they need nothing more, and levels nest.
//
// A node that no backward pass could want is "only for tangents". Once pushed, it drops its edges
// and saved tensors, so memory does not grow. A tensor with such a history shows the program none,
// and loses it when its level ends.
#pragma once

#include "graph/extras.h"

namespace rushlight {

/// The tangents of one node's outputs.
class NodeTangents {
 public:
  struct Entry {
    uint32_t level;
    SmallVector<Tensor, 1> of_outputs;
    /// Whether no other node has the same memory, so that the program may be given it.
    bool is_private = false;
  };

  NodeTangents(bool only, bool forced) : is_only_for_tangents(only), is_forced(forced) {}
  NodeTangents(const NodeTangents&) = delete;
  NodeTangents& operator=(const NodeTangents&) = delete;
  ~NodeTangents();

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }
  Entry* find(uint32_t level);
  void add(Entry entry);

  const bool is_only_for_tangents;
  /// Whether the program had turned gradients off, which then holds for the tangents too.
  const bool is_forced;
  bool is_cut = false;

 private:
  friend void end_level(uint32_t level);

  std::vector<Entry> entries_;
};

inline NodeTangents* tangents_of(const Node* node) {
  return node != nullptr && node->extras ? node->extras->tangents.get() : nullptr;
}
inline bool is_only_for_tangents(const Edge& edge) {
  const NodeTangents* tangents = tangents_of(edge.node.get());
  return tangents != nullptr && tangents->is_only_for_tangents;
}
/// Undefined if there is none.
Tensor tangent_at(const Edge& edge, uint32_t level);
/// Whether the tensor, or what it is a view of, may have a tangent.
bool may_have_tangent(const Tensor& tensor);
/// Gives the first output of `node` the tangents of `edge`.
void copy_tangents(const Edge& edge, Node& node);
/// Makes a tensor that has no history dual, with the tangents of `edge`.
void lend_tangents(const Edge& edge, const Tensor& tensor);

/// What one thread is doing in forward mode.
struct ForwardState {
  /// The outermost first. Nothing is noted while there are none.
  std::vector<uint32_t> levels;
  /// The nodes that wait to be pushed, in order, and the tensors that such nodes are for.
  std::vector<Ref<Node>> pending;
  std::vector<Tensor> attached;
  /// Whether some of the thread's levels are hidden for now.
  bool is_partial = false;
  /// While nodes are being pushed, at which level.
  uint32_t pushed_level = 0;
  /// Whether ops record although the program has turned that off.
  bool is_forced = false;
  /// Whether an op is running, whose nodes may not be complete.
  bool is_in_op = false;
};
ForwardState& forward_state();
inline bool is_in_forward_mode() {
  return may_be_transforming() && !forward_state().levels.empty();
}

/// Until the end of the scope, the thread carries only the tangents of these levels.
class [[nodiscard]] ForwardScope {
 public:
  explicit ForwardScope(std::span<const uint32_t> levels = {})
      : outer_(std::exchange(forward_state(), {{levels.begin(), levels.end()}, {}, {}, true})) {}
  ForwardScope(const ForwardScope&) = delete;
  ForwardScope& operator=(const ForwardScope&) = delete;
  ~ForwardScope() { forward_state() = std::move(outer_); }

 private:
  ForwardState outer_;
};

/// Until the end of the scope, ops record nodes for their tangents even if gradients are off.
class [[nodiscard]] RecordingForTangents {
 public:
  RecordingForTangents();
  RecordingForTangents(const RecordingForTangents&) = delete;
  RecordingForTangents& operator=(const RecordingForTangents&) = delete;
  ~RecordingForTangents() { forward_state().is_forced = was_forced_; }

 private:
  bool was_forced_;
  inference_mode recording_{false};
};

/// Undoes that, for a scope in which an op runs the program's own code.
class [[nodiscard]] BackInProgram {
 public:
  BackInProgram();
  BackInProgram(const BackInProgram&) = delete;
  BackInProgram& operator=(const BackInProgram&) = delete;
  ~BackInProgram();

 private:
  bool is_needed_ = is_in_forward_mode();
  bool was_forced_ = false;
  bool was_in_op_ = false;
  bool was_recording_ = false;
};

// The graph calls these while any transform is under way.
void note_new_node(Node& node);
void note_history(const Tensor& tensor);

/// Drops what a node that is only for tangents no longer needs.
void cut(Node& node);
/// After that, leaves a tensor its history until its levels end, or drops it if it has no tangent.
void keep_or_drop_history(const Tensor& tensor);
void forget_carrier(TensorImpl* tensor);

uint32_t begin_level();
/// Drops every tangent of the level.
void end_level(uint32_t level);

}  // namespace rushlight
