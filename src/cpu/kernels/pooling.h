// Pooling. Each method is written once for a value V: a number from one plane, or a vector with a
// number from each of several planes. Those are transposed into place, unless the channels are
// last.
#pragma once

#include <type_traits>

#include "cpu/fused/layer_loops.h"
#include "cpu/kernels/rows.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {

/// The values of a plane, or of several side by side, of which `left` remain.
template <class V, class T>
struct Cells {
  RUSHLIGHT_INLINE V operator[](int64_t index) const {
    if constexpr (std::is_arithmetic_v<V>) {
      return data[index];
    } else {
      return load_some(data + (index * stride), left);
    }
  }
  RUSHLIGHT_INLINE void put(int64_t index, V value) const {
    if constexpr (std::is_arithmetic_v<V>) {
      data[index] = value;
    } else if constexpr (std::is_integral_v<T>) {
      typename V::Lane lanes[V::size];
      value.store(lanes);
      for (int64_t i = 0; i < lesser(left, V::size); ++i)
        data[(index * stride) + i] = static_cast<int32_t>(lanes[i]);
    } else {
      store_some(data + (index * stride), left, value);
    }
  }

  T* data;
  int64_t stride;
  int64_t left;
};

struct Window {
  RUSHLIGHT_INLINE int64_t first() const {
    if (depth.count == 0 || height.count == 0 || width.count == 0) return -1;
    return depth.offset + height.offset + width.offset;
  }
  RUSHLIGHT_INLINE int64_t divisor() const {
    return depth.divisor * height.divisor * width.divisor;
  }

  template <class Body>
  RUSHLIGHT_INLINE void for_each_place(const Body& body) const {
    int64_t layer = depth.offset + height.offset + width.offset;
    for (int64_t d = 0; d < depth.count; ++d, layer += steps[0]) {
      for (int64_t h = 0, row = layer; h < height.count; ++h, row += steps[1]) {
        for (int64_t w = 0, place = row; w < width.count; ++w, place += steps[2]) body(place);
      }
    }
  }

  WindowSpan depth;
  WindowSpan height;
  WindowSpan width;
  int64_t steps[3];
};

/// Over some of the output's rows.
template <class Body>
RUSHLIGHT_INLINE void for_each_window(const PoolJob& job, int64_t begin, int64_t end,
                                      const Body& body) {
  const WindowAxis depth = job.axes[0];
  const WindowAxis height = job.axes[1];
  const WindowAxis width = job.axes[2];
  Window window{{}, {}, {}, {depth.step, height.step, width.step}};
  int64_t d = begin == 0 ? 0 : begin / height.count;
  int64_t h = begin - (d * height.count);
  for (int64_t output = begin * width.count; output < end * width.count;) {
    window.depth = depth.spans[d];
    window.height = height.spans[h];
    for (int64_t w = 0; w < width.count; ++w) {
      window.width = width.spans[w];
      body(output++, window);
    }
    if (++h < height.count) continue;
    h = 0;
    ++d;
  }
}

enum class PoolMethod : uint8_t { Maximum, Average, AverageBackward };

/// Vectors keep their places as floating-point lanes, which are exact for planes that they take.
template <class V, class T, class Index>
RUSHLIGHT_INLINE void find_maximum(int64_t output, const Window& window, Cells<V, T> to,
                                   Cells<V, const T> from, Index* places) {
  constexpr bool kIsNumber = std::is_arithmetic_v<V>;
  using Place = std::conditional_t<kIsNumber, int64_t, V>;
  using Lane = std::conditional_t<kIsNumber, int64_t, T>;
  V best = -static_cast<T>(HUGE_VAL);
  auto best_place = Place{static_cast<Lane>(window.first())};
  const auto search = [&](bool keeps_place) RUSHLIGHT_INLINE_LAMBDA {
    window.for_each_place([&](int64_t place) RUSHLIGHT_INLINE_LAMBDA {
      const V value = from[place];
      if constexpr (kIsNumber) {
        best_place = value > best ? place : best_place;
        best = value > best ? value : best;
        if (__builtin_isnan(value) != 0) [[unlikely]] {
          best_place = place;
          best = value;
        }
      } else {
        const auto wins = value > best || is_nan(value);
        best = select(wins, value, best);
        if (keeps_place) best_place = select(wins, V(static_cast<T>(place)), best_place);
      }
    });
    to.put(output, best);
  };
  if (places == nullptr) return search(false);
  search(true);
  Cells<Place, Index>{places, to.stride, to.left}.put(output, best_place);
}

template <PoolMethod kMethod, class V, class T, class Index>
RUSHLIGHT_INLINE void pool_window(int64_t output, const Window& window, Cells<V, T> to,
                                  Cells<V, const T> from, Index* places) {
  if constexpr (kMethod == PoolMethod::Maximum) {
    find_maximum(output, window, to, from, places);
  } else if constexpr (kMethod == PoolMethod::Average) {
    V total = T(0);
    window.for_each_place([&](int64_t place)
                              RUSHLIGHT_INLINE_LAMBDA { total = total + from[place]; });
    to.put(output, total / static_cast<T>(window.divisor()));
  } else {
    const V share = from[output] / static_cast<T>(window.divisor());
    window.for_each_place([&](int64_t place)
                              RUSHLIGHT_INLINE_LAMBDA { to.put(place, to[place] + share); });
  }
}

template <PoolMethod kMethod, class V, class T, class Index>
void pool_once(const PoolJob& job, T* to, const T* from, Index* places) {
  constexpr int64_t kLanes = sizeof(V) / sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  if (kMethod == PoolMethod::AverageBackward) std::memset(to, 0, job.inputs * sizeof(V));
  for_each_window(job, 0, job.axes[0].count * job.axes[1].count,
                  [&](int64_t output, const Window& window) RUSHLIGHT_INLINE_LAMBDA {
                    pool_window<kMethod, V, T>(output, window, {to, kLanes, kLanes},
                                               {from, kLanes, kLanes}, places);
                  });
}

template <PoolMethod kMethod, class T>
void pool_pixels(const PoolJob& job, int64_t begin, int64_t end) {
  constexpr bool kIsBackward = kMethod == PoolMethod::AverageBackward;
  const int64_t channels = job.channels;
  const int64_t rows = job.axes[0].count * job.axes[1].count;
  const int64_t reads = (kIsBackward ? job.outputs : job.inputs) * channels;
  const int64_t writes = (kIsBackward ? job.inputs : job.outputs) * channels;
  const int64_t last = kIsBackward ? end * rows : end;
  for (int64_t row = kIsBackward ? begin * rows : begin, count = 0; row < last; row += count) {
    const int64_t image = row / rows;
    count = lesser(last - row, rows - (row % rows));
    T* to = static_cast<T*>(job.to) + (image * writes);
    const T* from = static_cast<const T*>(job.from) + (image * reads);
    int64_t* places = job.indices != nullptr ? job.indices + (image * writes) : nullptr;
    if (kIsBackward) std::memset(to, 0, writes * sizeof(T));
    for_each_window(
        job, row % rows, (row % rows) + count,
        [&](int64_t output, const Window& window) RUSHLIGHT_INLINE_LAMBDA {
          for_each_vector<T>(channels, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
            pool_window<kMethod, Vec<T>, T>(output, window, {to + i, channels, left},
                                            {from + i, channels, left},
                                            places != nullptr ? places + i : nullptr);
          });
        });
  }
}

template <PoolMethod kMethod, class T>
void pool_planes(const PoolJob& job, int64_t begin, int64_t end, void* room) {
  if (job.channels > 1) return pool_pixels<kMethod, T>(job, begin, end);
  const int64_t reads = kMethod == PoolMethod::AverageBackward ? job.outputs : job.inputs;
  const int64_t writes = kMethod == PoolMethod::AverageBackward ? job.inputs : job.outputs;
  const auto* from = static_cast<const T*>(job.from);
  auto* to = static_cast<T*>(job.to);
  int64_t plane = begin;
  constexpr int64_t kLanes = Vec<T>::size;
  for (; room != nullptr && plane + kLanes <= end; plane += kLanes) {
    T* source = static_cast<T*>(room);
    T* result = source + (reads * kLanes);
    T* places = job.indices != nullptr ? result + (writes * kLanes) : nullptr;
    transpose_into(source, kLanes, from + (plane * reads), reads, kLanes, reads);
    pool_once<kMethod, Vec<T>>(job, result, source, places);
    transpose_into(to + (plane * writes), writes, result, kLanes, writes, kLanes);
    if (places == nullptr) continue;
    transpose_into(result, writes, places, kLanes, writes, kLanes);
    int64_t* indices = job.indices + (plane * writes);
    for (int64_t i = 0; i < writes * kLanes; ++i) indices[i] = static_cast<int32_t>(result[i]);
  }
  for (; plane < end; ++plane) {
    pool_once<kMethod, T>(job, to + (plane * writes), from + (plane * reads),
                          job.indices != nullptr ? job.indices + (plane * writes) : nullptr);
  }
}

template <class T>
void install_pooling(LayerLoops& table) {
  table.max_pool[dtype_of<T>] = pool_planes<PoolMethod::Maximum, T>;
  table.average_pool[dtype_of<T>] = pool_planes<PoolMethod::Average, T>;
  table.average_pool_backward[dtype_of<T>] = pool_planes<PoolMethod::AverageBackward, T>;
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
