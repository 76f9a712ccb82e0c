// Short cuts for calling an nn.Module and reading its attributes. They do just what the methods
// written in Python do, and Python drops them when a class is given other methods.
#include "op_object.h"

namespace rushlight::python {
namespace {

PyObject* name_of(const char* text) { return Object(PyUnicode_InternFromString(text)).release(); }

PyObject* forward_name;
PyObject* global_hooks_name;
PyObject* call_name;
PyObject* call_impl_name;
PyObject* getattr_name;
PyObject* plain_call_impl;
PyObject* hook_table_names;  // a tuple
PyObject* registry_names;    // likewise

// An entry of the module's `__dict__`, or a parameter, a buffer or a child. Null if there is none,
// or if a program has put a mapping of its own in the way. Nothing is cached, so nothing is stale.
PyObject* find_own(PyObject* own, PyObject* name) {
  if (PyObject* found = PyDict_GetItemWithError(own, name)) return found;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(registry_names); ++i) {
    PyObject* members = PyDict_GetItemWithError(own, PyTuple_GET_ITEM(registry_names, i));
    if (members == nullptr || !(PyDict_CheckExact(members) || PyODict_CheckExact(members))) break;
    if (PyDict_GET_SIZE(members) == 0) continue;
    if (PyObject* found = PyDict_GetItemWithError(members, name)) return found;
  }
  return nullptr;
}

PyObject* get_attribute(PyObject* self, PyObject* name) {
  if (PyUnicode_CheckExact(name) && _PyType_Lookup(Py_TYPE(self), name) == nullptr) {
    PyObject* own = PyObject_GenericGetDict(self, nullptr);
    if (own == nullptr) return nullptr;
    PyObject* member = Py_XNewRef(find_own(own, name));
    Py_DECREF(own);
    if (member != nullptr || PyErr_Occurred() != nullptr) return member;
  }
  PyObject* found = PyObject_GenericGetAttr(self, name);
  if (found != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return found;
  PyErr_Clear();
  return guarded([&] {
    const Object fallback(PyObject_GetAttr(as_object(Py_TYPE(self)), getattr_name));
    return Object(PyObject_CallFunctionObjArgs(fallback.get(), self, name, nullptr));
  });
}

// Programs write to the tables of hooks and patch `_call_impl`, so no flag can stand for them.
bool only_forwards(PyObject* self) {
  const Object own(PyObject_GenericGetDict(self, nullptr));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(hook_table_names); ++i) {
    PyObject* table = PyDict_GetItem(own.get(), PyTuple_GET_ITEM(hook_table_names, i));
    if (table == nullptr || !PyDict_Check(table) || PyDict_GET_SIZE(table) > 0) return false;
  }
  return _PyType_Lookup(Py_TYPE(self), global_hooks_name) == Py_False &&
         _PyType_Lookup(Py_TYPE(self), call_impl_name) == plain_call_impl &&
         PyDict_GetItem(own.get(), call_impl_name) == nullptr;
}

Object callee_of(PyObject* self) {
  if (only_forwards(self)) return Object(PyObject_GetAttr(self, forward_name));
  const Object method(PyObject_GetAttr(as_object(Py_TYPE(self)), call_name));
  return Object(PyMethod_New(method.get(), self));
}

PyObject* call(PyObject* self, PyObject* args, PyObject* keywords) {
  return guarded([&] { return Object(PyObject_Call(callee_of(self).get(), args, keywords)); });
}

void describe_module(HostObject call_impl, HostObject hook_tables, HostObject registries) {
  registry_names = Object(PySequence_Tuple(object_of(registries))).release();
  hook_table_names = Object(PySequence_Tuple(object_of(hook_tables))).release();
  forward_name = name_of("forward");
  global_hooks_name = name_of("_has_global_hooks");
  call_name = name_of("__call__");
  call_impl_name = name_of("_call_impl");
  getattr_name = name_of("__getattr__");
  plain_call_impl = Py_NewRef(object_of(call_impl));
}

void shorten(HostObject cls, bool calls, bool attributes) {
  PyObject* object = object_of(cls);
  if (!PyType_Check(object) ||
      PyType_HasFeature(reinterpret_cast<PyTypeObject*>(object), Py_TPFLAGS_HEAPTYPE) == 0)
    fail<TypeError>("_shorten_module_slots needs a class written in Python");
  if (plain_call_impl == nullptr) fail("_shorten_module_slots: call _describe_module first");
  auto* type = reinterpret_cast<PyTypeObject*>(object);
  if (calls) type->tp_call = call;
  if (attributes) type->tp_getattro = get_attribute;
  PyType_Modified(type);
}

}  // namespace

void register_module_slots(OpTable& table) {
  table.add("_describe_module(call_impl, hook_tables, registries)", describe_module, kFunction, "");
  table.add("_shorten_module_slots(cls, calls, attributes)", shorten, kFunction, "");
}

}  // namespace rushlight::python
