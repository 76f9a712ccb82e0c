// Running totals.
#include "core/tensors.h"
#include "cpu/combine.h"
#include "cpu/cpu_backend.h"
#include "cpu/kernels.h"
#include "cpu/scan_loops.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kColumns = 512;
constexpr int64_t kRows = 4;

// Scans up to kLanes sequences side by side, so that no addition waits for the one before it.
template <Reduction kOp, int64_t kLanes, class T>
inline void scan_lanes(T* out, const T* in, int64_t lanes, int64_t lane_step, int64_t length,
                       int64_t step) {
  using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
  Total totals[kLanes];
  for (int64_t lane = 0; lane < lanes; ++lane)
    totals[lane] = out[lane * lane_step] = in[lane * lane_step];
  for (int64_t at = step; at < length * step; at += step) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      totals[lane] = combine<kOp, Total>(totals[lane], in[at + (lane * lane_step)]);
      out[at + (lane * lane_step)] = static_cast<T>(totals[lane]);
    }
  }
}

template <Reduction kOp, class T>
void scan_as(const Tensor& result, const Tensor& input) {
  const int64_t outer = input.shape()[0];
  const int64_t length = input.shape()[1];
  const int64_t inner = input.shape()[2];
  const int64_t work = 4 * input.numel();
  const T* in = input.data_ptr<T>();
  T* out = result.data_ptr<T>();
  const KernelScope scope(work, result, input);
  if (inner == 1) {
    const ScanLoops& loops = scan_loops();
    parallel_for(ceil_div(outer, loops.rows), work, [&](int64_t begin, int64_t end) {
      int64_t row = begin * loops.rows;
      const int64_t stop = std::min(outer, end * loops.rows);
      if constexpr (kOp == Reduction::Sum && std::is_same_v<T, float>) {
        for (; row + loops.rows <= stop; row += loops.rows)
          loops.sum_rows(out + (row * length), in + (row * length), length);
      }
      for (; row + kRows <= stop; row += kRows)
        scan_lanes<kOp, kRows>(out + (row * length), in + (row * length), kRows, length, length, 1);
      for (; row < stop; ++row)
        scan_lanes<kOp, 1>(out + (row * length), in + (row * length), 1, 0, length, 1);
    });
    return;
  }
  const int64_t across = ceil_div(inner, kColumns);
  parallel_for(outer * across, work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % across * kColumns;
      const int64_t start = (task / across * length * inner) + column;
      scan_lanes<kOp, kColumns>(out + start, in + start, std::min(kColumns, inner - column), 1,
                                length, inner);
    }
  });
}

template <bool kLargest, class T>
inline void follow_extremes(T* values, int64_t* positions, const T* in, int64_t length,
                            int64_t step, int64_t width) {
  const auto wins = [](T x, T best) { return std::isnan(x) || (kLargest ? x >= best : x <= best); };
  if (step == 1) {
    T best = in[0];
    for (int64_t i = 0, place = 0; i < length; ++i) {
      if (wins(in[i], best)) best = in[place = i];
      values[i] = best;
      positions[i] = place;
    }
    return;
  }
  std::copy_n(in, width, values);
  std::fill_n(positions, width, 0);
  for (int64_t i = 1; i < length; ++i) {
    for (int64_t at = i * step; at < (i * step) + width; ++at) {
      const bool is_new = wins(in[at], values[at - step]);
      values[at] = is_new ? in[at] : values[at - step];
      positions[at] = is_new ? i : positions[at - step];
    }
  }
}

template <class T>
void scan_extremes_as(Reduction op, const Tensor& values, const Tensor& positions,
                      const Tensor& input) {
  const int64_t outer = input.size(0);
  const int64_t length = input.size(1);
  const int64_t inner = input.size(2);
  const int64_t across = ceil_div(inner, kColumns / 2);
  const int64_t work = 4 * input.numel();
  const T* in = input.data_ptr<T>();
  T* out = values.data_ptr<T>();
  auto* places = positions.data_ptr<int64_t>();
  const auto follow = op == Reduction::Max ? follow_extremes<true, T> : follow_extremes<false, T>;
  const KernelScope scope(work, values, positions, input);
  parallel_for(outer * across, work, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % across * (kColumns / 2);
      const int64_t start = (task / across * length * inner) + column;
      follow(out + start, places + start, in + start, length, inner,
             std::min(kColumns / 2, inner - column));
    }
  });
}

DType scan_dtype(DType dtype) {
  if (is_complex(dtype)) return complex128;
  return is_floating_point(dtype) || dtype == uint64 ? compute_dtype(dtype) : int64;
}

}  // namespace

bool CpuBackend::scan_extremes(Reduction op, const Tensor& values, const Tensor& positions,
                               const Tensor& input) {
  if (input.dtype() != float32 && input.dtype() != float64) return false;
  (input.dtype() == float32 ? scan_extremes_as<float> : scan_extremes_as<double>)(op, values,
                                                                                  positions, input);
  return true;
}

void CpuBackend::scan(Reduction op, const Tensor& out, const Tensor& input) {
  const DType dtype = scan_dtype(input.dtype());
  if (dtype != input.dtype()) {
    const Tensor wide = duplicate(input, dtype, contiguous_format);
    scan(op, wide, wide);
    copy(out, wide);
    return;
  }
  visit_reduction(op, [&]<Reduction kOp> {
    switch (dtype) {
      case DType::Float32: return scan_as<kOp, float>(out, input);
      case DType::Float64: return scan_as<kOp, double>(out, input);
      case DType::Int64: return scan_as<kOp, int64_t>(out, input);
      case DType::UInt64: return scan_as<kOp, uint64_t>(out, input);
      default: return scan_as<kOp, std::complex<double>>(out, input);
    }
  });
}

}  // namespace rushlight::cpu
