// Roots, exponentials, logarithms and trigonometry.
#include <cmath>
#include <numbers>

#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"

namespace rushlight {

using scalar::id;
using enum Promotion;

using std::numbers::ln10;
using std::numbers::ln2;

namespace {

// Each part is scaled alone: in a complex division, an infinite real part spoils the other.
Tensor complex_log(const char* op, const Tensor& input, double log_of_base, Into into) {
  return compose(op, input, into, [&](const Operand& z) {
    const Tensor natural = log(widened(z.tensor()));
    return complex(real(natural) / log_of_base, imag(natural) / log_of_base).to(input.dtype());
  });
}

Tensor gap(const Operand& a, const Operand& b) {
  static constexpr Pointwise op{
      "sub", id<scalar::Gap>, ToFloat, "SubBackward0", {kUnchanged, kNegated}};
  return apply(op, {a, b});
}

}  // namespace

Tensor sqrt(const Tensor& input, Into into) {
  static constexpr Pointwise op{"sqrt",
                                id<scalar::Sqrt>,
                                ToFloat,
                                "SqrtBackward0",
                                {RUSHLIGHT_PARTIAL(kResult, g / (2 * v.result))}};
  return apply(op, {input}, into);
}

Tensor rsqrt(const Tensor& input, Into into) {
  static constexpr Pointwise op{"rsqrt",
                                id<scalar::Rsqrt>,
                                ToFloat,
                                "RsqrtBackward0",
                                {RUSHLIGHT_PARTIAL(kResult, -0.5 * g * pow(v.result, 3))}};
  return apply(op, {input}, into);
}

Tensor exp(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "exp", id<scalar::Exp>, ToFloat, "ExpBackward0", {RUSHLIGHT_PARTIAL(kResult, g * v.result)}};
  return apply(op, {input}, into);
}

Tensor exp2(const Tensor& input, Into into) {
  static constexpr Pointwise op{"exp2",
                                id<scalar::Exp2>,
                                ToFloat,
                                "Exp2Backward0",
                                {RUSHLIGHT_PARTIAL(kResult, g * v.result * ln2)}};
  return apply(op, {input}, into);
}

Tensor expm1(const Tensor& input, Into into) {
  static constexpr Pointwise op{"expm1",
                                id<scalar::Expm1>,
                                ToFloat,
                                "Expm1Backward0",
                                {RUSHLIGHT_PARTIAL(kResult, g * (v.result + 1))}};
  return apply(op, {input}, into);
}

Tensor log(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "log", id<scalar::Log>, ToFloat, "LogBackward0", {RUSHLIGHT_PARTIAL(kA, g / v.a)}};
  return apply(op, {input}, into);
}

Tensor log2(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "log2", id<scalar::Log2>, ToFloat, "Log2Backward0", {RUSHLIGHT_PARTIAL(kA, g / (v.a * ln2))}};
  return input.is_complex() ? complex_log("log2", input, ln2, into) : apply(op, {input}, into);
}

Tensor log10(const Tensor& input, Into into) {
  static constexpr Pointwise op{"log10",
                                id<scalar::Log10>,
                                ToFloat,
                                "Log10Backward0",
                                {RUSHLIGHT_PARTIAL(kA, g / (v.a * ln10))}};
  return input.is_complex() ? complex_log("log10", input, ln10, into) : apply(op, {input}, into);
}

Tensor log1p(const Tensor& input, Into into) {
  static constexpr Pointwise op{"log1p",
                                id<scalar::Log1p>,
                                ToFloat,
                                "Log1PBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g / (v.a + 1))}};
  return apply(op, {input}, into);
}

Tensor sin(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "sin", id<scalar::Sin>, ToFloat, "SinBackward0", {RUSHLIGHT_PARTIAL(kA, g * cos(v.x()))}};
  return apply(op, {input}, into);
}

Tensor cos(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "cos", id<scalar::Cos>, ToFloat, "CosBackward0", {RUSHLIGHT_PARTIAL(kA, g * -sin(v.x()))}};
  return apply(op, {input}, into);
}

Tensor tan(const Tensor& input, Into into) {
  static constexpr Pointwise op{"tan",
                                id<scalar::Tan>,
                                ToFloat,
                                "TanBackward0",
                                {RUSHLIGHT_PARTIAL(kResult, g * (1 + square(v.result)))}};
  return apply(op, {input}, into);
}

Tensor asin(const Tensor& input, Into into) {
  static constexpr Pointwise op{"asin",
                                id<scalar::Asin>,
                                ToFloat,
                                "AsinBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g * rsqrt(1 - square(v.x())))}};
  return apply(op, {input}, into);
}

Tensor acos(const Tensor& input, Into into) {
  static constexpr Pointwise op{"acos",
                                id<scalar::Acos>,
                                ToFloat,
                                "AcosBackward0",
                                {RUSHLIGHT_PARTIAL(kA, -g * rsqrt(1 - square(v.x())))}};
  return apply(op, {input}, into);
}

Tensor atan(const Tensor& input, Into into) {
  static constexpr Pointwise op{"atan",
                                id<scalar::Atan>,
                                ToFloat,
                                "AtanBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g / (1 + square(v.x())))}};
  return apply(op, {input}, into);
}

Tensor sinh(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "sinh", id<scalar::Sinh>, ToFloat, "SinhBackward0", {RUSHLIGHT_PARTIAL(kA, g * cosh(v.x()))}};
  return apply(op, {input}, into);
}

Tensor cosh(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "cosh", id<scalar::Cosh>, ToFloat, "CoshBackward0", {RUSHLIGHT_PARTIAL(kA, g * sinh(v.x()))}};
  return apply(op, {input}, into);
}

Tensor asinh(const Tensor& input, Into into) {
  static constexpr Pointwise op{"asinh",
                                id<scalar::Asinh>,
                                ToFloat,
                                "AsinhBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g * rsqrt(square(v.x()) + 1))}};
  return apply(op, {input}, into);
}

Tensor acosh(const Tensor& input, Into into) {
  static constexpr Pointwise op{"acosh",
                                id<scalar::Acosh>,
                                ToFloat,
                                "AcoshBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g * rsqrt(v.a + 1) * rsqrt(v.a - 1))}};
  return apply(op, {input}, into);
}

Tensor atanh(const Tensor& input, Into into) {
  static constexpr Pointwise op{"atanh",
                                id<scalar::Atanh>,
                                ToFloat,
                                "AtanhBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g / (1 - square(v.x())))}};
  return apply(op, {input}, into);
}

Tensor sinc(const Tensor& input, Into into) {
  static constexpr auto kValues = [](const Tensor& x) {
    const Tensor angle = widened(x) * std::numbers::pi;
    const Tensor is_zero = angle == 0;
    const Tensor safe = where(is_zero, 1, angle);
    // The start of the series gives zero its first two derivatives.
    return where(is_zero, 1 - square(angle) / 6, sin(safe) / safe).to(inexact_dtype(x.dtype()));
  };
  return compose("sinc", input, into, [](const Operand& x) {
    return Blocks(x.tensor()).map_and_rerun("SincBackward0", kValues, x.tensor());
  });
}

Tensor logaddexp(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{"logaddexp",
                                id<scalar::LogAddExp>,
                                ToFloat,
                                "LogaddexpBackward0",
                                {RUSHLIGHT_PARTIAL(kA | kB, g * sigmoid(gap(v.a, v.b))),
                                 RUSHLIGHT_PARTIAL(kA | kB, g * sigmoid(gap(v.b, v.a)))}};
  if (!is_complex(result_type({input, other}))) return apply(op, {input, other}, into);
  return compose("logaddexp", input, into, [&](const Operand& a) {
    const Tensor first_is_larger = real(a - other) > 0;
    const Tensor larger = where(first_is_larger, a, other);
    const Tensor smaller = where(first_is_larger, other, a);
    // Equal infinities have no difference.
    const Tensor is_endless = isinf(real(larger)) & (real(smaller) == real(larger));
    const Tensor total = where(
        is_endless, where(real(larger) < 0, smaller, log(exp(smaller) + exp(larger))).detach(),
        larger + log1p(exp(smaller - larger)));
    // exp() forgets a NaN imaginary part beside a real part of -inf.
    return where(isnan(larger) | isnan(smaller), std::complex<double>(NAN, NAN), total);
  });
}

Tensor logaddexp2(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{"logaddexp2",
                                id<scalar::LogAddExp2>,
                                ToFloat,
                                "Logaddexp2Backward0",
                                {RUSHLIGHT_PARTIAL(kA | kB, g * sigmoid(gap(v.a, v.b) * ln2)),
                                 RUSHLIGHT_PARTIAL(kA | kB, g * sigmoid(gap(v.b, v.a) * ln2))}};
  return apply(op, {input, other}, into);
}

}  // namespace rushlight
