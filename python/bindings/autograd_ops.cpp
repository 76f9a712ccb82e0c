// Table entries that run backward passes, and set autograd's modes.
#include "autograd/engine.h"
#include "graph/checkpoint.h"
#include "graph/tangents.h"
#include "node_object.h"
#include "op_object.h"
#include "tensor_object.h"

namespace rushlight::python {
namespace {

// A tensor, a sequence of them, or None. An entry that is None becomes an undefined tensor.
std::vector<Tensor> tensors_from(const char* what, HostObject given, bool allow_none) {
  PyObject* object = object_of(given);
  if (object == Py_None) return {};
  if (is_tensor(object)) return {tensor_of(object)};
  const Object items(
      PySequence_Fast(object, join({what, " must be a Tensor or a sequence of Tensors"}).c_str()));
  std::vector<Tensor> tensors;
  for (PyObject* item :
       std::span(PySequence_Fast_ITEMS(items.get()), PySequence_Fast_GET_SIZE(items.get()))) {
    if (!is_tensor(item) && (item != Py_None || !allow_none))
      fail<TypeError>(what, " must hold Tensors, not ", type_name(item));
    tensors.push_back(item == Py_None ? Tensor() : tensor_of(item));
  }
  return tensors;
}

void run_backward(TensorList outputs, TensorList gradients, std::optional<bool> retain_graph,
                  bool create_graph, HostObject inputs) {
  const std::vector<Tensor> targets = tensors_from("backward: inputs", inputs, false);
  if (targets.empty() && object_of(inputs) != Py_None)
    fail("backward: inputs cannot be empty; leave it out to reach every leaf");
  const BackInProgram as_asked;
  autograd::backward(outputs, gradients, {retain_graph, create_graph}, targets);
}

void register_backward(OpTable& table) {
  table.add(
      "backward(input, gradient=None, retain_graph=None, create_graph=False, inputs=None)",
      [](const Tensor& input, const std::optional<Tensor>& gradient,
         std::optional<bool> retain_graph, bool create_graph, HostObject inputs) {
        run_backward({input}, {gradient.value_or(Tensor())}, retain_graph, create_graph, inputs);
      },
      kMethod, "Adds the gradient of this tensor into the grad of each leaf that it depends on.");
  table.add(
      "_backward(outputs, gradients, retain_graph=None, create_graph=False, inputs=None)",
      [](HostObject outputs, HostObject gradients, std::optional<bool> retain_graph,
         bool create_graph, HostObject inputs) {
        run_backward(tensors_from("backward: tensors", outputs, false),
                     tensors_from("backward: grad_tensors", gradients, true), retain_graph,
                     create_graph, inputs);
      },
      kFunction, "");
  table.add(
      "_grad(outputs, inputs, gradients, retain_graph=None, create_graph=False, "
      "allow_unused=False)",
      [](HostObject outputs, HostObject inputs, HostObject gradients,
         std::optional<bool> retain_graph, bool create_graph, bool allow_unused) {
        const BackInProgram as_asked;
        return autograd::grad(tensors_from("grad: outputs", outputs, false),
                              tensors_from("grad: inputs", inputs, false),
                              tensors_from("grad: grad_outputs", gradients, true),
                              {retain_graph, create_graph, allow_unused});
      },
      kFunction, "");
  table.add(
      "requires_grad_(input, requires_grad=True)",
      [](const Tensor& input, bool value) { return input.requires_grad_(value); }, kMethod | kQuery,
      "Sets whether ops on this leaf are recorded.");
  table.add(
      "retain_grad(input)", [](const Tensor& input) { input.retain_grad(); }, kMethod,
      "Makes backward fill grad although the tensor is not a leaf.");
  table.add(
      "_reaches_other_leaves(outputs, leaves)",
      [](TensorList outputs, HostObject leaves) {
        return reaches_other_leaves(outputs, tensors_from("leaves", leaves, false));
      },
      kFunction, "");
  table.add(
      "_call_after_backward(callback, outermost=False)",
      [](HostObject callback, bool outermost) {
        const auto held = std::make_shared<Object>(Object::borrow(object_of(callback)));
        call_after_backward([held] { const Object none(PyObject_CallNoArgs(held->get())); },
                            outermost);
      },
      kFunction, "");
  table.add("detach_(input)", detach_, kBoth,
            "Drops the tensor's history, which makes it a leaf that needs no gradient.");
}

// `repeat` is a _Repeat of rushlight.utils.checkpoint.
void enter_checkpoint_for(HostObject repeat, bool stops_early, bool compares_shapes) {
  const auto held = std::make_shared<Object>(Object::borrow(object_of(repeat)));
  const auto method = [held](const char* name) {
    return [held, name] { const Object none(PyObject_CallMethod(held->get(), name, nullptr)); };
  };
  const auto refuse = [held](const std::string& message) {
    const Object none(PyObject_CallMethod(held->get(), "refuse", "s", message.c_str()));
  };
  enter_checkpoint({method("run"), stops_early ? method("stop") : std::function<void()>(), refuse,
                    compares_shapes});
}

void register_checkpoints(OpTable& table) {
  table.add("_enter_checkpoint(repeat, stops_early, compares_shapes)", enter_checkpoint_for,
            kFunction, "");
  table.add("_leave_checkpoint()", leave_checkpoint, kFunction, "");
  table.add("_is_backward_selective()", is_backward_selective, kFunction, "");
}

void register_modes(OpTable& table) {
  table.add("is_grad_enabled()", is_grad_enabled, kFunction,
            "Whether ops on this thread are recorded for autograd.");
  table.add("_exchange_grad_mode(mode)", set_grad_enabled::exchange, kFunction, "");
  table.add("is_inference_mode_enabled()", is_inference_mode_enabled, kFunction,
            "Whether this thread is inside inference_mode.");
  table.add("_exchange_inference_mode(mode)", inference_mode::exchange, kFunction, "");
  table.add("set_anomaly_enabled(enabled, check_nan=True)", autograd::set_detect_anomaly, kFunction,
            "Sets anomaly mode for good; see autograd.detect_anomaly.");
  table.add("is_anomaly_enabled()", autograd::is_anomaly_enabled, kFunction,
            "Whether nodes remember the lines that made them.");
  table.add("is_anomaly_check_nan_enabled()", autograd::is_anomaly_check_nan_enabled, kFunction,
            "Whether anomaly mode, when it is on, refuses gradients that hold NaN.");
}

}  // namespace

void register_autograd(OpTable& table) {
  describe_caller = [] {
    return std::string(
        text_of(call_helper("rushlight.autograd.anomaly_mode", "_describe_caller").get()));
  };
  register_backward(table);
  register_checkpoints(table);
  register_modes(table);
  register_custom_functions(table);
  register_hooks(table);
  register_function_transforms(table);
}

}  // namespace rushlight::python
