// Shares norms, pooling and recurrent cells among threads.
#include <algorithm>
#include <cmath>
#include <memory>

#include "core/fused/pooling.h"
#include "core/tensors.h"
#include "cpu/cpu_backend.h"
#include "cpu/fused/families.h"
#include "cpu/fused/layer_loops.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

std::byte* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr() : nullptr;
}

// A KernelScope for operands of which some may be undefined.
class ScopeOver {
 public:
  ScopeOver(int64_t work, std::initializer_list<const Tensor*> used) {
    if (work < kLongWork) return;
    for (const Tensor* tensor : used) {
      if (tensor->defined()) suspension_.pin(*tensor);
    }
    suspension_.begin();
  }

 private:
  HostSuspension suspension_;
};

// Calls `body(begin, end)` on ranges of [0, count) that start at multiples of `granule`.
template <class Body>
void parallel_in_granules(int64_t count, int64_t granule, int64_t work, const Body& body) {
  parallel_for(ceil_div(count, granule), work, [&](int64_t begin, int64_t end) {
    body(begin * granule, std::min(end * granule, count));
  });
}

template <class T>
void prepare_as(const Tensor& coefficients, const Tensor& means, const Tensor& variances,
                const Tensor& weight, const Tensor& bias, double eps) {
  const int64_t samples = coefficients.size(1);
  const int64_t groups = coefficients.size(2);
  const int64_t width = coefficients.size(3);
  const int64_t count = samples * groups * width;
  const auto* scales = reinterpret_cast<const T*>(data_or_null(weight));
  const auto* shifts = reinterpret_cast<const T*>(data_or_null(bias));
  const T* mean = means.data_ptr<T>();
  const T* variance = variances.data_ptr<T>();
  T* out = coefficients.data_ptr<T>();
  // The deviations wait in the last row. In a loop of their own, they vectorise.
  T* inverses = out + (3 * count) - (samples * groups);
  for (int64_t i = 0; i < samples * groups; ++i)
    inverses[i] = 1 / std::sqrt(variance[i] + static_cast<T>(eps));
  const int64_t channels = groups * width;
  if (width == 1) {
    std::copy_n(mean, count, out);
    std::copy_n(inverses, count, out + count);
  } else {
    for (int64_t i = 0; i < samples * groups; ++i) {
      std::fill_n(out + (i * width), width, mean[i]);
      std::fill_n(out + count + (i * width), width, inverses[i]);
    }
  }
  for (T* gains = out + count; gains < out + (2 * count); gains += channels) {
    if (scales != nullptr)
      std::transform(gains, gains + channels, scales, gains, std::multiplies<>());
    shifts != nullptr ? std::copy_n(shifts, channels, gains + count)
                      : std::fill_n(gains + count, channels, 0);
  }
}

// Sums a tall matrix's columns in slices of rows, which stay in the cache for a second pass. They
// are cut by size alone, so the threads do not change the result.
template <class T>
void sum_in_slices(const SetJob& whole, int64_t height) {
  const auto loop = layer_loops().sum_sets[dtype_of<T>];
  const int64_t rows = whole.sets.outer;
  const int64_t count = whole.sets.count;
  const int64_t slices = ceil_div(rows, height);
  const auto rows_in = [&](int64_t slice) { return std::min(height, rows - (slice * height)); };
  const Scratch<T> parts(slices * 2 * count);
  parallel_for(slices, 2 * rows * count, [&](int64_t begin, int64_t end) {
    for (int64_t slice = begin; slice < end; ++slice) {
      const auto part_of = [&](const void* all) {
        return all != nullptr ? static_cast<const T*>(all) + (slice * height * count) : nullptr;
      };
      loop({{rows_in(slice), count, 1},
            parts.data() + (slice * 2 * count),
            part_of(whole.input),
            part_of(whole.grad),
            whole.coefficients},
           0, count);
    }
  });
  const bool are_moments = whole.grad == nullptr;
  std::vector<double> totals(2 * count);
  const auto each_slice = [&](const auto& visit) {
    for (int64_t slice = 0; slice < slices; ++slice) {
      const double share = static_cast<double>(rows_in(slice)) / static_cast<double>(rows);
      visit(parts.data() + (slice * 2 * count), are_moments ? share : 1);
    }
  };
  each_slice([&](const T* part, double share) {
    for (int64_t i = 0; i < 2 * count; ++i) totals[i] += share * part[i];
  });
  std::ranges::copy(totals, static_cast<T*>(whole.out));
  if (!are_moments) return;
  const T* means = static_cast<T*>(whole.out);
  each_slice([&](const T* part, double share) {
    for (int64_t i = 0; i < count; ++i) {
      const double gap = double{part[i]} - means[i];
      totals[count + i] += share * gap * gap;
    }
  });
  std::ranges::copy(totals, static_cast<T*>(whole.out));
}

class CpuNorms final : public NormKernels {
 public:
  void normalise_rows(const Tensor& out, const Tensor& input, const Tensor& weight,
                      const Tensor& bias, const RowNorm& norm) const override {
    const auto loop = layer_loops().normalise_rows[input.dtype()];
    const RowJob job{norm,    out.data_ptr(),       input.data_ptr(),
                     nullptr, data_or_null(weight), data_or_null(bias)};
    const int64_t rows = input.numel() / norm.length;
    const int64_t work = 2 * input.numel();
    const ScopeOver scope(work, {&out, &input, &weight, &bias});
    parallel_for(rows, work, [&](int64_t begin, int64_t end) { loop(job, begin, end); });
  }

  Tensor rows_backward(const Tensor& input_grad, const Tensor& grad, const Tensor& input,
                       const Tensor& weight, const RowNorm& norm,
                       bool with_parameters) const override {
    constexpr int64_t kMostRowsInPart = 64;
    const auto loop = layer_loops().rows_backward[input.dtype()];
    const int64_t rows = input.numel() / norm.length;
    const int64_t work = 4 * input.numel();
    const int64_t rows_in_part =
        std::min(work < 2 * kWorkPerThread ? rows : ceil_div(rows, 4), kMostRowsInPart);
    const int64_t parts = ceil_div(rows, rows_in_part);
    Tensor totals;
    if (with_parameters)
      totals = allocate("layer_norm", cpu_backend(), {parts, 2, norm.length}, input.dtype());
    const RowJob job{
        norm,   data_or_null(input_grad), input.data_ptr(), grad.data_ptr(), data_or_null(weight),
        nullptr};
    std::byte* first_part = data_or_null(totals);
    const int64_t part_bytes = with_parameters ? 2 * norm.length * input.element_size() : 0;
    const ScopeOver scope(work, {&input_grad, &grad, &input, &weight});
    parallel_for(parts, work, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        loop(job, part * rows_in_part, std::min((part + 1) * rows_in_part, rows),
             first_part + (part * part_bytes));
      }
    });
    return totals;
  }

  void moments(const Tensor& out, const Tensor& input, const Sets& sets) const override {
    gradient_sums(out, {}, input, {}, sets);
  }

  void gradient_sums(const Tensor& out, const Tensor& grad, const Tensor& input,
                     const Tensor& centres, const Sets& sets) const override {
    constexpr int64_t kSliceElements = 8192;
    constexpr int64_t kColumnGranule = 32;  // so that threads read whole cache lines
    const auto loop = layer_loops().sum_sets[input.dtype()];
    const SetJob job{sets, out.data_ptr(), input.data_ptr(), data_or_null(grad),
                     data_or_null(centres)};
    const int64_t work = 2 * input.numel();
    const ScopeOver scope(work, {&out, &grad, &input, &centres});
    const int64_t height = std::max<int64_t>(kSliceElements / sets.count, 64);
    if (sets.inner == 1 && sets.outer >= 4 * height)
      return (input.dtype() == float32 ? sum_in_slices<float> : sum_in_slices<double>)(job, height);
    parallel_in_granules(sets.count, sets.inner == 1 ? kColumnGranule : 1, work,
                         [&](int64_t begin, int64_t end) { loop(job, begin, end); });
  }

  [[nodiscard]] bool prepare(const Tensor& coefficients, const Tensor& means,
                             const Tensor& variances, const Tensor& weight, const Tensor& bias,
                             double eps) const override {
    (means.dtype() == float32 ? prepare_as<float> : prepare_as<double>)(coefficients, means,
                                                                        variances, weight, bias,
                                                                        eps);
    return true;
  }

  void combine(const Tensor& out, const Tensor& input, const Tensor& grad,
               const Tensor& coefficients, const Sets& sets) const override {
    const auto loop = layer_loops().combine[input.dtype()];
    const SetJob job{sets, out.data_ptr(), input.data_ptr(), data_or_null(grad),
                     coefficients.data_ptr()};
    const int64_t work = input.numel();
    const ScopeOver scope(work, {&out, &grad, &input, &coefficients});
    parallel_for(sets.inner == 1 ? sets.outer : sets.outer * sets.count, work,
                 [&](int64_t begin, int64_t end) { loop(job, begin, end); });
  }
};

// Window `index` of an axis whose elements are `spacing` apart.
WindowSpan span_of(const PoolAxis& axis, int64_t index, int64_t spacing, bool counts_padding) {
  if (axis.size == 0) {
    const int64_t first = index * axis.input / axis.output;
    const int64_t count = ceil_div((index + 1) * axis.input, axis.output) - first;
    return {first * spacing, count, count};
  }
  const int64_t start = (index * axis.stride) - axis.padding;
  if (start >= 0 && start + ((axis.size - 1) * axis.dilation) < axis.input)
    return {start * spacing, axis.size, axis.size};
  const int64_t skipped = start < 0 ? ceil_div(-start, axis.dilation) : 0;
  const int64_t count = std::max<int64_t>(
      std::min(axis.size, ceil_div(axis.input - start, axis.dilation)) - skipped, 0);
  return {(start + (skipped * axis.dilation)) * spacing, count,
          counts_padding ? std::min(axis.size, axis.input + axis.padding - start) : count};
}

using PoolLoop = void (*)(const PoolJob& job, int64_t begin, int64_t end, void* room);

void run_pool(PoolLoop loop, const Tensor& to, const Tensor& indices, const Tensor& from,
              int64_t planes, const Pool& pool, bool is_backward = false) {
  constexpr int64_t kMostVectorsOfRoom = int64_t{1} << 17;
  struct alignas(kWidestVectorBytes) Room {
    std::byte bytes[kWidestVectorBytes];
  };
  PoolJob job{{},
              pool.inputs(),
              pool.outputs(),
              to.data_ptr(),
              from.data_ptr(),
              indices.defined() ? indices.data_ptr<int64_t>() : nullptr,
              pool.channels};
  std::vector<WindowSpan> spans;
  spans.reserve(pool.axes[0].output + pool.axes[1].output + pool.axes[2].output);
  int64_t spacing = job.inputs;
  int64_t work = planes;
  for (size_t i = 0; i < 3; ++i) {
    const PoolAxis& axis = pool.axes[i];
    spacing /= axis.input;
    job.axes[i] = {spans.data() + spans.size(), axis.output, axis.dilation * spacing};
    int64_t visits = 0;
    for (int64_t index = 0; index < axis.output; ++index) {
      WindowSpan& span = spans.emplace_back(span_of(axis, index, spacing, pool.counts_padding));
      if (pool.divisor != 0) span.divisor = i == 0 ? pool.divisor : 1;
      visits += span.count;
    }
    work *= visits;
  }
  if (pool.channels > 1) {
    const ScopeOver scope(work, {&to, &indices, &from});
    const int64_t rows = is_backward ? 1 : pool.axes[0].output * pool.axes[1].output;
    parallel_for(planes / pool.channels * rows, work,
                 [&](int64_t begin, int64_t end) { loop(job, begin, end, nullptr); });
    return;
  }
  const int64_t vectors = job.inputs + (2 * job.outputs);
  const bool abreast = planes >= kPlanesAbreast && vectors <= kMostVectorsOfRoom;
  if (!abreast) work *= 4;
  const ScopeOver scope(work, {&to, &indices, &from});
  parallel_in_granules(planes, abreast ? kPlanesAbreast : 1, work, [&](int64_t begin, int64_t end) {
    const auto room = abreast ? std::make_unique_for_overwrite<Room[]>(vectors) : nullptr;
    loop(job, begin, end, room.get());
  });
}

template <class T>
void route_to_maxima(const Tensor& input_grad, const Tensor& grad, const Tensor& indices,
                     const Pool& pool) {
  T* to = input_grad.data_ptr<T>();
  const T* from = grad.data_ptr<T>();
  const int64_t* places = indices.data_ptr<int64_t>();
  const int64_t inputs = pool.inputs();
  const int64_t outputs = pool.outputs();
  const int64_t channels = pool.channels;
  const int64_t images = grad.numel() / outputs / channels;
  const int64_t work = input_grad.numel() + (4 * grad.numel());
  const KernelScope scope(work, input_grad, grad, indices);
  parallel_for(images, work, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      T* target = to + (image * inputs * channels);
      std::fill_n(target, inputs * channels, T(0));
      const int64_t stop = (image + 1) * outputs * channels;
      for (int64_t i = image * outputs * channels, channel = 0; i < stop; ++i) {
        if (places[i] >= 0 && places[i] < inputs)
          target[(places[i] * channels) + channel] += from[i];
        channel = channel + 1 < channels ? channel + 1 : 0;
      }
    }
  });
}

class CpuPooling final : public PoolingKernels {
 public:
  [[nodiscard]] bool takes_channels_last() const override { return true; }

  void maximum(const Tensor& out, const Tensor& indices, const Tensor& input,
               const Pool& pool) const override {
    run_pool(layer_loops().max_pool[out.dtype()], out, indices, input, out.numel() / pool.outputs(),
             pool);
  }

  void average(const Tensor& out, const Tensor& input, const Pool& pool) const override {
    run_pool(layer_loops().average_pool[out.dtype()], out, {}, input, out.numel() / pool.outputs(),
             pool);
  }

  void backward(const Tensor& input_grad, const Tensor& grad, const Tensor& indices,
                const Pool& pool) const override {
    if (!indices.defined()) {
      run_pool(layer_loops().average_pool_backward[grad.dtype()], input_grad, {}, grad,
               grad.numel() / pool.outputs(), pool, true);
    } else if (grad.dtype() == float32) {
      route_to_maxima<float>(input_grad, grad, indices, pool);
    } else {
      route_to_maxima<double>(input_grad, grad, indices, pool);
    }
  }
};

class CpuRecurrent final : public RecurrentKernels {
 public:
  void forward(const Sweep& sweep, TimeStep step) const override {
    run(layer_loops().cell_forward, sweep, step, scalar::kTranscendental);
  }
  void backward(const Sweep& sweep, TimeStep step) const override {
    run(layer_loops().cell_backward, sweep, step, 3);
  }

 private:
  static void run(const LayerLoops::Over<CellJob>* loops, const Sweep& sweep, TimeStep step,
                  int64_t work_per_gate) {
    const auto loop = loops[static_cast<size_t>(sweep.cell)][sweep.gates.dtype()];
    const auto at_step = [&](const Tensor& matrix) -> void* {
      if (!matrix.defined()) return nullptr;
      return matrix.data_ptr() + (step.first * matrix.shape()[1] * matrix.element_size());
    };
    const CellJob job{sweep.hidden,
                      at_step(sweep.gates),
                      at_step(sweep.previous),
                      at_step(sweep.extra),
                      sweep.state.data_ptr(),
                      sweep.carry.data_ptr(),
                      data_or_null(sweep.product),
                      data_or_null(sweep.biases),
                      at_step(sweep.sequence),
                      at_step(sweep.gate_grads),
                      at_step(sweep.product_grads)};
    const int64_t work = step.count * sweep.hidden * gate_count(sweep.cell) * work_per_gate;
    const ScopeOver scope(work, {&sweep.sequence});
    parallel_for(step.count, work, [&](int64_t begin, int64_t end) { loop(job, begin, end); });
  }
};

}  // namespace

const NormKernels& norm_kernels() {
  static const CpuNorms kernels;
  return kernels;
}

const PoolingKernels& pooling_kernels() {
  static const CpuPooling kernels;
  return kernels;
}

const RecurrentKernels& recurrent_kernels() {
  static const CpuRecurrent kernels;
  return kernels;
}

}  // namespace rushlight::cpu
