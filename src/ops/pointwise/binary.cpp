// Element-wise arithmetic on two operands.
#include <cmath>

#include "ops/pointwise/pointwise.h"
#include "ops/support/checks.h"
#include "ops/table.h"

namespace rushlight {

using scalar::id;
using enum Promotion;

namespace {

bool is_bool(const Operand& operand) {
  return operand.is_tensor() ? operand.tensor().dtype() == bool_
                             : operand.scalar().kind() == Kind::Bool;
}

bool is_one(const Scalar& alpha) { return alpha.kind() == Kind::Integer && alpha.integer() == 1; }

// An alpha of the result's own kind, so that it takes no part in promotion.
Scalar checked_alpha(const char* op, const Scalar& alpha, DType result) {
  if (alpha.kind() > std::max(kind_of(result), Kind::Integer) ||
      (alpha.kind() == Kind::Bool && result != bool_)) {
    fail(op, ": alpha=", alpha, " is not the kind of number that a ", result,
         " result holds; multiply separately, as in a + alpha * b");
  }
  return result == bool_ ? Scalar(!alpha.equals(0)) : alpha;
}

Scalar plus(const Scalar& number, int64_t step) {
  if (number.kind() == Kind::Complex)
    return number.to<std::complex<double>>() + static_cast<double>(step);
  return number.real() + static_cast<double>(step);
}

Scalar negated(const Scalar& number) {
  if (number.kind() == Kind::Complex) return -number.to<std::complex<double>>();
  return number.is_integral() && !number.beyond_int64() ? Scalar(-number.integer())
                                                        : Scalar(-number.real());
}

constexpr Pointwise kAddScaled{
    "add",
    id<scalar::AddScaled>,
    Common,
    "AddBackward0",
    {kUnchanged, Partial{kC, [](const Tensor& g, const Values& v) { return g * v.c; }}}};

void check_integer_divisor(const char* op, const Operand& input, const Operand& divisor) {
  const DType dtype = result_type({input, divisor});
  if (kind_of(dtype) != Kind::Integer || (input.is_tensor() && input.tensor().numel() == 0)) return;
  const auto wrapped = [dtype](const Scalar& number) {
    return static_cast<uint64_t>(number.integer()) << (64 - (8 * element_size(dtype)));
  };
  const auto refuse = [op, dtype] {
    fail(op, ": ZeroDivisionError: a divisor is zero as ", dtype,
         "; use floating-point operands to get inf or nan instead");
  };
  if (divisor.is_tensor()) {
    refuse_any(~all(divisor.tensor().to(dtype)).to(bool_), refuse);
  } else if (!divisor.scalar().beyond_int64() && wrapped(divisor.scalar()) == 0) {
    refuse();
  }
}

Tensor pow_by_base(const Tensor& g, const Values& v) {
  if (v.b.is_tensor()) {
    const Tensor exponent = like_grad(v.b, g);
    return where(exponent == 0, 0, g * (exponent * pow(v.a, exponent - 1)));
  }
  if (v.b.scalar().equals(0)) return zeros_like(g);
  return g * (v.b.scalar().equals(2) ? v.a * 2 : pow(v.a, plus(v.b.scalar(), -1)) * v.b);
}

// 0^y is constant for y >= 0, although the general formula gives 0 * -inf there.
Tensor pow_by_exponent(const Tensor& g, const Values& v) {
  const Tensor base = like_grad(v.a, g);
  const Tensor exponent = v.b.tensor().detach();
  const Tensor flat = (base == 0) & (exponent == abs(exponent));
  return g * where(flat, 0, v.result * log(base));
}

std::optional<FormulaId> shortcut_for(const Scalar& exponent, DType dtype) {
  if (exponent.equals(2)) return id<scalar::Square>;
  if (!is_inexact(dtype)) return {};
  if (exponent.equals(3)) return id<scalar::Cube>;
  if (exponent.equals(0.5)) return id<scalar::Sqrt>;
  if (exponent.equals(-0.5)) return id<scalar::Rsqrt>;
  if (exponent.equals(-1)) return id<scalar::Reciprocal>;
  return {};
}

// From Python, an op takes plain numbers only where PyTorch's does.
struct Spellings {
  std::string_view any;
  std::string_view tensor_first;
  std::string_view tensor_second;
  std::string_view tensors;
};

void register_arithmetic(OpTable& table, Tensor (*op)(const Operand&, const Operand&, Into),
                         std::string_view doc, const Spellings& spellings) {
  constexpr int kForms = kPointwise | kInPlaceFunction;
  const auto is_one_of = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts,
                               [&](auto start) { return spellings.any.starts_with(start); });
  };
  if (is_one_of({"mul(", "floor_divide("})) {
    table.add(spellings.any, op, kForms, doc);
  } else if (is_one_of({"bitwise_", "remainder(", "xlogy("})) {
    table.add(spellings.tensor_first, op, kForms, doc);
    table.add(spellings.tensor_second, op, kFactory, "");
  } else {
    table.add(is_one_of({"copysign(", "fmod("}) ? spellings.tensor_first : spellings.tensors, op,
              kForms, doc);
  }
}

}  // namespace

Tensor add(const Operand& input, const Operand& other, const Scalar& alpha, Into into) {
  static constexpr Pointwise op{
      "add", id<scalar::Add>, Common, "AddBackward0", {kUnchanged, kUnchanged}};
  if (is_one(alpha)) return apply(op, {input, other}, into);
  return apply(kAddScaled, {input, other, checked_alpha("add", alpha, result_type({input, other}))},
               into);
}

Tensor sub(const Operand& input, const Operand& other, const Scalar& alpha, Into into) {
  static constexpr Pointwise op{
      "sub", id<scalar::Sub>, Common, "SubBackward0", {kUnchanged, kNegated}};
  static constexpr Pointwise reflected = op.recorded_as("RsubBackward1");
  static constexpr Pointwise scaled{"sub", kAddScaled.formula, Common, op.node,
                                    kAddScaled.partials};
  if (is_bool(input) || is_bool(other)) {
    if (into.in_place() && should_record(*into.target()))
      check_recordable_write("sub", *into.target());  // the graver mistake is reported first
    fail<NotImplementedError>(
        "sub: Subtraction with a bool operand is not supported; use ~mask to invert, ^ for a "
        "difference, or int() to count");
  }
  if (is_one(alpha)) return apply(input.is_tensor() ? op : reflected, {input, other}, into);
  return apply(scaled,
               {input, other, negated(checked_alpha("sub", alpha, result_type({input, other})))},
               into);
}

Tensor mul(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{
      "mul",
      id<scalar::Mul>,
      Common,
      "MulBackward0",
      {Partial{kB, [](const Tensor& g, const Values& v) { return g * v.b; }},
       Partial{kA, [](const Tensor& g, const Values& v) { return g * v.a; }}}};
  return apply(op, {input, other}, into);
}

Tensor div(const Operand& input, const Operand& other, Rounding rounding, Into into) {
  static constexpr Pointwise exact{
      "div",
      id<scalar::Div>,
      ToFloat,
      "DivBackward0",
      {Partial{kB, [](const Tensor& g, const Values& v) { return g / v.b; }},
       Partial{kA | kB,
               [](const Tensor& g, const Values& v) { return -g * ((v.a / v.b) / v.b); }}}};
  // PyTorch computes `number / tensor` by multiplying with a reciprocal.
  static constexpr Pointwise reflected = exact.recorded_as("MulBackward0");
  static constexpr Pointwise floored{
      "div", id<scalar::FloorDiv>, Numeric, "DivBackward2", {kFlat, kFlat}};
  if (rounding == Rounding::None)
    return apply(input.is_tensor() ? exact : reflected, {input, other}, into);
  check_integer_divisor("div", input, other);
  return apply(rounding == Rounding::Floor ? floored : floored.computed_by(id<scalar::TruncDiv>),
               {input, other}, into);
}

Tensor floor_divide(const Operand& input, const Operand& other, Into into) {
  return div(input, other, Rounding::Floor, into);
}

Tensor remainder(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{"remainder",
                                id<scalar::Remainder>,
                                Numeric,
                                "RemainderBackward1",
                                {kUnchanged, Partial{kA | kB, [](const Tensor& g, const Values& v) {
                                                       return -g * floor_divide(v.a, v.b);
                                                     }}}};
  check_integer_divisor("remainder", input, other);
  return apply(other.is_tensor() ? op : op.recorded_as("RemainderBackward0"), {input, other}, into);
}

Tensor pow(const Operand& input, const Operand& exponent, Into into) {
  static constexpr Pointwise op{
      "pow",
      id<scalar::Pow>,
      Common,
      "PowBackward1",
      {Partial{kA | kB, pow_by_base}, Partial{kA | kB | kResult, pow_by_exponent}}};
  if (exponent.is_tensor())
    return apply(input.is_tensor() ? op : op.recorded_as("PowBackward2"), {input, exponent}, into);
  const DType dtype = result_type({input, exponent});
  if (!is_inexact(dtype) && exponent.scalar().real() < 0) {
    fail("pow: Integers to negative integer powers are not allowed (", dtype, " to the power ",
         exponent.scalar(), "); make either one floating point");
  }
  if (!is_inexact(dtype)) check_fits("pow", exponent.scalar(), dtype);
  return apply(op.recorded_as("PowBackward0")
                   .computed_by(shortcut_for(exponent.scalar(), dtype).value_or(op.formula)),
               {input, exponent}, into);
}

Tensor fmod(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{
      "fmod",
      id<scalar::Fmod>,
      Numeric,
      "FmodBackward1",
      {kUnchanged, RUSHLIGHT_PARTIAL(kA | kB, -g * div(v.a, v.b, Rounding::Trunc))}};
  check_integer_divisor("fmod", input, other);
  return apply(other.is_tensor() ? op : op.recorded_as("FmodBackward0"), {input, other}, into);
}

Tensor gcd(const Operand& input, const Operand& other, Into into) {
  return apply({"gcd", id<scalar::Gcd>, Numeric}, {input, other}, into);
}

Tensor lcm(const Operand& input, const Operand& other, Into into) {
  return compose("lcm", input, into, [&](const Operand& a) {
    return abs(div(a, maximum(gcd(a, other), 1), Rounding::Trunc) * other);
  });
}

Tensor copysign(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{
      "copysign",
      id<scalar::Copysign>,
      ToFloat,
      "CopysignBackward0",
      {RUSHLIGHT_PARTIAL(kA | kResult, g * sgn(like_grad(v.a, g)) * sgn(v.result)), kFlat}};
  return apply(op, {input, other}, into);
}

Tensor atan2(const Operand& input, const Operand& other, Into into) {
  static constexpr auto kOverSquaredSize = [](const Tensor& top, const Values& v) {
    const Tensor size = square(like_grad(v.a, top)) + square(like_grad(v.b, top));
    return top / where(size == 0, 1, size);
  };
  static constexpr Pointwise op{"atan2",
                                id<scalar::Atan2>,
                                ToFloat,
                                "Atan2Backward0",
                                {RUSHLIGHT_PARTIAL(kA | kB, kOverSquaredSize(g * v.b, v)),
                                 RUSHLIGHT_PARTIAL(kA | kB, kOverSquaredSize(-g * v.a, v))}};
  return apply(op, {input, other}, into);
}

Tensor hypot(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{"hypot",
                                id<scalar::Hypot>,
                                ToFloat,
                                "HypotBackward0",
                                {RUSHLIGHT_PARTIAL(kA | kResult, g * (v.a / v.result)),
                                 RUSHLIGHT_PARTIAL(kB | kResult, g * (v.b / v.result))}};
  return apply(op, {input, other}, into);
}

Tensor float_power(const Operand& input, const Operand& exponent) {
  const DType dtype = is_complex(result_type({input, exponent})) ? complex128 : float64;
  const Tensor base = input.is_tensor() ? input.tensor().to(dtype) : Tensor();
  const Tensor power = exponent.is_tensor() ? exponent.tensor().to(dtype) : Tensor();
  return pow(base.defined() ? base : input, power.defined() ? power : exponent);
}

Tensor Tensor::add(const Operand& other, const Scalar& alpha) const {
  return rushlight::add(*this, other, alpha);
}
Tensor Tensor::add_(const Operand& other, const Scalar& alpha) const {
  return rushlight::add(*this, other, alpha, Into::self(*this));
}
Tensor Tensor::sub(const Operand& other, const Scalar& alpha) const {
  return rushlight::sub(*this, other, alpha);
}
Tensor Tensor::sub_(const Operand& other, const Scalar& alpha) const {
  return rushlight::sub(*this, other, alpha, Into::self(*this));
}
Tensor Tensor::div(const Operand& other, Rounding rounding) const {
  return rushlight::div(*this, other, rounding);
}
Tensor Tensor::div_(const Operand& other, Rounding rounding) const {
  return rushlight::div(*this, other, rounding, Into::self(*this));
}
Tensor Tensor::pow(const Operand& exponent) const { return rushlight::pow(*this, exponent); }
Tensor Tensor::pow_(const Operand& exponent) const {
  return rushlight::pow(*this, exponent, Into::self(*this));
}

void register_binary(OpTable& table) {
#define RUSHLIGHT_REGISTER(name, doc)                                          \
  register_arithmetic(table, name, doc,                                        \
                      {#name "(input, other)", #name "(input: Tensor, other)", \
                       #name "(input, other: Tensor)", #name "(input: Tensor, other: Tensor)"});
  RUSHLIGHT_ARITHMETIC_OPS(RUSHLIGHT_REGISTER)
#undef RUSHLIGHT_REGISTER
  table.amend({"atan2"}, kWidestOnGpu);
  table.add(
      "heaviside(input: Tensor, values: Tensor)",
      [](const Operand& input, const Operand& values, Into into) {
        return heaviside(input, values, into);
      },
      kPointwise, "");
  table.add("add(input, other, *, alpha=1)", add, kPointwise, "input + alpha * other.");
  table.add("sub(input, other, *, alpha=1)", sub, kPointwise, "input - alpha * other.");
  table.add("div(input, other, *, rounding_mode=None)", div, kPointwise,
            "The quotient. rounding_mode is 'floor', 'trunc' or None, with which integers divide "
            "to floating point.");
  table.add("pow(input: Tensor, exponent)", pow, kPointwise | kFloatOnGpu,
            "input raised to the power exponent.");
  table.add("pow(input, exponent: Tensor)", pow, kFactory | kFloatOnGpu, "");
  table.add("float_power(input, exponent: Tensor)", float_power, kFactory, "");
  table.add("float_power(input: Tensor, exponent)", float_power, kEverywhere,
            "The power, computed in float64 or complex128.");
  table.add(
      "float_power_(input, exponent)",
      [](const Tensor& input, const Operand& exponent) {
        if (real_dtype(input.dtype()) != float64)
          fail("float_power_: the result is float64 or complex128, but the tensor is ",
               input.dtype(), "; use float_power()");
        return input.pow_(exponent);
      },
      kMethod, "float_power, in place.");
  table.add(
      "true_divide(input, other)",
      [](const Operand& input, const Operand& other, Into into) {
        return div(input, other, Rounding::None, into);
      },
      kPointwise, "The quotient, without rounding.");
  table.add(
      "rsub(input, other, *, alpha=1)",
      [](const Tensor& input, const Operand& other, const Scalar& alpha) {
        return sub(other, input, alpha);
      },
      kFunction, "other - alpha * input.");
  table.alias("arctan2", "atan2");
  table.alias("divide", "div");
  table.alias("multiply", "mul");
  table.alias("subtract", "sub");
}

}  // namespace rushlight
