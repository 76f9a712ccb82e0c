// Window functions and sample frequencies. They are worked out in float64, which only the CPU is
// sure to have, and rounded once.
#include <numbers>

#include "ops/fft/common.h"
#include "ops/table.h"

namespace rushlight {
namespace {

// A new vector whose elements are `formula` of their positions.
template <class Formula>
Tensor tabulate(const char* op, int64_t length, const TensorOptions& options,
                const Formula& formula) {
  if (length < 0) fail(op, " requires a non-negative length, not ", length);
  if (options.dtype && !is_inexact(*options.dtype))
    fail(op, " requires a floating point or complex dtype, not ", *options.dtype);
  const Tensor result = allocate_new(op, length, options, get_default_dtype());
  result.copy_(formula(arange(length, {float64, kCpu})).to(result.dtype()));
  return finish_new(result, options);
}

// `shape` takes positions that run from 0 to 1 across the symmetric window.
template <class Shape>
Tensor window(const char* op, int64_t length, bool periodic, const TensorOptions& options,
              const Shape& shape) {
  return tabulate(op, length, options, [&](const Tensor& k) {
    return length == 1 ? ones_like(k) : shape(k / (periodic ? length : length - 1));
  });
}

Tensor cosine(const Tensor& turns) { return cos(turns * (2 * std::numbers::pi)); }

}  // namespace

Tensor fft::fftfreq(int64_t n, double d, const TensorOptions& options) {
  return tabulate("fft.fftfreq", n, options, [=](const Tensor& k) {
    return where(k * 2 < n, k, k - n) / (static_cast<double>(n) * d);
  });
}

Tensor fft::rfftfreq(int64_t n, double d, const TensorOptions& options) {
  return tabulate("fft.rfftfreq", n < 0 ? n : (n / 2) + 1, options,
                  [=](const Tensor& k) { return k / (static_cast<double>(n) * d); });
}

Tensor bartlett_window(int64_t length, bool periodic, const TensorOptions& options) {
  return window("bartlett_window", length, periodic, options,
                [](const Tensor& x) { return 2 * minimum(x, 1 - x); });
}

Tensor blackman_window(int64_t length, bool periodic, const TensorOptions& options) {
  return window("blackman_window", length, periodic, options,
                [](const Tensor& x) { return 0.42 - (0.5 * cosine(x)) + (0.08 * cosine(2 * x)); });
}

Tensor hann_window(int64_t length, bool periodic, const TensorOptions& options) {
  return window("hann_window", length, periodic, options,
                [](const Tensor& x) { return 0.5 - (0.5 * cosine(x)); });
}

Tensor hamming_window(int64_t length, bool periodic, double alpha, double beta,
                      const TensorOptions& options) {
  return window("hamming_window", length, periodic, options,
                [=](const Tensor& x) { return alpha - (beta * cosine(x)); });
}

Tensor kaiser_window(int64_t length, bool periodic, double beta, const TensorOptions& options) {
  return window("kaiser_window", length, periodic, options, [=](const Tensor& x) {
    return i0(2 * beta * sqrt(x * (1 - x))) / i0(full({}, beta, x.options()));
  });
}

void register_windows(OpTable& table) {
  table.add("fft_fftfreq(n, d=1.0, *, **options)", fft::fftfreq, kFactory,
            "The frequency of each term of fft, for n samples that are d apart.");
  table.add("fft_rfftfreq(n, d=1.0, *, **options)", fft::rfftfreq, kFactory,
            "The frequency of each term of rfft, for n samples that are d apart.");
  table.add("bartlett_window(window_length, periodic=True, *, **options)", bartlett_window,
            kFunction, "A triangular window.");
  table.add("blackman_window(window_length, periodic=True, *, **options)", blackman_window,
            kFunction, "The window 0.42 - 0.5 cos(t) + 0.08 cos(2 t), over one period.");
  table.add("hann_window(window_length, periodic=True, *, **options)", hann_window, kFunction,
            "The window 0.5 - 0.5 cos(t), over one period.");
  table.add("hamming_window(window_length, periodic=True, alpha=0.54, beta=0.46, *, **options)",
            hamming_window, kFunction, "The window alpha - beta cos(t), over one period.");
  table.add("kaiser_window(window_length, periodic=True, beta=12.0, *, **options)", kaiser_window,
            kFunction, "The window i0(beta sqrt(1 - t^2)) / i0(beta), for t from -1 to 1.");
}

}  // namespace rushlight
