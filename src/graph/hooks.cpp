#include "core/fail.h"
#include "graph/extras.h"
#include "graph/history.h"
#include "graph/tangents.h"

namespace rushlight {

void HookHandle::remove() const {
  // Both outlive the erasure, since dropping a hook may run any code.
  const std::shared_ptr<NodeExtras> home = home_.lock();
  const std::shared_ptr<const Hook> hook = hook_.lock();
  if (home) std::erase(home->hooks, hook);
}

HookHandle add_hook(Node& node, Hook hook) {
  const auto& added = extras_of(node).hooks.emplace_back(std::make_shared<Hook>(std::move(hook)));
  return {node.extras, added};
}

Edge hook_site(const Tensor& tensor, HookStage stage) {
  const bool accumulated = stage == HookStage::Accumulated;
  const char* op = accumulated ? "register_post_accumulate_grad_hook" : "register_hook";
  Edge edge = gradient_edge(tensor);
  if (!edge || is_only_for_tangents(edge)) {
    fail(op,
         ": cannot register a hook, as the tensor doesn't require gradient; call "
         "requires_grad_() on it, or on what it is computed from");
  }
  if (accumulated && !tensor.is_leaf())
    fail(op, ": the tensor was computed by ", edge.node->name,
         ", and non-leaf tensors accumulate nothing; use register_hook()");
  return edge;
}

void replace_gradient(Tensor& grad, Tensor replacement) {
  if (!replacement.defined()) return;
  if (!grad.defined()) fail("hook: can't replace a None gradient with a tensor; return None");
  const bool resized = replacement.shape() != grad.shape();
  if (resized || replacement.dtype() != grad.dtype() || replacement.device() != grad.device()) {
    fail("a hook has changed the ", resized ? "size" : "type", " of value: it was given ",
         grad.dtype(), grad.shape(), " on ", grad.device(), ", and must return the same, not ",
         replacement.dtype(), replacement.shape(), " on ", replacement.device());
  }
  grad = std::move(replacement);
}

void run_listed_hooks(HookStage stage, const HookCall& call) {
  if (call.node.extras->hooks.empty()) return;
  const BackInProgram for_hooks;
  const auto hooks = call.node.extras->hooks;  // a copy, since a hook may add or remove hooks
  for (const auto& hook : hooks) {
    if (hook->stage == stage) hook->call(call);
  }
}

HookHandle register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook) {
  const Edge site = hook_site(tensor, HookStage::Gradient);
  auto run = [hook = std::move(hook), output = site.output](const HookCall& call) {
    Tensor& grad = call.output_grads[output];
    if (grad.defined()) replace_gradient(grad, hook(grad));
  };
  return add_hook(*site.node, {HookStage::Gradient, std::move(run)});
}

HookHandle register_post_accumulate_grad_hook(const Tensor& leaf,
                                              std::function<void(const Tensor&)> hook) {
  auto run = [hook = std::move(hook)](const HookCall& call) {
    if (TensorImpl* impl = static_cast<Accumulator&>(call.node).tensor)
      hook(Tensor(Ref<TensorImpl>::share(impl)));
  };
  return add_hook(*hook_site(leaf, HookStage::Accumulated).node,
                  {HookStage::Accumulated, std::move(run)});
}

}  // namespace rushlight
