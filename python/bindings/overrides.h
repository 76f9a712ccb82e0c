// `__torch_function__`: which classes define it, the stack of modes, and the order of their turns.
#pragma once

#include "tensor_object.h"

namespace rushlight {
class OpTable;
}  // namespace rushlight

namespace rushlight::python {

enum class FunctionHook : uint8_t {
  None,       // not a tensor, or one such as Parameter whose results are plain
  Inherited,  // Tensor's, which only passes the class on; ops do that without calling it
  Own
};

struct ClassHooks {
  /// The class's version tag, which changes whenever it or a base does.
  unsigned int tag = 0;
  FunctionHook function = FunctionHook::None;
  bool dispatches = false;  // whether it defines `__torch_dispatch__`
  bool overrides = false;   // either
};

extern std::array<ClassHooks, 32> known_classes;
const ClassHooks& look_up_hooks(PyTypeObject* type);

inline const ClassHooks& hooks_of(PyTypeObject* type) {
  const unsigned int tag = type->tp_version_tag;
  const ClassHooks& known = known_classes[tag % known_classes.size()];
  return known.tag == tag && tag != 0 ? known : look_up_hooks(type);
}

[[gnu::always_inline]] inline bool has_override(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  return type != tensor_type && PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) != 0 &&
         hooks_of(type).overrides;
}

/// Whether an item of this list or tuple has one.
bool holds_override(PyObject* sequence, int depth);

[[gnu::always_inline]] inline bool has_override(std::span<PyObject* const> objects, int depth) {
  // NOLINTNEXTLINE(readability-use-anyofallof): the library unrolls it, which slows every call
  for (PyObject* object : objects) {
    if (Py_TYPE(object) == tensor_type) continue;
    if (has_override(object) || (depth > 0 && is_list(object) && holds_override(object, depth)))
      return true;
  }
  return false;
}

/// The arguments of one call that have a hook: one of each class, subclasses before their bases.
class Overriders {
 public:
  Overriders(std::span<PyObject* const> arguments, int depth);

  [[nodiscard]] bool empty() const { return objects_.empty(); }
  [[nodiscard]] bool has_own_hook() const { return has_own_hook_; }
  /// Gives the call to the innermost mode, and then to each of these, until one takes it.
  Object call(PyObject* function, PyObject* args, PyObject* keywords) const;

 private:
  std::vector<Object> objects_;
  bool has_own_hook_ = false;
};

bool is_mode_on();
/// Whether the hooks of classes are on, in this thread.
bool are_class_hooks_on();
/// Whether `redispatch_function` has asked for this call to go straight to the op.
bool take_skip();
/// Throws if an argument defines `__torch_dispatch__`, which `op` would have to call.
void refuse_dispatch(std::string_view op, std::span<PyObject* const> arguments, int depth);

void register_overrides(OpTable& table);
/// The class of the decorator for ops that are written in Python.
PyTypeObject* create_overridable_type();

}  // namespace rushlight::python
