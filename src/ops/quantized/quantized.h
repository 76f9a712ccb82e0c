// How a quantized tensor is kept, and the forms that copying and joining take for it.
//
// Note [Quantized storage]
// The Storage of a quantized tensor is a shell around an ordinary integer tensor, its "codes", and
// also holds the scales and zero points. Views therefore need no special case: they share the
// shell, and an element's channel follows from its position there. No backend may see the shell,
// which is why `backend_of` refuses quantized dtypes, and no tensor of another dtype may use it.
// For quint4x2, strides and offsets count half bytes.
#pragma once

#include <rushlight/quantization.h>

#include <functional>

namespace rushlight {

class OpTable;

namespace quantized {

/// On the CPU: vectors along `axis`, or without one 0-d. They are float64 and int64, or both
/// float32 if zero points may be fractions. Nothing writes to them.
struct Parameters {
  Tensor scales;
  Tensor zero_points;
  std::optional<int64_t> axis;
};

/// The integer dtype of one code.
DType code_dtype(DType dtype);

/// Those that apply to this tensor, which may be a view. Throws unless it is quantized.
Parameters parameters_of(const char* op, const Tensor& input);
/// One integer per element. It may share the tensor's memory.
Tensor codes_of(const Tensor& input);
/// Sets every element's integer. `codes` is of the right dtype and range, and broadcasts.
void write_codes(const char* op, const Tensor& target, const Tensor& codes);
/// A quantized tensor that takes over the memory of `codes`, which is dense and new.
Tensor assemble(const Tensor& codes, DType dtype, const Parameters& parameters);
/// Gives `target` these parameters if it spans its whole storage, and says whether it does.
bool replace_parameters(const Tensor& target, const Parameters& parameters);
/// The ordinary tensor that holds all of the memory.
const Tensor& memory_of(const Tensor& input);
/// Two codes per byte, from codes in row-major order.
Tensor pack(const Tensor& codes);

/// The integers that stand for real numbers.
Tensor encode(const Tensor& values, const Parameters& parameters, DType dtype);

// The forms of general ops.

Tensor to(const Tensor& input, Device device, DType dtype, bool copy, MemoryFormat format);
void copy(const char* op, const Tensor& target, const Tensor& source);
bool equal(const Tensor& input, const Tensor& other);
/// For an op that only moves elements, such as cat: runs it on the codes of per-tensor inputs.
/// The result has the parameters of the first.
Tensor rearrange(const char* op, TensorList inputs, const std::function<Tensor(TensorList)>& move);

}  // namespace quantized

}  // namespace rushlight
