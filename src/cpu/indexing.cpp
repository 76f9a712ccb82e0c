// Gather, scatter and the offsets that drive them; see Note [Offsets].
#include <atomic>
#include <cstring>

#include "core/elements.h"
#include "core/loop_plan.h"
#include "core/tensors.h"
#include "cpu/combine.h"
#include "cpu/cpu_backend.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kRun = 4096;

// Operands of a transfer. The plain one is gather's output or scatter's values.
constexpr size_t kPlain = 0;
constexpr size_t kFrame = 1;
constexpr size_t kOffsets = 2;

// How an entry of the third operand displaces the frame: by `scale` elements for each unit. Entries
// are compared with `last` where they are used, since another thread may be changing an index.
struct Reach {
  int64_t scale = 1;
  uint64_t last = UINT64_MAX;

  [[nodiscard]] bool allows(uint64_t entry) const { return entry <= last; }
};

// A stretch of the innermost loop.
struct Run {
  std::byte* plain;
  std::byte* frame;
  const std::byte* offsets;
  Steps steps;
  int64_t count;
  Reach reach;
};

// Returns false at an entry that is out of reach.
using RunKernel = bool (*)(const Run& run);

// Calls `visit(plain, displaced, count)` on stretches in which both are contiguous.
template <int64_t kSize, class Visit>
bool walk(Run run, const Visit& visit) {
  const int64_t scale = run.reach.scale * kSize;
  const auto entry = [&] { return *reinterpret_cast<const volatile int64_t*>(run.offsets); };
  if (run.steps[kOffsets] == 0 && run.steps[kPlain] == kSize && run.steps[kFrame] == kSize) {
    const int64_t offset = entry();
    if (!run.reach.allows(offset)) return false;
    visit(run.plain, run.frame + (offset * scale), run.count);
    return true;
  }
  if (run.steps[kOffsets] == sizeof(int64_t) && run.steps[kFrame] == 0 && scale == kSize) {
    const auto* offsets = reinterpret_cast<const volatile int64_t*>(run.offsets);
#pragma GCC unroll 4
    for (int64_t i = 0; i < run.count; ++i, run.plain += run.steps[kPlain]) {
      const int64_t offset = offsets[i];
      if (!run.reach.allows(offset)) return false;
      visit(run.plain, run.frame + (offset * kSize), 1);
    }
    return true;
  }
  for (int64_t i = 0; i < run.count; ++i) {
    const int64_t offset = entry();
    if (!run.reach.allows(offset)) return false;
    visit(run.plain, run.frame + (offset * scale), 1);
    run.plain += run.steps[kPlain];
    run.frame += run.steps[kFrame];
    run.offsets += run.steps[kOffsets];
  }
  return true;
}

enum class Direction : uint8_t { Gather, Scatter };

template <int64_t kSize, Direction kDirection>
bool move_run(const Run& run) {
  return walk<kSize>(run, [](std::byte* plain, std::byte* displaced, int64_t count) {
    std::memcpy(kDirection == Direction::Gather ? plain : displaced,
                kDirection == Direction::Gather ? displaced : plain, count * kSize);
  });
}

template <class T, Reduction kOp>
bool combine_run(const Run& run) {
  using Wide = std::conditional_t<
      kIsHalf<T> || kIsFloat8<T>, float,
      std::conditional_t<std::is_same_v<T, ComplexHalf>, std::complex<float>, T>>;
  return walk<sizeof(T)>(run, [](std::byte* plain, std::byte* displaced, int64_t count) {
    T* totals = reinterpret_cast<T*>(displaced);
    const T* values = reinterpret_cast<const T*>(plain);
    for (int64_t i = 0; i < count; ++i)
      totals[i] = element_cast<T>(
          combine<kOp>(element_cast<Wide>(totals[i]), element_cast<Wide>(values[i])));
  });
}

template <Direction kDirection>
RunKernel mover(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> RunKernel { return move_run<sizeof(T), kDirection>; });
}

RunKernel scatterer(DType dtype, std::optional<Reduction> combine) {
  if (!combine) return mover<Direction::Scatter>(dtype);
  return visit_dtype(dtype, [&]<class T> {
    return visit_reduction(*combine,
                           []<Reduction kOp>() -> RunKernel { return combine_run<T, kOp>; });
  });
}

// One pass over a frame. It reads all that it needs of the tensors when it is made.
class Transfer {
 public:
  Transfer(RunKernel kernel, const Tensor& plain, const Tensor& frame, const Tensor& offsets,
           Reach reach = {})
      : kernel_(kernel),
        reach_(reach),
        plan_(frame.shape()),
        starts_{plain.data_ptr(), frame.data_ptr(), offsets.data_ptr()},
        work_(frame.numel()) {
    plan_.set_operand(kPlain, plain.geometry(), plain.element_size());
    plan_.set_operand(kFrame, frame.geometry(), frame.element_size());
    plan_.set_operand(kOffsets, offsets.geometry(), offsets.element_size());
  }

  // For a gather. Returns false if an entry is out of reach.
  bool in_any_order() {
    plan_.simplify(kPlain);
    std::atomic<bool> within{true};
    parallel_for(run_count(plan_), work_, [&](int64_t begin, int64_t end) {
      if (!do_runs(plan_, {}, begin, end)) within = false;
    });
    return within;
  }

  // For a scatter. Offsets may repeat, so each place is written in index order: the last write
  // wins. If `lanes_are_apart`, elements with different places in the frame never meet, and threads
  // can share an axis along which the frame moves.
  void in_index_order(bool lanes_are_apart) {
    constexpr size_t kRowMajor = kMaxOperands - 1;  // an operand that never moves
    // If elements can meet only along one axis, the others may go in the order of memory.
    const auto meets = [](const Axis& axis) { return axis.size > 1 && axis.steps[kFrame] == 0; };
    const auto repeats = [](const Axis& axis) { return axis.size > 1 && axis.steps[kPlain] == 0; };
    const bool is_free = lanes_are_apart && std::ranges::count_if(plan_.axes, meets) < 2 &&
                         std::ranges::none_of(plan_.axes, repeats);
    plan_.simplify(is_free ? kPlain : kRowMajor);
    size_t shared = plan_.axes.size() - 1;
    while (shared > 0 && plan_.axes[shared].steps[kFrame] == 0) --shared;
    const Axis axis = plan_.axes[shared];
    // Threads that cut rows take long parts, so as to share few cache lines.
    const int64_t grain = shared == 0 ? 256 : 1;
    const bool threads = lanes_are_apart && axis.steps[kFrame] != 0;
    parallel_for(ceil_div(axis.size, grain), threads ? work_ : 0, [&](int64_t begin, int64_t end) {
      LoopPlan part = plan_;
      part.axes[shared].size = std::min(end * grain, axis.size) - (begin * grain);
      Steps skipped = axis.steps;
      for (int64_t& step : skipped) step *= begin * grain;
      do_runs(part, skipped, 0, run_count(part));
    });
  }

 private:
  static int64_t run_count(const LoopPlan& plan) {
    return ceil_div(plan.axes[0].size, kRun) * plan.count_from(1);
  }

  bool do_runs(const LoopPlan& plan, const Steps& skipped, int64_t begin, int64_t end) {
    const Axis inner = plan.axes[0];
    const int64_t runs = ceil_div(inner.size, kRun);
    const Axis outer = plan.axes[1];
    Steps origin{};
    for (int64_t task = begin, rows_ahead = 0; task < end; ++task) {
      const int64_t first = runs == 1 ? 0 : task % runs * kRun;
      if (rows_ahead-- > 0) {  // spares short rows the divisions
        for (const size_t operand : {kPlain, kFrame, kOffsets})
          origin[operand] += outer.steps[operand];
      } else {
        origin = plan.offsets_at(1, task / runs);
        rows_ahead = runs == 1 ? outer.size - 1 - (task % outer.size) : 0;
      }
      const auto at = [&](size_t operand) {
        return starts_[operand] + skipped[operand] + origin[operand] +
               (first * inner.steps[operand]);
      };
      if (!kernel_({at(kPlain), at(kFrame), at(kOffsets), inner.steps,
                    std::min(kRun, inner.size - first), reach_}))
        return false;
    }
    return true;
  }

  RunKernel kernel_;
  Reach reach_;
  LoopPlan plan_;
  std::array<std::byte*, 3> starts_;
  int64_t work_;
};

// The frame of a tensor that is indexed along `dim`, and how far an index may displace it.
std::pair<Tensor, Reach> frame_along(const Tensor& tensor, int64_t dim, IntList shape) {
  Geometry frame{shape.copy(), tensor.geometry().strides, tensor.storage_offset()};
  const int64_t stride = std::exchange(frame.strides[dim], 0);
  return {alias(tensor, std::move(frame)),
          {stride, static_cast<uint64_t>(tensor.shape()[dim] - 1)}};
}

// Negative unless `position` is in [0, size). Unlike a comparison, it vectorises on any processor.
int64_t margin_of(int64_t position, int64_t size) { return position | (size - 1 - position); }

bool all_within(const int64_t* indices, int64_t count, int64_t size) {
  std::atomic<bool> within{true};
  parallel_for(count, count, [&](int64_t begin, int64_t end) {
    int64_t margins = 0;
    for (int64_t i = begin; i < end; ++i) margins |= margin_of(indices[i], size);
    if (margins < 0) within = false;
  });
  return within;
}

int64_t count_true(const uint8_t* flags, int64_t count) {
  uint16_t total = 0;  // enough for a run, and narrow lanes add faster
  for (int64_t i = 0; i < count; ++i) total += flags[i] != 0 ? 1 : 0;
  return total;
}

// Lists the offsets of the true flags among positions [begin, end), at most `room` of them.
void list_true(int64_t* out, int64_t room, const uint8_t* flags, const LoopPlan& plan,
               int64_t begin, int64_t end) {
  const Axis inner = plan.axes[0];
  int64_t found = 0;
  for (int64_t position = begin, row = begin / inner.size; position < end; ++row) {
    const int64_t stop = std::min(end, (row + 1) * inner.size);
    int64_t offset =
        plan.offsets_at(1, row)[0] + ((position - (row * inner.size)) * inner.steps[0]);
    for (; position < stop && found < room; ++position, offset += inner.steps[0]) {
      out[found] = offset;  // written whatever the flag, since a branch here cannot be predicted
      found += flags[position] != 0 ? 1 : 0;
    }
    position = stop;
  }
  std::fill(out + found, out + room, 0);  // only if another thread changed the mask meanwhile
}

}  // namespace

std::optional<int64_t> CpuBackend::index_offsets(const Tensor& offsets, const Tensor& index,
                                                 int64_t size, int64_t stride) {
  const Tensor packed = contiguous_as(index, int64);
  const auto* indices = packed.data_ptr<int64_t>();
  auto* out = offsets.data_ptr<int64_t>();
  const int64_t count = packed.numel();
  std::atomic<bool> within{true};
  parallel_for(count, count, [&, size, stride](int64_t begin, int64_t end) {
    int64_t margins = 0;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t given = indices[i];
      const int64_t position = given + ((given >> 63) & size);
      margins |= margin_of(position, size);
      out[i] = position * stride;
    }
    if (margins < 0) within = false;
  });
  if (within) return {};
  return *std::find_if(indices, indices + count - 1,
                       [size](int64_t given) { return given < -size || given >= size; });
}

Tensor CpuBackend::mask_offsets(const Tensor& mask, IntList strides) {
  const Tensor packed = contiguous_as(mask, bool_);
  const auto* flags = reinterpret_cast<const uint8_t*>(packed.data_ptr());
  const int64_t count = packed.numel();
  if (count == 0) return rushlight::allocate("index", *this, count, int64);
  const int64_t runs = ceil_div(count, kRun);
  LoopPlan plan(packed.shape());
  plan.set_operand(0, {packed.geometry().sizes, strides.copy()}, 1);
  plan.simplify(1);

  Dims starts(runs + 1);
  parallel_for(runs, count / 8, [&](int64_t begin, int64_t end) {
    for (int64_t run = begin; run < end; ++run)
      starts[run + 1] = count_true(flags + (run * kRun), std::min(kRun, count - (run * kRun)));
  });
  for (int64_t run = 0; run < runs; ++run) starts[run + 1] += starts[run];

  Tensor offsets = rushlight::allocate("index", *this, starts.back(), int64);
  auto* out = offsets.data_ptr<int64_t>();
  const KernelScope scope(count, packed);
  parallel_for(runs, count * 2, [&](int64_t begin, int64_t end) {
    list_true(out + starts[begin], starts[end] - starts[begin], flags, plan, begin * kRun,
              std::min(count, end * kRun));
  });
  return offsets;
}

void CpuBackend::gather(const Tensor& out, const Tensor& frame, const Tensor& offsets) {
  if (frame.numel() == 0) return;
  Transfer transfer(mover<Direction::Gather>(out.dtype()), out, frame, offsets);
  const KernelScope scope(frame.numel(), out, frame, offsets);
  transfer.in_any_order();
}

void CpuBackend::scatter(const Tensor& frame, const Tensor& offsets, const Tensor& values,
                         std::optional<Reduction> combine) {
  if (frame.numel() == 0) return;
  Transfer transfer(scatterer(frame.dtype(), combine), values, frame, offsets);
  const KernelScope scope(frame.numel(), values, frame, offsets);
  transfer.in_index_order(false);
}

bool CpuBackend::gather_along(const Tensor& out, const Tensor& input, int64_t dim,
                              const Tensor& index) {
  if (input.numel() == 0) return false;
  // Whole rows are taken faster from a copy in which they are contiguous, if most are wanted.
  const bool is_copied = dim < input.dim() - 1 && input.stride(-1) > 1 && input.size(-1) >= 16 &&
                         index.size(-1) == 1 && input.numel() > kLongWork / 4 &&
                         2 * out.numel() >= input.numel();
  const auto [frame, reach] =
      frame_along(is_copied ? contiguous_as(input, input.dtype()) : input, dim, out.shape());
  Transfer transfer(mover<Direction::Gather>(out.dtype()), out, frame, index, reach);
  const KernelScope scope(out.numel(), out, frame, index);
  return transfer.in_any_order();
}

bool CpuBackend::scatter_along(const Tensor& target, int64_t dim, const Tensor& index,
                               const Tensor& values, std::optional<Reduction> combine) {
  const Tensor packed = contiguous_as(index, int64);
  if (!all_within(packed.data_ptr<int64_t>(), packed.numel(), target.shape()[dim])) return false;
  const bool lanes_are_apart = target.is_contiguous() || !may_self_overlap(target.geometry());
  const auto [frame, reach] = frame_along(target, dim, values.shape());
  Transfer transfer(scatterer(target.dtype(), combine), values, frame, packed, reach);
  const KernelScope scope(values.numel(), values, frame, packed);
  transfer.in_index_order(lanes_are_apart);
  return true;
}

}  // namespace rushlight::cpu
