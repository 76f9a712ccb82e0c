#include "values.h"

#include <cmath>
#include <list>
#include <map>

#include "numpy.h"
#include "tensor_object.h"

namespace rushlight::python {
namespace {

struct Constants {
  PyObject* dtypes;
  PyObject* memory_formats;
  PyObject* strided;
  PyObject* device_class;
  PyObject* cpu;
} constants{};

const Constants& installed() {
  if (constants.cpu == nullptr) fail("rushlight._C cannot be used on its own; import rushlight");
  return constants;
}

template <class Enum>
std::optional<Enum> position_in(PyObject* tuple, PyObject* object) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); ++i) {
    if (PyTuple_GET_ITEM(tuple, i) == object) return static_cast<Enum>(i);
  }
  return {};
}

Scalar integer_value(PyObject* integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return value;
  if (const uint64_t large = PyLong_AsUnsignedLongLong(integer); PyErr_Occurred() == nullptr)
    return large;
  PyErr_Clear();
  const double nearest = PyLong_AsDouble(integer);
  if (PyErr_Occurred() == nullptr) return Scalar::huge_integer(nearest);
  PyErr_Clear();
  return Scalar::huge_integer(overflow * std::numeric_limits<double>::max());
}

PyObject* repr_record(PyObject* self) {
  return guarded([self] {
    const Object fields = attribute(as_object(Py_TYPE(self)), "__match_args__");
    std::string text = join({type_name(self), "("});
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self); ++i) {
      text += join({i > 0 ? ",\n" : "\n", text_of(PyTuple_GET_ITEM(fields.get(), i)), "=",
                    text_of(Object(PyObject_Repr(PyTuple_GET_ITEM(self, i))).get())});
    }
    return make_string(text + ")");
  });
}

}  // namespace

void install_constants(PyObject* dtypes, PyObject* memory_formats, PyObject* strided,
                       PyObject* device_class) {
  if (!PyTuple_Check(dtypes) || PyTuple_GET_SIZE(dtypes) != std::ssize(kDTypes) ||
      !PyTuple_Check(memory_formats)) {
    fail<TypeError>("_install: expected a tuple of the ", kDTypes.size(),
                    " dtypes and one of the memory formats");
  }
  Object cpu(PyObject_CallFunction(device_class, "s", "cpu"));
  constants = {Py_NewRef(dtypes), Py_NewRef(memory_formats), Py_NewRef(strided),
               Py_NewRef(device_class), cpu.release()};
}

std::optional<Scalar> as_rare_number(PyObject* object) {
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) return integer_value(object);
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyComplex_Check(object))
    return std::complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
  if (is_numpy_number(object)) return tensor_from_array(object).item();
  return {};
}

std::optional<int64_t> as_rare_integer(PyObject* object) {
  Scalar value;
  if (is_numpy_array(object)) {
    // NumPy itself takes only an integer array of no dimensions.
    PyObject* integer = PyNumber_Index(object);
    if (integer == nullptr) {
      PyErr_Clear();
      return {};
    }
    value = integer_value(Object(integer).get());
  } else if (is_tensor(object)) {
    const Tensor& tensor = tensor_of(object);
    if (tensor.numel() != 1 || kind_of(tensor.dtype()) != Kind::Integer) return {};
    value = tensor.item();
  } else if (PyIndex_Check(object) != 0 && !PyBool_Check(object)) {
    value = integer_value(Object(PyNumber_Index(object)).get());
  } else {
    return {};
  }
  if (value.beyond_int64())
    fail<ValueError>("Overflow: the integer ", value, " does not fit in 64 bits");
  return value.integer();
}

std::optional<DType> as_dtype(PyObject* object) {
  if (const auto dtype = position_in<DType>(installed().dtypes, object)) return dtype;
  if (object == as_object(&PyFloat_Type)) return float64;
  if (object == as_object(&PyLong_Type)) return int64;
  if (object == as_object(&PyBool_Type)) return bool_;
  if (object == as_object(&PyComplex_Type)) return complex128;
  return {};
}

std::optional<Device> as_device(PyObject* object) {
  if (object == installed().cpu) return kCpu;
  const bool is_ordinal = PyLong_CheckExact(object);
  if (!is_ordinal && !PyUnicode_Check(object) &&
      as_object(Py_TYPE(object)) != constants.device_class)
    return {};
  return Device::parse(
      join({is_ordinal ? "cuda:" : "", text_of(Object(PyObject_Str(object)).get())}));
}

std::optional<MemoryFormat> as_memory_format(PyObject* object) {
  return position_in<MemoryFormat>(installed().memory_formats, object);
}

uint64_t as_seed(PyObject* object) {
  const Object integer(PyNumber_Long(object));
  const Scalar value = integer_value(integer.get());
  if (value.beyond_int64() && !value.is_large_unsigned())
    fail<ValueError>("manual_seed: Overflow: the seed must be from -2**63 to 2**64 - 1, not ",
                     value);
  return value.integer();
}

bool is_strided_layout(PyObject* object) { return object == installed().strided; }
Object strided_layout() { return Object::borrow(installed().strided); }

Object to_python(const Scalar& number) {
  switch (number.kind()) {
    case Kind::Bool: return make_bool(number.integer() != 0);
    case Kind::Integer:
      return number.beyond_int64() ? Object(PyLong_FromUnsignedLongLong(number.integer()))
                                   : make_int(number.integer());
    case Kind::Float: return Object(PyFloat_FromDouble(number.real()));
    default: return Object(PyComplex_FromDoubles(number.real(), number.imag()));
  }
}

Object to_python(DType dtype) {
  return Object::borrow(PyTuple_GET_ITEM(installed().dtypes, static_cast<Py_ssize_t>(dtype)));
}

Object to_python(Device device) {
  if (device == kCpu) return Object::borrow(installed().cpu);
  static auto& known = *new std::map<std::pair<DeviceType, int>, PyObject*>;
  PyObject*& object = known[{device.type, device.index}];
  if (object == nullptr)
    object = Object(PyObject_CallOneArg(constants.device_class, make_string(device.name()).get()))
                 .release();
  return Object::borrow(object);
}

PyTypeObject* record_type(std::string_view name, std::string_view fields) {
  // A type points into its entry's strings for the life of the process.
  struct Entry {
    std::string full_name;
    std::list<std::string> field_names;
    PyTypeObject* type = nullptr;
  };
  static auto& entries = *new std::map<std::string, Entry, std::less<>>;
  if (const auto found = entries.find(name);
      found != entries.end() && found->second.type != nullptr)
    return found->second.type;
  Entry& entry = entries[std::string(name)];
  entry.full_name = join({"torch.return_types.", name});
  std::vector<PyStructSequence_Field> members;
  for (size_t start = 0; start < fields.size(); start += entry.field_names.back().size() + 2) {
    entry.field_names.emplace_back(fields.substr(start, fields.find(',', start) - start));
    members.push_back({entry.field_names.back().c_str(), nullptr});
  }
  const auto count = static_cast<int>(members.size());
  members.push_back({});
  PyStructSequence_Desc description{entry.full_name.c_str(), nullptr, members.data(), count};
  entry.type = reinterpret_cast<PyTypeObject*>(
      Object(as_object(PyStructSequence_NewType(&description))).release());
  entry.type->tp_repr = repr_record;
  return entry.type;
}

}  // namespace rushlight::python
