// Python's `conj` and its kin; see Note [Conjugate views].
#pragma once

#include <rushlight/tensor.h>

namespace rushlight {

class OpTable;

Tensor conj_view(const Tensor& input);
Tensor adjoint_view(const Tensor& input);
/// The same, for at most two dimensions.
Tensor matrix_adjoint_view(const Tensor& input);
/// A plain copy of a conjugate view, and any other tensor itself.
Tensor resolve_conj(const Tensor& input);

}  // namespace rushlight
