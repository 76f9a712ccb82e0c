// Softmax, a row at a time, while the row is in the cache.
#include "cpu/fused/softmax_loops.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/vec_math.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

// The peak is taken to be `least` or more.
template <class T>
RUSHLIGHT_INLINE Exponentials forward_row(T* out, const T* in, int64_t length, bool logarithm,
                                          T least = -HUGE_VAL) {
  using V = Vec<T>;
  constexpr T kNothing = -HUGE_VAL;  // changes no maximum, and no sum of exponentials
  V peaks = least;
  for_each_vector<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    peaks = xsimd::max(peaks.lanes, load_padded(in + i, left, kNothing).lanes);
  });
  const T peak = xsimd::reduce_max(peaks.lanes);
  const double total = sum_along<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    const V term = exp(load_padded(in + i, left, kNothing) - peak);
    if (!logarithm) store_some(out + i, left, term);
    return term;
  });
  const double inverse = total == 0 ? 0 : 1 / total;
  const V factor = static_cast<T>(logarithm ? __builtin_log(total) : inverse);
  for_each_vector<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    const V value = load_some((logarithm ? in : out) + i, left);
    store_some(out + i, left, logarithm ? (value - peak) - factor : value * factor);
  });
  return {peak, total};
}

template <class T>
Exponentials weigh(void* row, int64_t length) {
  return forward_row(static_cast<T*>(row), static_cast<T*>(row), length, false,
                     std::numeric_limits<T>::lowest());
}

template <class T>
RUSHLIGHT_INLINE void backward_row(T* out, const T* grad, const T* result, int64_t length,
                                   bool logarithm) {
  using V = Vec<T>;
  const V total =
      static_cast<T>(sum_along<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
        const V g = load_some(grad + i, left);
        return logarithm ? g : g * load_some(result + i, left);
      }));
  // A row that was all -inf is NaN, which must not reach the input if nothing used the row.
  if (__builtin_isnan(result[0])) {
    bool is_used = false;
    for (int64_t i = 0; i < length; ++i) is_used |= grad[i] != 0;
    for (int64_t i = 0; i < length; ++i) out[i] = is_used ? result[0] : 0;
    return;
  }
  for_each_vector<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    const V g = load_some(grad + i, left);
    const V y = load_some(result + i, left);
    store_some(out + i, left, logarithm ? g - (exp(y) * total) : y * (g - total));
  });
}

template <class T>
void forward(void* out, const void* input, int64_t rows, int64_t length, bool logarithm) {
  for (int64_t start = 0; start < rows * length; start += length)
    forward_row(static_cast<T*>(out) + start, static_cast<const T*>(input) + start, length,
                logarithm);
}

template <class T>
void backward(void* out, const void* grad, const void* result, int64_t rows, int64_t length,
              bool logarithm) {
  for (int64_t start = 0; start < rows * length; start += length)
    backward_row(static_cast<T*>(out) + start, static_cast<const T*>(grad) + start,
                 static_cast<const T*>(result) + start, length, logarithm);
}

}  // namespace

void install(SoftmaxLoops& table) {
  table.forward[float32] = forward<float>;
  table.forward[float64] = forward<double>;
  table.weigh[float32] = weigh<float>;
  table.weigh[float64] = weigh<double>;
  table.backward[float32] = backward<float>;
  table.backward[float64] = backward<double>;
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
