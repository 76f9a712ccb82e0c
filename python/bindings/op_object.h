// The callable objects that the op table becomes.
#pragma once

#include "interop.h"
#include "ops/table.h"

namespace rushlight::python {

/// An entry borrows its HostObject arguments, and returns a new reference.
inline PyObject* object_of(HostObject object) { return static_cast<PyObject*>(object.pointer); }
inline HostObject result(Object object) { return {object.release()}; }

/// Adds each entry's function to the module, and its methods to TensorBase. Public functions are
/// listed in the module's `__all__`. The table must outlive them.
void publish_ops(const OpTable& table, PyObject* module);

/// Every entry: the library's and the bindings'.
OpTable& op_table();
/// Whether the object is an op of the table that hooks are told of.
bool is_seen_op(PyObject* object);
/// Whether the object is the function or method of this name.
bool is_op(PyObject* object, std::string_view name);

/// The table as plain Python data, from which the type stubs are written.
Object describe_ops(const OpTable& table);

/// The entries that take or give Python objects, and so cannot be in the C++ library's table.
void register_python_ops(OpTable& table);
void register_device_ops(OpTable& table);
void register_exchange(OpTable& table);
void register_file_ops(OpTable& table);
void register_module_slots(OpTable& table);
void register_optimizers(OpTable& table);
void register_shared_memory(OpTable& table);
void register_function_transforms(OpTable& table);
/// Also tells the core how to find and describe Python's lines.
void register_inspection(OpTable& table);

}  // namespace rushlight::python
