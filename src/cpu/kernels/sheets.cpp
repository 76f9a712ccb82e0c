// See Note [Sheets].
#include "cpu/kernels/patch.h"
#include "cpu/kernels/rows.h"
#include "cpu/sheet_loops.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

using V = Vec<float>;

// Calls `body(first, pixels, channels)` for each square, with constants for the sides that are
// whole.
template <class Body>
RUSHLIGHT_INLINE void for_each_square(int64_t pixels, int64_t channels, const Body& body) {
  int64_t first = 0;
  for (; channels == V::size && first + V::size <= pixels; first += V::size)
    body(first, V::size, V::size);
  for (; first < pixels; first += V::size) body(first, lesser(V::size, pixels - first), channels);
}

void spread(float* sheet, Places pixels, Matrix<const float> from, int64_t channels) {
  if (from.column_stride == 1) {
    for (int64_t i = 0; i < pixels.count; ++i)
      load_some(from.row(i), channels).store(sheet + pixels.list[i]);
    return;
  }
  const auto move = [&](int64_t first, int64_t count, int64_t planes) RUSHLIGHT_INLINE_LAMBDA {
    Batch<float> square[V::size];
#pragma GCC unroll 16
    for (int64_t i = 0; i < V::size; ++i)
      square[i] = i < planes ? load_some(from.data + first + from.offset_of(i), count).lanes : 0.0F;
    transpose_square(square);
#pragma GCC unroll 16
    for (int64_t i = 0; i < V::size; ++i) {
      if (i < count) square[i].store_unaligned(sheet + pixels.list[first + i]);
    }
  };
  for_each_square(pixels.count, channels, move);
}

void collect(Matrix<float> to, int64_t channels, const float* sheet, Places pixels) {
  if (to.column_stride == 1) {
    for (int64_t i = 0; i < pixels.count; ++i)
      store_some(to.row(i), channels, V::load(sheet + pixels.list[i]));
    return;
  }
  const auto move = [&](int64_t first, int64_t count, int64_t planes) RUSHLIGHT_INLINE_LAMBDA {
    Batch<float> square[V::size];
#pragma GCC unroll 16
    for (int64_t i = 0; i < V::size; ++i)
      square[i] = i < count ? V::load(sheet + pixels.list[first + i]).lanes : 0.0F;
    transpose_square(square);
#pragma GCC unroll 16
    for (int64_t i = 0; i < V::size; ++i) {
      if (i < planes) store_some<float>(to.data + first + to.offset_of(i), count, square[i]);
    }
  };
  for_each_square(pixels.count, channels, move);
}

// out[i] = start + the sum over j of weights[j] * sheet[own[i] + shared[j]], for kCount places.
template <int64_t kCount>
RUSHLIGHT_INLINE void sum_products(float* out, const float* sheet, const int32_t* own,
                                   Places shared, const float* weights, V start) {
  V sums[kCount];
  const float* origins[kCount];
#pragma GCC unroll 9
  for (int64_t i = 0; i < kCount; ++i) {
    sums[i] = start;
    origins[i] = sheet + own[i];
  }
  for (int64_t j = 0; j < shared.count; ++j) {
    const V weight = V::load(weights + (j * V::size));
    const int64_t offset = shared.list[j];
#pragma GCC unroll 9
    for (int64_t i = 0; i < kCount; ++i)
      sums[i] = multiply_add(weight, V::load(origins[i] + offset), sums[i]);
  }
#pragma GCC unroll 9
  for (int64_t i = 0; i < kCount; ++i) sums[i].store(out + (i * V::size));
}

void weigh(float* out, const float* sheet, Places stops, Places taps, const float* weights,
           const float* start) {
  int64_t i = 0;
  const auto weigh_by = [&]<int64_t kCount>() RUSHLIGHT_INLINE_LAMBDA {
    for (; i + kCount <= stops.count; i += kCount)
      sum_products<kCount>(out + (i * V::size), sheet, stops.list + i, taps, weights,
                           V::load(start));
  };
  weigh_by.operator()<9>();
  weigh_by.operator()<4>();
  weigh_by.operator()<1>();
}

void correlate(double* totals, const float* sheet, Places stops, Places taps,
               const float* factors) {
  constexpr int64_t kRun = 256;  // runs are added in double, so large images stay accurate
  constexpr int64_t kTapsAtOnce = 9;
  constexpr float kZeros[V::size]{};
  float sums[kTapsAtOnce * V::size];
  for (int64_t done = 0; done < stops.count; done += kRun) {
    for (int64_t tap = 0; tap < taps.count; tap += kTapsAtOnce) {
      const int64_t count = lesser(kTapsAtOnce, taps.count - tap);
      weigh(sums, sheet, {taps.list + tap, count},
            {stops.list + done, lesser(kRun, stops.count - done)}, factors + (done * V::size),
            kZeros);
      for (int64_t i = 0; i < count * V::size; ++i) totals[(tap * V::size) + i] += sums[i];
    }
  }
}

// For some neighbouring stops, whose taps from `begin` to `end` are all inside the image.
template <int64_t kCount>
RUSHLIGHT_INLINE void weigh_stops(const PixelRow& p, int64_t stop, int64_t begin, int64_t end) {
  const int64_t apart = p.stride * p.channels;
  const int64_t corner = ((stop * p.stride) - p.padding) * p.channels;
  for_each_vector<float>(p.channels, [&](int64_t at, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    V sums[kCount];
#pragma GCC unroll 8
    for (V& sum : sums) sum = p.bias != nullptr ? load_some(p.bias + at, left) : V(0.0F);
    for (int64_t row = 0; row < p.rows; ++row) {
      for (int64_t tap = begin; tap < end; ++tap) {
        const V weight = load_some(p.weights + (((row * p.taps) + tap) * p.channels) + at, left);
        const float* from =
            p.source + ((row * p.row_step) + corner + (tap * p.dilation * p.channels) + at);
#pragma GCC unroll 8
        for (int64_t i = 0; i < kCount; ++i)
          sums[i] = multiply_add(weight, load_some(from + (i * apart), left), sums[i]);
      }
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < kCount; ++i)
      store_some(p.out + ((stop + i) * p.channels) + at, left, sums[i]);
  });
}

void weigh_pixels(const PixelRow& given) {
  const PixelRow p = given;
  const int64_t last = p.width - 1 - ((p.taps - 1) * p.dilation);  // where a whole window may start
  for (int64_t stop = 0; stop < p.stops;) {
    const int64_t start = (stop * p.stride) - p.padding;
    const auto tries = [&]<int64_t kCount>() RUSHLIGHT_INLINE_LAMBDA {
      if (start < 0 || start + ((kCount - 1) * p.stride) > last || stop + kCount > p.stops)
        return false;
      weigh_stops<kCount>(p, stop, 0, p.taps);
      stop += kCount;
      return true;
    };
    if (tries.operator()<8>() || tries.operator()<3>()) continue;
    int64_t begin = 0;
    int64_t end = p.taps;
    while (begin < end && start + (begin * p.dilation) < 0) ++begin;
    while (begin < end && start + ((end - 1) * p.dilation) >= p.width) --end;
    weigh_stops<1>(p, stop++, begin, end);
  }
}

template <size_t kSize>
using Line = std::array<V, kSize>;

// Applies `along`, a map of kIn values to kOut, to both axes of a square.
template <size_t kIn, size_t kOut, class Read, class Along, class Write>
RUSHLIGHT_INLINE void transform(const Read& read, const Along& along, const Write& write) {
  Line<kOut> rows[kIn];
#pragma GCC unroll 4
  for (size_t y = 0; y < kIn; ++y) {
    Line<kIn> row;
#pragma GCC unroll 4
    for (size_t x = 0; x < kIn; ++x) row[x] = read(y, x);
    rows[y] = along(row);
  }
#pragma GCC unroll 4
  for (size_t x = 0; x < kOut; ++x) {
    Line<kIn> column;
#pragma GCC unroll 4
    for (size_t y = 0; y < kIn; ++y) column[y] = rows[y][x];
    const Line<kOut> result = along(column);
#pragma GCC unroll 4
    for (size_t y = 0; y < kOut; ++y) write(y, x, result[y]);
  }
}

// A square of vectors in memory.
template <class Float>
struct Square {
  RUSHLIGHT_INLINE V operator()(int64_t y, int64_t x) const {
    return V::load(data + (y * down) + (x * across));
  }
  RUSHLIGHT_INLINE void operator()(int64_t y, int64_t x, V value) const {
    value.store(data + (y * down) + (x * across));
  }
  Float* data;
  int64_t down;
  int64_t across;
};

RUSHLIGHT_INLINE Square<float> square_of(Spectrum spectrum, int64_t row) {
  return {spectrum.from(row, 0).data, 4 * spectrum.matrix_stride, spectrum.matrix_stride};
}
RUSHLIGHT_INLINE Square<float> square_of(Tiles tiles, int64_t index) {
  return {tiles.sheet + tiles.corners.list[index], tiles.pitch, V::size};
}

void enter_inputs(Spectrum to, const Tiles& given) {
  const Tiles from = given;
  const auto along = [](const Line<4>& d) RUSHLIGHT_INLINE_LAMBDA {
    return Line<4>{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  };
  for (int64_t i = 0; i < from.corners.count; ++i)
    transform<4, 4>(square_of(from, i), along, square_of(to, i));
}

void enter_outputs(Spectrum to, const Tiles& given) {
  const Tiles from = given;
  const auto along = [](const Line<2>& y) RUSHLIGHT_INLINE_LAMBDA {
    return Line<4>{y[0], y[0] + y[1], y[0] - y[1], -y[1]};
  };
  for (int64_t i = 0; i < from.corners.count; ++i)
    transform<2, 4>(square_of(from, i), along, square_of(to, i));
}

// Writes a square, and notes whether it was finite.
struct Checking {
  RUSHLIGHT_INLINE void operator()(int64_t y, int64_t x, V value) const {
    probe = probe.lanes | (value * 0.0F).lanes;
    square(y, x, value + shift);
  }
  Square<float> square;
  V shift;
  V& probe;
};

bool leave_outputs(const Tiles& given, Spectrum from, const float* bias) {
  const Tiles to = given;
  const auto along = [](const Line<4>& m) RUSHLIGHT_INLINE_LAMBDA {
    return Line<2>{m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
  };
  const V shift = V::load(bias);
  V probe = 0.0F;
  for (int64_t i = 0; i < to.corners.count; ++i)
    transform<4, 2>(square_of(from, i), along, Checking{square_of(to, i), shift, probe});
  return !xsimd::any(is_nan(probe));
}

void enter_filters(Spectrum to, const float* from, int64_t rows, bool is_flipped) {
  const auto along = [](const Line<3>& g) RUSHLIGHT_INLINE_LAMBDA {
    const V ends = (g[0] + g[2]) * 0.5F;
    return Line<4>{g[0], multiply_add(g[1], 0.5F, ends), multiply_add(g[1], -0.5F, ends), g[2]};
  };
  const int64_t step = is_flipped ? -V::size : V::size;
  from += is_flipped ? 8 * V::size : 0;
  for (int64_t i = 0; i < rows; ++i, from += 9 * V::size)
    transform<3, 4>(Square<const float>{from, 3 * step, step}, along, square_of(to, i));
}

bool leave_filters(float* to, Spectrum from, int64_t rows) {
  const auto along = [](const Line<4>& u) RUSHLIGHT_INLINE_LAMBDA {
    const V middle = (u[1] + u[2]) * 0.5F;
    return Line<3>{u[0] + middle, (u[1] - u[2]) * 0.5F, middle + u[3]};
  };
  V probe = 0.0F;
  for (int64_t i = 0; i < rows; ++i, to += 9 * V::size)
    transform<4, 3>(square_of(from, i), along, Checking{{to, 3 * V::size, V::size}, 0.0F, probe});
  return !xsimd::any(is_nan(probe));
}

}  // namespace

void install(SheetLoops& table) {
  table = {.lanes = V::size,
           .panel_width = kPanelWidth<float>,
           .spread = spread,
           .collect = collect,
           .weigh = weigh,
           .correlate = correlate,
           .weigh_pixels = weigh_pixels,
           .enter_inputs = enter_inputs,
           .enter_outputs = enter_outputs,
           .leave_outputs = leave_outputs,
           .enter_filters = enter_filters,
           .leave_filters = leave_filters};
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
