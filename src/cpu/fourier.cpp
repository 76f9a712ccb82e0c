// Shares a batch of Fourier transforms among threads, and moves signals to and from vector lanes.
#include "cpu/fourier.h"

#include <rushlight/runtime.h>

#include <bit>
#include <cstring>

#include "core/loop_plan.h"
#include "cpu/cpu_backend.h"
#include "cpu/fourier_loops.h"
#include "cpu/kernels.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

// The signals of the input or the result. Steps are in bytes.
struct Signals {
  Signals(const Tensor& tensor, int64_t dim)
      : data(tensor.data_ptr()),
        length(tensor.size(dim)),
        step(tensor.stride(dim) * tensor.element_size()),
        is_complex(tensor.is_complex()) {}

  std::byte* data;
  int64_t length;
  int64_t step;
  bool is_complex;
};

// A few signals side by side: a row for each real number, and a lane for each signal.
template <class T>
class Lanes {
 public:
  Lanes(int64_t rows, int64_t lanes) : room_((rows * lanes) + kAlignment), lanes_(lanes) {
    const uintptr_t lead = -reinterpret_cast<uintptr_t>(room_.data()) % kAlignment;
    data_ = room_.data() + (lead / sizeof(T));
  }
  [[nodiscard]] T* row(int64_t index) const { return data_ + (index * lanes_); }

  /// Calls `move(own, theirs)` on tiles. A real signal starts at row 1, where its spectrum would
  /// have an imaginary part that is always zero.
  template <class Move>
  void pair_with(const Signals& all, std::byte* first, int64_t count, int64_t apart,
                 const Move& move) const {
    const auto part = [&](int64_t top, int64_t skip, int64_t rows, int64_t offset, int64_t step) {
      move(Tile{reinterpret_cast<std::byte*>(row(top)), count, rows, kSize, skip * lanes_ * kSize},
           Tile{first + offset, count, rows, apart, step});
    };
    if (!all.is_complex) return part(1, 1, all.length, 0, all.step);
    if (all.step == 2 * kSize) return part(0, 1, 2 * all.length, 0, kSize);
    part(0, 2, all.length, 0, all.step);
    part(1, 2, all.length, kSize, all.step);
  }

  void conjugate(int64_t length) const {
    for (int64_t i = 0; i < length; ++i)
      std::transform(row((2 * i) + 1), row((2 * i) + 2), row((2 * i) + 1), std::negate<>());
  }

 private:
  static constexpr int64_t kAlignment = 64;
  static constexpr int64_t kSize = sizeof(T);

  Scratch<T> room_;
  int64_t lanes_;
  T* data_;
};

struct Transform {
  Signals from;
  Signals to;
  int64_t length;
  bool forward;
  double scale;

  // A half spectrum is r0 i0 r1 i1 ..., and the loops' form is r0 r1 i1 ... from row 1. They leave
  // out i0, and the last i of an even length, which falls in row length + 1. Both are zero.
  template <class T>
  void in_place(const Lanes<T>& work, FourierLoop loop) const {
    if (from.is_complex && to.is_complex) return loop(work.row(0), length, true, forward, scale);
    if (from.is_complex) {
      if (forward) work.conjugate(from.length);
      std::copy(work.row(0), work.row(1), work.row(1));
      return loop(work.row(1), length, false, false, scale);
    }
    loop(work.row(1), length, false, true, scale);
    std::copy(work.row(1), work.row(2), work.row(0));
    if (!forward) work.conjugate(to.length);
    std::fill(work.row(1), work.row(2), 0);
    std::fill(work.row(length + 1), work.row(length + 2), 0);
  }

  // The plan's first axis runs across the lanes.
  template <class T>
  void run(const LoopPlan& plan, FourierLoops::Width width, int64_t begin, int64_t end) const {
    const Kernels& table = kernels();
    const Axis across = plan.axes[0];
    const int64_t groups = ceil_div(across.size, width.lanes);
    const int64_t rows = from.is_complex && to.is_complex ? 2 * length : length + 2;
    const Lanes<T> work(rows, width.lanes);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % groups * width.lanes;
      const int64_t count = std::min(width.lanes, across.size - first);
      const Steps origin = plan.offsets_at(1, task / groups);
      // Stale bytes could be subnormal, which is slow.
      if (count < width.lanes) std::fill(work.row(0), work.row(rows), 0);
      work.pair_with(
          from, from.data + origin[0] + (first * across.steps[0]), count, across.steps[0],
          [&](const Tile& own, const Tile& theirs) { table.copy_tile(own, theirs, sizeof(T)); });
      in_place(work, width.loop);
      work.pair_with(
          to, to.data + origin[1] + (first * across.steps[1]), count, across.steps[1],
          [&](const Tile& own, const Tile& theirs) { table.copy_tile(theirs, own, sizeof(T)); });
    }
  }
};

// The widest vectors that the signals nearly fill, and in which they still fit the cache.
FourierLoops::Width width_for(int64_t signals, int64_t length, DType real) {
  constexpr int64_t kCachedBytes = int64_t{1} << 19;
  const auto& widths = real == float32 ? fourier_loops().singles : fourier_loops().doubles;
  size_t level = std::size(widths) - 1;
  while (level > 0 &&
         (widths[level].loop == nullptr || 4 * signals < 3 * widths[level].lanes ||
          (level > 1 && length * widths[level].lanes * element_size(real) > kCachedBytes)))
    --level;
  return widths[level];
}

}  // namespace

void fourier_transform(const Tensor& out, const Tensor& input, int64_t dim, bool forward,
                       double scale) {
  constexpr int64_t kPlentyOfSignals = 16;
  if (out.numel() == 0) return;
  const Transform transform{Signals(input, dim), Signals(out, dim),
                            (input.is_complex() ? out : input).size(dim), forward, scale};
  Dims batch = out.geometry().sizes;
  batch[dim] = 1;
  LoopPlan plan(batch);
  plan.set_operand(0, {batch, input.geometry().strides}, input.element_size());
  plan.set_operand(1, {batch, out.geometry().strides}, out.element_size());
  plan.simplify();
  if (plan.axes[0].size < kPlentyOfSignals)
    std::swap(plan.axes[0], *std::ranges::max_element(plan.axes, {}, &Axis::size));

  const int64_t signals = plan.count_from(0);
  const int64_t work =
      signals * transform.length * std::bit_width(static_cast<uint64_t>(transform.length));
  const int64_t threads = work < 2 * kWorkPerThread ? 1 : get_num_threads();
  const DType real = real_dtype(out.dtype());
  const FourierLoops::Width width =
      width_for(std::min(plan.axes[0].size, ceil_div(signals, threads)), transform.length, real);
  const auto run = real == float32 ? &Transform::run<float> : &Transform::run<double>;
  const KernelScope scope(work, out, input);
  parallel_for(ceil_div(plan.axes[0].size, width.lanes) * plan.count_from(1), work,
               [&](int64_t begin, int64_t end) { (transform.*run)(plan, width, begin, end); });
}

}  // namespace rushlight::cpu
