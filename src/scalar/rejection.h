// Samplers that loop until they accept a value. They are written once, in the C that C++ and the
// GPU's language have in common: the CPU compiles them, and a kernel includes their text.
#pragma once

#include <cmath>
#include <string_view>

namespace rushlight::scalar::rejection {

using T = double;
using std::ceil, std::exp, std::fabs, std::floor, std::isinf, std::isnan, std::lgamma, std::log,
    std::log1p, std::pow, std::sqrt;

/// Each backend defines these. A unit is uniform on [0, 1).
struct Draws;
T next_unit(Draws* draws);
T next_normal(Draws* draws);

#define FUNCTION inline
#define REAL(x) x
#define NOT_A_NUMBER NAN
#define RUSHLIGHT_CODE_AND_TEXT(...) \
  __VA_ARGS__                        \
  inline constexpr std::string_view kSource = #__VA_ARGS__;

// clang-format off
RUSHLIGHT_CODE_AND_TEXT(

// Hörmann's transformed rejection with a squeeze (PTRS), which needs a rate of 10 or more.
FUNCTION T large_poisson(Draws* draws, T rate) {
  const T b = REAL(0.931) + (REAL(2.53) * sqrt(rate));
  const T a = (REAL(0.02483) * b) - REAL(0.059);
  const T height = REAL(1.1239) + (REAL(1.1328) / (b - REAL(3.4)));
  const T squeeze = REAL(0.9277) - (REAL(3.6224) / (b - 2));
  for (;;) {
    const T u = next_unit(draws) - REAL(0.5);
    const T v = next_unit(draws);
    const T margin = REAL(0.5) - fabs(u);
    const T k = floor((((2 * a / margin) + b) * u) + rate + REAL(0.43));
    if (margin >= REAL(0.07) && v <= squeeze) return k;
    const bool hopeless = k < 0 || (margin < REAL(0.013) && v > margin);
    const T hat = height / ((a / (margin * margin)) + b);
    if (!hopeless && log(v * hat) <= (k * log(rate)) - rate - lgamma(k + 1)) return k;
  }
}

FUNCTION T draw_poisson(Draws* draws, T rate) {
  if (rate == 0 || isinf(rate)) return rate;
  if (rate >= 10) return large_poisson(draws, rate);
  const T threshold = exp(-rate);
  T arrivals = 0;
  T product = next_unit(draws);
  for (; product > threshold; arrivals += 1) product *= next_unit(draws);
  return arrivals;
}

// Marsaglia and Tsang's method, which needs a shape of 1 or more.
FUNCTION T large_gamma(Draws* draws, T shape) {
  const T d = shape - (1.0F / 3);  // a float, as in PyTorch
  for (;;) {
    const T x = next_normal(draws);
    const T root = 1 + (x / sqrt(9 * d));
    if (root <= 0) continue;
    const T cube = root * root * root;
    const T u = 1 - next_unit(draws);
    if (u < 1 - (REAL(0.0331) * x * x * x * x) ||
        log(u) < (x * x / 2) + (d * (1 - cube + log(cube)))) return d * cube;
  }
}

// A shape below 1 is raised by 1, and the value scaled back.
FUNCTION T draw_gamma(Draws* draws, T shape, bool as_logarithm) {
  if (isnan(shape) || shape < 0) return NOT_A_NUMBER;
  if (shape == 0 || isinf(shape)) return as_logarithm ? log(shape) : shape;
  const T unit = shape < 1 ? 1 - next_unit(draws) : 1;
  const T value = large_gamma(draws, shape < 1 ? shape + 1 : shape);
  if (as_logarithm) return log(value) + (log(unit) / shape);
  return shape < 1 ? pow(unit, 1 / shape) * value : value;
}

// The logarithm of the chance of k successes in n trials, less what does not depend on k.
FUNCTION T binomial_weight(T k, T n, T p) {
  return (k * log(p / (1 - p))) - lgamma(k + 1) - lgamma(n - k + 1);
}

// Hörmann's BTRS, which needs a mean of 10 or more and a chance of at most a half.
FUNCTION T large_binomial(Draws* draws, T n, T p) {
  const T deviation = sqrt(n * p * (1 - p));
  const T b = REAL(1.15) + (REAL(2.53) * deviation);
  const T a = (REAL(0.0248) * b) + (REAL(0.01) * p) - REAL(0.0873);
  const T height = (REAL(2.83) + (REAL(5.1) / b)) * deviation;
  const T squeeze = REAL(0.92) - (REAL(4.2) / b);
  for (;;) {
    const T u = next_unit(draws) - REAL(0.5);
    const T v = next_unit(draws);
    const T margin = REAL(0.5) - fabs(u);
    const T k = floor((((2 * a / margin) + b) * u) + (n * p) + REAL(0.5));
    if (k < 0 || k > n) continue;
    if (margin >= REAL(0.07) && v <= squeeze) return k;
    const T hat = height / ((a / (margin * margin)) + b);
    if (log(v * hat) <= binomial_weight(k, n, p) - binomial_weight(floor((n + 1) * p), n, p))
      return k;
  }
}

// Skips from each success to the next, until the trials run out.
FUNCTION T small_binomial(Draws* draws, T n, T p) {
  T successes = -1;
  T trials = 0;
  for (; trials <= n; successes += 1) trials += ceil(log(next_unit(draws)) / log1p(-p));
  return successes;
}

FUNCTION T draw_binomial(Draws* draws, T n, T p) {
  if (n <= 0 || p <= 0) return 0;
  if (isnan(n) || isnan(p)) return NOT_A_NUMBER;
  if (p >= 1 || isinf(n)) return n;
  const T rarer = p <= REAL(0.5) ? p : 1 - p;
  const T count = n * rarer >= 10 ? large_binomial(draws, n, rarer) : small_binomial(draws, n, rarer);
  return p <= REAL(0.5) ? count : n - count;
}

// `law` is the number of a Law.
FUNCTION T draw_from(int law, Draws* draws, T first, T second) {
  if (law == 0) return draw_poisson(draws, first);
  return law < 3 ? draw_gamma(draws, first, law == 2) : draw_binomial(draws, first, second);
}

)
// clang-format on

#undef RUSHLIGHT_CODE_AND_TEXT
#undef NOT_A_NUMBER
#undef REAL
#undef FUNCTION

}  // namespace rushlight::scalar::rejection
