// Reductions. The reduced elements are cut into segments by size alone; each segment has its own
// totals, and those are reduced in turn. That keeps chains of additions short, gives threads
// independent work, and makes the result the same on any number of them.
#include "core/reduction_plan.h"
#include "cpu/cpu_backend.h"
#include "cpu/staging.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kTotalsBytes = 8192;
constexpr int64_t kLongestRow = 8192;
constexpr int64_t kTallestTile = 64;
constexpr int64_t kTaskElements = 16384;

struct Array {
  std::byte* data;
  DType dtype;
};

DType kernel_dtype(Reduction op, DType stored) {
  if ((stored == uint64 || stored == int32) && is_extreme(op)) return stored;
  if (is_complex(stored)) return complex128;
  if (is_floating_point(stored) || reads_as(stored, uint8)) return compute_dtype(stored);
  return int64;
}

DType total_dtype(Reduction op, DType kernel) {
  if (is_extreme(op) || is_complex(kernel)) return kernel;
  return is_floating_point(kernel) ? float64 : int64;
}

class Reducer : ReductionPlan {
 public:
  Reducer(Reduction op, Array input, IntList sizes, IntList strides, DimSet dims)
      : ReductionPlan(sizes, strides, element_size(input.dtype), dims),
        op_(op),
        input_(input),
        kernel_(kernel_dtype(op, input.dtype)),
        total_(total_dtype(op, kernel_)),
        work_(sizes.numel()) {
    choose_tiles();
  }

  void reduce_into(Backend& backend, Array out, int64_t divisor) const {
    const int64_t per_segment =
        tiles_ == 1 ? 1
                    : std::clamp<int64_t>(task_size() / (tile_kept_ * tile_reduced_),
                                          along_rows ? 1 : 4, 32);
    if (tiles_ <= per_segment) {
      run(table_.fold, out, nullptr, tiles_, divisor);
      return;
    }
    const int64_t segments = ceil_div(tiles_, per_segment);
    const Ref<Storage> memory = backend.allocate(segments * outputs * element_size(total_), total_);
    const Array partials{memory->data_ptr(), total_};
    run(table_.fold, partials, nullptr, per_segment, 1);
    Reducer(merger_of(op_), partials, {segments, outputs}, {outputs, 1}, DimSet::only(0))
        .reduce_into(backend, out, divisor);
  }

  void select_into(Array values, int64_t* positions) const {
    run(table_.fold_and_place, values, positions, tiles_, 1);
  }

 private:
  // In elements. Each task has a fixed cost, which larger inputs can spread further.
  [[nodiscard]] int64_t task_size() const {
    return std::clamp(work_ / 32, kTaskElements, 8 * kTaskElements);
  }

  void choose_tiles() {
    const Axis& kept_axis = kept.axes[0];
    const Axis& reduced_axis = reduced.axes[0];
    const Axis& inner = along_rows ? reduced_axis : kept_axis;
    staged_ = !reads_as(input_.dtype, kernel_) ||
              (inner.size > 1 && inner.steps[kInput] != element_size(kernel_));
    const int64_t capacity =
        staged_ ? kBufferBytes / std::max(element_size(kernel_), element_size(input_.dtype))
                : task_size();
    const int64_t most_kept =
        std::min(kept_axis.size, kTotalsBytes / (is_complex(total_) ? 16 : 8));
    tile_kept_ = std::min(most_kept, capacity);
    tile_reduced_ =
        std::min({reduced_axis.size, along_rows ? kLongestRow : kTallestTile, capacity});
    if (tile_kept_ * tile_reduced_ > capacity) {
      if (along_rows) tile_kept_ = capacity / tile_reduced_;
      if (!along_rows && staged_) tile_reduced_ = capacity / tile_kept_;
    }
    tiles_across_ =
        tile_reduced_ == reduced_axis.size ? 1 : ceil_div(reduced_axis.size, tile_reduced_);
    tiles_ = tiles_across_ * reduced.count_from(1);
  }

  void run(const ByDType<FoldPair>* folds, Array out, int64_t* positions, int64_t per_segment,
           int64_t divisor) const {
    const FoldPair& pair = folds[static_cast<size_t>(op_)][kernel_];
    const Fold fold = along_rows ? pair.rows : pair.columns;
    const Axis& kept_axis = kept.axes[0];
    const int64_t blocks = ceil_div(kept_axis.size, tile_kept_);
    const int64_t segments = ceil_div(tiles_, per_segment);
    parallel_for(kept.count_from(1) * segments * blocks, work_, [&](int64_t begin, int64_t end) {
      alignas(64) std::byte totals[kTotalsBytes];
      int64_t places[kTotalsBytes / 8];
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % blocks * tile_kept_;
        const int64_t segment = task / blocks % segments;
        const int64_t count = std::min(tile_kept_, kept_axis.size - first);
        const Steps origin = kept.offsets_at(1, task / blocks / segments);
        fill(table_, totals, total_, count, identity_of(op_, total_));
        if (positions != nullptr) std::fill_n(places, count, 0);
        for (int64_t tile = segment * per_segment;
             tile < std::min(tiles_, (segment + 1) * per_segment); ++tile) {
          fold_tile(fold, totals, places,
                    input_.data + origin[kInput] + (first * kept_axis.steps[kInput]), count, tile);
        }
        const int64_t at =
            (segment * outputs) + origin[kOutput] + (first * kept_axis.steps[kOutput]);
        store_totals(out, at, totals, count, divisor);
        for (int64_t i = 0; positions != nullptr && i < count; ++i)
          positions[at + (i * kept_axis.steps[kOutput])] = places[i];
      }
    });
  }

  void fold_tile(Fold fold, std::byte* totals, int64_t* places, std::byte* start, int64_t count,
                 int64_t number) const {
    const Axis& reduced_axis = reduced.axes[0];
    const int64_t kept_step = kept.axes[0].steps[kInput];
    const int64_t first = number % tiles_across_ * tile_reduced_;
    const int64_t length = std::min(tile_reduced_, reduced_axis.size - first);
    start += reduced.offsets_at(1, number / tiles_across_)[kInput] +
             (first * reduced_axis.steps[kInput]);
    Tile tile = along_rows ? Tile{start, length, count, reduced_axis.steps[kInput], kept_step}
                           : Tile{start, count, length, kept_step, reduced_axis.steps[kInput]};
    Buffer buffer;
    if (staged_) {
      stage_in(table_, buffer, kernel_, tile, input_.dtype);
      tile = packed_like(tile, buffer.bytes, element_size(kernel_));
    }
    fold(totals, places, tile, first);
  }

  void store_totals(Array out, int64_t at, std::byte* totals, int64_t count,
                    int64_t divisor) const {
    if (divisor != 1) {
      auto* parts = reinterpret_cast<double*>(totals);
      for (int64_t i = 0; i < count * element_size(total_) / 8; ++i)
        parts[i] /= static_cast<double>(divisor);
    }
    constexpr int64_t kRun = kBufferBytes / kMaxElementSize;
    const int64_t size = element_size(out.dtype);
    const int64_t step = kept.axes[0].steps[kOutput] * size;
    for (int64_t done = 0; done < count; done += kRun) {
      const Tile target{out.data + (at * size) + (done * step), std::min(kRun, count - done), 1,
                        step, 0};
      stage_out(table_, target, out.dtype, totals + (done * element_size(total_)), total_);
    }
  }

  const Kernels& table_ = kernels();
  Reduction op_;
  Array input_;
  DType kernel_;
  DType total_;
  int64_t work_;

  bool staged_ = false;
  int64_t tile_kept_ = 1;
  int64_t tile_reduced_ = 1;
  int64_t tiles_across_ = 1;  // along the first reduced axis
  int64_t tiles_ = 1;         // per output
};

Array array_of(const Tensor& tensor) { return {tensor.data_ptr(), tensor.dtype()}; }

// The short path: a small contiguous input whose first or last dimensions are reduced is one tile.
bool try_single_fold(Reduction op, const Tensor& out, int64_t* positions, const Tensor& input,
                     DimSet dims, int64_t divisor) {
  const DType dtype = input.dtype();
  const int64_t outputs = out.numel();
  if (input.numel() > kLongestRow || outputs > kTotalsBytes / 8 || !input.is_contiguous() ||
      (dtype != float32 && dtype != float64))
    return false;
  int64_t length = 1;
  int64_t before = 1;  // the kept elements in front of the reduced ones
  for (int64_t dim = 0, kept = 1; dim < input.dim(); ++dim) {
    const int64_t size = input.shape()[dim];
    if (!dims.has(dim)) kept *= size;
    if (!dims.has(dim) || size == 1) continue;
    if (length > 1 && kept != before) return false;
    before = kept;
    length *= size;
  }
  const bool along_rows = before == outputs;
  if (!along_rows && before > 1) return false;

  const Kernels& table = kernels();
  const FoldPair& pair =
      (positions != nullptr ? table.fold_and_place : table.fold)[static_cast<size_t>(op)][dtype];
  const DType total = total_dtype(op, dtype);
  const int64_t size = element_size(dtype);
  alignas(64) double totals[kTotalsBytes / 8];
  fill(table, reinterpret_cast<std::byte*>(totals), total, outputs, identity_of(op, total));
  if (positions != nullptr) std::fill_n(positions, outputs, 0);
  if (along_rows) {
    pair.rows(totals, positions, {input.data_ptr(), length, outputs, size, length * size}, 0);
  } else {
    pair.columns(totals, positions, {input.data_ptr(), outputs, length, size, outputs * size}, 0);
  }
  for (int64_t i = 0; divisor != 1 && i < outputs; ++i) totals[i] /= static_cast<double>(divisor);
  convert(table, out.data_ptr(), out.dtype(), totals, total, outputs);
  return true;
}

}  // namespace

void CpuBackend::reduce(Reduction op, const Tensor& out, const Tensor& input, DimSet dims,
                        int64_t divisor) {
  if (try_single_fold(op, out, nullptr, input, dims, divisor)) return;
  const Reducer reducer(op, array_of(input), input.shape(), input.stride(), dims);
  const Array target = array_of(out);
  const KernelScope scope(input.numel(), out, input);
  reducer.reduce_into(*this, target, divisor);
}

void CpuBackend::select_extreme(Reduction op, const Tensor& values, const Tensor& indices,
                                const Tensor& input, int64_t dim) {
  auto* positions = indices.data_ptr<int64_t>();
  if (try_single_fold(op, values, positions, input, DimSet::only(dim), 1)) return;
  const Reducer reducer(op, array_of(input), input.shape(), input.stride(), DimSet::only(dim));
  const Array target = array_of(values);
  const KernelScope scope(input.numel(), values, indices, input);
  reducer.select_into(target, positions);
}

}  // namespace rushlight::cpu
