// Optimizer steps, read straight from `param_groups` and `state`, which scripts may change at will.
#include <rushlight/creation.h>
#include <rushlight/optim.h>

#include <algorithm>

#include "core/backend.h"
#include "op_object.h"
#include "overrides.h"
#include "values.h"

namespace rushlight::python {
namespace {

template <size_t kSize>
struct Literal {
  constexpr Literal(const char (&given)[kSize]) { std::ranges::copy(given, text); }
  char text[kSize]{};
};

/// An interned string, which a dict finds by its address.
template <Literal kName>
PyObject* operator""_key() {
  static PyObject* const key = Object(PyUnicode_InternFromString(kName.text)).release();
  return key;
}

PyObject* as_dict(const char* what, PyObject* object) {
  if (!PyDict_Check(object))
    fail<TypeError>("Optimizer: ", what, " must be a dict, not ", type_name(object));
  return object;
}

// Borrowed, and null if there is none.
PyObject* find(PyObject* dict, PyObject* key) {
  PyObject* value = PyDict_GetItemWithError(dict, key);
  if (value == nullptr && PyErr_Occurred() != nullptr) throw PythonError{};
  return value;
}

// The items are copied, because converting one may run code that changes a list.
class Items {
 public:
  explicit Items(PyObject* sequence) : tuple_(PySequence_Tuple(sequence)) {}
  [[nodiscard]] std::span<PyObject*> all() const {
    return {PySequence_Fast_ITEMS(tuple_.get()), static_cast<size_t>(Py_SIZE(tuple_.get()))};
  }

 private:
  Object tuple_;
};

class Group {
 public:
  Group(PyObject* dict, bool differentiable) : dict_(dict), differentiable_(differentiable) {}

  [[nodiscard]] double number(PyObject* key) const { return to_double(key, item(key).get()); }
  [[nodiscard]] bool flag(PyObject* key) const {
    return checked(PyObject_IsTrue(item(key).get())) != 0;
  }
  [[nodiscard]] std::array<double, 2> pair(PyObject* key) const {
    const Items items(item(key).get());
    if (items.all().size() != 2)
      fail<ValueError>("Optimizer: ", text_of(key), " must be two numbers, not ",
                       items.all().size());
    return {to_double(key, items.all()[0]), to_double(key, items.all()[1])};
  }
  [[nodiscard]] Items params() const { return Items(item("params"_key).get()); }

  [[nodiscard]] double lr() const { return number("lr"_key); }
  [[nodiscard]] double eps() const { return number("eps"_key); }
  [[nodiscard]] double decay() const { return number("weight_decay"_key); }
  [[nodiscard]] std::array<double, 2> betas() const { return pair("betas"_key); }
  [[nodiscard]] bool decoupled() const { return flag("decoupled_weight_decay"_key); }
  [[nodiscard]] bool maximize() const { return flag("maximize"_key); }

 private:
  [[nodiscard]] Object item(PyObject* key) const { return Object(PyObject_GetItem(dict_, key)); }

  double to_double(PyObject* key, PyObject* value) const {
    if (is_tensor(value)) {
      if (differentiable_ && tensor_of(value).requires_grad())
        fail<NotImplementedError>("Optimizer: a step is not differentiable with respect to ",
                                  text_of(key), "; detach it");
      return tensor_of(value).item<double>();
    }
    const double number = PyFloat_AsDouble(value);
    if (number == -1 && PyErr_Occurred() != nullptr) throw PythonError{};
    return number;
  }

  PyObject* dict_;
  bool differentiable_;
};

/// An optimizer's options, and the keys of its ParamState.
struct Reading {
  optim::Options options;
  std::array<PyObject*, 3> scalars;
  std::array<PyObject*, 3> buffers;
};

Reading read_adam_family(std::string_view algorithm, const Group& g) {
  Reading reading{{}, {"step"_key}, {"exp_avg"_key, "exp_avg_sq"_key}};
  if (algorithm == "Adam") {
    reading.options = optim::AdamOptions{
        g.lr(), g.betas(), g.eps(), g.decay(), g.flag("amsgrad"_key), g.decoupled(), g.maximize()};
    reading.buffers[2] = "max_exp_avg_sq"_key;
  } else if (algorithm == "Adamax") {
    reading.options = optim::AdamaxOptions{g.lr(), g.betas(), g.eps(), g.decay(), g.maximize()};
    reading.buffers[1] = "exp_inf"_key;
  } else if (algorithm == "NAdam") {
    const double fading = g.number("momentum_decay"_key);
    reading.options = optim::NAdamOptions{g.lr(), g.betas(),     g.eps(),     g.decay(),
                                          fading, g.decoupled(), g.maximize()};
    reading.scalars[1] = "mu_product"_key;
  } else if (algorithm == "RAdam") {
    reading.options =
        optim::RAdamOptions{g.lr(), g.betas(), g.eps(), g.decay(), g.decoupled(), g.maximize()};
  } else {
    fail<ValueError>("Optimizer: there is no algorithm called ", algorithm);
  }
  return reading;
}

Reading read_group(std::string_view algorithm, const Group& g) {
  if (algorithm == "SGD")
    return {optim::SGDOptions{g.lr(), g.number("momentum"_key), g.number("dampening"_key),
                              g.decay(), g.flag("nesterov"_key), g.maximize()},
            {},
            {"momentum_buffer"_key}};
  if (algorithm == "RMSprop")
    return {optim::RMSpropOptions{g.lr(), g.number("alpha"_key), g.eps(), g.decay(),
                                  g.number("momentum"_key), g.flag("centered"_key), g.maximize()},
            {"step"_key},
            {"square_avg"_key, "momentum_buffer"_key, "grad_avg"_key}};
  if (algorithm == "Adagrad")
    return {optim::AdagradOptions{g.lr(), g.number("lr_decay"_key), g.decay(),
                                  g.number("initial_accumulator_value"_key), g.eps(), g.maximize()},
            {"step"_key},
            {"sum"_key}};
  if (algorithm == "Adadelta")
    return {optim::AdadeltaOptions{g.lr(), g.number("rho"_key), g.eps(), g.decay(), g.maximize()},
            {"step"_key},
            {"square_avg"_key, "acc_delta"_key}};
  if (algorithm == "ASGD")
    return {optim::ASGDOptions{g.lr(), g.number("lambd"_key), g.number("alpha"_key),
                               g.number("t0"_key), g.decay(), g.maximize()},
            {"step"_key, "eta"_key, "mu"_key},
            {"ax"_key}};
  if (algorithm == "Rprop")
    return {optim::RpropOptions{g.lr(), g.pair("etas"_key), g.pair("step_sizes"_key), g.maximize()},
            {"step"_key},
            {"prev"_key, "step_size"_key}};
  return read_adam_family(algorithm, g);
}

const Tensor& param_of(PyObject* object) {
  if (!is_tensor(object))
    fail<TypeError>("Optimizer: a group's params must be Tensors, not ", type_name(object));
  return tensor_of(object);
}

// A counter that a script has set to a plain number is replaced by a tensor.
Tensor load_entry(PyObject* entries, PyObject* key) {
  PyObject* value = key != nullptr ? find(entries, key) : nullptr;
  if (value == nullptr || value == Py_None) return {};
  if (is_tensor(value)) return tensor_of(value);
  if (!PyLong_Check(value) && !PyFloat_Check(value))
    fail<TypeError>("Optimizer: the state's ", text_of(key), " must be a Tensor, not ",
                    type_name(value));
  Tensor number = full({}, as_number(value).value_or(0), {float32, kCpu});
  checked(PyDict_SetItem(entries, key, wrap(number).get()));
  return number;
}

optim::ParamState load_state(const Reading& keys, PyObject* state, PyObject* param) {
  optim::ParamState loaded{tensor_of(param)};
  if (PyObject* found = find(state, param)) {
    const Object entries = Object::borrow(as_dict("a parameter's state", found));
    for (size_t i = 0; i < loaded.buffers.size(); ++i) {
      loaded.scalars[i] = load_entry(entries.get(), keys.scalars[i]);
      loaded.buffers[i] = load_entry(entries.get(), keys.buffers[i]);
    }
  }
  return loaded;
}

// A tensor that has no Python object yet is one that the step created.
void store_new(PyObject* state, const Tensor& param, const std::array<PyObject*, 3>& keys,
               const std::array<Tensor, 3>& tensors) {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!tensors[i].defined() || tensors[i].impl().owner != nullptr) continue;
    const Object blank(PyDict_New());
    const Object entries = Object::borrow(PyDict_SetDefault(state, wrap(param).get(), blank.get()));
    checked(PyObject_SetItem(entries.get(), keys[i], wrap(tensors[i]).get()));
  }
}

void step(std::string_view algorithm, HostObject groups, HostObject all_state,
          bool differentiable) {
  PyObject* state = as_dict("state", object_of(all_state));
  const Items each_group(object_of(groups));
  for (PyObject* dict : each_group.all()) {
    const Group group(dict, differentiable);
    const Reading reading = read_group(algorithm, group);
    const Items params = group.params();
    std::vector<optim::ParamState> states;
    states.reserve(params.all().size());
    for (PyObject* param : params.all()) {
      if (!param_of(param).grad().defined()) continue;
      if (has_override(param)) refuse_dispatch("Optimizer.step", {&param, 1}, 0);
      if (is_sparse(tensor_of(param).grad()) || is_sparse(tensor_of(param))) {
        const Object none(PyObject_CallFunctionObjArgs(
            find_helper("rushlight.optim._sparse_steps", "step").get(),
            make_string(algorithm).get(), param, dict, state, nullptr));
        continue;
      }
      states.push_back(load_state(reading, state, param));
    }
    optim::step(states, reading.options, differentiable);
    for (const optim::ParamState& stepped : states) {
      store_new(state, stepped.param, reading.scalars, stepped.scalars);
      store_new(state, stepped.param, reading.buffers, stepped.buffers);
    }
  }
}

void zero_grad(HostObject groups, bool set_to_none) {
  const Items each_group(object_of(groups));
  for (PyObject* dict : each_group.all()) {
    const Items params = Group(dict, false).params();
    for (PyObject* param : params.all()) {
      const Tensor grad = set_to_none ? Tensor() : param_of(param).grad();
      if (grad.defined() && is_sparse(grad)) {
        const Object same(PyObject_CallMethod(wrap(detach_(grad)).get(), "zero_", nullptr));
      } else {
        optim::zero_grad(param_of(param), set_to_none);
      }
    }
  }
}

}  // namespace

void register_optimizers(OpTable& table) {
  table.add("_optimizer_step(algorithm, groups, state, differentiable)", step, kFunction, "");
  table.add("_optimizer_zero_grad(groups, set_to_none)", zero_grad, kFunction, "");
}

}  // namespace rushlight::python
