// Products in integers. Their sums are exact, so every instruction set gives the same ones.
#include "cpu/kernels/dot_instructions.h"
#include "cpu/kernels/patch.h"
#include "cpu/kernels/rows.h"
#include "cpu/quantized_loops.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

using V = Vec<float>;

constexpr int64_t kTileVectors = RUSHLIGHT_ISA_LEVEL == 1 ? 2 : 4;
constexpr int64_t kTileHeight = 2 + (2 * RUSHLIGHT_ISA_LEVEL);
constexpr int64_t kTilePanels = kTileVectors * V::size / kPanelOutputs;
constexpr int32_t kNibbleOffset = 8;

enum class Format : uint8_t { Dynamic, Bytes, Nibbles };
RUSHLIGHT_INLINE constexpr int64_t inputs_per_word(Format format) {
  return format == Format::Nibbles ? 8 : 4;
}

// Where each vector of a tile lies. Its panels are far apart, so as to make several streams. Past
// the last panel, that one is computed again.
struct Columns {
  RUSHLIGHT_INLINE Columns(const QuantizedProduct& p, int64_t tile)
      : tiles((p.outputs + (kTilePanels * kPanelOutputs) - 1) / (kTilePanels * kPanelOutputs)) {
    for (int64_t j = 0; j < kTileVectors; ++j) {
      const int64_t panel = tile + (j * V::size / kPanelOutputs * tiles);
      const int64_t own = lesser(panel, (p.outputs - 1) / kPanelOutputs);
      const int64_t lane = j * V::size % kPanelOutputs;
      outputs[j] = (panel * kPanelOutputs) + lane;
      codes[j] = p.codes + (own * p.words * kPanelOutputs) + lane;
      scales[j] = (own * p.groups * kPanelOutputs) + lane;
    }
  }

  int64_t tiles;
  int64_t outputs[kTileVectors];
  const int32_t* codes[kTileVectors];
  int64_t scales[kTileVectors];
};

template <class T, int64_t kRows>
struct Block {
  // Calls `body(row, vector)` for each, unrolled, so that they stay in registers.
  template <class Body>
  RUSHLIGHT_INLINE static void each(const Body& body) {
#pragma GCC unroll 24
    for (int64_t n = 0; n < kRows * kTileVectors; ++n) body(n / kTileVectors, n % kTileVectors);
  }
  T at[kRows][kTileVectors];
};

// Adds the products of four inputs, which start at `place`, with codes from one word.
template <class Dots, Format kFormat, int kShift, int64_t kRows>
RUSHLIGHT_INLINE void add_word(Block<Quads, kRows>& sums, Matrix<int8_t> inputs, int64_t place,
                               const Columns& columns, int64_t word) {
  Quads weights[kTileVectors];
#pragma GCC unroll 4
  for (int64_t j = 0; j < kTileVectors; ++j) {
    weights[j] = Quads::load_unaligned(columns.codes[j] + (word * kPanelOutputs));
    if (kFormat == Format::Bytes) weights[j] = Dots::prepare(weights[j]);
    if (kFormat == Format::Nibbles) weights[j] = (weights[j] >> kShift) & 0x0F0F0F0F;
  }
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
    int32_t four = 0;
    std::memcpy(&four, inputs.row(i) + place, sizeof(four));
    const Quads input(four);
#pragma GCC unroll 4
    for (int64_t j = 0; j < kTileVectors; ++j) {
      Quads& sum = sums.at[i][j];
      if (kFormat == Format::Dynamic) sum = Dots::add(input, weights[j], sum);
      if (kFormat == Format::Bytes) sum = Dots::add_signed(input, weights[j], sum);
      if (kFormat == Format::Nibbles) sum = Dots::add(weights[j], input, sum);
    }
  }
}

template <class Dots, Format kFormat, int64_t kRows>
RUSHLIGHT_INLINE void add_words(Block<Quads, kRows>& sums, Matrix<int8_t> inputs,
                                const Columns& columns, int64_t begin, int64_t end,
                                Streams& lookahead) {
  for (int64_t word = begin; word < end; ++word, lookahead.next += lookahead.bytes_per_step) {
    // A taller tile is seldom alone, so it need not fetch as fast as it reads.
    for (int64_t line = 0; line < (kRows < kTileHeight ? kTilePanels : 1); ++line) {
      const int64_t stream = kRows < kTileHeight ? line : word & (kTilePanels - 1);
      __builtin_prefetch(lookahead.next + (stream * lookahead.bytes_apart), 0, 2);
    }
    add_word<Dots, kFormat, 0>(sums, inputs, word * inputs_per_word(kFormat), columns, word);
    if (kFormat == Format::Nibbles)
      add_word<Dots, kFormat, 4>(sums, inputs, (word * inputs_per_word(kFormat)) + 4, columns,
                                 word);
  }
}

template <int64_t kRows>
RUSHLIGHT_INLINE bool are_zero(Matrix<float> scales) {
  float total = 0;
  for (int64_t i = 0; i < kRows; ++i) total += *scales.row(i);
  return total == 0;
}

template <class Dots, Format kFormat, int64_t kRows>
[[gnu::noinline]] void multiply_tile(const QuantizedProduct& p, int64_t row, const Columns& given,
                                     Streams& ahead) {
  const Columns columns = given;
  RoundedRows input = p.input.from(row);
  Streams lookahead = ahead;
  Block<Quads, kRows> sums;
  Block<V, kRows> totals;
  if constexpr (kFormat == Format::Dynamic) {
    sums.each([&](int64_t i, int64_t j) RUSHLIGHT_INLINE_LAMBDA {
      sums.at[i][j] =
          Quads::load_unaligned(p.code_sums + columns.scales[j]) * (kSmallShift - p.zero_point);
    });
    add_words<Dots, kFormat>(sums, input.codes, columns, 0, p.words, lookahead);
    sums.each([&](int64_t i, int64_t j) RUSHLIGHT_INLINE_LAMBDA {
      const V scale =
          V::load(static_cast<const float*>(p.scales) + columns.scales[j]) * p.input_scale;
      totals.at[i][j] = V(xsimd::to_float(sums.at[i][j])) * scale;
    });
  } else {
    const int64_t groups = p.groups;
    const int64_t words = static_cast<uint32_t>(p.words) / static_cast<uint32_t>(groups);
    sums.each([&](int64_t i, int64_t j) RUSHLIGHT_INLINE_LAMBDA { totals.at[i][j] = 0.0F; });
    for (int64_t step = 0; step < (p.has_remainders ? 2 * groups : groups); ++step) {
      const int64_t group = step < groups ? step : step - groups;
      if (step == groups) input = input.after(groups, p.words * inputs_per_word(kFormat));
      if (step >= groups && are_zero<kRows>(input.scales.from(0, group))) continue;
      const auto* scales = static_cast<const BFloat16*>(p.scales) + (group * kPanelOutputs);
      sums.each([&](int64_t i, int64_t j)
                    RUSHLIGHT_INLINE_LAMBDA { sums.at[i][j] = input.starts.row(i)[group]; });
      add_words<Dots, kFormat>(sums, input.codes, columns, group * words, (group + 1) * words,
                               lookahead);
      for (int64_t j = 0; j < kTileVectors; j += kTileVectors / kTilePanels)
        __builtin_prefetch(scales + columns.scales[j] + (groups * kPanelOutputs), 0, 2);
      sums.each([&](int64_t i, int64_t j) RUSHLIGHT_INLINE_LAMBDA {
        const V scale = V(load_widened(scales + columns.scales[j])) * input.scales.row(i)[group];
        totals.at[i][j] = multiply_add(V(xsimd::to_float(sums.at[i][j])), scale, totals.at[i][j]);
      });
    }
  }
  ahead = lookahead;
  const Matrix<float> out = p.out.from(row, 0);
  const float* bias = p.bias;
  const int64_t width = p.outputs;
  sums.each([&](int64_t i, int64_t j) RUSHLIGHT_INLINE_LAMBDA {
    const int64_t at = columns.outputs[j];
    if (at >= width) return;
    store_some(
        out.row(i) + at, width - at,
        bias != nullptr ? totals.at[i][j] + load_some(bias + at, width - at) : totals.at[i][j]);
  });
}

template <class Dots, Format kFormat>
void multiply(const QuantizedProduct& p, int64_t row, int64_t rows, int64_t index) {
  constexpr int64_t kLead = 2048;
  const Columns columns(p, index);
  const int64_t tiles = (rows + kTileHeight - 1) / kTileHeight;
  const int64_t panel_bytes = p.words * kLineBytes;
  Streams lookahead{
      {reinterpret_cast<const char*>(columns.codes[0]) + (tiles == 1 ? kLead : panel_bytes),
       tiles == 1 ? kLineBytes : (kLineBytes + tiles - 1) / tiles},
      columns.tiles * panel_bytes};
  for_each_strip<kTileHeight>(rows, tiles == 1 ? rows : (rows + tiles - 1) / tiles,
                              [&]<int64_t kRows>(int64_t top) RUSHLIGHT_INLINE_LAMBDA {
                                multiply_tile<Dots, kFormat, kRows>(p, row + top, columns,
                                                                    lookahead);
                              });
}

ValueRange range(const float* values, int64_t count) {
  Batch<float> least = 0.0F;
  Batch<float> most = 0.0F;
  Batch<float> probe = 0.0F;
  for_each_vector<float>(count, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    const Batch<float> x = load_some(values + i, left).lanes;
    least = xsimd::min(least, x);
    most = xsimd::max(most, x);
    probe |= x * 0.0F;
  });
  if (xsimd::any(xsimd::isnan(probe))) return {NAN, NAN};
  return {xsimd::reduce_min(least), xsimd::reduce_max(most)};
}

// To the nearest, with ties to even, in a form that compilers vectorise.
RUSHLIGHT_INLINE int32_t rounded(float x) {
  constexpr float kRounder = 0x1.8p23F;
  return __builtin_bit_cast(int32_t, x + kRounder) - __builtin_bit_cast(int32_t, kRounder);
}

void round_all(int8_t* codes, const float* values, int64_t count, float scale, int32_t zero_point) {
  const float inverse = 1 / scale;
  RUSHLIGHT_INDEPENDENT_ITERATIONS
  for (int64_t i = 0; i < count; ++i) {
    const int32_t code = rounded(values[i] * inverse) + zero_point;
    codes[i] = static_cast<int8_t>((code < 0 ? 0 : code) - kSmallShift);
  }
}

double scale(float* out, const float* values, const float* factors, int64_t count) {
  return sum_along<float>(count, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    const V product = load_some(values + i, left) * load_some(factors + i, left);
    store_some(out + i, left, product);
    return abs(product);
  });
}

template <class Dots>
void round_groups(const RoundedRows& row, const float* values, int64_t groups, int64_t group_length,
                  int64_t bits) {
  constexpr float kLargestCode = 127;
  float* scales = row.scales.data;
  // Sizes are in the order of their bits, and NaN is the largest.
  for (int64_t group = 0; group < groups; ++group) {
    Quads peak = 0;
    for (int64_t i = group * group_length; i < (group + 1) * group_length; i += V::size)
      peak = xsimd::max(peak, xsimd::bitwise_cast<int32_t>(abs(V::load(values + i)).lanes));
    scales[group] = __builtin_bit_cast(float, xsimd::reduce_max(peak)) / kLargestCode;
  }
  int8_t* codes = row.codes.data;
  for (int64_t group = 0; group < groups; ++group) {
    const float inverse = scales[group] < std::numeric_limits<float>::min() ? 0 : 1 / scales[group];
    int32_t sum = 0;
    for (int64_t done = 0; done < group_length;
         done += kGroupGranule, codes += kGroupGranule, values += kGroupGranule) {
      RUSHLIGHT_INDEPENDENT_ITERATIONS
#pragma GCC unroll 1
      for (int64_t i = 0; i < kGroupGranule; ++i) {
        const int32_t code = rounded(values[i] * inverse);
        codes[i] = static_cast<int8_t>(code);
        sum += code;
      }
    }
    row.starts.data[group] = -sum * (bits == 4 ? kNibbleOffset : Dots::kOffset);
  }
}

template <class Dots>
constexpr QuantizedLoops kLoops{.panels_at_once = kTilePanels,
                                .dynamic = multiply<Dots, Format::Dynamic>,
                                .in_bytes = multiply<Dots, Format::Bytes>,
                                .in_nibbles = multiply<Dots, Format::Nibbles>,
                                .range = range,
                                .round_all = round_all,
                                .scale = scale,
                                .round_groups = round_groups<Dots>};

}  // namespace

void install(QuantizedLoops& table) {
  table = dot_instructions().bytes ? kLoops<FusedQuads> : kLoops<PlainQuads>;
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
