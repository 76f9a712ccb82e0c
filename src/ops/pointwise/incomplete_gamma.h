// How gamma and Dirichlet draws move with their parameters. A draw keeps its quantile, so its slope
// is minus the distribution function's derivative in the parameter, over the density.
// Neither result can be differentiated.
#pragma once

#include <rushlight/tensor.h>

namespace rushlight {

class OpTable;

Tensor gamma_slopes(const Tensor& shape, const Tensor& draws);
/// The slope of each component's beta marginal, over what that component leaves of 1.
Tensor dirichlet_slopes(const Tensor& concentration, const Tensor& draws);

}  // namespace rushlight
