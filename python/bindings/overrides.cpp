#include "overrides.h"

#include "gate.h"
#include "op_object.h"

namespace rushlight::python {
namespace {

// In the order that rushlight._core._overriding uses.
enum class HookState : uint8_t { On, OnlyModes, Off };

struct ThreadHooks {
  std::vector<PyObject*> modes;  // owned, but a thread that ends has no lock to free them under
  HookState state = HookState::On;
  bool skips_next = false;
  bool refuses_dispatch = true;
};
thread_local ThreadHooks hooks;

template <class Visit>
void for_each_argument(std::span<PyObject* const> objects, int depth, const Visit& visit) {
  for (PyObject* object : objects) {
    if (Py_TYPE(object) != tensor_type) visit(object);
    if (depth > 0 && is_list(object)) for_each_argument(items_of(object), depth - 1, visit);
  }
}

void push_mode(HostObject mode) {
  hooks.modes.push_back(Py_NewRef(object_of(mode)));
  ++watchers;
}

Object pop_mode() {
  if (hooks.modes.empty()) fail("trying to pop from an empty stack of modes");
  Object mode(hooks.modes.back());
  hooks.modes.pop_back();
  --watchers;
  return mode;
}

// A mode is off the stack while its hook runs, so what that calls goes to the modes outside it.
class PoppedMode {
 public:
  PoppedMode() : mode_(pop_mode()) {}
  PoppedMode(const PoppedMode&) = delete;
  PoppedMode& operator=(const PoppedMode&) = delete;
  ~PoppedMode() { push_mode({mode_.get()}); }

  [[nodiscard]] PyObject* get() const { return mode_.get(); }

 private:
  Object mode_;
};

template <class Value>
class Setting {
 public:
  Setting(Value& place, Value value) : place_(place), before_(std::exchange(place, value)) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { place_ = before_; }

 private:
  Value& place_;
  Value before_;
};

struct Watching {
  Watching() { ++watchers; }
  Watching(const Watching&) = delete;
  Watching& operator=(const Watching&) = delete;
  ~Watching() { --watchers; }
};

HostObject call_with(HostObject function, HostObject args, HostObject keywords) {
  const Object items(PySequence_Tuple(object_of(args)));
  PyObject* named = object_of(keywords) == Py_None ? nullptr : object_of(keywords);
  if (named != nullptr && !PyDict_Check(named))
    fail<TypeError>("kwargs must be a dict or None, not ", type_name(named));
  return result(Object(PyObject_Call(object_of(function), items.get(), named)));
}

HostObject call_without_hooks(HostObject function, HostObject /*types*/, HostObject args,
                              HostObject keywords) {
  const Setting state(hooks.state, std::max(hooks.state, HookState::OnlyModes));
  return call_with(function, args, keywords);
}

HostObject call_past_one_hook(HostObject function, HostObject /*types*/, HostObject args,
                              HostObject keywords) {
  const Setting skip(hooks.skips_next, true);
  const Watching watching;  // so that even a call on plain tensors takes the skip
  return call_with(function, args, keywords);
}

bool has_torch_function(HostObject objects) {
  const Object items(PySequence_Tuple(object_of(objects)));
  return !take_skip() && (is_mode_on() || !Overriders(items_of(items.get()), 0).empty());
}

HostObject handle_torch_function(HostObject function, HostObject relevant, HostObject args,
                                 HostObject keywords) {
  const Object items(PySequence_Tuple(object_of(relevant)));
  return result(Overriders(items_of(items.get()), 0)
                    .call(object_of(function), object_of(args), object_of(keywords)));
}

void register_modes_of_functions(OpTable& table) {
  table.add("_push_on_torch_function_stack(mode)", push_mode, kFunction, "");
  table.add("_pop_torch_function_stack()", [] { return result(pop_mode()); }, kFunction, "");
  table.add(
      "_torch_function_stack()",
      [] { return result(tuple_of(std::vector(hooks.modes), Object::borrow)); }, kFunction, "");
  table.add("_is_torch_function_mode_enabled()", is_mode_on, kFunction, "");
}

}  // namespace

std::array<ClassHooks, 32> known_classes;

const ClassHooks& look_up_hooks(PyTypeObject* type) {
  static PyObject* const function_name = PyUnicode_InternFromString("__torch_function__");
  static PyObject* const dispatch_name = PyUnicode_InternFromString("__torch_dispatch__");
  // Unlike getattr, this runs no Python code, and gives the class a tag.
  PyObject* function = _PyType_Lookup(type, function_name);
  PyObject* dispatch = _PyType_Lookup(type, dispatch_name);
  ClassHooks found{type->tp_version_tag};
  if (function != nullptr && function != Py_None &&
      !is_op(function, "_disabled_torch_function_impl")) {
    const bool is_inherited = function == _PyType_Lookup(tensor_type, function_name) &&
                              PyType_IsSubtype(type, tensor_type) != 0;
    found.function = is_inherited ? FunctionHook::Inherited : FunctionHook::Own;
  }
  found.dispatches = dispatch != nullptr &&
                     dispatch != _PyType_Lookup(tensor_type, dispatch_name) &&
                     PyType_IsSubtype(type, tensor_base_type) != 0;
  found.overrides = found.dispatches || found.function == FunctionHook::Own;
  return known_classes[found.tag % known_classes.size()] = found;
}

bool holds_override(PyObject* sequence, int depth) {
  return has_override(items_of(sequence), depth - 1);
}

Overriders::Overriders(std::span<PyObject* const> arguments, int depth) {
  if (!are_class_hooks_on()) return;
  for_each_argument(arguments, depth, [this](PyObject* object) {
    PyTypeObject* type = Py_TYPE(object);
    const FunctionHook hook = hooks_of(type).function;
    if (hook == FunctionHook::None) return;
    if (std::ranges::any_of(objects_,
                            [type](const Object& met) { return Py_TYPE(met.get()) == type; }))
      return;
    const auto first_base = std::ranges::find_if(objects_, [type](const Object& met) {
      return PyType_IsSubtype(type, Py_TYPE(met.get())) != 0;
    });
    objects_.insert(first_base, Object::borrow(object));
    has_own_hook_ = has_own_hook_ || hook == FunctionHook::Own;
  });
}

Object Overriders::call(PyObject* function, PyObject* args, PyObject* keywords) const {
  const Object types = tuple_of(objects_, [](const Object& object) {
    return Object::borrow(as_object(Py_TYPE(object.get())));
  });
  std::string declined;
  const auto offer = [&](PyObject* owner) {
    Object answer(PyObject_CallFunctionObjArgs(attribute(owner, "__torch_function__").get(),
                                               function, types.get(), args, keywords, nullptr));
    if (answer.get() == Py_NotImplemented)
      declined += join({declined.empty() ? "" : ", ", type_name(owner)});
    return answer;
  };
  if (is_mode_on()) {
    const PoppedMode mode;
    if (Object answer = offer(mode.get()); answer.get() != Py_NotImplemented) return answer;
  }
  for (const Object& object : objects_) {
    if (Object answer = offer(object.get()); answer.get() != Py_NotImplemented) return answer;
  }
  fail<TypeError>("no implementation found for '",
                  text_of(call_helper("rushlight.overrides", "_describe", function).get()),
                  "': __torch_function__ returned NotImplemented in [", declined, "]");
}

bool is_mode_on() { return hooks.state != HookState::Off && !hooks.modes.empty(); }
bool are_class_hooks_on() { return hooks.state == HookState::On; }
bool take_skip() { return std::exchange(hooks.skips_next, false); }

void refuse_dispatch(std::string_view op, std::span<PyObject* const> arguments, int depth) {
  for_each_argument(arguments, depth, [op](PyObject* object) {
    if (!hooks_of(Py_TYPE(object)).dispatches || !hooks.refuses_dispatch) return;
    fail<NotImplementedError>(op, ": this would call the __torch_dispatch__ of ", type_name(object),
                              ", but Rushlight has no dispatcher; handle the op in "
                              "__torch_function__");
  });
}

void register_overrides(OpTable& table) {
  constexpr int kForms = kFunction | kQuery;
  table.add("_disabled_torch_function_impl(func, types, args, kwargs=None)", call_without_hooks,
            kForms, "As a class's __torch_function__, it makes the results of ops plain tensors.");
  table.add("_redispatch(func, types, args, kwargs=None)", call_past_one_hook, kForms, "");
  table.add("_has_torch_function(objects)", has_torch_function, kForms, "");
  table.add("_handle_torch_function(func, relevant, args, kwargs)", handle_torch_function, kForms,
            "");
  table.add("_is_seen(op)", [](HostObject op) { return is_seen_op(object_of(op)); }, kForms, "");
  table.add("_is_torch_function_enabled()", are_class_hooks_on, kForms, "");
  table.add(
      "_exchange_hook_state(state)",
      [](int64_t state) {
        const auto wanted = static_cast<HookState>(std::clamp<int64_t>(state, 0, 2));
        return static_cast<int64_t>(std::exchange(hooks.state, wanted));
      },
      kForms, "");
  table.add(
      "_exchange_dispatch_refusal(refuses)",
      [](bool refuses) { return std::exchange(hooks.refuses_dispatch, refuses); }, kForms, "");
  register_modes_of_functions(table);
}

}  // namespace rushlight::python
