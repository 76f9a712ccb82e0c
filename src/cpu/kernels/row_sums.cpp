// Weighted sums of rows, and distances.
#include "cpu/fused/row_loops.h"
#include "cpu/kernels/rows.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

// Calls `body.operator()<vectors>(first, last)` on runs of vectors that cover `length` elements,
// where `last` of them are in a run's last vector. Each run costs a pass over the terms.
template <class T, class Body>
RUSHLIGHT_INLINE void for_each_run(int64_t length, const Body& body) {
  constexpr int64_t kLanes = Vec<T>::size;
  int64_t at = 0;
  for (; at + (8 * kLanes) <= length; at += 8 * kLanes) body.template operator()<8>(at, kLanes);
  for (; at < length; at += 4 * kLanes) {
    const int64_t left = length - at;
    if (left <= kLanes) {
      body.template operator()<1>(at, left);
    } else if (left <= 2 * kLanes) {
      body.template operator()<2>(at, left - kLanes);
    } else if (left <= 3 * kLanes) {
      body.template operator()<3>(at, left - (2 * kLanes));
    } else {
      body.template operator()<4>(at, left - (3 * kLanes));
    }
  }
}

// How many elements the vector at `index` in such a run has.
template <class T, int64_t kVectors>
RUSHLIGHT_INLINE int64_t filled(int64_t index, int64_t last) {
  return index + 1 < kVectors ? int64_t{Vec<T>::size} : last;
}

template <class T>
RUSHLIGHT_INLINE void mix_row(T* out, const T* input, const MixJob& job, int64_t row,
                              int64_t inner) {
  const auto* weights = static_cast<const T*>(job.weights);
  const int64_t begin = job.starts[row];
  const int64_t end = job.starts[row + 1];
  for_each_run<T>(inner, [&]<int64_t kVectors>(int64_t at, int64_t last) RUSHLIGHT_INLINE_LAMBDA {
    Vec<T> sums[kVectors];
    for (Vec<T>& sum : sums) sum = T(0);
    for (int64_t entry = begin; entry < end; ++entry) {
      const T weight = weights != nullptr ? weights[entry] : T(1);
      if (weight == 0) continue;
      const T* from = input + (job.places[entry] * inner) + at;
#pragma GCC unroll 8
      for (int64_t j = 0; j < kVectors; ++j)
        sums[j] = multiply_add(
            weight, load_some(from + (j * Vec<T>::size), filled<T, kVectors>(j, last)), sums[j]);
    }
#pragma GCC unroll 8
    for (int64_t j = 0; j < kVectors; ++j)
      store_some(out + at + (j * Vec<T>::size), filled<T, kVectors>(j, last), sums[j]);
  });
}

// Rows are short and uneven, so a loop over each would mostly mispredict its end. The terms are
// gathered without regard to rows, and each row is then summed a vector at a time.
template <class T>
void mix_vector(const MixJob& job, int64_t begin, int64_t end) {
  constexpr int64_t kLanes = Vec<T>::size;
  constexpr int64_t kTermsAtOnce = 1024;
  const auto* input = static_cast<const T*>(job.input);
  const auto* weights = static_cast<const T*>(job.weights);
  T gathered[kTermsAtOnce];
  int64_t first = 0;
  int64_t count = 0;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t last = job.starts[row + 1];
    Vec<T> total = T(0);
    for (int64_t entry = job.starts[row]; entry < last; entry += kLanes) {
      if (std::min(entry + kLanes, last) > first + count) {
        first = entry;
        count = std::min(kTermsAtOnce, job.starts[end] - first);
#pragma GCC unroll 8
        for (int64_t i = 0; i < count; ++i) gathered[i] = input[job.places[first + i]];
      }
      const Vec<T> weight = load_some(weights + entry, last - entry);
      const Vec<T> value = load_some(gathered + (entry - first), last - entry);
      total = multiply_add(weight, select(weight == Vec<T>(T(0)), Vec<T>(T(0)), value), total);
    }
    static_cast<T*>(job.out)[row] = sum_of_lanes(total);
  }
}

template <class T>
void mix(const MixJob& given, int64_t begin, int64_t end) {
  const MixJob job = given;
  if (job.is_of_vector) return mix_vector<T>(job, begin, end);
  const T* input =
      static_cast<const T*>(job.input) + (begin / job.outputs * job.inputs * job.inner);
  for (int64_t index = begin, row = begin % job.outputs; index < end; ++index) {
    mix_row(static_cast<T*>(job.out) + (index * job.inner), input, job, row, job.inner);
    if (++row < job.outputs) continue;
    row = 0;
    input += job.inputs * job.inner;
  }
}

template <class T>
void mix_abreast(const MixJob& given, int64_t begin, int64_t end, void* room) {
  constexpr int64_t kLanes = Vec<T>::size;
  const MixJob job = given;
  T* source = static_cast<T*>(room);
  T* result = source + (job.inputs * kLanes);
  for (; begin + kLanes <= end; begin += kLanes) {
    transpose_into(source, kLanes, static_cast<const T*>(job.input) + (begin * job.inputs),
                   job.inputs, kLanes, job.inputs);
    for (int64_t row = 0; row < job.outputs; ++row)
      mix_row(result + (row * kLanes), source, job, row, kLanes);
    transpose_into(static_cast<T*>(job.out) + (begin * job.outputs), job.outputs, result, kLanes,
                   job.outputs, kLanes);
  }
  mix<T>(job, begin * job.outputs, end * job.outputs);
}

template <class T>
void sample(const MixJob& given, const void* left_rows, int64_t begin, int64_t end) {
  const MixJob job = given;
  auto* out = static_cast<T*>(job.out);
  for (int64_t entry = job.starts[begin]; entry < job.starts[end]; ++entry) out[entry] = 0;
  for (int64_t row = begin; row < end; ++row) {
    const T* own = static_cast<const T*>(left_rows) + (row * job.inner);
    const int64_t stop = job.starts[row + 1];
    for_each_run<T>(
        job.inner, [&]<int64_t kVectors>(int64_t at, int64_t last) RUSHLIGHT_INLINE_LAMBDA {
          const auto load = [&](const T* from, int64_t j) RUSHLIGHT_INLINE_LAMBDA {
            return load_some(from + at + (j * Vec<T>::size), filled<T, kVectors>(j, last));
          };
          Vec<T> factors[kVectors];
#pragma GCC unroll 8
          for (int64_t j = 0; j < kVectors; ++j) factors[j] = load(own, j);
          for (int64_t entry = job.starts[row]; entry < stop; ++entry) {
            const T* other = static_cast<const T*>(job.input) + (job.places[entry] * job.inner);
            Vec<T> total = T(0);
#pragma GCC unroll 8
            for (int64_t j = 0; j < kVectors; ++j)
              total = multiply_add(factors[j], load(other, j), total);
            out[entry] += sum_of_lanes(total);
          }
        });
  }
}

template <Metric kMetric>
void measure(double* out, const double* point, const double* others, int64_t coordinates,
             int64_t count, int64_t stride) {
  using V = Vec<double>;
  for_each_run<double>(
      count, [&]<int64_t kVectors>(int64_t at, int64_t last) RUSHLIGHT_INLINE_LAMBDA {
        V totals[kVectors];
        for (V& total : totals) total = 0.0;
        for (int64_t i = 0; i < coordinates; ++i) {
#pragma GCC unroll 8
          for (int64_t j = 0; j < kVectors; ++j) {
            const V gap = point[i] - load_some(others + (i * stride) + at + (j * V::size),
                                               filled<double, kVectors>(j, last));
            if (kMetric == Metric::Manhattan) totals[j] = totals[j] + abs(gap);
            if (kMetric == Metric::Euclidean) totals[j] = multiply_add(gap, gap, totals[j]);
            if (kMetric == Metric::Chebyshev)
              totals[j] = scalar::Maximum::apply(totals[j], abs(gap));
          }
        }
#pragma GCC unroll 8
        for (int64_t j = 0; j < kVectors; ++j)
          store_some(out + at + (j * V::size), filled<double, kVectors>(j, last),
                     kMetric == Metric::Euclidean ? sqrt(totals[j]) : totals[j]);
      });
}

}  // namespace

void install(RowLoops& table) {
  table.mix[float32] = mix<float>;
  table.mix[float64] = mix<double>;
  table.sample[float32] = sample<float>;
  table.sample[float64] = sample<double>;
  table.mix_abreast[float32] = mix_abreast<float>;
  table.mix_abreast[float64] = mix_abreast<double>;
  table.measure[0] = measure<Metric::Manhattan>;
  table.measure[1] = measure<Metric::Euclidean>;
  table.measure[2] = measure<Metric::Chebyshev>;
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
