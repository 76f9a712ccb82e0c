// Quantized tensors: integers that stand for the numbers (integer - zero_point) * scale.
// They can be viewed, copied and joined. To compute with one, dequantize it.
#pragma once

#include <rushlight/tensor.h>

#pragma GCC visibility push(default)
namespace rushlight {

enum class QScheme : uint8_t { PerTensorAffine, PerChannelAffine, PerChannelAffineFloatQParams };

/// Rounds to the nearest integer that `dtype` has, with ties to even.
Tensor quantize_per_tensor(const Tensor& input, double scale, int64_t zero_point, DType dtype);
/// The same with a scale and a zero point for each position along `axis`.
Tensor quantize_per_channel(const Tensor& input, const Tensor& scales, const Tensor& zero_points,
                            int64_t axis, DType dtype);
/// The numbers that the elements stand for, as float32.
Tensor dequantize(const Tensor& input);
/// A copy of the integers. For quint4x2 it is a vector with two in each byte, the first one low.
Tensor int_repr(const Tensor& input);

QScheme qscheme(const Tensor& input);
double q_scale(const Tensor& input);
int64_t q_zero_point(const Tensor& input);
Tensor q_per_channel_scales(const Tensor& input);
Tensor q_per_channel_zero_points(const Tensor& input);
int64_t q_per_channel_axis(const Tensor& input);

/// Quantizes to the integers [quant_min, quant_max] and back. The gradient passes through
/// wherever no integer was clamped.
Tensor fake_quantize_per_tensor_affine(const Tensor& input, double scale, int64_t zero_point,
                                       int64_t quant_min, int64_t quant_max);
Tensor fake_quantize_per_channel_affine(const Tensor& input, const Tensor& scales,
                                        const Tensor& zero_points, int64_t axis, int64_t quant_min,
                                        int64_t quant_max);

}  // namespace rushlight
#pragma GCC visibility pop
