// The linear maps of quantized layers; see Note [Packed weights].
#include "core/fused/linear.h"
#include "core/fused/quantized.h"
#include "core/loop_plan.h"
#include "ops/support/checks.h"
#include "ops/support/common.h"
#include "ops/support/dims.h"
#include "ops/table.h"

namespace rushlight {
namespace {

constexpr const char* kLayer = "a quantized layer";
constexpr int64_t kLongestSum = 131068;  // of products of two bytes, in 32 bits

Tensor checked_part(const char* name, const Tensor& part, DType dtype, IntList shape) {
  if (part.dtype() != dtype || part.shape() != shape || part.device() != kCpu)
    fail(kLayer, ": its ", name, " must be ", dtype, shape, " on the CPU, not ", part.dtype(),
         part.shape(), " on ", part.device());
  return contiguous_as(part, dtype);
}

// Runs `kernel(out, rows, bias)` on float32 matrices.
template <class Kernel>
Tensor apply_quantized(const Tensor& input, const OptionalTensor& bias, int64_t outputs,
                       int64_t inputs, const Kernel& kernel) {
  if (input.dim() == 0 || input.size(-1) != inputs || inputs < 1 || outputs < 1)
    fail(kLayer, ": the input must be (..., ", inputs, "), but its shape is ", input.shape());
  check_floating(kLayer, input);
  if (input.device() != kCpu)
    fail(kLayer, ": computes only on the CPU, but the input is on ", input.device());
  if (bias &&
      (bias->shape() != IntList(outputs) || !bias->is_floating_point() || bias->device() != kCpu))
    fail(kLayer, ": the bias must be ", outputs, " floats on the CPU, not ", bias->dtype(),
         bias->shape());
  const IntList batch = input.shape().first(input.dim() - 1);
  Tensor result = allocate(kLayer, cpu_backend(), joined(batch, outputs), float32);
  const auto as_rows = [&](const Tensor& x) {
    return alias(x, {{batch.numel(), x.size(-1)}, {x.size(-1), 1}, x.storage_offset()});
  };
  if (result.numel() > 0)
    kernel(as_rows(result), as_rows(contiguous_as(input, float32)),
           bias ? contiguous_as(*bias, float32) : Tensor());
  result = result.to(input.dtype());
  if (!should_record(input, bias ? *bias : input)) return result;
  attach(result, make_node("QuantizedLinearBackward0", edges_of(input, bias ? *bias : input),
                           [](Backward&) {
                             fail(
                                 "backward: a quantized layer has no gradient, so the model cannot "
                                 "be trained. Train it before quantizing it");
                           }));
  return result;
}

Tensor grouped_linear(const Tensor& input, const Tensor& codes, const Tensor& scales,
                      const Tensor& input_scales, const OptionalTensor& bias, IntList layout) {
  if (layout.rank() != 4 || std::ranges::min(layout) < 1 || std::ranges::max(layout) > INT32_MAX ||
      (layout[2] != 4 && layout[2] != 8) || layout[3] % kGroupGranule != 0 ||
      layout[3] > kLongestSum / 2)
    fail(kLayer, ": ", layout, " is not its outputs, inputs, bits and group size");
  const auto [outputs, inputs, bits, group_length] =
      std::array{layout[0], layout[1], layout[2], layout[3]};
  const int64_t panels = ceil_div(outputs, kPanelOutputs);
  const int64_t groups = ceil_div(inputs, group_length);
  const GroupedWeight weight{
      .codes = checked_part("codes", codes, int32,
                            {panels, groups * group_length * bits / 32, kPanelOutputs}),
      .scales = checked_part("scales", scales, int16, {panels, groups, kPanelOutputs}),
      .input_scales = checked_part("input_scales", input_scales, int32, {inputs}),
      .bits = bits};
  return apply_quantized(input, bias, outputs, inputs,
                         [&](const Tensor& out, const Tensor& rows, const Tensor& shifts) {
                           cpu_backend().fused().quantized->grouped_linear(out, rows, weight,
                                                                           shifts);
                         });
}

Tensor dynamic_linear(const Tensor& input, const Tensor& codes, const Tensor& scales,
                      const Tensor& sums, const OptionalTensor& bias, int64_t outputs,
                      int64_t inputs) {
  if (inputs > kLongestSum)
    fail(kLayer, ": sums of 32 bits allow ", kLongestSum, " inputs, not ", inputs);
  const int64_t panels = ceil_div(outputs, kPanelOutputs);
  const Tensor words =
      checked_part("codes", codes, int32, {panels, ceil_div(inputs, 4), kPanelOutputs});
  const Tensor factors = checked_part("scales", scales, float32, {panels, kPanelOutputs});
  const Tensor totals = checked_part("sums", sums, int32, {panels, kPanelOutputs});
  return apply_quantized(
      input, bias, outputs, inputs,
      [&](const Tensor& out, const Tensor& rows, const Tensor& shifts) {
        if (!cpu_backend().fused().quantized->dynamic_linear(out, rows, words, factors, totals,
                                                             shifts))
          fail(kLayer, ": the input has a NaN or an infinity, so no scale can be chosen for it");
      });
}

Tensor half_linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  const int64_t outputs = weight.size(0);
  const int64_t inputs = weight.size(-1);
  const Tensor halves = checked_part("weight", weight, float16, {outputs, inputs});
  return apply_quantized(
      input, bias, outputs, inputs,
      [&](const Tensor& out, const Tensor& rows, const Tensor& shifts) {
        cpu_backend().fused().linear->biased_product(
            out, rows, {{1, rows.size(0), inputs}, {0, inputs, 1}, rows.storage_offset()}, halves,
            {{1, inputs, outputs}, {0, 1, inputs}, halves.storage_offset()}, shifts);
      });
}

}  // namespace

void register_quantized_products(OpTable& table) {
  table.add("_grouped_linear(input, codes, scales, input_scales, bias, layout)", grouped_linear,
            kFunction | kLowerResult, "");
  table.add("_dynamic_linear(input, codes, scales, sums, bias, outputs, inputs)", dynamic_linear,
            kFunction, "");
  table.add("_half_linear(input, weight, bias)", half_linear, kFunction, "");
}

}  // namespace rushlight
