// Python's operators and number protocols on Tensor.
#include <rushlight/matmul.h>
#include <rushlight/pointwise.h>

#include "autocast.h"
#include "core/profile.h"
#include "numpy.h"
#include "tensor_object.h"
#include "values.h"

namespace rushlight::python {
namespace {

// The two sides of an operator: tensors, numbers or NumPy arrays.
class Sides {
 public:
  Sides(PyObject* left_object, PyObject* right_object) {
    understood = read(left_object, left) && read(right_object, right);
  }

  Operand left;
  Operand right;
  ResultType type;
  bool understood;

 private:
  bool read(PyObject* object, Operand& operand) {
    if (is_tensor(object)) {
      type.consider(object);
      operand = tensor_of(object);
    } else if (const std::optional<Scalar> number = as_number(object)) {
      operand = *number;
    } else if (is_numpy_array(object)) {
      operand = converted_ = tensor_from_array(object);
    } else {
      return false;
    }
    return true;
  }

  Tensor converted_;  // the other side is a tensor already
};

using Binary = Tensor (*)(const Operand& left, const Operand& right, Into into);

// That of the op which does the same, for the profiler.
const char* name_of(Binary op, bool in_place);

PyObject* call(Binary op, PyObject* left, PyObject* right, bool in_place) {
  return guarded([&] {
    const profile::Scope scope([=] { return name_of(op, in_place); });
    const Sides sides(left, right);
    if (!sides.understood) return Object::borrow(Py_NotImplemented);
    return wrap(op(sides.left, sides.right, in_place ? Into::self(sides.left.tensor()) : Into()),
                sides.type.get());
  });
}

template <Binary kOp, bool kInPlace>
PyObject* binary(PyObject* left, PyObject* right) {
  return call(kOp, left, right, kInPlace);
}

// An operator that autocast treats like the op of this name.
template <Binary kOp, const std::string_view* kName>
Tensor autocasting(const Operand& left, const Operand& right, Into into) {
  static const AutocastRule rule = AutocastRule::of(*kName);
  if (!rule.applies()) return kOp(left, right, into);
  std::array sides{left, right};
  const Autocast converted(rule, sides[0], sides[1]);
  return kOp(sides[0], sides[1], into);
}

constexpr std::string_view kPow = "pow";
constexpr std::string_view kMatmul = "matmul";

template <bool kInPlace>
PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  if (modulus != Py_None) return Py_NewRef(Py_NotImplemented);
  if (kInPlace) return call(rushlight::pow, base, exponent, true);
  return call(autocasting<rushlight::pow, &kPow>, base, exponent, false);
}

Tensor plus(const Operand& left, const Operand& right, Into into) {
  return add(left, right, 1, into);
}
Tensor minus(const Operand& left, const Operand& right, Into into) {
  return sub(left, right, 1, into);
}
Tensor over(const Operand& left, const Operand& right, Into into) {
  return div(left, right, Rounding::None, into);
}

Tensor product(const Operand& left, const Operand& right, Into /*into*/) {
  if (!left.is_tensor() || !right.is_tensor())
    fail<TypeError>("@: both operands must be tensors; use * to multiply by a number");
  return matmul(left.tensor(), right.tensor());
}

Tensor promoted_product(const Operand& left, const Operand& right, Into /*into*/) {
  const DType dtype = promote_types(left.tensor().dtype(), right.tensor().dtype());
  return matmul(left.tensor().to(dtype), right.tensor().to(dtype));
}

// Two tensors must have one dtype, but NumPy promotes, and so a product with an array does.
PyObject* matrix_product(PyObject* left, PyObject* right) {
  const bool has_array =
      is_tensor(left) ? !is_tensor(right) && is_numpy_array(right) : is_numpy_array(left);
  return call(has_array ? autocasting<promoted_product, &kMatmul> : autocasting<product, &kMatmul>,
              left, right, false);
}

PyObject* compare(PyObject* left, PyObject* right, int operation) {
  static constexpr std::array<Binary, 6> kByOperation{lt, le, eq, ne, gt, ge};
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  return call(kByOperation[operation], left, right, false);
}

const char* name_of(Binary op, bool in_place) {
  struct Names {
    Binary op;
    const char* plain;
    const char* in_place = nullptr;
  };
  static constexpr std::array<Names, 21> kNames{{
      {plus, "add", "add_"},
      {minus, "sub", "sub_"},
      {mul, "mul", "mul_"},
      {over, "div", "div_"},
      {floor_divide, "floor_divide", "floor_divide_"},
      {rushlight::remainder, "remainder", "remainder_"},
      {bitwise_left_shift, "bitwise_left_shift", "bitwise_left_shift_"},
      {bitwise_right_shift, "bitwise_right_shift", "bitwise_right_shift_"},
      {bitwise_and, "bitwise_and", "bitwise_and_"},
      {bitwise_or, "bitwise_or", "bitwise_or_"},
      {bitwise_xor, "bitwise_xor", "bitwise_xor_"},
      {rushlight::pow, "pow", "pow_"},
      {autocasting<rushlight::pow, &kPow>, "pow"},
      {autocasting<product, &kMatmul>, "matmul"},
      {autocasting<promoted_product, &kMatmul>, "matmul"},
      {lt, "lt"},
      {le, "le"},
      {eq, "eq"},
      {ne, "ne"},
      {gt, "gt"},
      {ge, "ge"},
  }};
  const auto* found = std::ranges::find(kNames, op, &Names::op);
  if (found == kNames.end()) return "operator";
  return in_place ? found->in_place : found->plain;
}

constexpr std::string_view kNeg = "neg";
constexpr std::string_view kPositive = "positive";
constexpr std::string_view kAbs = "abs";
constexpr std::string_view kBitwiseNot = "bitwise_not";

template <Tensor (*kOp)(const Tensor&, Into), const std::string_view* kName>
PyObject* unary(PyObject* self) {
  return guarded([self] {
    const profile::Scope scope([] { return *kName; });
    return wrap_like(kOp(tensor_of(self), {}), self);
  });
}

Tensor invert(const Tensor& input, Into into) {
  if (is_inexact(input.dtype()))
    fail<TypeError>("~: needs an integer or bool tensor, not ", input.dtype(),
                    "; compare it, as in x == 0");
  return bitwise_not(input, into);
}

Tensor positive(const Tensor& input, Into /*into*/) { return input; }

int truth(PyObject* self) {
  return guarded([self] {
    const Tensor& tensor = tensor_of(self);
    if (tensor.numel() != 1) {
      fail("Boolean value of Tensor with ",
           tensor.numel() == 0 ? "no values" : "more than one value", " is ambiguous (shape ",
           tensor.shape(), "); use any() or all()");
    }
    return tensor.item().equals(0) ? 0 : 1;
  });
}

Scalar real_value(const char* op, PyObject* self) {
  const Tensor& tensor = tensor_of(self);
  if (tensor.numel() != 1) {
    fail<ValueError>(
        op, ": only one element tensors can be converted to Python scalars, but the shape is ",
        tensor.shape(), "; use tolist()");
  }
  const Scalar value = tensor.item();
  if (value.imag() != 0) fail(op, ": ", value, " has an imaginary part; use complex() or abs()");
  return value;
}

Object integer_object(const Scalar& value) {
  return value.kind() == Kind::Bool ? make_int(value.integer()) : to_python(value);
}

PyObject* to_float(PyObject* self) {
  return guarded([self] { return to_python(real_value("float", self).real()); });
}

PyObject* to_int(PyObject* self) {
  return guarded([self] {
    const Scalar value = real_value("int", self);
    return value.is_integral() ? integer_object(value) : Object(PyLong_FromDouble(value.real()));
  });
}

PyObject* to_index(PyObject* self) {
  return guarded([self] {
    const Tensor& tensor = tensor_of(self);
    if (tensor.numel() != 1 || is_inexact(tensor.dtype())) {
      fail<TypeError>(
          "only integer tensors of a single element can be converted to an index, but this one is ",
          tensor.dtype(), tensor.shape());
    }
    return integer_object(tensor.item());
  });
}

Py_hash_t hash(PyObject* self) {
  return static_cast<Py_hash_t>(reinterpret_cast<uintptr_t>(self) >> 4U);
}

template <Binary kOp>
void add_pair(std::vector<PyType_Slot>& slots, int plain, int in_place) {
  slots.insert(slots.end(), {slot(plain, binary<kOp, false>), slot(in_place, binary<kOp, true>)});
}

// `x.__add__(y)` is the operator, and `x.__add__(y, alpha=2)` is the method.
template <Binary kOp, bool kInPlace>
PyObject* operator_or_method(PyObject* self, PyObject* const* args, Py_ssize_t count,
                             PyObject* keywords) {
  if (count == 1 && keywords == nullptr) return binary<kOp, kInPlace>(self, args[0]);
  return guarded([&] {
    const Object method =
        attribute(self, join({kOp == plus ? "add" : "sub", kInPlace ? "_" : ""}).c_str());
    return Object(PyObject_Vectorcall(method.get(), args, count, keywords));
  });
}

template <Binary kOp, bool kInPlace>
PyMethodDef keyword_operator(const char* name) {
  return {name,
          reinterpret_cast<PyCFunction>(
              reinterpret_cast<void (*)()>(operator_or_method<kOp, kInPlace>)),
          METH_FASTCALL | METH_KEYWORDS, nullptr};
}

}  // namespace

void allow_operator_keywords(PyTypeObject* type) {
  static std::array methods{
      keyword_operator<plus, false>("__add__"), keyword_operator<plus, true>("__iadd__"),
      keyword_operator<minus, false>("__sub__"), keyword_operator<minus, true>("__isub__")};
  for (PyMethodDef& method : methods) {
    // Written straight into the dictionary, because setting an attribute would replace the slot.
    checked(PyDict_SetItemString(type->tp_dict, method.ml_name,
                                 Object(PyDescr_NewMethod(type, &method)).get()));
  }
  PyType_Modified(type);
}

void add_operator_slots(std::vector<PyType_Slot>& slots) {
  add_pair<plus>(slots, Py_nb_add, Py_nb_inplace_add);
  add_pair<minus>(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  add_pair<mul>(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  add_pair<over>(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  add_pair<floor_divide>(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_pair<rushlight::remainder>(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  add_pair<bitwise_left_shift>(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  add_pair<bitwise_right_shift>(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  add_pair<bitwise_and>(slots, Py_nb_and, Py_nb_inplace_and);
  add_pair<bitwise_or>(slots, Py_nb_or, Py_nb_inplace_or);
  add_pair<bitwise_xor>(slots, Py_nb_xor, Py_nb_inplace_xor);
  slots.insert(
      slots.end(),
      {slot(Py_nb_power, power<false>), slot(Py_nb_inplace_power, power<true>),
       slot(Py_nb_matrix_multiply, matrix_product), slot(Py_nb_negative, unary<neg, &kNeg>),
       slot(Py_nb_positive, unary<positive, &kPositive>),
       slot(Py_nb_absolute, unary<rushlight::abs, &kAbs>),
       slot(Py_nb_invert, unary<invert, &kBitwiseNot>), slot(Py_nb_bool, truth),
       slot(Py_nb_float, to_float), slot(Py_nb_int, to_int), slot(Py_nb_index, to_index),
       slot(Py_tp_richcompare, compare), slot(Py_tp_hash, hash)});
}

}  // namespace rushlight::python
