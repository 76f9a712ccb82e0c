// Custom functions written in Python. A call's `ctx` is the Python object of its node.
#include <set>

#include "autograd/forward.h"
#include "autograd/function_node.h"
#include "graph/packing.h"
#include "node_object.h"
#include "op_object.h"
#include "overrides.h"
#include "tensor_object.h"

namespace rushlight::python {
namespace {

std::span<PyObject*> tuple_items(PyObject* tuple) {
  if (!PyTuple_Check(tuple)) fail<TypeError>("Function: expected a tuple, not ", type_name(tuple));
  return {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(PyTuple_GET_SIZE(tuple))};
}

Object as_tuple(PyObject* value) {
  return PyTuple_Check(value) ? Object::borrow(value) : Object(PyTuple_Pack(1, value));
}

// Whatever is not a tensor becomes an undefined one.
std::vector<Tensor> tensors_in(PyObject* tuple) {
  std::vector<Tensor> tensors;
  for (PyObject* item : tuple_items(tuple))
    tensors.push_back(is_tensor(item) ? tensor_of(item) : Tensor());
  return tensors;
}

bool contains(PyObject* tuple, PyObject* item) {
  return std::ranges::count(tuple_items(tuple), item) > 0;
}

const char* lasting_name(PyTypeObject* type) {
  static auto& names = *new std::set<std::string, std::less<>>;
  const auto found = names.find(std::string_view(type->tp_name));
  return (found != names.end() ? found : names.emplace(type->tp_name).first)->c_str();
}

// What lasts only while `apply` runs.
struct PendingCall {
  PyTypeObject* context_type;
  PyObject* args;
  Object returned{};
  Object dual_context{};  // if an input has a tangent
};

class PythonFunction final : public autograd::Function {
 public:
  explicit PythonFunction(PendingCall& call)
      : Function(lasting_name(call.context_type)), call_(&call) {
    for (PyObject* arg : tuple_items(call.args)) is_tensor_arg_.push_back(is_tensor(arg));
  }

  std::vector<Tensor> forward(TensorList /*inputs*/) override {
    static PyObject* const method = PyUnicode_InternFromString("_run_forward");
    PendingCall& call = *std::exchange(call_, nullptr);
    const Object report(
        PyObject_CallMethodObjArgs(wrap(node(), call.context_type).get(), method, call.args,
                                   tangents_of(&node()) != nullptr ? Py_True : Py_False, nullptr));
    if (tangents_of(&node()) != nullptr) call.dual_context = wrap(node());
    PyObject* returned = nullptr;
    PyObject* to_save = nullptr;
    PyObject* dirty = nullptr;
    PyObject* non_differentiable = nullptr;
    int materialize = 0;
    if (PyArg_ParseTuple(report.get(), "OOOOp", &returned, &to_save, &dirty, &non_differentiable,
                         &materialize) == 0)
      throw PythonError{};
    call.returned = Object::borrow(returned);
    const Object results = as_tuple(returned);
    save_for_backward(tensors_in(to_save));
    mark_dirty(tensors_in(dirty));
    mark_non_differentiable(tensors_in(non_differentiable));
    set_materialize_grads(materialize != 0);
    for (PyObject* item : tuple_items(to_save)) {
      const bool is_output =
          contains(results.get(), item) && (contains(dirty, item) || !contains(call.args, item));
      originals_.push_back(
          Object::borrow(is_output || Packer::innermost != nullptr ? Py_None : item));
    }
    return tensors_in(results.get());
  }

  std::vector<Tensor> backward(TensorList grads) override {
    static PyObject* const method = PyUnicode_InternFromString("_run_backward");
    const Object returned = as_tuple(
        Object(PyObject_CallMethodOneArg(wrap(node()).get(), method, wrap_all(grads).get())).get());
    std::span<PyObject*> items = tuple_items(returned.get());
    while (items.size() > is_tensor_arg_.size() && items.back() == Py_None)
      items = items.first(items.size() - 1);
    if (items.size() != is_tensor_arg_.size()) {
      fail("function ", node().name, " returned an incorrect number of gradients (expected ",
           is_tensor_arg_.size(), ", got ", items.size(),
           "); return one for each argument of forward, or None in its place");
    }
    std::vector<Tensor> results;
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i] != Py_None) check_gradient(i, items[i]);
      if (is_tensor_arg_[i])
        results.push_back(is_tensor(items[i]) ? tensor_of(items[i]) : Tensor());
    }
    return results;
  }

  // The very objects that were saved, with their attributes, unless `.data =` has changed them.
  [[nodiscard]] Object saved_objects() const {
    std::vector<Tensor> tensors = saved_tensors();
    for (size_t i = 0; i < std::min(tensors.size(), originals_.size()); ++i) {
      if (!is_tensor(originals_[i].get())) continue;
      const Tensor& original = tensor_of(originals_[i].get());
      if (original.impl().storage == tensors[i].impl().storage &&
          original.storage_offset() == tensors[i].storage_offset() &&
          original.dtype() == tensors[i].dtype() && original.shape() == tensors[i].shape() &&
          original.stride() == tensors[i].stride())
        tensors[i] = original;
    }
    return wrap_all(tensors);
  }

  int traverse(visitproc visit, void* arg) const {
    for (const Object& original : originals_) Py_VISIT(original.get());
    return 0;
  }

 protected:
  std::vector<Tensor> jvp(TensorList tangents, TensorList blanks) override {
    const Object returned(PyObject_CallMethod(wrap(node()).get(), "_run_jvp", "OO",
                                              wrap_all(tangents).get(), wrap_all(blanks).get()));
    return tensors_in(as_tuple(returned.get()).get());
  }

  void release_saved() override { std::exchange(originals_, {}); }

 private:
  void check_gradient(size_t position, PyObject* grad) const {
    if (!is_tensor_arg_[position])
      fail("function ", node().name, " returned a gradient different than None at position ",
           position + 1, ", where forward's argument was not a tensor");
    if (!is_tensor(grad))
      fail("function ", node().name, " must return Tensors or None, not ", type_name(grad));
  }

  PendingCall* call_;
  SmallVector<bool, 8> is_tensor_arg_;
  std::vector<Object> originals_;  // None for what is packed, or is an output of this very node
};

const PythonFunction& function_of(PyObject* context) {
  auto& node = dynamic_cast<autograd::FunctionNode&>(node_of(context));
  return static_cast<const PythonFunction&>(node.function());
}

PyObject* saved_tensors(PyObject* self, void* /*unused*/) {
  return guarded([self] { return function_of(self).saved_objects(); });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  const int status = node_type->tp_traverse(self, visit, arg);
  if (status != 0 || reinterpret_cast<NodeObject*>(self)->node == nullptr) return status;
  return function_of(self).traverse(visit, arg);
}

HostObject apply_function(HostObject context_class, HostObject args) {
  PendingCall call{reinterpret_cast<PyTypeObject*>(object_of(context_class)), object_of(args)};
  if (!PyType_Check(object_of(context_class)) ||
      PyType_IsSubtype(call.context_type, function_base_type) == 0)
    fail<TypeError>("_apply_function: expected a subclass of _FunctionBase");
  std::vector<Tensor> inputs = tensors_in(call.args);
  std::erase_if(inputs, [](const Tensor& input) { return !input.defined(); });
  const std::vector<Tensor> outputs =
      autograd::apply(std::make_unique<PythonFunction>(call), inputs);

  if (call.dual_context.get() != nullptr) {
    carry_tangents();
    const Object none(PyObject_CallMethod(call.dual_context.get(), "_forget_call", nullptr));
  }

  size_t next = 0;
  const auto finish = [&](PyObject* item) {
    const Tensor& output = outputs[next++];
    if (!output.defined()) return Object::borrow(item);
    const ClassHooks hooks = hooks_of(Py_TYPE(item));
    const bool keeps_class = hooks.function != FunctionHook::None || hooks.dispatches;
    return wrap(output, keeps_class ? Py_TYPE(item) : tensor_type);
  };
  PyObject* returned = call.returned.get();
  return result(PyTuple_Check(returned) ? tuple_of(tuple_items(returned), finish)
                                        : finish(returned));
}

}  // namespace

PyTypeObject* function_base_type = nullptr;

void create_function_base_type() {
  static PyGetSetDef properties[] = {
      {"_saved_for_backward", saved_tensors, nullptr, "What save_for_backward was given.", nullptr},
      {}};
  function_base_type =
      make_type("rushlight._C._FunctionBase", 0, Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                {slot(Py_tp_dealloc, node_type->tp_dealloc), slot(Py_tp_traverse, traverse),
                 slot(Py_tp_clear, node_type->tp_clear), slot(Py_tp_getset, properties),
                 slot(Py_tp_doc, "The C++ part of a Function's ctx.")},
                node_type);
}

void register_custom_functions(OpTable& table) {
  table.add("_apply_function(context_class, args)", apply_function, kFunction, "");
}

}  // namespace rushlight::python
