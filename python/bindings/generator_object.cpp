#include "generator_object.h"

#include <rushlight/random.h>

#include "op_object.h"
#include "tensor_object.h"
#include "values.h"

namespace rushlight::python {
namespace {

struct GeneratorObject {
  PyObject_HEAD
  Generator generator;
};

PyTypeObject* generator_type = nullptr;
PyObject* cpu_default = nullptr;

Generator& generator_of(PyObject* self) {
  return reinterpret_cast<GeneratorObject*>(self)->generator;
}

Object wrap_generator(Generator generator, PyTypeObject* type = generator_type) {
  Object self(type->tp_alloc(type, 0));
  std::construct_at(&generator_of(self.get()), std::move(generator));
  return self;
}

PyObject* create(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  return guarded([&] {
    static const char* names[] = {"device", nullptr};
    PyObject* given = Py_None;
    if (PyArg_ParseTupleAndKeywords(args, keywords, "|O:Generator", const_cast<char**>(names),
                                    &given) == 0)
      throw PythonError{};
    const std::optional<Device> device = given == Py_None ? kCpu : as_device(given);
    if (!device)
      fail<TypeError>("Generator: needs a device, not ", type_name(given),
                      "; give a seed to manual_seed()");
    return wrap_generator(Generator(*device), type);
  });
}

void deallocate_generator(PyObject* self) {
  std::destroy_at(&generator_of(self));
  free_instance(self);
}

template <Object (*kBody)(PyObject* self, PyObject* argument), class Argument = PyObject>
PyObject* method(PyObject* self, Argument* argument) {
  return guarded([&] { return kBody(self, static_cast<PyObject*>(argument)); });
}

Object restart(PyObject* self, PyObject* seed) {
  if (PyIndex_Check(seed) == 0 || PyBool_Check(seed))
    fail("manual_seed: expected an int, not ", type_name(seed));
  generator_of(self).manual_seed(as_seed(seed));
  return Object::borrow(self);
}

Object set_state(PyObject* self, PyObject* state) {
  if (!is_tensor(state))
    fail<TypeError>("set_state: expected a torch.ByteTensor, not ", type_name(state));
  generator_of(self).set_state(tensor_of(state));
  return Object::borrow(self);
}

Object reseed(PyObject* self, PyObject* /*unused*/) {
  return to_python(Scalar(generator_of(self).seed()));
}
Object first_seed(PyObject* self, PyObject* /*unused*/) {
  return to_python(Scalar(generator_of(self).initial_seed()));
}
Object get_state(PyObject* self, PyObject* /*unused*/) {
  return wrap(generator_of(self).get_state());
}
Object clone_state(PyObject* self, PyObject* /*unused*/) {
  return wrap_generator(generator_of(self).clone_state());
}
Object device(PyObject* self, PyObject* /*unused*/) {
  return to_python(generator_of(self).device());
}

Object reduce(PyObject* self, PyObject* /*unused*/) {
  const Generator& generator = generator_of(self);
  return Object(Py_BuildValue("O(s)O", Py_TYPE(self), generator.device().name().c_str(),
                              wrap(generator.get_state()).get()));
}

void create_generator_type() {
  static PyMethodDef methods[] = {
      {"manual_seed", method<restart>, METH_O,
       "manual_seed($self, seed, /)\n--\n\nRestarts the stream, and returns the generator."},
      {"seed", method<reseed>, METH_NOARGS,
       "seed($self, /)\n--\n\nRestarts the stream from an unpredictable seed, and returns that "
       "seed."},
      {"initial_seed", method<first_seed>, METH_NOARGS,
       "initial_seed($self, /)\n--\n\nThe seed that the stream last started from."},
      {"get_state", method<get_state>, METH_NOARGS,
       "get_state($self, /)\n--\n\nThe state of the stream, as a uint8 tensor."},
      {"set_state", method<set_state>, METH_O,
       "set_state($self, new_state, /)\n--\n\nGoes back to a state from get_state, and returns the "
       "generator."},
      {"clone_state", method<clone_state>, METH_NOARGS,
       "clone_state($self, /)\n--\n\nA generator that continues from here on its own."},
      {"__reduce__", method<reduce>, METH_NOARGS, nullptr},
      {"__setstate__", method<set_state>, METH_O, nullptr},
      {}};
  static PyGetSetDef properties[] = {
      {"device", method<device, void>, nullptr, "The device for which it draws.", nullptr}, {}};
  generator_type = make_type("rushlight.Generator", sizeof(GeneratorObject), Py_TPFLAGS_BASETYPE,
                             {slot(Py_tp_new, create), slot(Py_tp_dealloc, deallocate_generator),
                              slot(Py_tp_methods, methods), slot(Py_tp_getset, properties),
                              slot(Py_tp_doc,
                                   "Generator(device='cpu')\n--\n\nA stream of random numbers, for "
                                   "a sampler's generator=.")});
}

}  // namespace

const Generator* as_generator(PyObject* object) {
  return PyObject_TypeCheck(object, generator_type) != 0 ? &generator_of(object) : nullptr;
}

void publish_generators(PyObject* module, OpTable& table) {
  create_generator_type();
  cpu_default = wrap_generator(default_generator()).release();
  checked(PyModule_AddObjectRef(module, "Generator", as_object(generator_type)));
  checked(PyModule_AddObjectRef(module, "default_generator", cpu_default));
  table.add(
      "manual_seed(seed)",
      [](HostObject seed) {
        manual_seed(as_seed(object_of(seed)));
        return result(Object::borrow(cpu_default));
      },
      kFunction,
      "Restarts every device's random stream, and returns default_generator. The CPU then gives "
      "the numbers that PyTorch does.");
  table.add(
      "_default_generator(device)",
      [](Device place) { return result(wrap_generator(default_generator(place))); }, kFunction, "");
}

}  // namespace rushlight::python
