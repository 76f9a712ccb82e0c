// One contiguous loop per formula and compute type.
#include <utility>

#include "cpu/kernels/rows.h"
#include "cpu/kernels/vec_functions.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

template <class F, class T>
using Result = std::conditional_t<F::gives_bool, bool, T>;

// Integers vectorise as they stand, and complex numbers are cold.
template <class F, class T, size_t... kInput>
void plain_loop(void* out, const void* const* inputs, int64_t count) {
  auto* result = static_cast<Result<F, T>*>(out);
  const T* const in[] = {static_cast<const T*>(inputs[kInput])...};
  RUSHLIGHT_INDEPENDENT_ITERATIONS
  for (int64_t i = 0; i < count; ++i) result[i] = F::apply(in[kInput][i]...);
}

// The tail goes through the same vector code, so a value does not depend on its position.
template <class F, class T, size_t... kInput>
void vector_loop(void* out, const void* const* inputs, int64_t count) {
  using V = Vec<T>;
  auto* result = static_cast<Result<F, T>*>(out);
  const T* const in[] = {static_cast<const T*>(inputs[kInput])...};
  if (count < V::size) {
    const auto value = F::apply(V::load(in[kInput], count)...);
    if constexpr (F::gives_bool) {
      uint64_t bits = value.mask();
      for (int64_t i = 0; i < count; ++i, bits >>= 1U) result[i] = (bits & 1U) != 0;
    } else {
      value.store(result, count);
    }
    return;
  }
  const auto store = [result](int64_t at, auto value) RUSHLIGHT_INLINE_LAMBDA {
    if constexpr (F::gives_bool) {
      value.store_unaligned(result + at);
    } else {
      value.store(result + at);
    }
  };
  // Masked stores are slow, so the last vector overlaps the one before. It is computed first,
  // since the output may be an input.
  const int64_t last = count - V::size;
  const auto tail = F::apply(V::load(in[kInput] + last)...);
  for (int64_t i = 0; i < last; i += V::size) store(i, F::apply(V::load(in[kInput] + i)...));
  store(last, tail);
}

template <class F, size_t kSingle>
void loop_with_one(void* out, const void* const* inputs, int64_t count) {
  const Vec<float> single = *static_cast<const float*>(inputs[kSingle]);
  const auto* row = static_cast<const float*>(inputs[1 - kSingle]);
  for_each_vector<float>(count, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    const Vec<float> x = load_some(row + i, left);
    store_some(static_cast<float*>(out) + i, left,
               kSingle == 0 ? F::apply(single, x) : F::apply(x, single));
  });
}

template <class... Formulas>
void install_loops_with_one(Kernels& table) {
  ((table.map_with_one[static_cast<size_t>(scalar::id<Formulas>)][0] = loop_with_one<Formulas, 0>),
   ...);
  ((table.map_with_one[static_cast<size_t>(scalar::id<Formulas>)][1] = loop_with_one<Formulas, 1>),
   ...);
}

#if RUSHLIGHT_ISA_LEVEL >= 1
// Widening in registers reads both operands at once, where staging would wait for each in turn.
template <class F, class Narrow>
void half_loop(void* out, const void* const* inputs, int64_t count) {
  const auto step = [](Narrow* to, const Narrow* left,
                       const Narrow* right) RUSHLIGHT_INLINE_LAMBDA {
    store_narrowed(to,
                   F::apply(Vec<float>(load_widened(left)), Vec<float>(load_widened(right))).lanes);
  };
  map_padded(count, step, static_cast<Narrow*>(out), static_cast<const Narrow*>(inputs[0]),
             static_cast<const Narrow*>(inputs[1]));
}

template <class... Formulas>
void install_half_loops(Kernels& table) {
  ((table.map[static_cast<size_t>(scalar::id<Formulas>)][float16] = half_loop<Formulas, Half>),
   ...);
  ((table.map[static_cast<size_t>(scalar::id<Formulas>)][bfloat16] = half_loop<Formulas, BFloat16>),
   ...);
}
#endif

// A long formula is compiled once, since a test for the tail costs it nothing.
template <class F, class T, size_t... kInput>
void costly_loop(void* out, const void* const* inputs, int64_t count) {
  using V = Vec<T>;
  auto* result = static_cast<T*>(out);
  const T* const in[] = {static_cast<const T*>(inputs[kInput])...};
  for (int64_t i = 0; i < count; i += V::size) {
    const bool whole = i + V::size <= count;
    const V value =
        F::apply((whole ? V::load(in[kInput] + i) : V::load(in[kInput] + i, count - i))...);
    whole ? value.store(result + i) : value.store(result + i, count - i);
  }
}

template <class F, class T, size_t... kInput>
void install_loop(ByDType<Loop>& loops, std::index_sequence<kInput...> /*inputs*/) {
  constexpr DType kDType = dtype_of<T>;
  constexpr bool kGainsFromSimd = !kIsComplex<T> && kDType != uint64 && F::cost == scalar::kCheap;
  constexpr bool kIsUsed = F::cost != scalar::kSpecial || (kIsBaseline && kDType == float64);
  if constexpr (scalar::contains(F::domain, kDType) && kIsUsed) {
    if constexpr (std::is_floating_point_v<T> && F::cost >= scalar::kTranscendental) {
      loops[kDType] = costly_loop<F, T, kInput...>;
    } else if constexpr (std::is_floating_point_v<T>) {
      loops[kDType] = vector_loop<F, T, kInput...>;
    } else if constexpr (kIsBaseline || kGainsFromSimd) {
      loops[kDType] = plain_loop<F, T, kInput...>;
    }
  }
}

// Special functions that have a shorter way to a float's precision.
template <Vec<double> (*kFunction)(Vec<double>)>
struct OfFloats {
  RUSHLIGHT_INLINE static Vec<float> apply(Vec<float> x) {
    return in_double(x, x, [](Vec<double> half, Vec<double>) RUSHLIGHT_INLINE_LAMBDA {
      return kFunction(half);
    });
  }
};

template <class F, Vec<double> (*kFunction)(Vec<double>)>
void install_special(Kernels& table) {
  table.map[static_cast<size_t>(scalar::id<F>)][float32] =
      costly_loop<OfFloats<kFunction>, float, 0>;
}

template <class F, class... Types>
void install_formula(Kernels& table) {
  (install_loop<F, Types>(table.map[static_cast<size_t>(scalar::id<F>)],
                          std::make_index_sequence<F::arity>{}),
   ...);
}

template <class... Formulas>
void install_all(Kernels& table, scalar::FormulaList<Formulas...> /*list*/) {
  (install_formula<Formulas, uint8_t, int8_t, int16_t, int32_t, int64_t, uint64_t, float, double,
                   std::complex<float>, std::complex<double>>(table),
   ...);
}

}  // namespace

void install_maps(Kernels& table) {
  install_all(table, scalar::AllFormulas{});
  install_loops_with_one<scalar::Add, scalar::Sub, scalar::Mul, scalar::Div>(table);
  install_special<scalar::Erfinv, wide::erfinv>(table);
  install_special<scalar::Lgamma, wide::lgamma>(table);
  install_special<scalar::Digamma, scalar::Digamma::apply<Vec<double>>>(table);
#if RUSHLIGHT_ISA_LEVEL >= 1
  install_half_loops<scalar::Add, scalar::Sub, scalar::Mul, scalar::Div>(table);
#endif
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
