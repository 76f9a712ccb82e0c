// The one driver behind every element-wise op, copy and cast. It cuts the operands into tiles,
// and stages each tile that a contiguous loop cannot use where it lies.
#include <cstdlib>
#include <cstring>

#include "core/loop_plan.h"
#include "cpu/cpu_backend.h"
#include "cpu/staging.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kDirectRun = 8192;  // elements per tile when nothing is staged
// Shorter rows are batched, to spread the cost of a call, and that of staging.
constexpr int64_t kShortRow = 48;
constexpr int64_t kShortStagedRow = 256;
constexpr int64_t kTransposeWidth = 32;

struct Stream {
  std::byte* data;
  DType stored;
  DType wanted;  // by the loop
};

// Operand 0 is the output. Without a loop, operand 1 is copied to it as it is.
struct Pass {
  const Kernels& table;
  Loop loop;
  const Loop* loops_with_one;  // see Kernels::map_with_one; or null
  size_t operands = 1;
  Stream streams[kMaxOperands];
  LoopPlan plan;
  int64_t tile_columns = 0;
  int64_t tile_rows = 1;
  bool by_rows = false;  // whether the loop runs on each row of a tile, where it lies
};

// If an input runs fastest along another axis than the output, makes that the second axis.
bool pair_with_transposed_axis(Pass& pass) {
  auto& axes = pass.plan.axes;
  for (size_t operand = 1; operand < pass.operands; ++operand) {
    const int64_t size = element_size(pass.streams[operand].stored);
    if (std::abs(axes[0].steps[operand]) <= size) continue;
    for (size_t axis = 1; axis < axes.size(); ++axis) {
      if (axes[axis].steps[operand] == size) {
        std::swap(axes[1], axes[axis]);
        return true;
      }
    }
  }
  return false;
}

// Spares an input that repeats along each row from being spread into a buffer.
bool use_loop_with_one(Pass& pass) {
  constexpr int64_t kShortestRow = 24;
  const Axis& inner = pass.plan.axes[0];
  if (pass.loops_with_one == nullptr || inner.size < kShortestRow) return false;
  const size_t single = inner.steps[1] == 0 ? 1 : 2;
  for (size_t operand = 0; operand < pass.operands; ++operand) {
    if (pass.streams[operand].stored != float32 ||
        inner.steps[operand] != (operand == single ? 0 : element_size(float32)))
      return false;
  }
  pass.loop = pass.loops_with_one[single - 1];
  return true;
}

void choose_tiles(Pass& pass) {
  const Axis& inner = pass.plan.axes[0];
  if (use_loop_with_one(pass)) {
    pass.by_rows = true;
    pass.tile_columns = std::min(inner.size, kDirectRun);
    pass.tile_rows = std::min(pass.plan.axes[1].size, kDirectRun / pass.tile_columns);
    return;
  }
  const bool transposed = pair_with_transposed_axis(pass);
  int64_t widest = 1;
  bool staged = false;
  for (size_t operand = 0; operand < pass.operands; ++operand) {
    const Stream& stream = pass.streams[operand];
    widest = std::max({widest, element_size(stream.stored), element_size(stream.wanted)});
    staged = staged || stream.stored != stream.wanted ||
             inner.steps[operand] != element_size(stream.stored);
  }
  const bool batches_rows =
      transposed || inner.size < (staged ? kShortStagedRow : kShortRow) || pass.loop == nullptr;
  const bool buffered = pass.loop != nullptr && (staged || batches_rows);
  const int64_t capacity =
      buffered ? kBufferBytes >> std::countr_zero(static_cast<uint64_t>(widest)) : kDirectRun;
  const int64_t rows = pass.plan.axes[1].size;
  pass.by_rows = !batches_rows && !staged;
  const bool spans_rows = batches_rows || pass.by_rows;
  if (inner.size * rows <= capacity) {  // spares small tensors the divisions
    pass.tile_columns = inner.size;
    pass.tile_rows = spans_rows ? rows : 1;
    return;
  }
  const int64_t width =
      transposed ? std::max(buffered ? kTransposeWidth : 2 * kTransposeWidth, capacity / rows)
                 : capacity;
  pass.tile_columns = std::min(inner.size, width);
  pass.tile_rows = spans_rows ? std::min(rows, capacity / pass.tile_columns) : 1;
}

class TileRunner {
 public:
  explicit TileRunner(const Pass& pass) : pass_(pass) {}

  void run(const Steps& origin, int64_t column, int64_t row) {
    const Axis& inner = pass_.plan.axes[0];
    const Axis& outer = pass_.plan.axes[1];
    const int64_t columns = std::min(pass_.tile_columns, inner.size - column);
    const int64_t rows = std::min(pass_.tile_rows, outer.size - row);
    const auto tile_of = [&](size_t operand) {
      const int64_t offset =
          origin[operand] + (column * inner.steps[operand]) + (row * outer.steps[operand]);
      return Tile{pass_.streams[operand].data + offset, columns, rows, inner.steps[operand],
                  outer.steps[operand]};
    };
    const Stream& out = pass_.streams[0];
    const Tile target = tile_of(0);
    if (pass_.loop == nullptr) {
      pass_.table.copy_tile(target, tile_of(1), element_size(out.stored));
      return;
    }
    const void* inputs[kMaxOperands];
    if (pass_.by_rows) {
      std::byte* starts[kMaxOperands];
      for (size_t operand = 1; operand < pass_.operands; ++operand)
        starts[operand] = tile_of(operand).data;
      for (int64_t i = 0; i < rows; ++i) {
        for (size_t operand = 1; operand < pass_.operands; ++operand)
          inputs[operand - 1] = starts[operand] + (i * outer.steps[operand]);
        pass_.loop(target.data + (i * target.row_step), inputs, columns);
      }
      return;
    }
    for (size_t operand = 1; operand < pass_.operands; ++operand)
      inputs[operand - 1] = readable(operand, tile_of(operand));
    const bool direct =
        reads_as(out.wanted, out.stored) && is_packed(target, element_size(out.stored));
    pass_.loop(direct ? target.data : buffers_[0].bytes, inputs, rows * columns);
    if (!direct) stage_out(pass_.table, target, out.stored, buffers_[0].bytes, out.wanted);
  }

 private:
  const std::byte* readable(size_t operand, const Tile& tile) {
    const Stream& stream = pass_.streams[operand];
    if (reads_as(stream.stored, stream.wanted) && is_packed(tile, element_size(stream.stored)))
      return tile.data;
    // A broadcast operand gives the same tile again and again.
    Staged& held = staged_[operand];
    if (held.data != tile.data || held.columns != tile.columns || held.rows != tile.rows) {
      stage_in(pass_.table, buffers_[operand], stream.wanted, tile, stream.stored);
      held = {tile.data, tile.columns, tile.rows};
    }
    return buffers_[operand].bytes;
  }

  struct Staged {
    const std::byte* data;
    int64_t columns;
    int64_t rows;
  };

  const Pass& pass_;
  Staged staged_[kMaxOperands]{};
  Buffer buffers_[kMaxOperands];
};

void run_tiles(const Pass& pass, int64_t work) {
  const int64_t columns = pass.plan.axes[0].size;
  const int64_t rows = pass.plan.axes[1].size;
  if (pass.tile_columns == columns && pass.tile_rows == rows && pass.plan.axes.size() == 2) {
    TileRunner(pass).run({}, 0, 0);
    return;
  }
  const int64_t across = ceil_div(columns, pass.tile_columns);
  const int64_t down = ceil_div(rows, pass.tile_rows);
  parallel_for(across * down * pass.plan.count_from(2), work, [&](int64_t begin, int64_t end) {
    TileRunner runner(pass);
    int64_t column = begin % across * pass.tile_columns;
    int64_t row = begin / across % down * pass.tile_rows;
    int64_t plane = begin / across / down;
    Steps origin = pass.plan.offsets_at(2, plane);
    for (int64_t tile = begin; tile < end; ++tile, column += pass.tile_columns) {
      if (column >= columns) {
        column = 0;
        row += pass.tile_rows;
      }
      if (row >= rows) {
        row = 0;
        origin = pass.plan.offsets_at(2, ++plane);
      }
      runner.run(origin, column, row);
    }
  });
}

// Whether the inputs are each laid out like the output, or are a single value.
bool is_flat(const Tensor& out, std::span<const Operand> inputs) {
  return out.is_contiguous() && std::ranges::all_of(inputs, [&](const Operand& input) {
           return !input.is_tensor() || input.tensor().numel() == 1 ||
                  (input.tensor().is_contiguous() && input.tensor().numel() == out.numel());
         });
}

void plan_flat(Pass& pass, const Tensor& out, std::span<const Operand> inputs) {
  Axis axis{out.numel(), {out.element_size()}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_tensor() && inputs[i].tensor().numel() > 1)
      axis.steps[i + 1] = inputs[i].tensor().element_size();
  }
  pass.plan.axes.push_back(axis);
  pass.plan.axes.push_back({1, {}});
}

void plan_strided(Pass& pass, const Tensor& out, std::span<const Operand> inputs) {
  pass.plan = LoopPlan(out.shape());
  pass.plan.set_operand(0, out.geometry(), out.element_size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_tensor())
      pass.plan.set_operand(i + 1, inputs[i].tensor().geometry(),
                            inputs[i].tensor().element_size());
  }
  pass.plan.simplify();
}

// The short paths, for small tensors that need no cast: one call of a kernel, with no planning.

RUSHLIGHT_INLINE bool try_single_call(const Kernels& table, Loop loop, DType computed,
                                      const Tensor& out, DType wanted,
                                      std::span<const Operand> inputs) {
  const int64_t count = out.numel();
  if (count > kDirectRun / 2 || !out.is_contiguous() || !reads_as(computed, out.dtype()))
    return false;
  const void* pointers[kMaxOperands];
  Buffer repeated[kMaxOperands - 1];
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_tensor()) {
      const Tensor& input = inputs[i].tensor();
      if (!input.is_contiguous() || input.numel() != count || !reads_as(input.dtype(), wanted))
        return false;
      pointers[i] = input.data_ptr();
    } else {
      if (count * element_size(wanted) > kBufferBytes) return false;
      fill(table, repeated[i].bytes, wanted, count, inputs[i].scalar());
      pointers[i] = repeated[i].bytes;
    }
  }
  loop(out.data_ptr(), pointers, count);
  return true;
}

bool try_single_tile(const Kernels& table, const Tensor& out, const Operand& input) {
  const int64_t count = out.numel();
  const int64_t size = out.element_size();
  if (count > kDirectRun / 2) return false;
  if (!input.is_tensor()) {
    if (out.is_contiguous()) fill(table, out.data_ptr(), out.dtype(), count, input.scalar());
    return out.is_contiguous();
  }
  const Tensor& source = input.tensor();
  if (source.numel() != count) return false;
  if (out.is_contiguous() && source.is_contiguous()) {
    std::memmove(out.data_ptr(), source.data_ptr(), count * size);
    return true;
  }
  if (out.dim() != 2 || source.dim() != 2) return false;
  const auto tile_of = [&](const Tensor& tensor) {
    return Tile{tensor.data_ptr(), tensor.shape()[1], tensor.shape()[0], tensor.stride()[1] * size,
                tensor.stride()[0] * size};
  };
  table.copy_tile(tile_of(out), tile_of(source), size);
  return true;
}

// Runs a loop that turns inputs of dtype `wanted` into elements of dtype `computed`.
[[gnu::noinline]] void run(const Kernels& table, Loop loop, int64_t cost, DType computed,
                           const Tensor& out, DType wanted, std::span<const Operand> inputs,
                           const Loop* loops_with_one = nullptr) {
  Pass pass{.table = table,
            .loop = loop,
            .loops_with_one = loops_with_one,
            .streams = {{out.data_ptr(), out.dtype(), computed}},
            .plan = {}};
  alignas(kMaxElementSize) std::byte numbers[kMaxOperands][kMaxElementSize];
  for (const Operand& input : inputs) {
    if (input.is_tensor()) {
      pass.streams[pass.operands] = {input.tensor().data_ptr(), input.tensor().dtype(), wanted};
    } else {
      input.scalar().store(numbers[pass.operands], wanted);
      pass.streams[pass.operands] = {numbers[pass.operands], wanted, wanted};
    }
    ++pass.operands;
  }
  if (is_flat(out, inputs)) {
    plan_flat(pass, out, inputs);
  } else {
    plan_strided(pass, out, inputs);
  }
  choose_tiles(pass);
  const int64_t work = out.numel() * cost;
  // Threads would race on an output whose elements overlap.
  const bool serial =
      work >= kWorkPerThread && !out.is_contiguous() && may_self_overlap(out.geometry());
  const KernelScope scope(work, out, inputs);
  run_tiles(pass, serial ? 0 : work);
}

// Some formulas have loops of their own for half types, which compute as float.
bool has_half_loop(const ByDType<Loop>& loops, const Tensor& out, std::span<const Operand> inputs) {
  return loops[out.dtype()] != nullptr && std::ranges::all_of(inputs, [&](const Operand& input) {
           return input.is_tensor() && input.tensor().dtype() == out.dtype();
         });
}

template <class T>
void fill_ramp(const Tensor& out, T start, T step) {
  constexpr int64_t kRun = kBufferBytes / kMaxElementSize;
  const Kernels& table = kernels();
  const DType dtype = out.dtype();
  const int64_t count = out.numel();
  const int64_t step_bytes = out.stride(0) * out.element_size();
  std::byte* data = out.data_ptr();
  const KernelScope scope(count, out);
  parallel_for(ceil_div(count, kRun), count, [&](int64_t begin, int64_t end) {
    T values[kRun];
    for (int64_t first = begin * kRun; first < end * kRun; first += kRun) {
      const int64_t run = std::min(kRun, count - first);
      if constexpr (std::is_integral_v<T>) {
        T value = start + (first * step);
        for (int64_t i = 0; i < run; ++i, value += step) values[i] = value;
      } else {
        for (int64_t i = 0; i < run; ++i) values[i] = start + (element_cast<T>(first + i) * step);
      }
      stage_out(table, {data + (first * step_bytes), run, 1, step_bytes, 0}, dtype,
                reinterpret_cast<std::byte*>(values), dtype_of<T>);
    }
  });
}

}  // namespace

void CpuBackend::copy(const Tensor& out, const Operand& input) {
  const Kernels& table = kernels();
  const DType from = input.is_tensor() ? input.tensor().dtype() : out.dtype();
  const Loop loop = from == out.dtype() ? nullptr : table.convert[out.dtype()][from];
  if (out.numel() == 0 ||
      (loop == nullptr ? try_single_tile(table, out, input)
                       : try_single_call(table, loop, out.dtype(), out, from, {&input, 1})))
    return;
  run(table, loop, 1, out.dtype(), out, from, {&input, 1});
}

void CpuBackend::map(FormulaId formula, DType compute, const Tensor& out,
                     std::span<const Operand> inputs) {
  const Kernels& table = kernels();
  const scalar::FormulaInfo& facts = scalar::info(formula);
  const ByDType<Loop>& loops = table.map[static_cast<size_t>(formula)];
  if (compute != out.dtype() && compute == compute_dtype(out.dtype()) &&
      has_half_loop(loops, out, inputs))
    compute = out.dtype();
  if (facts.cost == scalar::kSpecial && loops[float32] != nullptr && out.dtype() == float32 &&
      inputs[0].is_tensor() && inputs[0].tensor().dtype() == float32)
    compute = float32;  // which has a loop that is only as precise as the result needs
  const Loop loop = loops[compute];
  const DType computed = facts.gives_bool ? bool_ : compute;
  if (out.numel() == 0 || try_single_call(table, loop, computed, out, compute, inputs)) return;
  const Loop* with_one = table.map_with_one[static_cast<size_t>(formula)];
  run(table, loop, facts.cost, computed, out, compute, inputs,
      compute == float32 && with_one[0] != nullptr ? with_one : nullptr);
}

void CpuBackend::ramp(const Tensor& out, const Scalar& start, const Scalar& step) {
  if (start.is_integral() && step.is_integral()) {
    fill_ramp(out, start.integer(), step.integer());
  } else if (out.is_complex()) {
    fill_ramp(out, start.to<std::complex<double>>(), step.to<std::complex<double>>());
  } else {
    fill_ramp(out, start.real(), step.real());
  }
}

}  // namespace rushlight::cpu
