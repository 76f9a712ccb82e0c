// The objects that `grad_fn` returns. Each owns its node, so `is`, attributes and hooks last.
#include "node_object.h"

#include <structmember.h>

#include <map>

#include "graph/extras.h"
#include "tensor_object.h"
#include "values.h"

namespace rushlight::python {
namespace {

NodeObject* as_node_object(PyObject* object) { return reinterpret_cast<NodeObject*>(object); }

int traverse_node(PyObject* self, visitproc visit, void* arg) {
  const NodeObject* object = as_node_object(self);
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(object->dict);
  return object->node != nullptr ? visit_held(*object->node, visit, arg) : 0;
}

int clear_node(PyObject* self) {
  Py_CLEAR(as_node_object(self)->dict);
  if (Node* node = as_node_object(self)->node) {
    node->extras.reset();
    node->release_saved(SourceLine::Unknown);
  }
  return 0;
}

void deallocate_node(PyObject* self) {
  PyObject_GC_UnTrack(self);
  NodeObject* object = as_node_object(self);
  if (object->weak_references != nullptr) PyObject_ClearWeakRefs(self);
  Py_CLEAR(object->dict);
  if (object->node != nullptr) destroy(object->node);
  free_instance(self);
}

PyObject* name(PyObject* self, PyObject* /*unused*/) {
  return guarded([self] { return make_string(node_of(self).name); });
}

PyObject* sequence_number(PyObject* self, PyObject* /*unused*/) {
  return guarded([self] { return make_int(static_cast<int64_t>(node_of(self).sequence)); });
}

PyObject* next_functions(PyObject* self, void* /*unused*/) {
  return guarded([self] {
    return tuple_of(node_of(self).edges, [](const Edge& edge) {
      return Object(
          PyTuple_Pack(2, to_python(GradFn(edge.node)).get(), make_int(edge.output).get()));
    });
  });
}

PyObject* metadata(PyObject* self, void* /*unused*/) {
  return guarded([self] {
    const Object attributes(PyObject_GenericGetDict(self, nullptr));
    return Object(PyObject_CallMethod(attributes.get(), "setdefault", "sN", "_metadata",
                                      Object(PyDict_New()).release()));
  });
}

PyObject* variable(PyObject* self, void* /*unused*/) {
  return guarded([self] {
    if (node_of(self).role != Node::Role::Accumulator)
      fail<TypeError>("variable: ", node_of(self).name, " has none");
    return leaf_of(node_of(self));
  });
}

PyObject* repr(PyObject* self) {
  return guarded([self] {
    return Object(PyUnicode_FromFormat("<%s object at %p>", node_of(self).name, self));
  });
}

PyTypeObject* type_for(const Node& node) {
  static auto& types = *new std::map<std::string, PyTypeObject*, std::less<>>;
  const auto entry = types.try_emplace(join({"builtins.", node.name}), nullptr).first;
  if (entry->second == nullptr) {
    static PyGetSetDef properties[] = {
        {"variable", variable, nullptr, "The leaf, or None if it is gone.", nullptr}, {}};
    const bool has_leaf = node.role == Node::Role::Accumulator;
    entry->second = make_type(entry->first.c_str(), 0,
                              Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
                              {slot(Py_tp_dealloc, deallocate_node), slot(Py_tp_repr, repr),
                               slot(Py_tp_getset, &properties[has_leaf ? 0 : 1])},
                              node_type);
  }
  return entry->second;
}

}  // namespace

PyTypeObject* node_type = nullptr;

void create_node_type() {
  static PyMemberDef members[] = {
      {"__dictoffset__", T_PYSSIZET, offsetof(NodeObject, dict), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(NodeObject, weak_references), READONLY, nullptr},
      {}};
  static PyMethodDef methods[] = {
      {"name", name, METH_NOARGS, "name($self, /)\n--\n\nThe name of this step."},
      {"_sequence_nr", sequence_number, METH_NOARGS, nullptr},
      {"register_prehook", register_node_prehook, METH_O,
       "register_prehook($self, hook, /)\n--\n\n"
       "Calls hook(grad_outputs) before this step runs. It may return their replacements."},
      {"register_hook", register_node_hook, METH_O,
       "register_hook($self, hook, /)\n--\n\n"
       "Calls hook(grad_inputs, grad_outputs) after this step runs. It may return new "
       "grad_inputs."},
      {}};
  static PyGetSetDef properties[] = {
      {"next_functions", next_functions, nullptr,
       "For each input, the step that made it and its output number.", nullptr},
      {"metadata", metadata, nullptr, "A dict for notes on this step.", nullptr},
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
      {}};
  // Python 3.14 requires the base of an immutable type to be immutable.
  node_type = make_type("rushlight.autograd.graph.Node", sizeof(NodeObject),
                        Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
                        {slot(Py_tp_dealloc, deallocate_node), slot(Py_tp_traverse, traverse_node),
                         slot(Py_tp_clear, clear_node), slot(Py_tp_members, members),
                         slot(Py_tp_methods, methods), slot(Py_tp_getset, properties),
                         slot(Py_tp_doc, "One step of the graph, as grad_fn gives it.")});
}

Node& node_of(PyObject* object) {
  Node* node = as_node_object(object)->node;
  if (node == nullptr)
    fail(
        "this ", type_name(object),
        " is not part of a graph; call apply() on a Function's class, and use the ctx it is given");
  return *node;
}

Object wrap(Node& node, PyTypeObject* type) {
  if (node.owner != nullptr) return Object::borrow(static_cast<PyObject*>(node.owner));
  if (type == nullptr) type = type_for(node);
  Object result(type->tp_alloc(type, 0));
  if (node.owner != nullptr) return wrap(node);  // allocating ran a finaliser that got there first
  for (int64_t handles = node.use_count(); handles > 0; --handles) Py_INCREF(result.get());
  node.owner = result.get();
  as_node_object(result.get())->node = &node;
  note_python_in_graph();
  return result;
}

Object to_python(const GradFn& node) { return node ? wrap(*node.node()) : Object::none(); }

Object leaf_of(const Node& accumulator) {
  TensorImpl* leaf = static_cast<const Accumulator&>(accumulator).tensor;
  const bool alive = leaf != nullptr &&
                     (leaf->owner == nullptr || Py_REFCNT(static_cast<PyObject*>(leaf->owner)) > 0);
  return alive ? wrap(Tensor(Ref<TensorImpl>::share(leaf))) : Object::none();
}

}  // namespace rushlight::python
