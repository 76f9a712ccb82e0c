// For ops that a CPU library computes, in single or double precision only.
//
// Note [Ops that run on the host]
// LAPACK, Fourier transforms and some special functions are a backend's `Routines`. No GPU
// has them, so there an op copies its operands to the CPU, and its results back.
#pragma once

#include "core/routines.h"
#include "ops/support/checks.h"

namespace rushlight {

/// Brings the operands of one call to a device that has Routines and widens half types, and undoes
/// both for its results. Gradients follow every step.
class HostCall {
 public:
  /// `model` has the device and dtype that the call is about.
  HostCall(const char* op, const Tensor& model)
      : op_(op), backend_(backend_of(model)), dtype_(model.dtype()) {
    check_inexact(op, model);
  }

  [[nodiscard]] Tensor enter(const Tensor& operand) const {
    check_same_dtype(op_, dtype_, operand.dtype());
    return fetch(operand).to(compute_dtype(dtype_));
  }

  /// For an operand with a dtype of its own.
  [[nodiscard]] Tensor fetch(const Tensor& operand) const {
    check_same_device(op_, backend_, operand);
    return on_host(op_, operand);
  }

  [[nodiscard]] Tensor leave(const Tensor& result) const {
    DType dtype = result.dtype();
    if (is_inexact(dtype))
      dtype = is_complex(dtype) ? complex_dtype(real_dtype(dtype_)) : real_dtype(dtype_);
    return result.to(backend_.device(), dtype);
  }

 private:
  const char* op_;
  Backend& backend_;
  DType dtype_;
};

}  // namespace rushlight
