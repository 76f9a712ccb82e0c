#include "cpu/gamma.h"

#include <cmath>
#include <numbers>

#include "cpu/parallel.h"

namespace rushlight::cpu {
namespace {

constexpr int kMostTerms = 20'000;
constexpr double kTolerance = 2e-15;
constexpr double kTwoPi = 2 * std::numbers::pi;

// A number, and its derivative in the parameter.
struct Dual {
  Dual(double number, double derivative = 0) : value(number), slope(derivative) {}
  double value;
  double slope;
};

Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
Dual operator*(Dual a, Dual b) {
  return {a.value * b.value, (a.slope * b.value) + (a.value * b.slope)};
}
Dual operator/(Dual a, Dual b) {
  const double quotient = a.value / b.value;
  return {quotient, (a.slope - (quotient * b.slope)) / b.value};
}

// 1 / (first + a1 / (b1 + a2 / (b2 + ...))) by Lentz's method, where `term(n)` gives an and bn.
template <class Term>
Dual continued_fraction(Dual first, const Term& term) {
  Dual total = first;
  Dual upper = first;
  Dual lower = 0;
  for (int n = 1; n < kMostTerms; ++n) {
    const auto [a, b] = term(n);
    upper = b + (a / upper);
    lower = 1 / (b + (a * lower));
    const Dual factor = upper * lower;
    total = total * factor;
    if (!(std::abs(factor.value - 1) + std::abs(factor.slope) > kTolerance)) break;
  }
  return 1 / total;
}

// P(a, x) = x^a e^-x / Gamma(a + 1) times this series, which converges fast for x < a + 1.
Dual lower_series(Dual a, double x) {
  Dual term = 1;
  Dual total = 1;
  for (int n = 1; n < kMostTerms && term.value > 1e-17 * total.value; ++n) {
    term = term * x / (a + n);
    total = total + term;
  }
  return total;
}

// Q(a, x) = x^a e^-x / Gamma(a) times this fraction, which converges fast for the other x.
Dual upper_fraction(Dual a, double x) {
  return continued_fraction(x + 1 - a,
                            [&](int n) { return std::pair(n * (a - n), x + (2 * n) + 1 - a); });
}

// I(x; a, b) = x^a (1 - x)^b / (a B(a, b)) times this fraction, for x < (a + 1) / (a + b + 2).
Dual beta_fraction(Dual a, Dual b, double x) {
  return continued_fraction(1, [&](int n) {
    const int m = n / 2;
    if (n == 1) return std::pair((a + b) * -x / (a + 1), Dual(1));
    const Dual above = n % 2 == 0 ? m * (b - m) : (0 - a - m) * (a + b + m);
    return std::pair(above * x / ((a + (n - 1)) * (a + n)), Dual(1));
  });
}

// r - 1 - log(r) for r = x / a: how far x lies from the peak.
double deviance(double a, double x) {
  const double excess = (x - a) / a;
  return excess - (excess > -0.5 ? std::log1p(excess) : std::log(x / a));
}

// x^a e^-x / Gamma(a + 1). For a large a, Stirling's series cancels the large terms exactly.
double poisson_weight(double a, double x) {
  if (a < 30) return std::exp((a * std::log(x)) - x) / std::tgamma(a + 1);
  const double s = 1 / (a * a);
  const double stirling =
      ((1.0 / 12) - (s * ((1.0 / 360) - (s * ((1.0 / 1260) - (s / 1680)))))) / a;
  return std::exp((-a * deviance(a, x)) - stirling) / std::sqrt(kTwoPi * a);
}

// The first terms of Temme's expansion in 1 / a. `side` is 1 for Q, and -1 for P.
double tail_for_large_shape(double a, double x, double side) {
  const double eta = std::copysign(std::min(std::sqrt(2 * deviance(a, x)), 1.0), x - a);
  const double skew =
      (-1.0 / 3) + (eta * ((1.0 / 12) - (eta * ((2.0 / 135) - (eta / 864))))) - (1 / (540 * a));
  return (std::erfc(side * eta * std::sqrt(a / 2)) / 2) +
         (side * skew * std::exp(-a * eta * eta / 2) / std::sqrt(kTwoPi * a));
}

double gamma_tail(double a, double x, bool upper) {
  if (!(a >= 0 && x >= 0)) return NAN;
  if (a == 0 || x == 0 || std::isinf(a) || std::isinf(x))
    return a == x ? NAN : static_cast<double>((x < a) == upper);
  if (a > 1e5) return tail_for_large_shape(a, x, upper ? 1 : -1);
  const bool is_upper = x >= a + 1;
  const double tail =
      poisson_weight(a, x) * (is_upper ? a * upper_fraction(a, x).value : lower_series(a, x).value);
  return is_upper == upper ? tail : 1 - tail;
}

// `psi` is digamma(a + 1), which unlike digamma(a) has no pole to cancel.
double gamma_slope(double a, double x, double psi) {
  if (a > 1e3) {
    const double excess = (x - a) / a;
    return (excess == 0 ? 1 : x / a * std::log1p(excess) / excess) + (1 / (6 * a));
  }
  const double spread = std::log(x) - psi;
  if (x < a + 1) {
    const Dual series = lower_series({a, 1}, x);
    return -x / a * ((series.value * spread) + series.slope);
  }
  const Dual fraction = upper_fraction({a, 1}, x);
  return x * ((fraction.value * (spread + (1 / a))) + fraction.slope);
}

// `psi` is digamma(a + 1) - digamma(a + b).
double beta_slope(double a, double b, double x, double psi) {
  if (b <= 0) return 0;                    // the component is all there is
  if (std::min(a, b) > 1e8) return x / a;  // a draw is as good as the mean
  const double spread = std::log(x) - psi;
  if (x < (a + 1) / (a + b + 2)) {
    const Dual fraction = beta_fraction({a, 1}, b, x);
    return -x / a * ((fraction.value * spread) + fraction.slope);
  }
  const Dual fraction = beta_fraction(b, {a, 1}, 1 - x);
  return x / b * ((fraction.value * (spread + (1 / a))) + fraction.slope);
}

template <class Formula, class... Tensors>
void map_doubles(const Formula& formula, const Tensor& result, const Tensors&... inputs) {
  constexpr int64_t kWorkPerElement = 1000;
  [&](double* out, const auto*... in) {
    parallel_for(result.numel(), result.numel() * kWorkPerElement, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = formula(in[i]...);
    });
  }(result.data_ptr<double>(), inputs.template data_ptr<double>()...);
}

}  // namespace

GammaRoutines gamma_routines() {
  return {.tail =
              [](const Tensor& out, const Tensor& shapes, const Tensor& limits, bool upper) {
                map_doubles([upper](double a, double x) { return gamma_tail(a, x, upper); }, out,
                            shapes, limits);
              },
          .gamma_slope = [](const auto&... tensors) { map_doubles(gamma_slope, tensors...); },
          .beta_slope = [](const auto&... tensors) { map_doubles(beta_slope, tensors...); }};
}

}  // namespace rushlight::cpu
