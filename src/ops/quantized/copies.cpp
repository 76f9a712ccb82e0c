// Copying, comparing and joining quantized tensors.
#include "ops/quantized/quantized.h"
#include "ops/support/common.h"

namespace rushlight::quantized {
namespace {

bool are_alike(const Parameters& a, const Parameters& b) {
  return a.axis == b.axis && a.zero_points.dtype() == b.zero_points.dtype() &&
         a.scales.equal(b.scales) && a.zero_points.equal(b.zero_points);
}

// The integers that stand for `source` in a tensor with these parameters, of its rank or more.
Tensor codes_for(const char* op, const Tensor& source, const Parameters& parameters, DType dtype) {
  if (source.dtype() == dtype && are_alike(parameters_of(op, source), parameters))
    return codes_of(source);
  return encode(dequantize(source.detach()), parameters, dtype);
}

}  // namespace

Tensor to(const Tensor& input, Device device, DType dtype, bool copy, MemoryFormat format) {
  if (dtype != input.dtype())
    fail("to: a ", input.dtype(), " tensor cannot be cast to ", dtype, "; call dequantize() first");
  const Parameters parameters = parameters_of("to", input);
  const bool in_format = format == preserve_format || format == suggested_format(input.geometry());
  if (!copy && in_format && &backend_for(device) == &input.untyped_storage().backend())
    return input;
  if (format == preserve_format) format = suggested_format(input.geometry());
  return assemble(codes_of(input).to(device, code_dtype(dtype), true, format), dtype, parameters);
}

void copy(const char* op, const Tensor& target, const Tensor& source) {
  if (!target.is_quantized())
    fail(op, ": a quantized tensor cannot be copied into a ", target.dtype(),
         " one; call dequantize() first");
  if (source.is_complex()) fail(op, ": complex numbers cannot be quantized; take the real part");
  check_writable(op, target);
  // A copy over a whole tensor is exact, as it brings its parameters along.
  if (source.dtype() == target.dtype() && source.shape() == target.shape()) {
    const Tensor exact = source.clone();
    if (replace_parameters(target, parameters_of(op, exact)))
      return write_codes(op, target, codes_of(exact));
  }
  const Tensor values = expand(source.detach().to(target.device()), target.shape());
  write_codes(op, target, codes_for(op, values, parameters_of(op, target), target.dtype()));
}

bool equal(const Tensor& input, const Tensor& other) {
  return input.dtype() == other.dtype() &&
         are_alike(parameters_of("equal", input), parameters_of("equal", other)) &&
         codes_of(input).equal(codes_of(other));
}

Tensor rearrange(const char* op, TensorList inputs, const std::function<Tensor(TensorList)>& move) {
  const DType dtype = inputs[0].dtype();
  const Parameters first = parameters_of(op, inputs[0]);
  std::vector<Tensor> codes;
  for (const Tensor& input : inputs) {
    if (parameters_of(op, input).axis)
      fail(op,
           ": Only per-tensor quantization is supported; dequantize() a per-channel tensor first");
    if (input.dtype() != dtype)
      fail(op, ": cannot mix ", dtype, " with ", input.dtype(), "; dequantize() them first");
    codes.push_back(codes_for(op, input, first, dtype));
  }
  return assemble(move(codes), dtype, first);
}

}  // namespace rushlight::quantized
