#include "cpu/bessel.h"

#include <cmath>
#include <complex>
#include <numbers>

namespace rushlight::cpu {
namespace {

// exp(x) K(x) is the integral of exp(x - x cosh t) cosh(order t) over t > 0. It falls off so fast
// that the trapezoid rule is exact, with steps that shrink as its peak narrows.
double scaled_bessel_k(double order, double x) {
  if (!(x > 0)) return x == 0 ? HUGE_VAL : NAN;
  if (std::isinf(x)) return 0;
  const double step = std::min(0.2, 0.5 / std::sqrt(x));
  double total = 0.5;
  for (int i = 1;; ++i) {
    const double t = i * step;
    const double half = std::sinh(t / 2);
    const double fall = 2 * (x * half) * half;
    total += std::exp((order * t) - fall) * (1 + std::exp(-2 * order * t)) / 2;
    if (fall > 50) return total * step;
  }
}

// Ai(z) = exp(-2/3 z^1.5) / pi times the integral of exp(-sqrt(z) t^2) cos(t^3 / 3) over t > 0.
std::complex<double> airy_by_integral(std::complex<double> z) {
  const std::complex<double> root = std::sqrt(z);
  const double step = 0.08 / std::sqrt(root.real());
  std::complex<double> total = 0.5;
  for (int i = 1; i <= 80; ++i) {
    const double t = i * step;
    total += std::exp(-root * t * t) * std::cos(t * t * t / 3);
  }
  return std::exp(-2.0 / 3 * z * root) * total * step / std::numbers::pi;
}

double airy_ai(double x) {
  if (!std::isfinite(x)) return NAN;
  if (x > 2) return airy_by_integral(x).real();
  if (x < -4) {  // from the values a sixth of a turn to either side of the positive axis
    const std::complex<double> turn = std::polar(1.0, std::numbers::pi / 3);
    return 2 * (turn * airy_by_integral(-x * turn)).real();
  }
  // The two series that solve y'' = x y start from Ai(0) and Ai'(0).
  double even = 1 / (std::cbrt(9.0) * std::tgamma(2.0 / 3));
  double odd = -x / (std::cbrt(3.0) * std::tgamma(1.0 / 3));
  double total = 0;
  for (int power = 3; power < 75; power += 3) {
    total += even + odd;
    even *= x * x * x / (power * (power - 1));
    odd *= x * x * x / (power * (power + 1));
  }
  return total;
}

double bessel_at(Bessel function, double x) {
  switch (function) {
    case Bessel::J0: return ::j0(x);
    case Bessel::J1: return ::j1(x);
    case Bessel::Y0: return ::y0(x);
    case Bessel::Y1: return ::y1(x);
    case Bessel::ScaledK0: return scaled_bessel_k(0, x);
    case Bessel::ScaledK1: return scaled_bessel_k(1, x);
    default: return airy_ai(x);
  }
}

}  // namespace

void bessel(Bessel function, const Tensor& out, const Tensor& x) {
  auto* results = out.data_ptr<double>();
  const auto* points = x.data_ptr<double>();
  for (int64_t i = 0; i < x.numel(); ++i) results[i] = bessel_at(function, points[i]);
}

}  // namespace rushlight::cpu
