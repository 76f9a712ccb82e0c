// Truth values, bits, and tests of what kind of number an element is.
#include <cmath>

#include "ops/pointwise/pointwise.h"
#include "ops/quantized/quantized.h"
#include "ops/table.h"

namespace rushlight {

using scalar::id;
using enum Promotion;

Tensor bitwise_not(const Tensor& input, Into into) {
  static constexpr Pointwise op{"bitwise_not", id<scalar::BitwiseNot>, Common};
  return apply(input.dtype() == bool_ ? op.computed_by(id<scalar::LogicalNot>) : op, {input}, into);
}

Tensor bitwise_and(const Operand& input, const Operand& other, Into into) {
  return apply({"bitwise_and", id<scalar::BitwiseAnd>, Common}, {input, other}, into);
}

Tensor bitwise_or(const Operand& input, const Operand& other, Into into) {
  return apply({"bitwise_or", id<scalar::BitwiseOr>, Common}, {input, other}, into);
}

Tensor bitwise_xor(const Operand& input, const Operand& other, Into into) {
  return apply({"bitwise_xor", id<scalar::BitwiseXor>, Common}, {input, other}, into);
}

Tensor bitwise_left_shift(const Operand& input, const Operand& other, Into into) {
  return apply({"bitwise_left_shift", id<scalar::ShiftLeft>, Numeric}, {input, other}, into);
}

Tensor bitwise_right_shift(const Operand& input, const Operand& other, Into into) {
  return apply({"bitwise_right_shift", id<scalar::ShiftRight>, Numeric}, {input, other}, into);
}

Tensor logical_and(const Operand& input, const Operand& other, Into into) {
  return apply({"logical_and", id<scalar::LogicalAnd>, Compare}, {input, other}, into);
}

Tensor logical_or(const Operand& input, const Operand& other, Into into) {
  return apply({"logical_or", id<scalar::LogicalOr>, Compare}, {input, other}, into);
}

Tensor logical_xor(const Operand& input, const Operand& other, Into into) {
  return apply({"logical_xor", id<scalar::LogicalXor>, Compare}, {input, other}, into);
}

Tensor logical_not(const Tensor& input, Into into) {
  return apply({"logical_not", id<scalar::LogicalNot>, Compare}, {input}, into);
}

Tensor isnan(const Tensor& input, Into into) { return ne(input, input, into); }

Tensor isfinite(const Tensor& input, Into into) {
  return apply({"isfinite", id<scalar::IsFinite>, Compare}, {input}, into);
}

Tensor isinf(const Tensor& input, Into into) {
  const Tensor values = input.detach();
  if (input.is_complex()) return logical_or(isinf(real(values)), isinf(imag(values)), into);
  return eq(abs(values), HUGE_VAL, into);
}

Tensor isposinf(const Tensor& input, Into into) {
  check_real<Error>("isposinf", input);
  return eq(input, HUGE_VAL, into);
}

Tensor isneginf(const Tensor& input, Into into) {
  check_real<Error>("isneginf", input);
  return eq(input, -HUGE_VAL, into);
}

Tensor isreal(const Tensor& input, Into into) {
  return eq(input.is_complex() ? imag(input.detach()) : zeros_like(input), 0, into);
}

Tensor signbit(const Tensor& input, Into into) {
  check_real("signbit", input);
  return lt(input.is_floating_point() ? copysign(1, input.detach()) : input, 0, into);
}

Tensor isclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  if (input.dtype() != other.dtype())
    fail("isclose: ", input.dtype(), " did not match ", other.dtype(),
         "; convert one tensor with to()");
  if (rtol < 0 || atol < 0)
    fail("isclose: rtol and atol must be greater than or equal to zero, not ", rtol, " and ", atol);
  if (input.dim() > 0 && other.dim() > 0) check_same_device("isclose", backend_of(input), other);
  const no_grad guard;
  const DType dtype =
      is_inexact(input.dtype()) ? input.dtype() : backend_of(input).at_best(float64);
  const Tensor gap = abs(input.to(dtype) - other.to(dtype));
  Tensor close =
      (input == other) | ((gap <= (rtol * abs(other.to(dtype))) + atol) & (gap < HUGE_VAL));
  if (equal_nan) close |= isnan(input) & isnan(other);
  return close;
}

bool allclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return all(isclose(input, other, rtol, atol, equal_nan)).item<bool>();
}

bool equal(const Tensor& input, const Tensor& other) {
  if (input.is_quantized() || other.is_quantized()) return quantized::equal(input, other);
  check_same_device("equal", backend_of(input), other);
  if (input.shape() != other.shape()) return false;
  // Large tensors that differ mostly do so from the start.
  constexpr int64_t kLarge = 32768;
  const auto first_of = [](const Tensor& x) { return alias(x, {{}, {}, x.storage_offset()}); };
  if (input.numel() >= kLarge && !(first_of(input) == first_of(other)).item<bool>()) return false;
  return all(input == other).item<bool>();
}

bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return rushlight::allclose(*this, other, rtol, atol, equal_nan);
}
bool Tensor::equal(const Tensor& other) const { return rushlight::equal(*this, other); }

void register_logic(OpTable& table) {
  table.add("equal(input, other)", equal, kBoth,
            "Whether the shapes and all the elements are equal.");
  table.add("isclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)", isclose, kBoth,
            "Where abs(input - other) <= atol + rtol * abs(other).");
  table.add("allclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)", allclose, kBoth,
            "Whether isclose holds everywhere.");
}

}  // namespace rushlight
