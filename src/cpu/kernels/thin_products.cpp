// Products that have few rows; see Note [Few rows].
#include "cpu/kernels/dot_instructions.h"
#include "cpu/kernels/patch.h"
#include "cpu/kernels/rows.h"
#include "cpu/thin_loops.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

// A tile of vectors is held in registers: 12 of 16 of them, or 24 of 32.
constexpr int64_t kTileRows = RUSHLIGHT_ISA_LEVEL == 2 ? 6 : 3;
constexpr int64_t kTileWidth = 4;

template <class T, class B, class A>
using Operands = typename ThinLoops<T, B, A>::Operands;

// What one step along two rows reads, and how it multiplies them.
template <class T, class A>
struct Step {
  static constexpr int64_t kLength = Vec<T>::size;
  template <class Stored>
  RUSHLIGHT_INLINE static Vec<T> load(const Stored* data, int64_t left) {
    return load_some(data, left);
  }
  RUSHLIGHT_INLINE static Vec<T> add(Vec<T> a, Vec<T> b, Vec<T> sums) {
    return multiply_add(a, b, sums);
  }
};

#if RUSHLIGHT_ISA_LEVEL == 2
template <>
struct Step<float, BFloat16> {
  static constexpr int64_t kLength = 2 * Vec<float>::size;
  RUSHLIGHT_INLINE static Vec<float> load(const BFloat16* data, int64_t left) {
    if (left >= kLength) return Vec<float>::load(reinterpret_cast<const float*>(data));
    return Batch<float>(_mm512_castsi512_ps(_mm512_maskz_loadu_epi16((1U << left) - 1, data)));
  }
  RUSHLIGHT_INLINE static Vec<float> add(Vec<float> a, Vec<float> b, Vec<float> sums) {
    return add_pair_products(a, b, sums);
  }
};
#endif

template <class T, int64_t kRows, class A, class B>
[[gnu::noinline]] void dot_tile(T (*out)[kTileWidth], Matrix<const A> a,
                                const B* const (&given)[kTileWidth], int64_t begin, int64_t end,
                                Streams& lookahead) {
  using S = Step<T, A>;
  const B* const columns[] = {given[0], given[1], given[2], given[3]};
  Vec<T> sums[kRows][kTileWidth];
#pragma GCC unroll 8
  for (auto& row : sums) row[0] = row[1] = row[2] = row[3] = T(0);
  const auto step = [&](int64_t at, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    Vec<T> rows[kRows];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kRows; ++i) rows[i] = S::load(a.row(i) + at, left);
#pragma GCC unroll 4
    for (int64_t j = 0; j < kTileWidth; ++j) {
      const Vec<T> column = S::load(columns[j] + at, left);
#pragma GCC unroll 8
      for (int64_t i = 0; i < kRows; ++i) sums[i][j] = S::add(rows[i], column, sums[i][j]);
    }
  };
  const char* next = lookahead.next;
  const int64_t bytes_per_step = lookahead.bytes_per_step;
  const int64_t bytes_apart = lookahead.bytes_apart;
  int64_t at = begin;
  for (size_t turn = 0; at + S::kLength <= end; at += S::kLength, next += bytes_per_step) {
    for (size_t byte = 0; byte < kTileWidth * S::kLength * sizeof(B); byte += kLineBytes)
      __builtin_prefetch(next + (turn++ % kTileWidth * bytes_apart), 0, 2);
    step(at, S::kLength);
  }
  if (at < end) step(at, end - at);
  lookahead.next = next;
#pragma GCC unroll 8
  for (int64_t i = 0; i < kRows; ++i)
    store_sums(out[i], sums[i][0].lanes, sums[i][1].lanes, sums[i][2].lanes, sums[i][3].lanes);
}

template <class T, int64_t kRows, class A, class B>
RUSHLIGHT_INLINE void dot_in_runs(T (*out)[kTileWidth], Matrix<const A> a,
                                  const B* const (&columns)[kTileWidth], int64_t length,
                                  Streams& lookahead) {
  constexpr int64_t kRun = 128 * Step<T, A>::kLength;
  if (length <= kRun) return dot_tile<T, kRows>(out, a, columns, 0, length, lookahead);
  double totals[kRows * kTileWidth]{};  // so that long products stay accurate
  for (int64_t start = 0; start < length; start += kRun) {
    dot_tile<T, kRows>(out, a, columns, start, lesser(start + kRun, length), lookahead);
    for (int64_t i = 0; i < std::ssize(totals); ++i)
      totals[i] += out[i / kTileWidth][i % kTileWidth];
  }
  for (int64_t i = 0; i < std::ssize(totals); ++i)
    out[i / kTileWidth][i % kTileWidth] = static_cast<T>(totals[i]);
}

template <class T>
RUSHLIGHT_INLINE void put_sums(T* out, const T* addend, T* sums, int64_t count) {
  for (int64_t j = 0; addend != nullptr && j < count; ++j) sums[j] += addend[j];
  std::memcpy(out, sums, count * sizeof(T));
}

// With rows for only one tile, memory is the limit, and the tile reads from each quarter of b.
template <class T, class B, class A>
void dot_columns(const Operands<T, B, A>& p) {
  constexpr int64_t kLeastLead = 1536;
  constexpr int64_t kBytesPerStep = Step<T, A>::kLength * sizeof(B);
  const int64_t tiles = (p.m + kTileRows - 1) / kTileRows;
  const int64_t height = tiles == 1 ? p.m : (p.m + tiles - 1) / tiles;
  const int64_t pace = tiles == 1 ? kBytesPerStep : (kBytesPerStep + tiles - 1) / tiles;
  const bool is_dense = p.b.column_stride == p.k;
  const int64_t column_bytes = p.k * int64_t{sizeof(B)};
  const int64_t lead = kLeastLead + (tiles == 1 ? 0 : kTileWidth * column_bytes);
  const int64_t quarter = (p.n + kTileWidth - 1) / kTileWidth;
  const int64_t apart = tiles == 1 ? quarter : 1;
  for (int64_t index = 0; index < quarter; ++index) {
    const int64_t first = tiles == 1 ? index : index * kTileWidth;
    const B* columns[kTileWidth];
    for (int64_t j = 0; j < kTileWidth; ++j)
      columns[j] = p.b.data + p.b.offset_of(lesser(first + (j * apart), p.n - 1));
    Streams lookahead{{reinterpret_cast<const char*>(columns[0]), 0}, 0};
    if (is_dense) lookahead = {{lookahead.next + lead, pace}, apart * column_bytes};
    const auto tile = [&]<int64_t kRows>(int64_t top) RUSHLIGHT_INLINE_LAMBDA {
      T sums[kRows][kTileWidth];
      dot_in_runs<T, kRows>(sums, p.a.from(top, 0), columns, p.k, lookahead);
      for (int64_t i = 0; i < kRows; ++i) {
        T* out = p.c.row(top + i);
        const T* addend = p.addend.from(top + i, 0).data;
        if (apart == 1 && first + kTileWidth <= p.n) {
          put_sums(out + first, p.addend.from(top + i, first).data, sums[i], kTileWidth);
          continue;
        }
        for (int64_t j = 0, at = first; j < kTileWidth && at < p.n; ++j, at += apart)
          out[at] = addend != nullptr ? sums[i][j] + addend[at] : sums[i][j];
      }
    };
    for_each_strip<kTileRows>(p.m, height, tile);
  }
}

// Adds a few rows of b, each times its factor in a, to whole tiles of sums.
template <class T, int64_t kRows, class B>
[[gnu::noinline]] void combine_strip(Matrix<T> totals, Matrix<const T> a, Matrix<const B> b,
                                     int64_t depth, int64_t width) {
  constexpr int64_t kLanes = Vec<T>::size;
  const auto tile = [&](int64_t first, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    Vec<T> sums[kRows][kTileWidth];
#pragma GCC unroll 32
    for (int64_t n = 0; n < kRows * kTileWidth; ++n) {
      sums[n / kTileWidth][n % kTileWidth] =
          Vec<T>::load(totals.row(n / kTileWidth) + first + (n % kTileWidth * kLanes));
    }
    for (int64_t step = 0; step < depth; ++step) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < kTileWidth; ++j) {
        if (j * kLanes >= left) continue;
        if (j * kLanes * sizeof(B) % kLineBytes == 0)
          __builtin_prefetch(b.row(step + depth) + first + (j * kLanes), 0, 2);
        const Vec<T> part = load_some(b.row(step) + first + (j * kLanes), left - (j * kLanes));
#pragma GCC unroll 8
        for (int64_t i = 0; i < kRows; ++i)
          sums[i][j] = multiply_add(a.row(i)[a.offset_of(step)], part, sums[i][j]);
      }
    }
#pragma GCC unroll 32
    for (int64_t n = 0; n < kRows * kTileWidth; ++n) {
      sums[n / kTileWidth][n % kTileWidth].store(totals.row(n / kTileWidth) + first +
                                                 (n % kTileWidth * kLanes));
    }
  };
  int64_t first = 0;
  for (; first + (kTileWidth * kLanes) <= width; first += kTileWidth * kLanes)
    tile(first, kTileWidth * kLanes);
  if (first < width) tile(first, width - first);
}

template <class T, class B>
void combine_rows(const Operands<T, B, T>& p, std::byte* workspace) {
  constexpr int64_t kTileColumns = kTileWidth * Vec<T>::size;
  // Going across a few rows at a time keeps the reads in order.
  const int64_t depth = p.n > kWidestPanel ? 8 : 32;
  const int64_t width = (p.n + kTileColumns - 1) / kTileColumns * kTileColumns;
  const Matrix<T> sums{reinterpret_cast<T*>(workspace), width, 1};
  for (int64_t start = 0; start < p.k; start += kBlockDepth) {
    const int64_t end = lesser(start + kBlockDepth, p.k);
    std::memset(workspace, 0, p.m * width * sizeof(T));
    for (int64_t done = start; done < end; done += depth) {
      const auto strip = [&]<int64_t kRows>(int64_t top) RUSHLIGHT_INLINE_LAMBDA {
        combine_strip<T, kRows>(sums.from(top, 0), p.a.from(top, done), p.b.from(done, 0),
                                lesser(depth, end - done), p.n);
      };
      for_each_strip<kTileRows>(p.m, kTileRows, strip);
    }
    for (int64_t i = 0; i < p.m; ++i)
      put_sums(p.c.row(i), start > 0 ? p.c.row(i) : p.addend.from(i, 0).data, sums.row(i), p.n);
  }
}

template <class T, class B>
double dot(const T* a, const B* b, int64_t length) {
  return sum_along<T>(length, [&](int64_t i, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    return load_some(a + i, left) * load_some(b + i, left);
  });
}

template <class T, class B>
void install_loops(ThinLoops<T, B>& loops) {
  loops = {dot_columns<T, B, T>, combine_rows<T, B>, dot<T, B>};
}

}  // namespace

void install(ThinTable& table) {
  install_loops(std::get<0>(table));
  install_loops(std::get<1>(table));
  install_loops(std::get<2>(table));
  install_loops(std::get<3>(table));
#if RUSHLIGHT_ISA_LEVEL == 2
  if (dot_instructions().bfloat16)
    std::get<PairedLoops>(table).dot_columns = dot_columns<float, BFloat16, BFloat16>;
#endif
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
