// Python's operators and number protocols on Tensor.
#include <rushlight/matmul.h>
#include <rushlight/pointwise.h>

#include "autocast.h"
#include "gate.h"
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

// The names are those of Tensor's members, as PyTorch gives them to `__torch_function__`.
struct Operator {
  Binary apply;
  const char* op;    // that does the same
  const char* name;  // in Python's protocol, such as "__add__"
  const char* seen;
  const char* seen_reflected = nullptr;
  const char* op_in_place = nullptr;
  const char* seen_in_place = op_in_place;
  bool has_casts = false;
};

Object apply_with_casts(const Operator& op, Sides& sides) {
  const Autocast converted(op.op, sides.left, sides.right);
  return wrap(op.apply(sides.left, sides.right, {}), sides.type.get());
}

// A hook's TypeError gives the other operand its turn, as one of the operator's own would.
[[gnu::cold]] Object intercept_operator(const Operator& op, PyObject* left, PyObject* right,
                                        bool in_place, Plain plain) {
  const bool is_reflected = !is_tensor(left);
  const std::array sides{is_reflected ? right : left, is_reflected ? left : right};
  Site site{in_place ? op.op_in_place : op.op, in_place ? op.seen_in_place : op.seen};
  if (is_reflected) site.member = op.seen_reflected;
  // Only the operator takes an array.
  std::string protocol = op.name;
  const bool has_array = is_numpy_array(sides[1]);
  if (has_array) {
    if (is_reflected || in_place) protocol.insert(2, is_reflected ? "r" : "i");
    site.member = protocol.c_str();
  }
  const bool is_understood = is_tensor(sides[1]) || as_number(sides[1]) || has_array;
  try {
    return intercept(site, {sides.data(), 2}, 0, plain);
  } catch (const PythonError&) {
    if (is_understood || PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw;
    PyErr_Clear();
  } catch (const TypeError&) {
    if (is_understood) throw;
  }
  return Object::borrow(Py_NotImplemented);
}

PyObject* call(const Operator& op, PyObject* left, PyObject* right, bool in_place) {
  return guarded([&] {
    const auto plain = [&](bool is_watched) __attribute__((always_inline)) {
      Sides sides(left, right);
      if (!sides.understood) return Object::borrow(Py_NotImplemented);
      if (is_watched && op.has_casts && !in_place && is_autocast_on())
        return apply_with_casts(op, sides);
      const Into into = in_place ? Into::self(sides.left.tensor()) : Into();
      return wrap(op.apply(sides.left, sides.right, into), sides.type.get());
    };
    if (is_unusual(left) || has_override(right)) [[unlikely]]
      return intercept_operator(op, left, right, in_place, watched(plain));
    return plain(false);
  });
}

template <const Operator& kOp, bool kInPlace>
PyObject* binary(PyObject* left, PyObject* right) {
  return call(kOp, left, right, kInPlace);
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

constexpr Operator kAdd{plus, "add", "__add__", "add", "add", "add_"};
constexpr Operator kSub{minus, "sub", "__sub__", "sub", "__rsub__", "sub_"};
constexpr Operator kMul{mul, "mul", "__mul__", "mul", "mul", "mul_"};
constexpr Operator kDiv{over, "div", "__truediv__", "div", "__rtruediv__", "div_"};
constexpr Operator kFloorDiv{floor_divide,   "floor_divide",  "__floordiv__",
                             "__floordiv__", "__rfloordiv__", "floor_divide_"};
constexpr Operator kMod{rushlight::remainder, "remainder", "__mod__",
                        "remainder",          "__rmod__",  "remainder_"};
constexpr Operator kPow{rushlight::pow, "pow",  "__pow__",  "__pow__",
                        "__rpow__",     "pow_", "__ipow__", true};
constexpr Operator kLeftShift{bitwise_left_shift, "bitwise_left_shift",  "__lshift__", "__lshift__",
                              "__rlshift__",      "bitwise_left_shift_", "__ilshift__"};
constexpr Operator kRightShift{bitwise_right_shift, "bitwise_right_shift", "__rshift__",
                               "__rshift__",        "__rrshift__",         "bitwise_right_shift_",
                               "__irshift__"};
constexpr Operator kAnd{bitwise_and,   "bitwise_and",  "__and__", "__and__",
                        "bitwise_and", "bitwise_and_", "__iand__"};
constexpr Operator kOr{bitwise_or,   "bitwise_or",  "__or__", "__or__",
                       "bitwise_or", "bitwise_or_", "__ior__"};
constexpr Operator kXor{bitwise_xor,   "bitwise_xor",  "__xor__", "__xor__",
                        "bitwise_xor", "bitwise_xor_", "__ixor__"};

template <bool kInPlace>
PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? call(kPow, base, exponent, kInPlace) : Py_NewRef(Py_NotImplemented);
}

// Two tensors must have one dtype, but NumPy promotes, and so a product with an array does.
PyObject* matrix_product(PyObject* left, PyObject* right) {
  static constexpr auto kWith = [](Binary apply) {
    return Operator{apply, "matmul", "__matmul__", "matmul", "__rmatmul__", nullptr, nullptr, true};
  };
  static constexpr std::array kProducts{kWith(product), kWith(promoted_product)};
  const bool has_array =
      is_tensor(left) ? !is_tensor(right) && is_numpy_array(right) : is_numpy_array(left);
  return call(kProducts[has_array ? 1 : 0], left, right, false);
}

PyObject* compare(PyObject* left, PyObject* right, int operation) {
  static constexpr std::array<Operator, 6> kByOperation{{{lt, "lt", "__lt__", "lt"},
                                                         {le, "le", "__le__", "le"},
                                                         {eq, "eq", "__eq__", "__eq__"},
                                                         {ne, "ne", "__ne__", "ne"},
                                                         {gt, "gt", "__gt__", "gt"},
                                                         {ge, "ge", "__ge__", "ge"}}};
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  return call(kByOperation[operation], left, right, false);
}

constexpr Site kNeg{"neg", "neg"};
constexpr Site kPositive{"positive", "positive"};
constexpr Site kAbs{"abs", "abs"};
constexpr Site kInvert{"bitwise_not", "__invert__"};

template <Tensor (*kOp)(const Tensor&, Into), const Site& kSite>
PyObject* unary(PyObject* self) {
  return guarded([self] {
    return through(
        self, [] { return kSite; }, [self] { return wrap_like(kOp(tensor_of(self), {}), self); });
  });
}

Tensor invert(const Tensor& input, Into into) {
  if (is_inexact(input.dtype()))
    fail<TypeError>("~: needs an integer or bool tensor, not ", input.dtype(),
                    "; compare it, as in x == 0");
  return bitwise_not(input, into);
}

Tensor positive(const Tensor& input, Into /*into*/) { return input; }

Object truth_of(PyObject* self) {
  const Tensor& tensor = tensor_of(self);
  if (tensor.numel() != 1) {
    fail("Boolean value of Tensor with ", tensor.numel() == 0 ? "no values" : "more than one value",
         " is ambiguous (shape ", tensor.shape(), "); use any() or all()");
  }
  return make_bool(!tensor.item().equals(0));
}

Scalar real_value(const char* op, PyObject* self) {
  const Tensor& tensor = tensor_of(self);
  if (tensor.numel() != 1) {
    fail<ValueError>(op,
                     ": only one element tensors can be converted to a number, but the shape is ",
                     tensor.shape(), "; use tolist()");
  }
  const Scalar value = tensor.item();
  if (value.imag() != 0) fail(op, ": ", value, " has an imaginary part; use complex() or abs()");
  return value;
}

Object integer_object(const Scalar& value) {
  return value.kind() == Kind::Bool ? make_int(value.integer()) : to_python(value);
}

Object float_of(PyObject* self) { return to_python(real_value("float", self).real()); }

Object int_of(PyObject* self) {
  const Scalar value = real_value("int", self);
  return value.is_integral() ? integer_object(value) : Object(PyLong_FromDouble(value.real()));
}

Object index_of(PyObject* self) {
  const Tensor& tensor = tensor_of(self);
  if (tensor.numel() != 1 || is_inexact(tensor.dtype())) {
    fail<TypeError>("only integer tensors of a single element serve as an index, but this one is ",
                    tensor.dtype(), tensor.shape());
  }
  return integer_object(tensor.item());
}

constexpr Site kToBool{"item", "__bool__"};
constexpr Site kToFloat{"item", "__float__"};
constexpr Site kToInt{"item", "__int__"};
constexpr Site kToIndex{"item", "__index__"};

template <Object (*kConvert)(PyObject*), const Site& kSite>
PyObject* to_number(PyObject* self) {
  return guarded(
      [self] { return through(self, [] { return kSite; }, [self] { return kConvert(self); }); });
}

int truth(PyObject* self) {
  return guarded(
      [self] { return PyObject_IsTrue(Object(to_number<truth_of, kToBool>(self)).get()); });
}

Py_hash_t hash(PyObject* self) {
  return static_cast<Py_hash_t>(reinterpret_cast<uintptr_t>(self) >> 4U);
}

template <const Operator& kOp>
void add_pair(std::vector<PyType_Slot>& slots, int plain, int in_place) {
  slots.insert(slots.end(), {slot(plain, binary<kOp, false>), slot(in_place, binary<kOp, true>)});
}

// `x.__add__(y)` is the operator, and `x.__add__(y, alpha=2)` is the method.
template <const Operator& kOp, bool kInPlace>
PyObject* operator_or_method(PyObject* self, PyObject* const* args, Py_ssize_t count,
                             PyObject* keywords) {
  if (count == 1 && keywords == nullptr) return binary<kOp, kInPlace>(self, args[0]);
  return guarded([&] {
    const Object method = attribute(self, kInPlace ? kOp.op_in_place : kOp.op);
    return Object(PyObject_Vectorcall(method.get(), args, count, keywords));
  });
}

template <const Operator& kOp, bool kInPlace>
PyMethodDef keyword_operator(const char* name) {
  return {name,
          reinterpret_cast<PyCFunction>(
              reinterpret_cast<void (*)()>(operator_or_method<kOp, kInPlace>)),
          METH_FASTCALL | METH_KEYWORDS, nullptr};
}

}  // namespace

void allow_operator_keywords(PyTypeObject* type) {
  static std::array methods{
      keyword_operator<kAdd, false>("__add__"), keyword_operator<kAdd, true>("__iadd__"),
      keyword_operator<kSub, false>("__sub__"), keyword_operator<kSub, true>("__isub__")};
  for (PyMethodDef& method : methods) {
    // Written straight into the dictionary, because setting an attribute would replace the slot.
    checked(PyDict_SetItemString(type->tp_dict, method.ml_name,
                                 Object(PyDescr_NewMethod(type, &method)).get()));
  }
  PyType_Modified(type);
}

void add_operator_slots(std::vector<PyType_Slot>& slots) {
  add_pair<kAdd>(slots, Py_nb_add, Py_nb_inplace_add);
  add_pair<kSub>(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  add_pair<kMul>(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  add_pair<kDiv>(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  add_pair<kFloorDiv>(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_pair<kMod>(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  add_pair<kLeftShift>(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  add_pair<kRightShift>(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  add_pair<kAnd>(slots, Py_nb_and, Py_nb_inplace_and);
  add_pair<kOr>(slots, Py_nb_or, Py_nb_inplace_or);
  add_pair<kXor>(slots, Py_nb_xor, Py_nb_inplace_xor);
  slots.insert(
      slots.end(),
      {slot(Py_nb_power, power<false>), slot(Py_nb_inplace_power, power<true>),
       slot(Py_nb_matrix_multiply, matrix_product), slot(Py_nb_negative, unary<neg, kNeg>),
       slot(Py_nb_positive, unary<positive, kPositive>),
       slot(Py_nb_absolute, unary<rushlight::abs, kAbs>),
       slot(Py_nb_invert, unary<invert, kInvert>), slot(Py_nb_bool, truth),
       slot(Py_nb_float, to_number<float_of, kToFloat>), slot(Py_nb_int, to_number<int_of, kToInt>),
       slot(Py_nb_index, to_number<index_of, kToIndex>), slot(Py_tp_richcompare, compare),
       slot(Py_tp_hash, hash)});
}

}  // namespace rushlight::python
