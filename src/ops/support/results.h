// Handing over an op's result: in place, to `out=`, or as a new tensor.
#pragma once

#include <rushlight/tensor.h>

namespace rushlight {

/// Finishes the in-place form of an op that computed `result` out of place.
void store_in_place(const char* op, const Tensor& target, const Tensor& result);
/// The tensor that an op which writes part of its input should write to: the input, or a copy.
inline Tensor write_target(const Tensor& input, Into into) {
  return into.in_place() ? input : input.clone(contiguous_format);
}

/// Checks an `out=` target for a result, and gives it `geometry` unless it has that shape already.
void prepare_out(const char* op, const Tensor& out, const Geometry& geometry, DType dtype,
                 bool result_needs_grad);
/// `out=` for ops that cannot compute straight into their target.
void copy_to_out(const char* op, const Tensor& out, const Tensor& result);
/// The same, if there is an `out=`, which must have the result's dtype.
Tensor deliver(const char* op, Tensor result, Into into);
/// The same for a range, which fills a target of its length in any shape and dtype.
Tensor deliver_range(const char* op, Tensor range, Into into);

/// Gives the node of a composed op's fresh result the name that PyTorch prints.
Tensor recorded_as(const char* node, Tensor result);

}  // namespace rushlight
