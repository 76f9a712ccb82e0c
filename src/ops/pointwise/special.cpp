// Special functions.
#include <rushlight/special.h>

#include <cmath>
#include <numbers>

#include "core/host.h"
#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"
#include "ops/support/checks.h"
#include "ops/table.h"

namespace rushlight {

using scalar::id;
using enum Promotion;

namespace {

constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;
constexpr double kRootHalf = 1 / std::numbers::sqrt2;
constexpr double kRootTwoPi = std::numbers::sqrt2 / std::numbers::inv_sqrtpi;

// Finishes a composition that `widened` began.
Tensor like_input(const Tensor& result, const Tensor& input) {
  return result.to(inexact_dtype(input.dtype()));
}

Tensor trigamma(const Tensor& input) {
  static constexpr Pointwise op{"polygamma",
                                id<scalar::Trigamma>,
                                ToFloat,
                                "PolygammaBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g * polygamma(2, v.x()))}};
  return apply(op, {input});
}

// i1(x) / x, or its scaled form, which is 1/2 at zero.
Tensor over_x(const Tensor& bessel, const Tensor& x) {
  const Tensor is_zero = x == 0;
  return where(is_zero, 0.5, bessel / where(is_zero, 1, x));
}

// x * log(y), or x * log1p(y) if kShift is 1.
template <int kShift>
Tensor times_log(const char* name, const char* node, const Operand& x, const Operand& y,
                 Into into) {
  static constexpr auto kLog = [](const Tensor& values) {
    return kShift == 1 ? log1p(values) : log(values);
  };
  const Pointwise op{
      name,
      kShift == 1 ? id<scalar::Xlog1py> : id<scalar::Xlogy>,
      ToFloat,
      node,
      {RUSHLIGHT_PARTIAL(
           kA | kB, g * kLog(where((v.a == 0) & (v.b <= -kShift), 1 - kShift, like_grad(v.b, g)))),
       RUSHLIGHT_PARTIAL(
           kA | kB,
           g * v.a / where((v.a == 0) & (v.b == -kShift), 1, like_grad(v.b, g) + kShift))}};
  return apply(op, {x, y}, into);
}

}  // namespace

Tensor erf(const Tensor& input, Into into) {
  static constexpr Pointwise op{"erf",
                                id<scalar::Erf>,
                                ToFloat,
                                "ErfBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g * (kErfSlope * exp(-square(v.x()))))}};
  return apply(op, {input}, into);
}

Tensor erfc(const Tensor& input, Into into) {
  static constexpr Pointwise op{"erfc",
                                id<scalar::Erfc>,
                                ToFloat,
                                "ErfcBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g * (-kErfSlope * exp(-square(v.x()))))}};
  return apply(op, {input}, into);
}

Tensor erfinv(const Tensor& input, Into into) {
  static constexpr Pointwise op{
      "erfinv",
      id<scalar::Erfinv>,
      ToFloat,
      "ErfinvBackward0",
      {RUSHLIGHT_PARTIAL(kResult, g * (exp(square(v.result)) / kErfSlope))}};
  return apply(op, {input}, into);
}

Tensor lgamma(const Tensor& input, Into into) {
  static constexpr Pointwise op{"lgamma",
                                id<scalar::Lgamma>,
                                ToFloat,
                                "LgammaBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g * digamma(v.x()))}};
  return apply(op, {input}, into);
}

Tensor digamma(const Tensor& input, Into into) {
  static constexpr Pointwise op{"digamma",
                                id<scalar::Digamma>,
                                ToFloat,
                                "DigammaBackward0",
                                {RUSHLIGHT_PARTIAL(kA, g * trigamma(v.x()))}};
  return apply(op, {input}, into);
}

Tensor i0(const Tensor& input, Into into) {
  static constexpr Pointwise op{"i0",
                                id<scalar::Bessel<0, false>>,
                                ToFloat,
                                "I0Backward0",
                                {RUSHLIGHT_PARTIAL(kA, g * special::i1(v.x()))}};
  return apply(op, {input}, into);
}

Tensor xlogy(const Operand& input, const Operand& other, Into into) {
  return times_log<0>("xlogy", "XlogyBackward0", input, other, into);
}

Tensor logit(const Tensor& input, std::optional<double> eps) {
  check_real("logit", input);
  const bool limits = eps && *eps >= 0;
  const double low = limits ? *eps : 0;
  const auto values = [=](const Tensor& part) {
    Tensor x = widened(part);
    if (limits) x = where(x < low, low, where(x > 1 - low, 1 - low, x));
    return like_input(log(x / (1 - x)), part);
  };
  Tensor result = Blocks(input).map(values, input.detach());
  if (!should_record(input)) return result;
  const auto derivative = [=](const Tensor& g, const Tensor& part) {
    const Tensor x = widened(part);
    const Tensor outside = (x < low) | (x > 1 - low);
    return where(outside, limits ? 0 : NAN, g / where(outside, 1, x * (1 - x)));
  };
  Ref<Node> node = make_node("LogitBackward0", edges_of(input), [derivative](Backward& pass) {
    pass.give(0, Blocks(pass.grad()).map(derivative, pass.grad(), pass.saved(0)));
  });
  node->save(input);
  attach(result, std::move(node));
  return result;
}

Tensor polygamma(int64_t n, const Tensor& input) {
  if (n < 0) fail("polygamma: does not support negative n, such as ", n);
  if (n < 2) return n == 0 ? digamma(input) : trigamma(input);
  check_real("polygamma", input);
  const double scale = std::tgamma(static_cast<double>(n) + 1) * (n % 2 == 0 ? -1 : 1);
  const auto derivative = [n, scale](const Tensor& x) {
    return like_input(special::zeta(n + 1, x.to(backend_of(x).at_best(float64))) * scale, x);
  };
  return Blocks(input).map_and_rerun("PolygammaBackward0", derivative, input);
}

Tensor mvlgamma(const Tensor& input, int64_t p) {
  if (p < 1) fail("mvlgamma: p has to be greater than or equal to 1, not ", p);
  const Tensor x = widened(input);
  const Tensor terms = lgamma(x.unsqueeze(-1) - arange(p, x.options()) / 2);
  const auto pairs = static_cast<double>(p) * static_cast<double>(p - 1) / 2;
  return like_input(sum(terms, -1) + (pairs * std::log(std::numbers::pi) / 2), input);
}

namespace special {

Tensor entr(const Tensor& input) {
  static constexpr Pointwise op{"entr",
                                id<scalar::Entr>,
                                ToFloat,
                                "SpecialEntrBackward0",
                                {RUSHLIGHT_PARTIAL(kA, -g * (1 + log(v.x())))}};
  return apply(op, {input});
}

Tensor erfcx(const Tensor& input) {
  static constexpr Pointwise op{
      "erfcx",
      id<scalar::Erfcx>,
      ToFloat,
      "SpecialErfcxBackward0",
      {RUSHLIGHT_PARTIAL(kA | kResult, g * (2 * v.a * v.result - kErfSlope))}};
  return apply(op, {input});
}

Tensor log_ndtr(const Tensor& input) {
  static constexpr Pointwise op{
      "log_ndtr",
      id<scalar::LogNdtr>,
      ToFloat,
      "SpecialLogNdtrBackward0",
      {RUSHLIGHT_PARTIAL(kA | kResult, g * exp(-(v.result + square(v.x()) / 2)) / kRootTwoPi)}};
  return apply(op, {input});
}

Tensor ndtri(const Tensor& input) {
  static constexpr Pointwise op{
      "ndtri",
      id<scalar::Ndtri>,
      ToFloat,
      "SpecialNdtriBackward0",
      {RUSHLIGHT_PARTIAL(kResult, g * kRootTwoPi * exp(square(v.result) / 2))}};
  return apply(op, {input});
}

Tensor i0e(const Tensor& input) {
  static constexpr Pointwise op{
      "i0e",
      id<scalar::Bessel<0, true>>,
      ToFloat,
      "SpecialI0EBackward0",
      {RUSHLIGHT_PARTIAL(kA | kResult, g * (i1e(v.x()) - sgn(v.x()) * v.result))}};
  return apply(op, {input});
}

Tensor i1(const Tensor& input) {
  static constexpr Pointwise op{
      "i1",
      id<scalar::Bessel<1, false>>,
      ToFloat,
      "SpecialI1Backward0",
      {RUSHLIGHT_PARTIAL(kA | kResult, g * (i0(v.x()) - over_x(v.result, v.x())))}};
  return apply(op, {input});
}

Tensor i1e(const Tensor& input) {
  static constexpr Pointwise op{
      "i1e",
      id<scalar::Bessel<1, true>>,
      ToFloat,
      "SpecialI1EBackward0",
      {RUSHLIGHT_PARTIAL(kA | kResult,
                         g * (i0e(v.x()) - sgn(v.x()) * v.result - over_x(v.result, v.x())))}};
  return apply(op, {input});
}

Tensor ndtr(const Tensor& input) {
  return like_input(erfc(widened(input) * -kRootHalf) / 2, input);
}

Tensor xlog1py(const Operand& input, const Operand& other) {
  return times_log<1>("xlog1py", "SpecialXlog1PyBackward0", input, other, {});
}

Tensor zeta(const Operand& input, const Operand& other) {
  static constexpr Partial kUnknown{
      kNothing, [](const Tensor&, const Values&) -> Tensor {
        fail<NotImplementedError>(
            "zeta: the derivative with respect to the exponent is not implemented; detach() it");
      }};
  static constexpr Pointwise op{
      "zeta",
      id<scalar::Zeta>,
      ToFloat,
      "SpecialZetaBackward0",
      {kUnknown, RUSHLIGHT_PARTIAL(kA | kB, -g * v.a * zeta(like_grad(v.a, g) + 1, v.b))}};
  return apply(op, {input, other});
}

}  // namespace special

namespace {

// The members of a family of orthogonal polynomials follow p[k + 1] = step(k, x, p[k], p[k - 1]).
using Step = Tensor (*)(double k, const Tensor& x, const Tensor& last, const Tensor& before);

Tensor chebyshev_step(double /*k*/, const Tensor& x, const Tensor& last, const Tensor& before) {
  return 2 * x * last - before;
}
Tensor hermite_step(double k, const Tensor& x, const Tensor& last, const Tensor& before) {
  return 2 * (x * last - k * before);
}
Tensor hermite_e_step(double k, const Tensor& x, const Tensor& last, const Tensor& before) {
  return x * last - k * before;
}
Tensor laguerre_step(double k, const Tensor& x, const Tensor& last, const Tensor& before) {
  return (((2 * k) + 1 - x) * last - k * before) / (k + 1);
}
Tensor legendre_step(double k, const Tensor& x, const Tensor& last, const Tensor& before) {
  return (((2 * k) + 1) * x * last - k * before) / (k + 1);
}

// The member of degree 1 is kSlope * x + kIntercept. A shifted family takes 2x - 1 for x.
template <Step kStep, int kSlope, int kIntercept, bool kShifted = false>
Tensor polynomial(const Operand& input, const Operand& n) {
  constexpr double kHighestDegree = 1e6;
  const Tensor model = input * n;
  check_real("polynomial", model);
  const Tensor one = ones_like(model, {backend_of(model).at_best(float64)});
  const Tensor x = kShifted ? one * input * 2 - 1 : one * input;
  const Tensor degree = trunc(one * n).detach();
  const double highest = model.numel() > 0 ? peek_most(degree, 1).real() : 0;
  if (!(highest <= kHighestDegree))
    fail<ValueError>("polynomial: the degree must be at most ", kHighestDegree, ", not ", highest);
  Tensor before = one;
  Tensor last = x * kSlope + kIntercept;
  Tensor result = where(degree == 0, one, 0);
  for (int64_t k = 1; k <= static_cast<int64_t>(highest); ++k) {
    poll_interrupt();
    result = where(degree == k, last, result);
    before = std::exchange(last, kStep(static_cast<double>(k), x, last, before));
  }
  return like_input(result, model);
}

void register_polynomials(OpTable& table) {
#define RUSHLIGHT_POLYNOMIAL(name, ...)                                          \
  table.add("special_" name "(x: Tensor, n)", polynomial<__VA_ARGS__>, kFactory, \
            "The polynomial of degree n, at x.");                                \
  table.add("special_" name "(x, n: Tensor)", polynomial<__VA_ARGS__>, kFactory, "")
  RUSHLIGHT_POLYNOMIAL("chebyshev_polynomial_t", chebyshev_step, 1, 0);
  RUSHLIGHT_POLYNOMIAL("chebyshev_polynomial_u", chebyshev_step, 2, 0);
  RUSHLIGHT_POLYNOMIAL("chebyshev_polynomial_v", chebyshev_step, 2, -1);
  RUSHLIGHT_POLYNOMIAL("chebyshev_polynomial_w", chebyshev_step, 2, 1);
  RUSHLIGHT_POLYNOMIAL("shifted_chebyshev_polynomial_t", chebyshev_step, 1, 0, true);
  RUSHLIGHT_POLYNOMIAL("shifted_chebyshev_polynomial_u", chebyshev_step, 2, 0, true);
  RUSHLIGHT_POLYNOMIAL("shifted_chebyshev_polynomial_v", chebyshev_step, 2, -1, true);
  RUSHLIGHT_POLYNOMIAL("shifted_chebyshev_polynomial_w", chebyshev_step, 2, 1, true);
  RUSHLIGHT_POLYNOMIAL("hermite_polynomial_h", hermite_step, 2, 0);
  RUSHLIGHT_POLYNOMIAL("hermite_polynomial_he", hermite_e_step, 1, 0);
  RUSHLIGHT_POLYNOMIAL("laguerre_polynomial_l", laguerre_step, -1, 1);
  RUSHLIGHT_POLYNOMIAL("legendre_polynomial_p", legendre_step, 1, 0);
#undef RUSHLIGHT_POLYNOMIAL
}

}  // namespace

void register_special(OpTable& table) {
  table.add("logit(input, eps=None)", logit, kPointwise | kInPlaceFunction,
            "log(x / (1 - x)), after limiting x to [eps, 1 - eps].");
  constexpr std::string_view kPolygammaDoc = "The nth derivative of digamma.";
  table.add("polygamma(n, input)", polygamma, kFactory, kPolygammaDoc);
  table.add(
      "polygamma(input, n)", [](const Tensor& input, int64_t n) { return polygamma(n, input); },
      kMethod | kInPlace, kPolygammaDoc);
  table.add("mvlgamma(input, p)", mvlgamma, kPointwise,
            "The logarithm of the multivariate gamma function of dimension p.");
  table.add("special_entr(input)", special::entr, kFactory, "-x log(x).");
  table.add("special_erfcx(input)", special::erfcx, kFactory, "exp(x^2) erfc(x).");
  table.add("special_ndtr(input)", special::ndtr, kFactory,
            "The standard normal distribution function.");
  table.add("special_log_ndtr(input)", special::log_ndtr, kFactory, "The logarithm of ndtr.");
  table.add("special_ndtri(input)", special::ndtri, kFactory, "The inverse of ndtr.");
  table.add("special_i0e(input)", special::i0e, kFactory, "i0(x) exp(-abs(x)).");
  table.add("special_i1(input)", special::i1, kFactory,
            "The modified Bessel function of the first kind, of order 1.");
  table.add("special_i1e(input)", special::i1e, kFactory, "i1(x) exp(-abs(x)).");
  table.add("special_xlog1py(input, other: Tensor)", special::xlog1py, kFactory, "");
  table.add("special_xlog1py(input: Tensor, other)", special::xlog1py, kFactory,
            "input * log1p(other), and 0 where input is 0.");
  table.add("special_zeta(input, other: Tensor)", special::zeta, kFactory, "");
  table.add("special_zeta(input: Tensor, other)", special::zeta, kFactory,
            "The sum of (k + other)^-input over k = 0, 1, ...");
  table.add(
      "special_spherical_bessel_j0(input)",
      [](const Tensor& input) {
        return like_input(sinc(widened(input) / std::numbers::pi), input);
      },
      kFactory, "sin(x) / x.");
  register_polynomials(table);
}

}  // namespace rushlight
