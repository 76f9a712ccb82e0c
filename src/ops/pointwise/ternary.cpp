// Element-wise ops of three operands, and those that work on the bits of floats.
#include <cmath>

#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"
#include "ops/table.h"

namespace rushlight {

using scalar::id;
using enum Promotion;

namespace {

bool is_half(DType dtype) { return is_inexact(dtype) && compute_dtype(dtype) != dtype; }

void check_factor(const char* op, const Scalar& value, DType dtype) {
  if (value.kind() == Kind::Complex) check_fits(op, value, dtype);
}

Tensor as_tensor_like(const Operand& operand, const Tensor& model) {
  const bool fits = operand.is_tensor() && operand.tensor().dtype() == model.dtype() &&
                    operand.tensor().shape() == model.shape() && model.dim() > 0;
  return fits ? operand.tensor() : where(ones_like(model, {bool_}), operand, model);
}

DType integer_of_size(DType dtype) {
  if (element_size(dtype) <= 2) return int16;
  return element_size(dtype) == 4 ? int32 : int64;
}

Tensor step_toward(const Tensor& x, const Tensor& goal) {
  static constexpr Pointwise op{"nextafter", id<scalar::NextBits>, Promotion::Common};
  const DType bits = integer_of_size(x.dtype());
  alignas(kMaxElementSize) std::byte infinity[kMaxElementSize];
  Scalar(HUGE_VAL).store(infinity, x.dtype());
  return view(apply(op, {view(x, bits), view(goal, bits), Scalar::load(infinity, bits)}),
              x.dtype());
}

// x * 2^n for a whole n, in two steps, since 2^n alone may overflow.
Tensor times_power_of_two(const Tensor& x, const Tensor& n) {
  const Tensor half = trunc(n / 2);
  return x * exp2(half) * exp2(n - half);
}

}  // namespace

Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value, Into into) {
  static constexpr Pointwise op{
      "addcmul",
      id<scalar::AddScaled>,
      Numeric,
      "AddcmulBackward0",
      {kUnchanged, RUSHLIGHT_PARTIAL(kC, g * v.c), RUSHLIGHT_PARTIAL(kB, g * v.b)}};
  if (value.equals(1)) return apply(op, {input, tensor1, tensor2}, into);
  const DType dtype = result_type({input, tensor1, tensor2});
  check_factor("addcmul", value, dtype);
  if (!is_half(dtype)) {
    const Scalar factor = is_inexact(dtype) ? value : Scalar(value.to<int64_t>());
    return apply(op, {input, tensor2, tensor1.to(dtype) * factor}, into);
  }
  return compose("addcmul", input, into, [&](const Operand& x) {
    return addcmul(widened(x.tensor().to(dtype)), widened(tensor1), widened(tensor2), value)
        .to(dtype);
  });
}

Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value, Into into) {
  if (!is_inexact(tensor1.dtype()) && !is_inexact(tensor2.dtype()))
    fail("addcdiv: Integer division is not supported (", tensor1.dtype(), " by ", tensor2.dtype(),
         "); convert one with float()");
  const DType dtype = result_type({input, tensor1, tensor2});
  check_factor("addcdiv", value, dtype);
  static constexpr Pointwise op{"addcdiv",
                                id<scalar::AddQuotient>,
                                Numeric,
                                "AddcdivBackward0",
                                {kUnchanged, RUSHLIGHT_PARTIAL(kC, g / v.c),
                                 RUSHLIGHT_PARTIAL(kB | kC, -g * (like_grad(v.b, g) / v.c / v.c))}};
  if (value.equals(1)) return apply(op, {input, tensor1, tensor2}, into);
  if (!is_half(dtype)) return apply(op, {input, tensor1.to(dtype) * value, tensor2}, into);
  return compose("addcdiv", input, into, [&](const Operand& x) {
    return addcdiv(widened(x.tensor().to(dtype)), widened(tensor1), widened(tensor2), value)
        .to(dtype);
  });
}

Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight, Into into) {
  static constexpr Pointwise op{
      "lerp",
      id<scalar::Lerp>,
      Common,
      "LerpBackward1",
      {RUSHLIGHT_PARTIAL(kC, g * (1 - like_grad(v.c, g))), RUSHLIGHT_PARTIAL(kC, g * v.c),
       RUSHLIGHT_PARTIAL(kA | kB, g * (v.b - v.a))}};
  const bool weight_differs =
      weight.is_tensor() && weight.tensor().dim() > 0 && weight.tensor().dtype() != input.dtype();
  if (end.dtype() != input.dtype() || weight_differs) {
    fail("lerp: expected dtype ", input.dtype(), " for end and weight, but got ",
         weight_differs ? weight.tensor().dtype() : end.dtype(), "; convert it with to()");
  }
  return apply(weight.is_tensor() ? op : op.recorded_as("LerpBackward0"), {input, end, weight},
               into);
}

Tensor nan_to_num(const Tensor& input, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  if (input.is_complex())
    return view_as_complex(nan_to_num(view_as_real(input), nan, posinf, neginf).contiguous());
  if (!input.is_floating_point()) return input.clone();
  const double largest = largest_finite(input.dtype());
  static constexpr Pointwise op{"nan_to_num", id<scalar::NanToNum>, Common};
  if (!posinf && !neginf && !should_record(input))
    return apply(op, {input, nan.value_or(0), largest});
  const Tensor bounded = where(input == HUGE_VAL, posinf.value_or(largest),
                               where(input == -HUGE_VAL, neginf.value_or(-largest), input));
  return where(isnan(input), nan.value_or(0), bounded);
}

Tensor ldexp(const Operand& input, const Operand& other, Into into) {
  return compose("ldexp", input, into, [&](const Operand& x) {
    Tensor scaled = x * pow(2.0, other);
    const bool is_whole = other.is_tensor() && !is_inexact(other.tensor().dtype());
    if (!is_whole || !x.is_tensor() || !x.tensor().is_floating_point()) return scaled;
    const Tensor wide = x.tensor().to(backend_of(x.tensor()).at_best(float64));
    return times_power_of_two(wide, clamp(other.tensor().to(wide.dtype()), -2046, 2046))
        .to(x.tensor().dtype());
  });
}

MantissaExponent frexp(const Tensor& input) {
  if (!input.is_floating_point())
    fail("frexp: only supports floating-point dtypes, not ", input.dtype());
  const auto exponent_of = [](const Tensor& x) {
    const Tensor size = abs(widened(x));
    const Tensor estimate = where(isfinite(size) & (size > 0), floor(log2(size)), -1);
    // The logarithm of a number just below a power of two rounds up.
    return (estimate + (times_power_of_two(size, -estimate) >= 1) + (size == 0) + isnan(size))
        .int_();
  };
  const auto mantissa_of = [](const Tensor& x, const Tensor& exponent) {
    const Tensor wide = widened(x);
    return times_power_of_two(wide, -exponent.to(wide.dtype())).to(x.dtype());
  };
  const Blocks blocks(input);
  const Tensor exponent = blocks.map(exponent_of, input.detach());
  return {blocks.map_and_rerun("FrexpBackward0", mantissa_of, input, exponent), exponent};
}

Tensor nextafter(const Operand& input, const Operand& other, Into into) {
  return compose("nextafter", input, into, [&](const Operand& from) {
    const bool are_alike = from.is_tensor() && other.is_tensor() &&
                           from.tensor().dtype() == other.tensor().dtype() &&
                           from.tensor().shape() == other.tensor().shape();
    const Tensor model = are_alike ? from.tensor() : (from + other).detach();
    if (!model.is_floating_point() || model.element_size() == 1)
      fail<NotImplementedError>("nextafter: needs floats of 16 bits or more, not ", model.dtype());
    const Tensor x = as_tensor_like(from, model);
    const Tensor goal = as_tensor_like(other, model);
    Tensor result = step_toward(x.detach(), goal.detach());
    if (!should_record(x, goal)) return result;
    attach(result, make_node("NextafterBackward0", edges_of(x, goal), [](Backward& pass) {
             pass.give(0, pass.grad());
             if (pass.needs(1)) pass.give(1, zeros_like(pass.grad()));
           }));
    return result;
  });
}

Tensor muted(const Tensor& input, const Tensor& weight) {
  static constexpr Pointwise op{"mul", id<scalar::Muted>, Common, "MutedBackward0", {kUnchanged}};
  const bool is_real = input.is_floating_point() && !weight.is_complex();
  return is_real ? apply(op, {input, weight.detach()}) : input;
}

void register_ternary(OpTable& table) {
  table.add("_weighed(input, weight)", weighed, kFunction, "");
  table.add("addcmul(input, tensor1, tensor2, *, value=1)", addcmul, kPointwise | kWidestOnGpu,
            "input + value * tensor1 * tensor2.");
  table.add("addcdiv(input, tensor1, tensor2, *, value=1)", addcdiv, kPointwise | kWidestOnGpu,
            "input + value * tensor1 / tensor2.");
  table.add("lerp(input, end, weight)", lerp, kPointwise, "input + weight * (end - input).");
  table.add("nan_to_num(input, nan=0.0, posinf=None, neginf=None)", nan_to_num,
            kPointwise | kInPlaceFunction,
            "Replaces NaN and the infinities; those by default with the dtype's largest and lowest "
            "numbers.");
  table.add("frexp(input) -> (mantissa, exponent)", frexp, kEverywhere,
            "Splits each element into mantissa * 2**exponent.");
}

}  // namespace rushlight
