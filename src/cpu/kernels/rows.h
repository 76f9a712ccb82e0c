// Walking a row whose length need not be a whole number of vectors.
#pragma once

#include "cpu/kernels/vec.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

/// The lanes past the `left` elements that remain are zero.
template <std::floating_point T>
RUSHLIGHT_INLINE Vec<T> load_some(const T* data, int64_t left) {
  return left >= Vec<T>::size ? Vec<T>::load(data) : Vec<T>::load(data, left);
}

/// Likewise, but they hold `padding`.
template <class T>
RUSHLIGHT_INLINE Vec<T> load_padded(const T* data, int64_t left, T padding) {
  if (left >= Vec<T>::size) return Vec<T>::load(data);
  static constexpr T kLanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return select(Vec<T>::load(kLanes) < static_cast<T>(left), Vec<T>::load(data, left), padding);
}

template <class T>
RUSHLIGHT_INLINE void store_some(T* data, int64_t left, Vec<T> value) {
  left >= Vec<T>::size ? value.store(data) : value.store(data, left);
}

/// The sum of `term(i, left)` over a row's vectors. Short runs are added in double, so that a long
/// row stays accurate.
template <class T, class Term>
RUSHLIGHT_INLINE double sum_along(int64_t length, const Term& term) {
  constexpr int64_t kRun = 32 * Vec<T>::size;
  double total = 0;
  for (int64_t start = 0; start < length; start += kRun) {
    Vec<T> sums = T(0);
    const int64_t end = lesser(start + kRun, length);
    int64_t i = start;
    // Pairs halve the chain of additions that wait for one another.
    for (; i + (2 * Vec<T>::size) <= end; i += 2 * Vec<T>::size)
      sums = sums + (term(i, Vec<T>::size) + term(i + Vec<T>::size, Vec<T>::size));
    if (i + Vec<T>::size <= end) {
      sums = sums + term(i, Vec<T>::size);
      i += Vec<T>::size;
    }
    if (i < end) sums = sums + term(i, end - i);
    total += sum_of_lanes(sums);
  }
  return total;
}

/// Calls `body(i, left)` for each of a row's vectors.
template <class T, class Body>
RUSHLIGHT_INLINE void for_each_vector(int64_t length, const Body& body) {
  int64_t i = 0;
  for (; i + Vec<T>::size <= length; i += Vec<T>::size) body(i, Vec<T>::size);
  if (i < length) body(i, length - i);
}

inline constexpr int64_t kLineBytes = 64;

/// Memory that is fetched a little at each step of a loop, to be there when it is wanted.
struct Lookahead {
  const char* next;
  int64_t bytes_per_step;
};

template <class T>
struct PaddedTail {
  RUSHLIGHT_INLINE PaddedTail(const T* data, int64_t left) {
    std::memcpy(elements, data, left * sizeof(T));
  }
  T elements[Vec<float>::size]{};
};

/// `load_some` for half types, which it widens.
template <class Narrow>
  requires kIsHalf<Narrow>
RUSHLIGHT_INLINE Vec<float> load_some(const Narrow* data, int64_t left) {
  return left >= Vec<float>::size ? load_widened(data)
                                  : load_widened(PaddedTail<Narrow>(data, left).elements);
}

/// Calls `step(out, inputs...)` for each vector of floats' worth of elements, and for a padded copy
/// of those that remain. It serves types that have no partial load.
template <class Step, class To, class... From>
RUSHLIGHT_INLINE void map_padded(int64_t count, const Step& step, To* out, const From*... inputs) {
  constexpr int64_t kLanes = Vec<float>::size;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) step(out + i, (inputs + i)...);
  if (i == count) return;
  To results[kLanes];
  step(results, PaddedTail<From>(inputs + i, count - i).elements...);
  std::memcpy(out + i, results, (count - i) * sizeof(To));
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA

/// For the lambdas given to the functions above, whose `left` must become a constant.
#define RUSHLIGHT_INLINE_LAMBDA __attribute__((always_inline))
