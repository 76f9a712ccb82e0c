// Making complex tensors, and taking them apart.
#pragma once

#include <rushlight/tensor.h>

#pragma GCC visibility push(default)
namespace rushlight {

/// From two tensors of one floating dtype.
Tensor complex(const Tensor& real, const Tensor& imag);
Tensor polar(const Tensor& abs, const Tensor& angle);

/// A view with a last dimension of size 2 that holds the real and imaginary parts.
Tensor view_as_real(const Tensor& input);
Tensor view_as_complex(const Tensor& input);

/// A view of the real parts. Of a real tensor, the tensor itself.
Tensor real(const Tensor& input);
Tensor imag(const Tensor& input);

/// The conjugate transpose of each matrix in a stack.
Tensor adjoint(const Tensor& input);

}  // namespace rushlight
#pragma GCC visibility pop
