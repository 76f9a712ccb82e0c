// Shows Python's collector the references that pass through C++.
//
// Note [Cycles through the graph]
// A Python object may report only the references that would go if it went. So the walk enters a
// C++ tensor or node only once it has met every reference to it, and stops at those that Python
// owns, which report for themselves. What it leaves out is merely kept alive.
#include <unordered_map>
#include <variant>

#include "graph/extras.h"
#include "graph/history.h"
#include "graph/packing.h"
#include "node_object.h"

namespace rushlight::python {
namespace {

bool python_in_graph = false;

class Walk {
 public:
  Walk(visitproc visit, void* arg) : visit_(visit), arg_(arg) {}

  template <class Root>
  int from(const Root& root) {
    enter(root);
    // Without a limit, each collection while a long graph grows would walk all of it.
    constexpr int kMostSteps = 4096;
    for (int step = 0; step < kMostSteps && status_ == 0 && !pending_.empty(); ++step) {
      const auto next = pending_.back();
      pending_.pop_back();
      std::visit([this](const auto* held) { this->enter(*held); }, next);
    }
    return status_;
  }

 private:
  void report(void* object) {
    if (object != nullptr && status_ == 0) status_ = visit_(static_cast<PyObject*>(object), arg_);
  }

  bool is_last_reference(const void* object, int64_t count) {
    return count == 1 || (python_in_graph && ++met_[object] == count);
  }

  void meet(const TensorImpl& tensor) {
    report(tensor.owner);
    if (tensor.owner == nullptr && (tensor.autograd || tensor.base) &&
        is_last_reference(&tensor, tensor.refs.value()))
      pending_.push_back(&tensor);
  }

  void meet(const Ref<Node>& node) {
    if (!node) return;
    report(node->owner);
    if (node->owner == nullptr && is_last_reference(node.get(), node->use_count()))
      pending_.push_back(node.get());
  }

  void enter(const TensorImpl& tensor) {
    if (tensor.base) meet(*tensor.base);
    const AutogradState* state = find_state(tensor);
    if (state == nullptr) return;
    if (state->grad.defined()) meet(state->grad.impl());
    if (!python_in_graph) return;
    meet(state->history.node);
    meet(state->accumulator);
  }

  void enter(const Node& node) {
    for (const Edge& edge : node.edges) meet(edge.node);
    for (const SavedTensor& saved : node.all_saved()) {
      if (saved.value.defined()) meet(saved.value.impl());
      meet(saved.history.node);
    }
    if (!node.extras) return;
    for (const auto& hook : node.extras->hooks) report(hook->host_object);
    for (const auto& packed : node.extras->packed) report(packed ? packed->host_object : nullptr);
  }

  visitproc visit_;
  void* arg_;
  int status_ = 0;
  SmallVector<std::variant<const TensorImpl*, const Node*>, 8> pending_;
  std::unordered_map<const void*, int64_t> met_;
};

}  // namespace

void note_python_in_graph() { python_in_graph = true; }

int visit_held(const TensorImpl& tensor, visitproc visit, void* arg) {
  return tensor.autograd || tensor.base ? Walk(visit, arg).from(tensor) : 0;
}

int visit_held(const Node& node, visitproc visit, void* arg) { return Walk(visit, arg).from(node); }

}  // namespace rushlight::python
