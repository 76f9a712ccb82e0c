#include "graph/tangents.h"

#include <unordered_set>

#include "core/fail.h"
#include "graph/record.h"

namespace rushlight {
namespace {

// All that must be cleaned when a level ends. Nothing is freed while the mutex is held.
struct Holders {
  std::atomic<int> open_levels{0};
  std::mutex mutex;
  std::unordered_set<NodeTangents*> nodes;
  std::unordered_set<TensorImpl*> tensors;
};

Holders& holders() {
  static auto& all = *new Holders;
  return all;
}

const NodeTangents* own_tangents(const TensorImpl& impl) {
  const AutogradState* state = find_state(impl);
  if (state == nullptr) return nullptr;
  return tangents_of(state->history ? state->history.node.get() : state->accumulator.get());
}

// A tensor that has been written keeps its history while any level is open, since that is how its
// views learn that their own tangents are stale.
bool has_spent_history(const TensorImpl& impl) {
  const NodeTangents* tangents = own_tangents(impl);
  return tangents != nullptr && tangents->is_cut && tangents->empty() &&
         (impl.version().value() == 0 || holders().open_levels == 0);
}

void refuse_other_threads_tangents(const Node& node) {
  for (const Edge& edge : node.edges) {
    if (const NodeTangents* tangents = tangents_of(edge.node.get());
        tangents != nullptr && !tangents->empty())
      fail("forward mode: a dual tensor is used outside the thread of its level; detach() it");
  }
}

Edge take_history(TensorImpl& impl) {
  impl.requires_grad = false;
  return std::exchange(find_state(impl)->history, {});
}

}  // namespace

NodeTangents::~NodeTangents() {
  if (empty()) return;
  const std::scoped_lock lock(holders().mutex);
  holders().nodes.erase(this);
}

NodeTangents::Entry* NodeTangents::find(uint32_t level) {
  const auto found = std::ranges::find(entries_, level, &Entry::level);
  return found != entries_.end() ? &*found : nullptr;
}

void NodeTangents::add(Entry entry) {
  const std::scoped_lock lock(holders().mutex);
  holders().nodes.insert(this);
  entries_.push_back(std::move(entry));
}

Tensor tangent_at(const Edge& edge, uint32_t level) {
  NodeTangents* tangents = tangents_of(edge.node.get());
  const NodeTangents::Entry* entry = tangents != nullptr ? tangents->find(level) : nullptr;
  return entry != nullptr ? entry->of_outputs[edge.output] : Tensor();
}

bool may_have_tangent(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  return own_tangents(impl) != nullptr || (impl.base && own_tangents(*impl.base) != nullptr);
}

void copy_tangents(const Edge& edge, Node& node) {
  const NodeTangents* source = tangents_of(edge.node.get());
  if (source == nullptr) return;
  auto copy = std::make_shared<NodeTangents>(node.role != Node::Role::Accumulator, false);
  for (const NodeTangents::Entry& entry : source->entries())
    copy->add({entry.level, {entry.of_outputs[edge.output]}, entry.is_private});
  extras_of(node).tangents = std::move(copy);
}

void lend_tangents(const Edge& edge, const Tensor& tensor) {
  if (tangents_of(edge.node.get()) == nullptr) return;
  const Ref<Node> node = make_node("Dual", {}, [](Backward& /*pass*/) {});
  copy_tangents(edge, *node);
  cut(*node);
  attach(tensor, node);
  keep_or_drop_history(tensor);
}

ForwardState& forward_state() {
  thread_local ForwardState state;
  return state;
}

// The member that turns recording on is made after this has read the program's mode.
RecordingForTangents::RecordingForTangents()
    : was_forced_(std::exchange(forward_state().is_forced,
                                forward_state().is_forced || !is_grad_enabled())) {}

BackInProgram::BackInProgram() {
  if (!is_needed_) return;
  was_forced_ = std::exchange(forward_state().is_forced, false);
  was_in_op_ = std::exchange(forward_state().is_in_op, false);
  if (was_forced_) was_recording_ = set_grad_enabled::exchange(false);
}

BackInProgram::~BackInProgram() {
  if (!is_needed_) return;
  forward_state().is_forced = was_forced_;
  forward_state().is_in_op = was_in_op_;
  if (was_forced_) set_grad_enabled::exchange(was_recording_);
}

void note_new_node(Node& node) {
  ForwardState& state = forward_state();
  if (state.levels.empty()) {
    if (!state.is_partial) refuse_other_threads_tangents(node);
    return;
  }
  bool carries = false;
  bool has_input = false;
  bool is_for_backward = false;
  for (const Edge& edge : node.edges) {
    carries = carries || tangents_of(edge.node.get()) != nullptr;
    has_input = has_input || edge;
    is_for_backward = is_for_backward || (edge && !is_only_for_tangents(edge));
  }
  if (!carries && !(state.is_forced && has_input)) return;
  extras_of(node).tangents =
      std::make_shared<NodeTangents>(state.is_forced || !is_for_backward, state.is_forced);
  state.pending.push_back(Ref<Node>::share(&node));
}

void note_history(const Tensor& tensor) {
  ForwardState& state = forward_state();
  if (!state.levels.empty() && is_only_for_tangents(find_state(tensor.impl())->history))
    state.attached.push_back(tensor);
}

void cut(Node& node) {
  node.extras->tangents->is_cut = true;
  node.release_saved(SourceLine::Unknown);
  std::ranges::fill(node.edges, Edge());
}

void keep_or_drop_history(const Tensor& tensor) {
  TensorImpl& impl = tensor.impl();
  if (has_spent_history(impl)) {
    take_history(impl);
  } else if (AutogradState& state = *find_state(impl); state.carrier == nullptr) {
    const std::scoped_lock lock(holders().mutex);
    holders().tensors.insert(state.carrier = &impl);
  }
}

void forget_carrier(TensorImpl* tensor) {
  const std::scoped_lock lock(holders().mutex);
  holders().tensors.erase(tensor);
}

uint32_t begin_level() {
  static std::atomic<uint32_t> levels_begun{0};
  ++transforms_under_way;
  ++holders().open_levels;
  return forward_state().levels.emplace_back(++levels_begun);
}

void end_level(uint32_t level) {
  if (std::erase(forward_state().levels, level) == 0) return;
  --transforms_under_way;
  --holders().open_levels;
  std::vector<NodeTangents::Entry> dropped;
  std::vector<Edge> histories;
  const std::scoped_lock lock(holders().mutex);
  std::erase_if(holders().nodes, [&](NodeTangents* tangents) {
    if (NodeTangents::Entry* entry = tangents->find(level)) {
      dropped.push_back(std::move(*entry));
      tangents->entries_.erase(tangents->entries_.begin() + (entry - tangents->entries_.data()));
    }
    return tangents->empty();
  });
  std::erase_if(holders().tensors, [&](TensorImpl* impl) {
    AutogradState& state = *find_state(*impl);
    if (has_spent_history(*impl)) histories.push_back(take_history(*impl));
    if (is_only_for_tangents(state.history)) return false;
    state.carrier = nullptr;
    return true;
  });
}

}  // namespace rushlight
