// Attaching tensors to the graph, and keeping that right through views and in-place writes.
//
// Note [Views and writes]
// A view points at the root of its chain, its base, and shares the base's version cell.
//
//   base = x.clone();  head = base[:2];  base[1:].mul_(w)
//
// The write changes what `base` and `head` hold, so both need new history. The base gets it at
// once: a CopySlices node, which runs mul's backward on the written part of the gradient and
// passes the rest through. Nobody keeps a list of views, so `head` finds out when it is next used:
// the version has moved, and it takes a new node that describes it as a strided part of the base.
#pragma once

#include "graph/node.h"

namespace rushlight {

struct AutogradState final : AutogradSlot {
  ~AutogradState() override;

  Edge history;           // empty for a leaf
  Ref<Node> accumulator;  // of a leaf that requires grad, or a tensor that retains it
  Ref<Node> retired;      // the accumulator from before `.data =` last changed the tensor's form
  Tensor grad;
  TensorImpl* carrier = nullptr;  // its tensor, while forward mode has that on a list
};

inline AutogradState* find_state(const TensorImpl& impl) {
  return static_cast<AutogradState*>(impl.autograd.get());
}
AutogradState& state_of(TensorImpl& impl);

/// Where the gradient of this tensor goes: its node, its accumulator, or nowhere.
Edge gradient_edge(const Tensor& tensor);
void set_history(const Tensor& tensor, Edge history);

/// `requires_grad`, as a program sees it: a history that is only for tangents does not count.
bool is_differentiable(const Tensor& tensor);

/// A view of `input`, still without a node. The geometry must lie inside the storage.
Tensor make_view(const Tensor& input, Geometry&& geometry,
                 ViewOrigin origin = ViewOrigin::Ordinary);

/// Throws unless the memory of `target` may be written. That may move it, so take pointers later.
void claim_memory(const char* op, const Tensor& target);
/// Also throws if elements of `target` share a location, which makes a write ambiguous.
void check_writable(const char* op, const Tensor& target);
/// Throws unless autograd can follow a recorded write to `target`.
void check_recordable_write(const char* op, const Tensor& target);
/// To be called after every in-place write. `node` is null if the write was not recorded; its first
/// input is the target's old value.
void finish_write(const Tensor& target, Ref<Node> node = {});

/// Whether nothing else can see the memory of `tensor`, so that it may be overwritten or kept.
bool is_exclusive(const Tensor& tensor);

}  // namespace rushlight
