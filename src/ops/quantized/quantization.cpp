// Between real numbers and the integers that stand for them. The arithmetic is in float32, and in
// PyTorch's order, so that values near a tie round the same way.
#include <cmath>

#include "ops/quantized/quantized.h"
#include "ops/support/common.h"
#include "ops/table.h"

namespace rushlight {
namespace {

using quantized::Parameters;

struct CodeRange {
  int64_t least;
  int64_t most;
};

CodeRange range_of(const char* op, DType dtype) {
  switch (dtype) {
    case DType::QUInt8: return {0, UINT8_MAX};
    case DType::QInt8: return {INT8_MIN, INT8_MAX};
    case DType::QInt32: return {INT32_MIN, INT32_MAX};
    case DType::QUInt4x2: return {0, 15};
    default: fail(op, ": dtype must be quint8, qint8, qint32 or quint4x2, not ", dtype);
  }
}

Parameters per_tensor(double scale, int64_t zero_point) {
  return {full({}, scale, {float64, kCpu}), full({}, zero_point, {int64, kCpu}), {}};
}

Parameters per_channel(const char* op, const Tensor& input, const Tensor& scales,
                       const Tensor& zero_points, int64_t axis) {
  if (axis < 0 || axis >= input.dim())
    fail(op, ": Channel axis out of range: ", axis, " is not a dimension of the shape ",
         input.shape());
  const int64_t channels = input.shape()[axis];
  if (scales.shape() != IntList(channels) || zero_points.shape() != IntList(channels)) {
    fail(op, ": needs vectors with a scale and a zero point for each of the ", channels,
         " channels, but their shapes are ", scales.shape(), " and ", zero_points.shape());
  }
  if (!scales.is_floating_point() || zero_points.is_complex()) {
    fail(op, ": scales must be floating point and zero points real, not ", scales.dtype(), " and ",
         zero_points.dtype());
  }
  const bool fractional = zero_points.is_floating_point();
  return {scales.detach().to(kCpu, fractional ? float32 : float64),
          zero_points.detach().to(kCpu, fractional ? float32 : int64), axis};
}

void check_zero_points(const char* op, const Parameters& parameters, CodeRange range) {
  const Tensor& points = parameters.zero_points;
  if (points.is_floating_point()) return;
  for (const int64_t point : points.tolist<int64_t>()) {
    if (point < range.least || point > range.most)
      fail(op, ": zero_point ", point, " is out of bounds; it must be from ", range.least, " to ",
           range.most);
  }
}

// One of the parameters, ready to be combined with `model`.
Tensor lined_up(const Tensor& parameter, std::optional<int64_t> axis, const Tensor& model,
                DType dtype) {
  Dims shape;
  for (int64_t dim = 0; dim < model.dim(); ++dim)
    shape.push_back(dim == axis ? parameter.numel() : 1);
  return reshape(parameter, shape).to(model.device(), dtype);
}

// Whole numbers, not yet clamped. An integer zero point is left out, as it is added after rounding.
Tensor steps_of(const Tensor& values, const Parameters& parameters) {
  const Tensor inverses = 1 / parameters.scales.to(float32);
  const Tensor steps =
      values * lined_up(inverses, parameters.axis, values, compute_dtype(values.dtype()));
  if (parameters.zero_points.is_floating_point())
    steps.add_(lined_up(parameters.zero_points, parameters.axis, values, float32));
  return steps.round_();
}

Tensor unclamped_codes(const Tensor& values, const Parameters& parameters) {
  Tensor steps = steps_of(values, parameters);
  if (parameters.zero_points.is_floating_point()) return steps;
  return steps.add_(lined_up(parameters.zero_points, parameters.axis, values, steps.dtype()));
}

Tensor decode(const Tensor& codes, const Parameters& parameters, DType precision) {
  return (codes.to(precision) - lined_up(parameters.zero_points, parameters.axis, codes, precision))
      .mul_(lined_up(parameters.scales, parameters.axis, codes, precision));
}

Tensor quantize(const char* op, const Tensor& input, const Parameters& parameters, DType dtype) {
  if (!input.is_floating_point())
    fail(op, ": needs a floating-point tensor, not ", input.dtype(),
         "; convert it with float() or dequantize()");
  check_zero_points(op, parameters, range_of(op, dtype));
  const Tensor codes = quantized::encode(input.detach(), parameters, dtype);
  return quantized::assemble(codes.contiguous(suggested_format(input.geometry())), dtype,
                             parameters);
}

Tensor fake_quantize(const char* op, const char* node_name, const Tensor& input,
                     const Parameters& parameters, CodeRange range) {
  if (!input.is_floating_point())
    fail<NotImplementedError>(op, ": needs a floating-point tensor, not ", input.dtype());
  if (range.least > range.most)
    fail(op, ": quant_min (", range.least, ") cannot be more than quant_max (", range.most, ")");
  check_zero_points(op, parameters, range);
  const Tensor codes = unclamped_codes(input.detach(), parameters);
  const Tensor clamped = fmin(fmax(codes, range.least), range.most);
  Tensor result =
      decode(clamped, parameters, parameters.axis ? clamped.dtype() : float32).to(input.dtype());
  if (!should_record(input)) return result;
  Ref<Node> node = make_node(node_name, edges_of(input),
                             [](Backward& pass) { pass.give(0, pass.grad() * pass.saved(0)); });
  node->save(codes == clamped);
  attach(result, std::move(node));
  return result;
}

Parameters per_tensor_of(const char* op, const Tensor& input) {
  Parameters parameters = quantized::parameters_of(op, input);
  if (parameters.axis)
    fail(op,
         ": the tensor is quantized per channel; use q_per_channel_scales() and "
         "q_per_channel_zero_points()");
  return parameters;
}

Parameters per_channel_of(const char* op, const Tensor& input) {
  Parameters parameters = quantized::parameters_of(op, input);
  if (!parameters.axis)
    fail(op, ": the tensor is quantized per tensor; use q_scale() and q_zero_point()");
  return parameters;
}

Tensor copy_beside(const Tensor& parameter, const Tensor& input) {
  return parameter.to(input.device(), backend_for(input.device()).at_best(parameter.dtype()), true);
}

// Puts a pickled tensor together again.
Tensor from_codes(const Tensor& codes, DType dtype, const Tensor& scales, const Tensor& zero_points,
                  std::optional<int64_t> axis) {
  constexpr const char* op = "_from_codes";
  const CodeRange range = range_of(op, dtype);
  if (codes.dtype() != quantized::code_dtype(dtype) ||
      (dtype == quint4x2 && any(codes > range.most)))
    fail(op, ": these ", codes.dtype(), " values are not the integers of a ", dtype, " tensor");
  const bool fractional = zero_points.is_floating_point();
  const Parameters parameters =
      axis ? per_channel(op, codes, scales, zero_points, *axis)
           : Parameters{full({}, scales.item(), {fractional ? float32 : float64, kCpu}),
                        full({}, zero_points.item(), {fractional ? float32 : int64, kCpu}),
                        {}};
  check_zero_points(op, parameters, range);
  return quantized::assemble(codes.clone(suggested_format(codes.geometry())), dtype, parameters);
}

}  // namespace

// NaN becomes the highest code, or for qint32 the lowest, as in PyTorch.
Tensor quantized::encode(const Tensor& values, const Parameters& parameters, DType dtype) {
  const auto [least, most] = range_of("quantize", dtype);
  const Tensor singles = values.to(float32);
  if (dtype != qint32)
    return fmax(fmin(unclamped_codes(singles, parameters), most), least).to(code_dtype(dtype));
  // float32 cannot hold all of these codes, so they are finished as integers.
  const Tensor codes = fmin(fmax(steps_of(singles, parameters), -0x1p40), 0x1p40).to(int64);
  if (!parameters.zero_points.is_floating_point())
    codes.add_(lined_up(parameters.zero_points, parameters.axis, values, int64));
  return codes.clamp_(least, most).to(int32);
}

Tensor quantize_per_tensor(const Tensor& input, double scale, int64_t zero_point, DType dtype) {
  return quantize("quantize_per_tensor", input, per_tensor(scale, zero_point), dtype);
}

Tensor quantize_per_channel(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                            int64_t axis, DType dtype) {
  constexpr const char* op = "quantize_per_channel";
  return quantize(op, input, per_channel(op, input, scales, zero_points, axis), dtype);
}

Tensor dequantize(const Tensor& input) {
  if (!input.is_quantized()) return input.to(float32);
  const Parameters parameters = quantized::parameters_of("dequantize", input);
  const Tensor codes = quantized::codes_of(input);
  const DType precision =
      backend_of(codes).at_best(parameters.axis ? parameters.scales.dtype() : float32);
  return decode(codes, parameters, precision)
      .to(float32)
      .contiguous(suggested_format(input.geometry()));
}

Tensor int_repr(const Tensor& input) {
  if (!input.is_quantized()) quantized::parameters_of("int_repr", input);
  const Tensor codes = quantized::codes_of(input);
  return input.dtype() == quint4x2 ? quantized::pack(codes)
                                   : codes.clone(suggested_format(input.geometry()));
}

QScheme qscheme(const Tensor& input) {
  const Parameters parameters = quantized::parameters_of("qscheme", input);
  if (!parameters.axis) return QScheme::PerTensorAffine;
  return parameters.zero_points.is_floating_point() ? QScheme::PerChannelAffineFloatQParams
                                                    : QScheme::PerChannelAffine;
}

double q_scale(const Tensor& input) {
  return per_tensor_of("q_scale", input).scales.item<double>();
}

int64_t q_zero_point(const Tensor& input) {
  return per_tensor_of("q_zero_point", input).zero_points.item<int64_t>();
}

Tensor q_per_channel_scales(const Tensor& input) {
  return copy_beside(per_channel_of("q_per_channel_scales", input).scales, input);
}

Tensor q_per_channel_zero_points(const Tensor& input) {
  return copy_beside(per_channel_of("q_per_channel_zero_points", input).zero_points, input);
}

int64_t q_per_channel_axis(const Tensor& input) {
  return per_channel_of("q_per_channel_axis", input).axis.value_or(0);
}

Tensor fake_quantize_per_tensor_affine(const Tensor& input, double scale, int64_t zero_point,
                                       int64_t quant_min, int64_t quant_max) {
  return fake_quantize("fake_quantize_per_tensor_affine",
                       "FakeQuantizePerTensorAffineCachemaskBackward0", input,
                       per_tensor(scale, zero_point), {quant_min, quant_max});
}

Tensor fake_quantize_per_channel_affine(const Tensor& input, const Tensor& scales,
                                        const Tensor& zero_points, int64_t axis, int64_t quant_min,
                                        int64_t quant_max) {
  constexpr const char* op = "fake_quantize_per_channel_affine";
  return fake_quantize(op, "FakeQuantizePerChannelAffineCachemaskBackward0", input,
                       per_channel(op, input, scales, zero_points, axis), {quant_min, quant_max});
}

void register_quantization(OpTable& table) {
  table.add("quantize_per_tensor(input, scale, zero_point, dtype)", quantize_per_tensor, kFunction,
            "A quantized tensor with the integers round(input / scale) + zero_point, clamped to "
            "the dtype.");
  table.add(
      "quantize_per_tensor(input, scale, zero_point, dtype)",
      [](const Tensor& input, const Tensor& scale, const Tensor& zero_point, DType dtype) {
        return quantize_per_tensor(input, scale.item<double>(), zero_point.item<int64_t>(), dtype);
      },
      kFunction, "");
  table.add("quantize_per_channel(input, scales, zero_points, axis, dtype)", quantize_per_channel,
            kFunction,
            "quantize_per_tensor with a scale and a zero point for each position along an axis.");
  table.add("dequantize(input)", dequantize, kBoth,
            "The numbers that a quantized tensor stands for, as float32.");
  table.add(
      "dequantize(tensors)",
      [](TensorList tensors) {
        std::vector<Tensor> results;
        for (const Tensor& tensor : tensors) results.push_back(dequantize(tensor));
        return results;
      },
      kFunction, "");
  table.add(
      "int_repr(input)", int_repr, kBoth,
      "A copy of a quantized tensor's integers. For quint4x2, a vector with two in each byte.");
  table.add("q_scale(input)", q_scale, kBoth,
            "The scale of a tensor that is quantized per tensor.");
  table.add("q_zero_point(input)", q_zero_point, kBoth,
            "The integer that stands for 0 in a tensor that is quantized per tensor.");
  table.add("q_per_channel_scales(input)", q_per_channel_scales, kBoth,
            "The scale of each channel.");
  table.add("q_per_channel_zero_points(input)", q_per_channel_zero_points, kBoth,
            "The integer that stands for 0 in each channel.");
  table.add("q_per_channel_axis(input)", q_per_channel_axis, kBoth,
            "The dimension along which the channels lie.");
  table.add("fake_quantize_per_tensor_affine(input, scale, zero_point, quant_min, quant_max)",
            fake_quantize_per_tensor_affine, kFunction | kFloatOnCpu,
            "Quantizes and dequantizes. The gradient passes through wherever nothing was clamped.");
  table.add(
      "fake_quantize_per_tensor_affine(input, scale, zero_point, quant_min, quant_max)",
      [](const Tensor& input, const Tensor& scale, const Tensor& zero_point, int64_t least,
         int64_t most) {
        return fake_quantize_per_tensor_affine(input, scale.item<double>(),
                                               zero_point.item<int64_t>(), least, most);
      },
      kFunction | kFloatOnCpu, "");
  table.add(
      "fake_quantize_per_channel_affine(input, scale, zero_point, axis, quant_min, quant_max)",
      fake_quantize_per_channel_affine, kFunction,
      "fake_quantize_per_tensor_affine with a scale and a zero point for each position along an "
      "axis.");

  table.add(
      "_qscheme(input)", [](const Tensor& input) { return static_cast<int64_t>(qscheme(input)); },
      kFunction, "");
  table.add(
      "_to_codes(input)",
      [](const Tensor& input) {
        const Parameters parameters = quantized::parameters_of("_to_codes", input);
        return std::vector{quantized::codes_of(input).clone(), parameters.scales.clone(),
                           parameters.zero_points.clone()};
      },
      kFunction, "");
  table.add("_from_codes(codes, dtype, scales, zero_points, axis=None)", from_codes, kFunction, "");
}

}  // namespace rushlight
