// Norms. A variance takes a second pass, about the mean, while the data is still in the cache.
#pragma once

#include "cpu/fused/layer_loops.h"
#include "cpu/kernels/rows.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

/// Whether the values are so close together that the rounding of their sum would show.
RUSHLIGHT_INLINE bool is_drowned(double variance, double mean) {
  return variance < mean * mean * 0x1p-8;
}

/// Corrects both by the deviations' own mean, `drift`, which shows how the first one was rounded.
template <class T>
RUSHLIGHT_INLINE void settle_moments(T& mean, double& variance, double drift) {
  if (!__builtin_isfinite(drift)) return;
  mean += static_cast<T>(drift);
  variance = variance < drift * drift ? 0 : variance - (drift * drift);
}

/// A few short rows, which take each step together so that they wait for their sums side by side.
template <class T>
struct RowBlock {
  static constexpr int64_t kMostRows = 8;
  static constexpr int64_t kCachedElements = 1024;

  /// Starts at row `first`, and stops before `end` at the latest.
  RUSHLIGHT_INLINE RowBlock(const RowJob& job, int64_t first, int64_t end)
      : length(job.norm.length),
        rows(lesser(lesser(kMostRows, end - first), 1 + (kCachedElements / length))),
        input(static_cast<const T*>(job.input) + (first * length)) {
    for (int64_t row = 0; row < rows; ++row) {
      const auto value = [&](int64_t at, int64_t left)
                             RUSHLIGHT_INLINE_LAMBDA { return load_some(input + at, left); };
      means[row] = static_cast<T>(job.norm.centred ? mean_of(row, value) : 0);
    }
    for (int64_t row = 0; row < rows; ++row) {
      double variance = mean_of(row, [&](int64_t at, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
        return deviation(row, at, left) * deviation(row, at, left);
      });
      if (is_drowned(variance, means[row])) [[unlikely]] {
        const double drift = mean_of(row, [&](int64_t at, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
          return deviation(row, at, left);
        });
        settle_moments(means[row], variance, drift);
      }
      scales[row] = static_cast<T>(1 / __builtin_sqrt(variance + job.norm.eps));
    }
  }

  /// Of `term(at, left)`, where `at` counts from the start of the block.
  template <class Term>
  RUSHLIGHT_INLINE double mean_of(int64_t row, const Term& term) const {
    const auto in_row = [&](int64_t i, int64_t left)
                            RUSHLIGHT_INLINE_LAMBDA { return term((row * length) + i, left); };
    return sum_along<T>(length, in_row) / static_cast<double>(length);
  }
  RUSHLIGHT_INLINE Vec<T> deviation(int64_t row, int64_t at, int64_t left) const {
    return load_padded(input + at, left, means[row]) - means[row];
  }
  RUSHLIGHT_INLINE Vec<T> standard(int64_t row, int64_t at, int64_t left) const {
    return deviation(row, at, left) * scales[row];
  }

  int64_t length;
  int64_t rows;
  const T* input;
  T means[kMostRows];
  T scales[kMostRows];
};

template <class T>
void normalise_rows(const RowJob& job, int64_t begin, int64_t end) {
  const int64_t length = job.norm.length;
  const auto* weight = static_cast<const T*>(job.weight);
  const auto* bias = static_cast<const T*>(job.bias);
  while (begin < end) {
    const RowBlock<T> block(job, begin, end);
    T* out = static_cast<T*>(job.out) + (begin * length);
    for (int64_t row = 0; row < block.rows; ++row) {
      for_each_vector<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
        Vec<T> y = block.standard(row, (row * length) + i, left);
        if (weight != nullptr) y = y * load_some(weight + i, left);
        if (bias != nullptr) y = y + load_some(bias + i, left);
        store_some(out + (row * length) + i, left, y);
      });
    }
    begin += block.rows;
  }
}

template <class T>
RUSHLIGHT_INLINE void add_parameter_grads(T* totals, const RowBlock<T>& block, const T* grad) {
  const int64_t length = block.length;
  for_each_vector<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    Vec<T> of_weight = load_some(totals + i, left);
    Vec<T> of_bias = load_some(totals + length + i, left);
    for (int64_t row = 0, at = i; row < block.rows; ++row, at += length) {
      const Vec<T> g = load_some(grad + at, left);
      of_weight = multiply_add(g, block.standard(row, at, left), of_weight);
      of_bias = of_bias + g;
    }
    store_some(totals + i, left, of_weight);
    store_some(totals + length + i, left, of_bias);
  });
}

// The weighted gradient loses its mean, and its part along the standardised input.
template <class T>
RUSHLIGHT_INLINE void write_input_grad(T* out, const RowBlock<T>& block, const T* grad,
                                       const T* weight, bool centred) {
  const int64_t length = block.length;
  const auto weighted = [&](int64_t row, int64_t at, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    const Vec<T> g = load_some(grad + at, left);
    return weight != nullptr ? g * load_some(weight + at - (row * length), left) : g;
  };
  T slopes[RowBlock<T>::kMostRows];
  T shifts[RowBlock<T>::kMostRows];
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto level = [&](int64_t at, int64_t left)
                           RUSHLIGHT_INLINE_LAMBDA { return weighted(row, at, left); };
    const auto aligned = [&](int64_t at, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
      return weighted(row, at, left) * block.standard(row, at, left);
    };
    slopes[row] = static_cast<T>(block.mean_of(row, aligned));
    shifts[row] = static_cast<T>(centred ? block.mean_of(row, level) : 0);
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    for_each_vector<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
      const int64_t at = (row * length) + i;
      const Vec<T> lost = multiply_add(block.standard(row, at, left), slopes[row], shifts[row]);
      store_some(out + at, left, (weighted(row, at, left) - lost) * block.scales[row]);
    });
  }
}

template <class T>
void rows_backward(const RowJob& job, int64_t begin, int64_t end, void* parameter_grads) {
  const int64_t length = job.norm.length;
  if (parameter_grads != nullptr) std::memset(parameter_grads, 0, 2 * length * sizeof(T));
  while (begin < end) {
    const RowBlock<T> block(job, begin, end);
    const T* grad = static_cast<const T*>(job.grad) + (begin * length);
    if (parameter_grads != nullptr)
      add_parameter_grads(static_cast<T*>(parameter_grads), block, grad);
    if (job.out != nullptr) {
      write_input_grad(static_cast<T*>(job.out) + (begin * length), block, grad,
                       static_cast<const T*>(job.weight), job.norm.centred);
    }
    begin += block.rows;
  }
}

/// Sums of f and of f * (x - centre), where f is the gradient if there is one, or else x - centre.
template <class T>
struct PairOfSums {
  /// After this many terms the sums move into doubles, so that a large set stays accurate.
  static constexpr int64_t kRun = 32;

  RUSHLIGHT_INLINE void add(const T* grad, int64_t at, int64_t left, Vec<T> deviation) {
    const Vec<T> factor = grad != nullptr ? load_some(grad + at, left) : deviation;
    first = first + factor;
    second = multiply_add(factor, deviation, second);
  }

  Vec<T> first = T(0);
  Vec<T> second = T(0);
};

/// How many sets of single elements are summed in one pass down the rows.
inline constexpr int64_t kSetsAbreast = 256;

struct SetTotals {
  double first[kSetsAbreast];
  double second[kSetsAbreast];
};

template <class T>
void sum_one_set(SetTotals& totals, const SetJob& job, int64_t set, T centre) {
  const auto [outer, count, inner] = job.sets;
  const auto* x = static_cast<const T*>(job.input);
  const auto* grad = static_cast<const T*>(job.grad);
  PairOfSums<T> sums;
  int64_t terms = 0;
  const auto flush = [&]() RUSHLIGHT_INLINE_LAMBDA {
    totals.first[0] += sum_of_lanes(sums.first);
    totals.second[0] += sum_of_lanes(sums.second);
    sums = {};
    terms = 0;
  };
  for (int64_t start = set * inner; start < outer * count * inner; start += count * inner) {
    for_each_vector<T>(inner, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
      sums.add(grad, start + i, left, load_padded(x + start + i, left, centre) - centre);
      if (++terms == PairOfSums<T>::kRun) flush();
    });
  }
  flush();
}

template <class T>
void sum_columns(SetTotals& totals, const SetJob& job, int64_t first, int64_t width,
                 const T* centres) {
  const auto* x = static_cast<const T*>(job.input);
  const auto* grad = static_cast<const T*>(job.grad);
  for (int64_t top = 0; top < job.sets.outer; top += PairOfSums<T>::kRun) {
    const int64_t bottom = lesser(top + PairOfSums<T>::kRun, job.sets.outer);
    for_each_vector<T>(width, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
      const Vec<T> centre = load_some(centres + i, left);
      PairOfSums<T> sums;
      for (int64_t row = top; row < bottom; ++row) {
        const int64_t at = (row * job.sets.count) + first + i;
        sums.add(grad, at, left, load_some(x + at, left) - centre);
      }
      T lanes[2][Vec<T>::size];
      sums.first.store(lanes[0]);
      sums.second.store(lanes[1]);
      for (int64_t lane = 0; lane < left; ++lane) {
        totals.first[i + lane] += lanes[0][lane];
        totals.second[i + lane] += lanes[1][lane];
      }
    });
  }
}

/// Without a gradient, the sums are taken twice: about zero for the means, and then about those.
template <class T>
void sum_sets(const SetJob& job, int64_t begin, int64_t end) {
  const bool in_columns = job.sets.inner == 1;
  const auto size = static_cast<double>(job.sets.outer * job.sets.inner);
  for (int64_t set = begin, width = 0; set < end; set += width) {
    width = in_columns ? lesser(kSetsAbreast, end - set) : 1;
    SetTotals totals;
    const auto sum_about = [&](const T* centres) {
      for (int64_t i = 0; i < width; ++i) totals.first[i] = totals.second[i] = 0;
      in_columns ? sum_columns(totals, job, set, width, centres)
                 : sum_one_set(totals, job, set, *centres);
    };
    T* first = static_cast<T*>(job.out) + set;
    T* second = first + job.sets.count;
    if (job.grad != nullptr) {
      sum_about(static_cast<const T*>(job.coefficients) + set);
      for (int64_t i = 0; i < width; ++i) first[i] = static_cast<T>(totals.first[i]);
    } else {
      for (int64_t i = 0; i < width; ++i) first[i] = 0;
      sum_about(first);
      for (int64_t i = 0; i < width; ++i) first[i] = static_cast<T>(totals.first[i] / size);
      sum_about(first);
      for (int64_t i = 0; i < width; ++i)
        settle_moments(first[i], totals.second[i] /= size, totals.first[i] / size);
    }
    for (int64_t i = 0; i < width; ++i) second[i] = static_cast<T>(totals.second[i]);
  }
}

template <class T>
void combine_sets(const SetJob& job, int64_t begin, int64_t end) {
  using V = Vec<T>;
  const int64_t count = job.sets.count;
  const auto* x = static_cast<const T*>(job.input);
  const auto* grad = static_cast<const T*>(job.grad);
  const auto* table = static_cast<const T*>(job.coefficients);
  auto* out = static_cast<T*>(job.out);
  const auto run = [&](int64_t start, int64_t length,
                       const auto& coefficient) RUSHLIGHT_INLINE_LAMBDA {
    for_each_vector<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
      V y = multiply_add(load_some(x + start + i, left) - coefficient(0, i, left),
                         coefficient(1, i, left), coefficient(2, i, left));
      if (grad != nullptr)
        y = multiply_add(load_some(grad + start + i, left), coefficient(3, i, left), y);
      store_some(out + start + i, left, y);
    });
  };
  for (int64_t index = begin, set = begin % count; index < end;
       ++index, set = set + 1 < count ? set + 1 : 0) {
    if (job.sets.inner == 1) {
      run(index * count, count, [&](int64_t row, int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
        return load_some(table + (row * count) + i, left);
      });
    } else {
      const T* own = table + set;
      const V values[] = {own[0], own[count], own[2 * count],
                          grad != nullptr ? own[3 * count] : T(0)};
      run(index * job.sets.inner, job.sets.inner,
          [&](int64_t row, int64_t, int64_t) RUSHLIGHT_INLINE_LAMBDA { return values[row]; });
    }
  }
}

template <class T>
void install_norms(LayerLoops& table) {
  table.normalise_rows[dtype_of<T>] = normalise_rows<T>;
  table.rows_backward[dtype_of<T>] = rows_backward<T>;
  table.sum_sets[dtype_of<T>] = sum_sets<T>;
  table.combine[dtype_of<T>] = combine_sets<T>;
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
