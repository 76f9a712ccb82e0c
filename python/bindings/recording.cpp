#include "recording.h"

#include "autograd/engine.h"
#include "core/tensors.h"
#include "gate.h"
#include "graph/extras.h"
#include "graph/history.h"
#include "graph/packing.h"
#include "node_object.h"
#include "op_object.h"

namespace rushlight::python {
namespace {

// What a pack hook returned; see Note [The record seam].
class HookedTensor final : public PackedTensor {
 public:
  HookedTensor(const Tensor& saved, PyObject* unpack, PyObject* packed)
      : form_{saved.geometry().sizes, saved.geometry().strides},
        dtype_(saved.dtype()),
        device_(saved.device()),
        call_(PyTuple_Pack(2, unpack, packed)) {
    host_object = call_.get();
  }

  SavedTensor unpack() override {
    const Object returned(
        PyObject_CallOneArg(PyTuple_GET_ITEM(call_.get(), 0), PyTuple_GET_ITEM(call_.get(), 1)));
    if (!is_tensor(returned.get())) {
      fail<TypeError>("saved_tensors_hooks: unpack_hook must return a Tensor, not ",
                      type_name(returned.get()));
    }
    PyObject* object = returned.get();
    refuse_dispatch("unpack_hook", {&object, 1}, 0);
    const Tensor value = as_saved(tensor_of(object).detach());
    return {value, {}, value.impl().version().value()};
  }

 private:
  // A derivative's kernels count on the form that the tensor had.
  [[nodiscard]] Tensor as_saved(const Tensor& given) const {
    if (given.shape() != IntList(form_.sizes)) {
      fail("unpack_hook: returned a tensor of shape ", given.shape(),
           ", but the one that was packed had shape ", IntList(form_.sizes));
    }
    Tensor value = given.to(device_, dtype_);
    if (value.stride() == IntList(form_.strides)) return value;
    if (!is_dense(form_)) return value.contiguous();
    return allocate("unpack_hook", backend_of(value), Geometry(form_), dtype_).copy_(value);
  }

  Geometry form_;
  DType dtype_;
  Device device_;
  Object call_;
};

class HookPacker final : public Packer {
 public:
  HookPacker(PyObject* pack, PyObject* unpack)
      : pack_(Object::borrow(pack)), unpack_(Object::borrow(unpack)) {}

  std::shared_ptr<PackedTensor> pack(const SavedTensor& saved, const Tensor& original) override {
    const no_grad unrecorded;
    const Object packed(PyObject_CallOneArg(pack_.get(), wrap(original).get()));
    if (saved.value.impl().version().value() != saved.version)
      fail("saved_tensors_hooks: pack_hook wrote to its input in place; work on a clone() of it");
    return std::make_shared<HookedTensor>(saved.value, unpack_.get(), packed.get());
  }

 private:
  Object pack_;
  Object unpack_;
};

void push_packing_hooks(HostObject pack, HostObject unpack) {
  note_python_in_graph();
  new HookPacker(object_of(pack), object_of(unpack));
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): the thread holds it, as its innermost

bool has_packing_hooks() { return dynamic_cast<HookPacker*>(Packer::innermost) != nullptr; }

void pop_packing_hooks() {
  if (!has_packing_hooks()) fail("saved_tensors_hooks: these were not the last to be entered");
  delete Packer::innermost;
}

// Owned, but a thread that ends has no lock to free it under.
thread_local PyObject* node_reporter = nullptr;

// `report` is called with a tuple of new nodes. None ends that.
void set_node_reporter(HostObject report) {
  const bool is_on = object_of(report) != Py_None;
  watchers += static_cast<int>(is_on) - static_cast<int>(node_reporter != nullptr);
  Py_XSETREF(node_reporter, is_on ? Py_NewRef(object_of(report)) : nullptr);
  delete std::exchange(new_nodes, is_on ? new std::vector<Ref<Node>> : nullptr);
}

Node& node_from(HostObject object) {
  if (PyObject_TypeCheck(object_of(object), node_type) == 0)
    fail<TypeError>("expected a node of the graph, not ", type_name(object_of(object)));
  return node_of(object_of(object));
}

HostObject edge_of(const Tensor& input) {
  const Edge edge = gradient_edge(input);
  if (!edge) return result(Object::none());
  return result(Object(Py_BuildValue("NI", wrap(*edge.node).release(), edge.output)));
}

// A tensor with arbitrary values, whose gradient is that of one output of a node.
Tensor tensor_at_edge(HostObject object, int64_t output) {
  Node& node = node_from(object);
  if (output < 0 || output >= std::ssize(node.outputs))
    fail("GradientEdge: ", node.name, " has no output ", output);
  const OutputInfo& form = node.outputs[output];
  Tensor stand_in = alias(allocate("GradientEdge", backend_for(form.device), IntList(), form.dtype),
                          {form.sizes, Dims(form.sizes.size())});
  set_history(stand_in, {Ref<Node>::share(&node), static_cast<uint32_t>(output)});
  return stand_in;
}

}  // namespace

size_t unreported_nodes() { return new_nodes != nullptr ? new_nodes->size() : 0; }

void report_nodes(size_t older) {
  if (unreported_nodes() <= older) return;
  std::vector<Ref<Node>> made(new_nodes->begin() + static_cast<ptrdiff_t>(older), new_nodes->end());
  new_nodes->resize(older);
  // Some served only inside the op.
  std::erase_if(
      made, [](const Ref<Node>& node) { return node->owner == nullptr && node->use_count() == 1; });
  const Object nodes = tuple_of(made, [](const Ref<Node>& node) { return wrap(*node); });
  const Object none(PyObject_CallOneArg(Object::borrow(node_reporter).get(), nodes.get()));
}

void register_recording(OpTable& table) {
  constexpr int kForms = kFunction | kQuery;
  table.add("_push_saved_tensors_hooks(pack, unpack)", push_packing_hooks, kForms, "");
  table.add("_pop_saved_tensors_hooks()", pop_packing_hooks, kForms, "");
  table.add("_has_saved_tensors_hooks()", has_packing_hooks, kForms, "");
  table.add("_is_packing()", [] { return Packer::innermost != nullptr; }, kForms, "");
  table.add("_set_node_reporter(report)", set_node_reporter, kForms, "");
  table.add("_gradient_edge(input)", edge_of, kForms, "");
  table.add("_tensor_at_edge(node, output)", tensor_at_edge, kForms, "");
  table.add(
      "_increment_version(input)", [](const Tensor& input) { finish_write(input); }, kForms, "");
  table.add("_current_graph_task_id()", running_pass_number, kForms, "");
  table.add(
      "_will_engine_execute_node(node)",
      [](HostObject node) { return is_reached_by_running_pass(node_from(node)); }, kForms, "");
}

}  // namespace rushlight::python
