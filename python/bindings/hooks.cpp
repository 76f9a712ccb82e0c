// Python functions as the hooks of tensors and nodes.
#include "graph/extras.h"
#include "node_object.h"
#include "op_object.h"
#include "tensor_object.h"

namespace rushlight::python {
namespace {

HookHandle* handle_in(PyObject* capsule) {
  return static_cast<HookHandle*>(PyCapsule_GetPointer(capsule, nullptr));
}

Object wrap_handle(const HookHandle& handle) {
  static PyMethodDef remove{"remove",
                            [](PyObject* capsule, PyObject*) {
                              handle_in(capsule)->remove();
                              return Py_NewRef(Py_None);
                            },
                            METH_NOARGS, nullptr};
  const Object capsule(PyCapsule_New(new HookHandle(handle), nullptr,
                                     [](PyObject* self) { delete handle_in(self); }));
  return call_helper("rushlight.utils.hooks", "_GraphHandle",
                     Object(PyCFunction_New(&remove, capsule.get())).get());
}

using Run = void (*)(PyObject* function, const HookCall& call, uint32_t output);

Object add_python_hook(const Edge& site, HookStage stage, PyObject* function, Run run) {
  if (PyCallable_Check(function) == 0)
    fail<TypeError>("a hook must be callable, not ", type_name(function));
  wrap(*site.node);  // from now on, the collector sees exact counts for this node
  auto call = [held = std::make_shared<Object>(Object::borrow(function)), run,
               output = site.output](const HookCall& given) { run(held->get(), given, output); };
  return wrap_handle(add_hook(*site.node, {stage, std::move(call), function}));
}

void replace(Tensor& grad, PyObject* returned) {
  if (returned == Py_None) return;
  if (!is_tensor(returned))
    fail<TypeError>("a hook must return a Tensor or None for a gradient, not ",
                    type_name(returned));
  replace_gradient(grad, tensor_of(returned));
}

// Unlike a tensor's hook, a node's drops a gradient by putting None in its place.
void replace_all(std::span<Tensor> grads, const Object& returned) {
  PyObject* tuple = returned.get();
  if (tuple == Py_None) return;
  if (!PyTuple_Check(tuple))
    fail<TypeError>("a node's hook must return a tuple or None, not ", type_name(tuple));
  if (PyTuple_GET_SIZE(tuple) != std::ssize(grads))
    fail("a hook has returned an incorrect number of values (got ", PyTuple_GET_SIZE(tuple),
         ", but expected ", grads.size(), ")");
  for (size_t i = 0; i < grads.size(); ++i) {
    PyObject* item = PyTuple_GET_ITEM(tuple, i);
    if (item == Py_None) grads[i] = Tensor();
    replace(grads[i], item);
  }
}

void run_on_gradient(PyObject* function, const HookCall& call, uint32_t output) {
  Tensor& grad = call.output_grads[output];
  replace(grad, Object(PyObject_CallOneArg(function, wrap(grad).get())).get());
}

void run_on_leaf(PyObject* function, const HookCall& call, uint32_t /*output*/) {
  const Object leaf = leaf_of(call.node);
  if (leaf.get() != Py_None && Object(PyObject_CallOneArg(function, leaf.get())).get() != Py_None)
    fail("Tensor post accumulate grad hooks should return None; change the grad in place");
}

void run_before_node(PyObject* function, const HookCall& call, uint32_t /*output*/) {
  replace_all(call.output_grads,
              Object(PyObject_CallOneArg(function, wrap_all(call.output_grads).get())));
}

void run_after_node(PyObject* function, const HookCall& call, uint32_t /*output*/) {
  replace_all(call.input_grads,
              Object(PyObject_CallFunctionObjArgs(function, wrap_all(call.input_grads).get(),
                                                  wrap_all(call.output_grads).get(), nullptr)));
}

template <HookStage kStage, Run kRun>
HostObject hook_tensor(const Tensor& input, HostObject hook) {
  return result(add_python_hook(hook_site(input, kStage), kStage, object_of(hook), kRun));
}

void drop_hooks(const Tensor& leaf, bool accumulated) {
  const HookStage stage = accumulated ? HookStage::Accumulated : HookStage::Gradient;
  auto& hooks = extras_of(*hook_site(leaf, stage).node).hooks;
  const auto held = hooks;  // dropping one may run any Python code
  std::erase_if(hooks, [stage](const auto& hook) { return hook->stage == stage; });
}

PyObject* hook_node(PyObject* self, HookStage stage, PyObject* hook, Run run) {
  return guarded(
      [&] { return add_python_hook({Ref<Node>::share(&node_of(self))}, stage, hook, run); });
}

}  // namespace

PyObject* register_node_prehook(PyObject* self, PyObject* hook) {
  return hook_node(self, HookStage::BeforeNode, hook, run_before_node);
}

PyObject* register_node_hook(PyObject* self, PyObject* hook) {
  return hook_node(self, HookStage::AfterNode, hook, run_after_node);
}

void register_hooks(OpTable& table) {
  table.add("_drop_hooks(leaf, accumulated)", drop_hooks, kFunction, "");
  table.add("register_hook(input, hook)", hook_tensor<HookStage::Gradient, run_on_gradient>,
            kMethod,
            "Calls hook(grad) with each gradient of this tensor, and uses its result unless that "
            "is None. Returns a handle whose remove() undoes this.");
  table.add("register_post_accumulate_grad_hook(input, hook)",
            hook_tensor<HookStage::Accumulated, run_on_leaf>, kMethod,
            "Calls hook(leaf) after a backward pass has added to this leaf's grad. Returns a "
            "handle whose remove() undoes this.");
}

}  // namespace rushlight::python
