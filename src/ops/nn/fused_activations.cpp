// The activations that have a formula of their own, and so take one pass forward and one back.
#include <rushlight/random.h>

#include "core/random_stream.h"
#include "ops/nn/common.h"

namespace rushlight::functional {
namespace {

using scalar::id;
using enum Promotion;

// A function of x, and perhaps of one setting.
struct Curve {
  const char* name;
  const char* node;
  const char* slope_node;
  FormulaId value;
  FormulaId slope;                                         // times a gradient
  Tensor (*bend)(const Tensor& x, const Scalar& setting);  // the second derivative
};

template <const Curve* kCurve>
Tensor sloped(const Operand& grad, const Operand& x, const Operand& setting) {
  static constexpr Pointwise op{
      kCurve->name,
      kCurve->slope,
      Common,
      kCurve->slope_node,
      {RUSHLIGHT_PARTIAL(kB, sloped<kCurve>(g, v.b, v.c)),
       RUSHLIGHT_PARTIAL(kA | kB, g * v.a * kCurve->bend(widened(v.b.tensor()), v.c.scalar()))}};
  return apply(op, {grad, x, setting});
}

template <const Curve* kCurve>
Tensor activate(const Tensor& input, Into into, const Scalar& setting = 0) {
  static constexpr Pointwise op{kCurve->name,
                                kCurve->value,
                                Common,
                                kCurve->node,
                                {RUSHLIGHT_PARTIAL(kA, sloped<kCurve>(g, v.a, v.b))}};
  check_floating(kCurve->name, input);
  return apply(op, {input, setting}, into);
}

Tensor sigmoid_slope(const Tensor& x) { return sigmoid(x) * sigmoid(-x); }

constexpr Curve kElu{"elu",
                     "EluBackward0",
                     "EluBackwardBackward0",
                     id<scalar::Elu>,
                     id<scalar::EluGrad>,
                     [](const Tensor& x, const Scalar& alpha) {
                       return where(x >= 0, 0, exp(clamp(x, {}, 0)) * alpha);
                     }};
constexpr Curve kSilu{
    "silu",
    "SiluBackward0",
    "SiluBackwardBackward0",
    id<scalar::Silu>,
    id<scalar::SiluGrad>,
    [](const Tensor& x, const Scalar&) { return sigmoid_slope(x) * (2 - x * tanh(x / 2)); }};
constexpr Curve kGelu{"gelu",
                      "GeluBackward0",
                      "GeluBackwardBackward0",
                      id<scalar::Gelu>,
                      id<scalar::GeluGrad>,
                      [](const Tensor& x, const Scalar&) {
                        const Tensor squared = square(x);
                        return exp(squared * -0.5) * (2 - squared) * scalar::kNormalPeak;
                      }};
constexpr Curve kTanhGelu{"gelu",
                          "GeluBackward0",
                          "GeluBackwardBackward0",
                          id<scalar::TanhGelu>,
                          id<scalar::TanhGeluGrad>,
                          [](const Tensor& x, const Scalar&) {
                            const Tensor cubic = square(x) * scalar::kGeluCubic;
                            const Tensor inner = x * (cubic + scalar::kGeluLinear);
                            const Tensor rise = 3 * cubic + scalar::kGeluLinear;
                            return sigmoid_slope(inner) *
                                   (2 * rise + 6 * cubic - x * tanh(inner / 2) * square(rise));
                          }};
constexpr Curve kHardswish{
    "hardswish",
    "HardswishBackward0",
    "HardswishBackwardBackward0",
    id<scalar::Hardswish>,
    id<scalar::HardswishGrad>,
    [](const Tensor& x, const Scalar&) { return (abs(x) < 3).to(x.dtype()) / 3; }};

// These two have no value here: their ops take two settings.
constexpr Curve kRelu6{"hardtanh",
                       "HardtanhBackward0",
                       "HardtanhBackwardBackward0",
                       {},
                       id<scalar::Relu6Grad>,
                       [](const Tensor& x, const Scalar&) { return zeros_like(x); }};
constexpr Curve kSoftplus{"softplus",
                          "SoftplusBackward0",
                          "SoftplusBackwardBackward0",
                          {},
                          id<scalar::SoftplusGrad>,
                          [](const Tensor& x, const Scalar& threshold) {
                            return where(x >= threshold, 0, sigmoid_slope(x));
                          }};

Tensor softplus_grad(const Tensor& g, const Values& v) {
  return sloped<&kSoftplus>(g, v.b.scalar().equals(1) ? v.x() : widened(v.x()) * v.b, v.c);
}
constexpr Pointwise kSoftplusOp{
    "softplus", id<scalar::Softplus>, Common, kSoftplus.node, {Partial{kA, softplus_grad}}};

Tensor hardtanh_grad(const Tensor& g, const Values& v) {
  if (v.b.scalar().equals(0) && v.c.scalar().equals(6)) return sloped<&kRelu6>(g, v.a, 0);
  return where((v.a <= v.b) | (v.a >= v.c), 0, g);
}

// `value` where x is positive, and value * slope elsewhere.
Tensor leak(const Pointwise& op, const Tensor& value, const Tensor& x, const Operand& slope,
            Into into = {}) {
  return apply(op, {value, x.requires_grad() ? x.detach() : x, slope}, into);
}

Tensor leak_grad(const Tensor& g, const Tensor& x, const Operand& slope);

constexpr Pointwise kLeak{"leaky_relu",
                          id<scalar::Leak>,
                          Common,
                          "LeakyReluBackward0",
                          {RUSHLIGHT_PARTIAL(kB | kC, leak_grad(g, v.b.tensor(), v.c)), Partial{},
                           RUSHLIGHT_PARTIAL(kA | kB, where(v.b > 0, 0, g* v.a))}};
// In place, a slope that keeps the sign spares a copy of the input.
constexpr Pointwise kLeakByResult{"leaky_relu",
                                  id<scalar::Leak>,
                                  Common,
                                  "LeakyReluBackward1",
                                  {RUSHLIGHT_PARTIAL(kResult, leak_grad(g, v.result, v.c))}};

Tensor leak_grad(const Tensor& g, const Tensor& x, const Operand& slope) {
  return leak(kLeak.recorded_as("LeakyReluBackwardBackward0"), g, x, slope);
}

}  // namespace

Tensor leaky_relu(const Tensor& input, double negative_slope, Into into) {
  check_floating("leaky_relu", input);
  return leak(into.in_place() && negative_slope >= 0 ? kLeakByResult : kLeak, input, input,
              negative_slope, into);
}

Tensor prelu(const Tensor& input, const Tensor& weight) {
  check_floating("prelu", input);
  check_same_dtype("prelu", input, weight, "the input and the weight");
  const int64_t channels = input.dim() > 1 ? input.shape()[1] : 1;
  if (weight.dim() > 1 || (weight.numel() != 1 && weight.numel() != channels))
    fail("prelu: the weight of shape ", weight.shape(), " must hold one slope, or one for each of ",
         channels, " channels");
  const Tensor slope =
      input.dim() > 0 ? spread_along(weight, 1, input.dim()) : reshape(weight, IntList());
  return leak(kLeak.recorded_as("PreluKernelBackward0"), input, input, slope);
}

Tensor rrelu(const Tensor& input, double lower, double upper, bool training, Into into) {
  if (!std::isfinite(lower) || !std::isfinite(upper) || lower > upper)
    fail("rrelu: the slopes need finite bounds, the lower first, not ", lower, " and ", upper);
  check_floating("rrelu", input);
  constexpr Pointwise op = kLeak.recorded_as("RreluWithNoiseBackward0");
  if (!training) return leak(op, input, input, (lower + upper) / 2, into);
  // Only the elements that leak draw a slope.
  const Tensor leaks = input <= 0;
  const DType precise = backend_of(input).random_stream().draws_for(input.dtype());
  const Tensor drawn =
      uniform_(empty({peek_or(sum(leaks), 0).integer()}, {precise, input.device()}), lower, upper);
  const Tensor slopes = masked_scatter(ones_like(input), leaks, drawn.to(input.dtype()));
  return leak(op, input, input, slopes, into);
}

Tensor elu(const Tensor& input, double alpha, Into into) {
  return activate<&kElu>(input, into, alpha);
}

Tensor gelu(const Tensor& input, std::string_view approximate) {
  if (approximate == "none") return activate<&kGelu>(input, {});
  if (approximate == "tanh") return activate<&kTanhGelu>(input, {});
  fail("gelu: approximate must be 'none' or 'tanh', not '", approximate, "'");
}

Tensor silu(const Tensor& input, Into into) {
  if (!input.is_complex()) return activate<&kSilu>(input, into);
  return compose("silu", input, into, [](const Operand& x) { return x * sigmoid(x.tensor()); });
}

Tensor hardswish(const Tensor& input, Into into) { return activate<&kHardswish>(input, into); }

Tensor softplus(const Tensor& input, double beta, double threshold) {
  check_floating("softplus", input);
  return apply(kSoftplusOp, {input, beta, threshold});
}

Tensor logsigmoid(const Tensor& input) {
  check_floating("logsigmoid", input);
  return apply(kSoftplusOp.recorded_as("LogSigmoidBackward0"), {input, -1, kInfinity});
}

Tensor hardtanh(const Tensor& input, const Scalar& min_val, const Scalar& max_val, Into into) {
  static constexpr Pointwise op{
      "hardtanh", id<scalar::Clamp>, Common, kRelu6.node, {Partial{kA, hardtanh_grad}}};
  if (input.dtype() == bool_) fail("hardtanh: bool inputs are not supported; call float() first");
  if (is_inexact(input.dtype())) return apply(op, {input, min_val, max_val}, into);
  const auto bound = [&](const Scalar& limit) {
    if (is_unsigned(input.dtype()) && limit.to<int64_t>() < 0)
      fail("hardtanh: ", input.dtype(), " cannot hold the negative limit ", limit);
    return limit.to<int64_t>();
  };
  return clamp(input, bound(min_val), bound(max_val), into);
}

void register_fused_activations(OpTable& table) {
  table.add(
      "_nn_relu(input, inplace=False)",
      [](const Tensor& input, Switch inplace) { return relu(input, target_if(inplace, input)); },
      kFunction, "Replaces negative elements by zero.");
  table.add(
      "_nn_relu6(input, inplace=False)",
      [](const Tensor& input, Switch inplace) {
        return hardtanh(input, 0, 6, target_if(inplace, input));
      },
      kFunction, "Limits the elements to [0, 6].");
  table.add(
      "_nn_leaky_relu(input, negative_slope=0.01, inplace=False)",
      [](const Tensor& input, double slope, Switch inplace) {
        return leaky_relu(input, slope, target_if(inplace, input));
      },
      kFunction, "x where it is positive, and negative_slope * x elsewhere.");
  table.add("_nn_leaky_relu(input, negative_slope=0.01)", leaky_relu, kInPlaceFunction,
            "leaky_relu.");
  table.add(
      "_nn_elu(input, alpha=1.0, inplace=False)",
      [](const Tensor& input, double alpha, Switch inplace) {
        return elu(input, alpha, target_if(inplace, input));
      },
      kFunction, "x where it is positive, and alpha * (exp(x) - 1) elsewhere.");
  table.add("_nn_elu(input, alpha=1.0)", elu, kInPlaceFunction, "elu.");
  table.add(
      "_nn_silu(input, inplace=False)",
      [](const Tensor& input, Switch inplace) { return silu(input, target_if(inplace, input)); },
      kFunction, "x * sigmoid(x).");
  table.add(
      "_nn_hardswish(input, inplace=False)",
      [](const Tensor& input, Switch inplace) {
        return hardswish(input, target_if(inplace, input));
      },
      kFunction, "x * hardsigmoid(x).");
  table.add("prelu(input, weight)", prelu, kBoth | kLower,
            "A leaky_relu with a slope for each channel.");
  table.add("rrelu(input, lower=0.125, upper=0.3333333333333333, training=False)", rrelu,
            kFunction | kInPlaceFunction, "A leaky_relu with random slopes, or with their mean.");
  table.add("_nn_gelu(input, approximate='none')", gelu, kFunction,
            "x times the normal distribution function of x.");
  table.add("_nn_softplus(input, beta=1.0, threshold=20.0)", softplus, kFactory | kFloatOnGpu,
            "log(1 + exp(beta * x)) / beta.");
  table.add("_nn_logsigmoid(input)", logsigmoid, kFactory, "log(sigmoid(x)), without underflow.");
  table.add("_nn_hardtanh(input, min_val=-1.0, max_val=1.0)", hardtanh,
            kFunction | kInPlaceFunction, "Limits x to a range.");
}

}  // namespace rushlight::functional
