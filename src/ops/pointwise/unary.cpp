// Signs, rounding and activations: element-wise functions of one tensor.
#include <cmath>
#include <numbers>

#include "ops/pointwise/pointwise.h"
#include "ops/table.h"

namespace rushlight {

using scalar::id;
using enum Promotion;

namespace {

// One-pass derivatives of the activations. They have derivatives too, so every order works.

Tensor relu_grad(const Operand& grad, const Operand& y) {
  static constexpr Pointwise op{
      "relu",
      id<scalar::ReluGrad>,
      Common,
      "ThresholdBackwardBackward0",
      {Partial{kB, [](const Tensor& g, const Values& v) { return relu_grad(g, v.b); }}, kFlat}};
  return apply(op, {grad, y});
}

Tensor tanh_grad(const Operand& grad, const Operand& y) {
  static constexpr Pointwise op{
      "tanh",
      id<scalar::TanhGrad>,
      Common,
      "TanhBackwardBackward0",
      {Partial{kB, [](const Tensor& g, const Values& v) { return tanh_grad(g, v.b); }},
       Partial{kA | kB, [](const Tensor& g, const Values& v) { return -2 * g * v.a * v.b; }}}};
  return apply(op, {grad, y});
}

Tensor sigmoid_grad(const Operand& grad, const Operand& y) {
  static constexpr Pointwise op{
      "sigmoid",
      id<scalar::SigmoidGrad>,
      Common,
      "SigmoidBackwardBackward0",
      {Partial{kB, [](const Tensor& g, const Values& v) { return sigmoid_grad(g, v.b); }},
       Partial{kA | kB, [](const Tensor& g, const Values& v) { return g * v.a * (1 - 2 * v.b); }}}};
  return apply(op, {grad, y});
}

// Only the part of `g` that turns a complex number changes its sign.
Tensor sgn_partial(const Tensor& g, const Values& v) {
  if (!g.is_complex()) return zeros_like(g);
  const Tensor size = abs(v.a.tensor());
  return where(size == 0, 0, (g - conj(g * square(v.result))) / (2 * size));
}

}  // namespace

Tensor neg(const Tensor& input, Into into) {
  static constexpr Pointwise op{"neg", id<scalar::Neg>, Numeric, "NegBackward0", {kNegated}};
  return apply(op, {input}, into);
}

Tensor abs(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "abs",
      id<scalar::Abs>,
      Magnitude,
      "AbsBackward0",
      {Partial{kA, [](const Tensor& g, const Values& v) { return g * conj(sgn(v.a.tensor())); }}}};
  if (into.in_place() && input.is_complex())
    fail("abs_: the result is real, and does not fit a ", input.dtype(),
         " tensor in place; use abs()");
  return apply(op, {input}, into);
}

Tensor sgn(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "sgn", id<scalar::Sgn>, Common, "SgnBackward0", {Partial{kA | kResult, sgn_partial}}};
  return apply(op, {input}, into);
}

Tensor conj_physical(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "conj",
      id<scalar::Conj>,
      Common,
      "ConjPhysicalBackward0",
      {Partial{kNothing, [](const Tensor& g, const Values&) { return conj(g); }}}};
  return input.is_complex() || into.target() != nullptr ? apply(op, {input}, into) : input;
}

Tensor conj(const Tensor& input) { return conj_physical(input); }

Tensor Tensor::conj() const { return rushlight::conj(*this); }

Tensor square(const Tensor& input, Into into) { return pow(input, 2, into); }

Tensor tanh(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "tanh",
      id<scalar::Tanh>,
      ToFloat,
      "TanhBackward0",
      {Partial{kResult, [](const Tensor& g, const Values& v) { return tanh_grad(g, v.result); }}}};
  return apply(op, {input}, into);
}

Tensor sigmoid(const Tensor& input, Into into) {
  static constexpr Pointwise op{"sigmoid",
                                id<scalar::Sigmoid>,
                                ToFloat,
                                "SigmoidBackward0",
                                {Partial{kResult, [](const Tensor& g, const Values& v) {
                                           return sigmoid_grad(g, v.result);
                                         }}}};
  return apply(op, {input}, into);
}

Tensor relu(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "relu",
      id<scalar::Relu>,
      Common,
      "ReluBackward0",
      {Partial{kResult, [](const Tensor& g, const Values& v) { return relu_grad(g, v.result); }}}};
  return apply(op, {input}, into);
}

Tensor reciprocal(const Tensor& input, Into into) {
  static constexpr Pointwise op{"reciprocal",
                                id<scalar::Reciprocal>,
                                ToFloat,
                                "ReciprocalBackward0",
                                {RUSHLIGHT_PARTIAL(kResult, -g * square(v.result))}};
  return apply(op, {input}, into);
}

Tensor ceil(const Tensor& input, Into into) {
  static constexpr Pointwise op{"ceil", id<scalar::Ceil>, Numeric, "CeilBackward0", {kFlat}};
  return apply(op, {input}, into);
}

Tensor floor(const Tensor& input, Into into) {
  static constexpr Pointwise op{"floor", id<scalar::Floor>, Numeric, "FloorBackward0", {kFlat}};
  return apply(op, {input}, into);
}

Tensor round(const Tensor& input, Into into) {
  static constexpr Pointwise op{"round", id<scalar::Round>, Numeric, "RoundBackward0", {kFlat}};
  return apply(op, {input}, into);
}

Tensor trunc(const Tensor& input, Into into) {
  static constexpr Pointwise op{"trunc", id<scalar::Trunc>, Numeric, "TruncBackward0", {kFlat}};
  return apply(op, {input}, into);
}

Tensor frac(const Tensor& input, Into into) {
  static constexpr Pointwise op{"frac", id<scalar::Frac>, Common, "FracBackward0", {kUnchanged}};
  return apply(op, {input}, into);
}

Tensor sign(const Tensor& input, Into into) {
  static constexpr Pointwise op{"sign", id<scalar::Sgn>, Common, "SignBackward0", {kFlat}};
  check_real("sign", input);
  return apply(op, {input}, into);
}

Tensor round(const Tensor& input, int64_t decimals) {
  if (decimals == 0) return round(input);
  if (!input.is_floating_point())
    fail<NotImplementedError>("round: decimals needs a floating-point tensor, not ", input.dtype());
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Tensor x = widened(input);
  return (decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale).to(input.dtype());
}

Tensor deg2rad(const Tensor& input, Into into) {
  check_real<Error>("deg2rad", input);
  return mul(input, std::numbers::pi / 180, into);
}

Tensor rad2deg(const Tensor& input, Into into) {
  check_real<Error>("rad2deg", input);
  return mul(input, 180 / std::numbers::pi, into);
}

void register_unary(OpTable& table) {
#define RUSHLIGHT_REGISTER(name, doc)                                            \
  table.add(#name "(input)", static_cast<Tensor (*)(const Tensor&, Into)>(name), \
            kPointwise | kInPlaceFunction, doc);
  RUSHLIGHT_UNARY_OPS(RUSHLIGHT_REGISTER)
#undef RUSHLIGHT_REGISTER
  table.amend({"acos", "asin", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log1p", "log2",
               "reciprocal", "rsqrt", "sinh", "tan"},
              kFloatOnGpu);
  table.add(
      "round(input, *, decimals)",
      [](const Tensor& input, int64_t decimals) { return round(input, decimals); },
      kPointwise | kInPlaceFunction, "With decimals: to that many places.");
  table.add(
      "positive(input)",
      [](const Tensor& input) {
        if (input.dtype() == bool_)
          fail("positive: not defined for bool tensors; convert with int()");
        return input;
      },
      kBoth, "The tensor itself.");
  table.alias("absolute", "abs");
  table.alias("arccos", "acos");
  table.alias("arccosh", "acosh");
  table.alias("arcsin", "asin");
  table.alias("arcsinh", "asinh");
  table.alias("arctan", "atan");
  table.alias("arctanh", "atanh");
  table.alias("fix", "trunc");
  table.alias("negative", "neg");
}

}  // namespace rushlight
