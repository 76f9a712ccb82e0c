// Picks a method for the shape of a product of floating-point matrices. Half types are summed in
// float and rounded once, and are widened only a block at a time, while that is in the cache.
#include <bit>
#include <numeric>

#include "cpu/product_blocks.h"
#include "cpu/scratch.h"
#include "cpu/widening.h"

namespace rushlight::cpu {
namespace {

template <class T>
using Wide = std::conditional_t<kIsHalf<T>, float, T>;
template <class T, class B>
using Operands = typename Stack<T, B>::Operands;

// Runs `sum(totals, addend)` on wide numbers in place of a block's c and its bias.
template <class T, class Left, class Right, class Sum>
void sum_widely(const Product<T, Left, Right>& p, const Sum& sum) {
  if constexpr (!kIsHalf<T>) {
    sum(p.c, p.addend);
  } else {
    alignas(64) float few[4 * kCombineWidth];
    const int64_t size = (p.m + 1) * p.n;
    std::optional<Scratch<float>> many;
    const Matrix<float> totals{size <= std::ssize(few) ? few : many.emplace(size).data(), p.n, 1};
    Matrix<const float> bias;
    if (p.addend.data != nullptr) bias = {widened(totals.row(p.m), p.addend, 1, p.n).data, 0, 1};
    sum(totals, bias);
    convert_rows(p.c, totals, p.m, p.n);
  }
}

// Each two rows as one, of words that hold an element from both.
Matrix<const float> in_pairs(float* room, Matrix<const BFloat16> from, int64_t rows,
                             int64_t columns) {
  if (from.row_stride == 1 && rows % 2 == 0 && from.column_stride % 2 == 0)
    return {reinterpret_cast<const float*>(from.data), 1, from.column_stride / 2};
  const auto join = [](float* to, const BFloat16* low, const BFloat16* high, uint32_t kept,
                       int64_t count, auto step) {
    for (int64_t i = 0; i < count; ++i)
      to[i] = std::bit_cast<float>(low[i * step].bits | ((high[i * step].bits & kept) << 16U));
  };
  for (int64_t row = 0; row < rows; row += 2) {
    float* to = room + (row / 2 * columns);
    const BFloat16* high = from.row(std::min(row + 1, rows - 1));
    const uint32_t kept = row + 1 < rows ? 0xFFFF : 0;
    from.column_stride == 1
        ? join(to, from.row(row), high, kept, columns, std::integral_constant<int64_t, 1>())
        : join(to, from.row(row), high, kept, columns, from.column_stride);
  }
  return {room, columns, 1};
}

// The loops for operands of type T, and the words that they read: wide numbers, or pairs.
template <class T>
struct Words {
  [[nodiscard]] const ProductLoops<Wide<T>>& loops() const {
    if constexpr (std::is_same_v<T, BFloat16>) {
      if (are_pairs) return *product_table().paired;
    }
    return product_loops<Wide<T>>();
  }
  [[nodiscard]] int64_t count(int64_t k) const { return are_pairs ? ceil_div(k, 2) : k; }

  /// A matrix with `k` rows, copied into `room` if it must be.
  template <class Stored>
  Matrix<const Wide<T>> of(Wide<T>* room, Matrix<const Stored> from, int64_t k, int64_t n) const {
    if constexpr (std::is_same_v<T, BFloat16>) {
      if (are_pairs) return in_pairs(room, from, k, n);
    }
    return widened(room, from, k, n);
  }

  bool are_pairs = std::is_same_v<T, BFloat16> && product_table().paired != nullptr;
};

// With all of b packed, each strip of the result is rounded while it is in the nearest cache.
template <class T, class B>
void multiply_in_strips(const Operands<T, B>& p, const Words<T>& words) {
  const int64_t depth = words.count(p.k);
  const Scratch<float> room(std::max(p.n, kBlockHeight) * depth);
  const Scratch<float> packed(packed_size(depth, p.n));
  const Panels<float> panels =
      words.loops().pack(packed.data(), words.of(room.data(), p.b, p.k, p.n), depth, p.n);
  for (int64_t top = 0; top < p.m; top += kBlockHeight) {
    const int64_t rows = std::min(kBlockHeight, p.m - top);
    const Operands<T, B> strip{p.c.from(top, 0), p.a.from(top, 0), p.b, rows, p.n, p.k, p.addend};
    const auto a = words.of(room.data(), strip.a.transposed(), p.k, rows).transposed();
    sum_widely(strip, [&](Matrix<float> totals, Matrix<const float> addend) {
      words.loops().by_panels({totals, a, panels, rows, p.n, depth, addend});
    });
  }
}

template <class T, class B>
void multiply_block(const Operands<T, B>& p) {
  if constexpr (!kIsHalf<B>) {
    product_loops<T>().general(p, workspace());
  } else {
    const Words<T> words;
    // The choice must not depend on the block, whose size depends on the threads.
    if (words.count(p.k) <= 2 * kBlockDepth) return multiply_in_strips<T, B>(p, words);
    const int64_t depth = words.are_pairs ? 2 * kBlockDepth : kBlockDepth;
    const Scratch<float> left(p.m * std::min(p.k, kBlockDepth));
    const Scratch<float> right(p.n * std::min(p.k, kBlockDepth));
    sum_widely(p, [&](Matrix<float> totals, Matrix<const float> addend) {
      for (int64_t done = 0; done < p.k; done += depth, addend = totals) {
        const int64_t k = std::min(depth, p.k - done);
        const auto a = words.of(left.data(), p.a.from(0, done).transposed(), k, p.m).transposed();
        const auto b = words.of(right.data(), p.b.from(done, 0), k, p.n);
        words.loops().general({totals, a, b, p.m, p.n, words.count(k), addend}, workspace());
      }
    });
  }
}

constexpr int64_t kMostTurnedRows = 512;
static_assert(kBlockHeight * kMostTurnedRows * sizeof(double) <= kWorkspaceBytes);

// Finds the transpose of c, so that it is a that is packed, and b that is read where it lies.
template <class T, class B>
void multiply_turned(const Stack<T, B>& stack) {
  using W = Wide<T>;
  const Words<T> words;
  const Operands<T, B>& whole = stack.first;
  const int64_t depth = words.count(whole.k);
  const Scratch<W> packed(packed_size(depth, whole.m));
  parallel_for(ceil_div(whole.m, kWidestPanel), whole.m * depth, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kWidestPanel;
    const int64_t count = std::min(end * kWidestPanel, whole.m) - first;
    const Scratch<W> room(kIsHalf<T> ? count * depth : 0);
    words.loops().pack(packed.data() + (first * depth),
                       words.of(room.data(), whole.a.from(first, 0).transposed(), whole.k, count),
                       depth, count);
  });
  parallel_for(ceil_div(whole.n, kBlockHeight), stack.work(), [&](int64_t begin, int64_t end) {
    const Scratch<W> room(kIsHalf<B> ? kBlockHeight * depth : 0);
    const int64_t width = ceil_div(whole.m, kColumnGranule) * kColumnGranule;
    const Matrix<W> turned{reinterpret_cast<W*>(workspace()), width, 1};
    for (int64_t first = begin * kBlockHeight; first < end * kBlockHeight; first += kBlockHeight) {
      const Operands<T, B> p = stack.block(0, 0, first, whole.m, kBlockHeight);
      const int64_t later = std::min(kBlockHeight, whole.n - first - p.n);
      const Bytes next{p.b.from(0, p.n).data,
                       p.b.column_stride == p.k ? later * p.k * int64_t{sizeof(B)} : 0};
      words.loops().by_panels({turned,
                               words.of(room.data(), p.b, p.k, p.n).transposed(),
                               {packed.data(), depth},
                               p.n,
                               p.m,
                               depth,
                               {},
                               next});
      sum_widely(p, [&](Matrix<W> totals, Matrix<const W> bias) {
        for (int64_t i = 0; bias.data != nullptr && i < p.n; ++i) {
          std::for_each_n(turned.row(i), p.m, [shift = bias.data[i]](W& x) { x += shift; });
        }
        product_loops<W>().copy(totals, turned.transposed(), p.m, p.n);
      });
    }
  });
}

// The vectors are cut by size alone, so the threads do not change the result.
template <class T>
bool try_long_dot(const Stack<T>& stack) {
  constexpr int64_t kPiece = 8192;
  const Product<T>& p = stack.first;
  if (stack.count * p.m * p.n > 1 || p.k <= kPiece || p.a.column_stride != 1 || p.b.row_stride != 1)
    return false;
  std::vector<double> sums(ceil_div(p.k, kPiece));
  parallel_for(std::ssize(sums), p.k, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * kPiece; at < end * kPiece; at += kPiece)
      sums[at / kPiece] =
          thin_loops<T>().dot(p.a.data + at, p.b.data + at, std::min(kPiece, p.k - at));
  });
  const double start = p.addend.data != nullptr ? *p.addend.data : 0;
  *p.c.data = static_cast<T>(std::accumulate(sums.begin(), sums.end(), start));
  return true;
}

enum class Method : uint8_t { DotColumns, CombineRows, Turned, General };

// The limits are about where the methods' measured times cross.
template <class T, class B>
Method method_for(const Stack<T, B>& stack) {
  constexpr int64_t kMostDotRows = 24;
  constexpr int64_t kFitsCache = 16384;
  const Operands<T, B>& p = stack.first;
  const bool is_large = p.k * p.n > kFitsCache;
  if (p.b.row_stride == 1 && p.a.column_stride == 1) {
    // Adding up the lanes of each result must cost less than packing would.
    if (p.m <= std::clamp<int64_t>(p.k / 8, 1, kMostDotRows)) return Method::DotColumns;
    if (is_large && stack.count == 1 && p.m > kMostDotRows && p.m <= kMostTurnedRows && p.m < p.n &&
        p.m < p.k)
      return Method::Turned;
  }
  const bool streams = p.m == 1 || (p.m <= kCombineHeight && is_large);
  return streams && p.b.column_stride == 1 && p.n > 2 * kColumnGranule ? Method::CombineRows
                                                                       : Method::General;
}

template <class T, class B, class A>
void multiply_thin(const Stack<T, B, A>& stack, Method method) {
  using Loops = ThinLoops<Wide<T>, B, A>;
  const Loops& loops = thin_loops<Wide<T>, B, A>();
  const auto kernel = [&](const typename Stack<T, B, A>::Operands& p) {
    sum_widely(p, [&](Matrix<Wide<T>> totals, Matrix<const Wide<T>> bias) {
      const typename Loops::Operands wide{totals, p.a, p.b, p.m, p.n, p.k, bias};
      method == Method::DotColumns ? loops.dot_columns(wide)
                                   : loops.combine_rows(wide, workspace());
    });
  };
  method == Method::DotColumns ? for_each_run(stack, 4 * kWidestPanel, kernel)
                               : for_each_block(stack, kCombineWidth, kCombineHeight, kernel);
}

// The few rows of a are widened once, for all threads.
template <class T>
void multiply_thin_halves(const Stack<T>& stack, Method method) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    if (method == Method::DotColumns && Words<T>().are_pairs) return multiply_thin(stack, method);
  }
  const Product<T>& p = stack.first;
  const int64_t matrices = stack.a_stride == 0 ? 1 : stack.count;
  const Scratch<float> room(matrices * p.m * p.k);
  Matrix<const float> a;
  for (int64_t i = matrices - 1; i >= 0; --i)
    a = widened(room.data() + (i * p.m * p.k), stack.block(i, 0, 0, p.m, p.n).a, p.m, p.k);
  multiply_thin(Stack<T, T, float>{{p.c, a, p.b, p.m, p.n, p.k, p.addend},
                                   stack.count,
                                   matrices == 1 ? 0 : p.m * p.k,
                                   stack.b_stride},
                method);
}

template <class T, class B = T>
void multiply(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
              const Geometry& b, const Tensor& bias) {
  constexpr int64_t kTallestWidened = 768;
  const Stack<T, B> given = stack_of<T, B>(out, left, a, right, b, bias);
  const KernelScope scope(given.work(), out, left, right, bias.defined() ? bias : out);
  if constexpr (!kIsHalf<B>) {
    if (try_long_dot(given)) return;
  }
  const Stack<T, B> stack = given.as_row();
  const Method method = method_for(stack);
  if (method == Method::General) {
    for_each_block(given, kBlockWidthBytes / sizeof(Wide<T>),
                   kIsHalf<B> ? kTallestWidened : given.first.m, multiply_block<T, B>);
  } else if (method == Method::Turned) {
    multiply_turned(stack);
  } else if constexpr (kIsHalf<T>) {
    multiply_thin_halves(stack, method);
  } else {
    multiply_thin(stack, method);
  }
}

}  // namespace

std::byte* workspace() {
  struct alignas(64) Room {
    std::byte bytes[kWorkspaceBytes];
  };
  thread_local const auto room = std::make_unique_for_overwrite<Room>();
  return room->bytes;
}

void multiply_reals(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
                    const Geometry& b, const Tensor& bias) {
  switch (right.dtype()) {
    case DType::Float32: return multiply<float>(out, left, a, right, b, bias);
    case DType::Float64: return multiply<double>(out, left, a, right, b, bias);
    case DType::BFloat16: return multiply<BFloat16>(out, left, a, right, b, bias);
    default:
      return (out.dtype() == float32 ? multiply<float, Half> : multiply<Half>)(out, left, a, right,
                                                                               b, bias);
  }
}

}  // namespace rushlight::cpu
