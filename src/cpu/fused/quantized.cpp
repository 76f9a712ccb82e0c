// Rounds a layer's input to bytes, and shares the product among threads.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>

#include "cpu/cpu_backend.h"
#include "cpu/fused/families.h"
#include "cpu/quantized_loops.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

// Everything that the loops need, read from the tensors before the host may touch them.
struct Layer {
  Layer(const Tensor& out, const Tensor& input, const Tensor& codes, const Tensor& scales,
        const Tensor& bias)
      : values(input.data_ptr<float>()),
        rows(input.size(0)),
        inputs(input.size(1)),
        product{{out.data_ptr<float>(), out.size(1), 1},
                out.size(1),
                bias.defined() ? bias.data_ptr<float>() : nullptr,
                {},
                codes.data_ptr<int32_t>(),
                codes.size(1),
                1,
                scales.data_ptr()} {}

  [[nodiscard]] int64_t work() const { return product.outputs * inputs * (rows + 8) / 16; }

  void multiply(QuantizedLoops::Multiply loop) const {
    constexpr int64_t kRowsAtOnce = 96;
    const int64_t step = quantized_loops().panels_at_once;
    const int64_t across = ceil_div(product.outputs, step * kPanelOutputs);
    const int64_t height = ceil_div(rows, ceil_div(rows, kRowsAtOnce));
    parallel_for(ceil_div(rows, height) * across, work(), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task / across * height;
        loop(product, row, std::min(height, rows - row), task % across);
      }
    });
  }

  const float* values;
  int64_t rows;
  int64_t inputs;
  QuantizedProduct product;
};

// The steps from 0 to 127 that cover a range, with the smallest scale that PyTorch allows.
void choose_rounding(QuantizedProduct& product, ValueRange range) {
  constexpr double kSteps = 127;
  constexpr float kLeastScale = 6.1e-5F;
  const double width = double{range.most} - range.least;
  product.input_scale = std::max(static_cast<float>(width / kSteps), kLeastScale);
  product.zero_point =
      width > 0 ? static_cast<int32_t>(std::nearbyint(-range.least / (width / kSteps))) : 0;
}

// Trained models have a few inputs that dwarf the rest, and would leave the others of their group
// no digits. What such a group lost is rounded again. Says whether there was one.
bool round_remainders(const RoundedRows& row, float* values, double mean_size, int64_t groups,
                      int64_t group_length, int64_t bits) {
  constexpr double kCoarsestStep = 1.0 / 8;  // of the mean size
  const double limit = kCoarsestStep * mean_size;
  const float* scales = row.scales.data;
  const RoundedRows remainders = row.after(groups, groups * group_length);
  std::fill_n(remainders.scales.data, groups, 0.0F);
  bool is_found = false;
  for (int64_t group = 0; group < groups; ++group) {
    if (!(scales[group] > limit)) continue;
    const int64_t first = group * group_length;
    for (int64_t i = first; i < first + group_length; ++i)
      values[i] -= static_cast<float>(row.codes.data[i]) * scales[group];
    quantized_loops().round_groups(remainders.after(group, first), values + first, 1, group_length,
                                   bits);
    is_found = true;
  }
  return is_found;
}

class CpuQuantized final : public QuantizedKernels {
 public:
  void grouped_linear(const Tensor& out, const Tensor& input, const GroupedWeight& weight,
                      const Tensor& bias) const override {
    const QuantizedLoops& loops = quantized_loops();
    Layer layer(out, input, weight.codes, weight.scales, bias);
    const int64_t groups = layer.product.groups = weight.scales.size(1);
    const int64_t length = weight.codes.size(1) * 32 / weight.bits;
    const auto* input_scales = reinterpret_cast<const float*>(weight.input_scales.data_ptr());
    // Each row has room for its remainders.
    const Scratch<int8_t> codes(layer.rows * 2 * length);
    const Scratch<float> scales(layer.rows * 2 * groups);
    const Scratch<int32_t> starts(layer.rows * 2 * groups);
    layer.product.input = {{codes.data(), 2 * length, 1},
                           {scales.data(), 2 * groups, 1},
                           {starts.data(), 2 * groups, 1}};
    std::atomic<bool> has_remainders = false;
    const KernelScope scope(layer.work(), out, input, weight.codes, weight.scales,
                            weight.input_scales, bias.defined() ? bias : out);
    parallel_for(layer.rows, 2 * layer.rows * length, [&](int64_t begin, int64_t end) {
      const Scratch<float> scaled(length);
      std::fill(scaled.data() + layer.inputs, scaled.data() + length, 0.0F);
      for (int64_t row = begin; row < end; ++row) {
        const double total = loops.scale(scaled.data(), layer.values + (row * layer.inputs),
                                         input_scales, layer.inputs);
        const RoundedRows own = layer.product.input.from(row);
        loops.round_groups(own, scaled.data(), groups, length / groups, weight.bits);
        if (round_remainders(own, scaled.data(), total / static_cast<double>(layer.inputs), groups,
                             length / groups, weight.bits))
          has_remainders.store(true, std::memory_order_relaxed);
      }
    });
    layer.product.has_remainders = has_remainders;
    layer.multiply(weight.bits == 4 ? loops.in_nibbles : loops.in_bytes);
  }

  [[nodiscard]] bool dynamic_linear(const Tensor& out, const Tensor& input, const Tensor& codes,
                                    const Tensor& scales, const Tensor& sums,
                                    const Tensor& bias) const override {
    const QuantizedLoops& loops = quantized_loops();
    Layer layer(out, input, codes, scales, bias);
    QuantizedProduct& product = layer.product;
    const int64_t count = input.numel();
    const int64_t length = 4 * product.words;
    const Scratch<int8_t> room(layer.rows * length);
    product.input.codes = {room.data(), length, 1};
    product.code_sums = sums.data_ptr<int32_t>();
    const KernelScope scope(layer.work(), out, input, codes, scales, sums,
                            bias.defined() ? bias : out);
    ValueRange all{0, 0};
    std::mutex mutex;
    parallel_for(count, count, [&](int64_t begin, int64_t end) {
      const ValueRange part = loops.range(layer.values + begin, end - begin);
      const std::scoped_lock lock(mutex);
      all = std::isnan(part.least)
                ? part
                : ValueRange{std::min(all.least, part.least), std::max(all.most, part.most)};
    });
    if (std::isnan(all.least)) return false;
    choose_rounding(product, all);
    parallel_for(layer.rows, count, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        int8_t* to = product.input.codes.row(row);
        loops.round_all(to, layer.values + (row * layer.inputs), layer.inputs, product.input_scale,
                        product.zero_point);
        std::fill(to + layer.inputs, to + length, 0);
      }
    });
    layer.multiply(loops.dynamic);
    return true;
  }
};

}  // namespace

const QuantizedKernels& quantized_kernels() {
  static const CpuQuantized kernels;
  return kernels;
}

}  // namespace rushlight::cpu
