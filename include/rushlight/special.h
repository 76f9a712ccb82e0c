// Special functions beyond those in pointwise_list.h. Integers and bools become floats.
#pragma once

#include <rushlight/tensor.h>

#pragma GCC visibility push(default)
namespace rushlight {

/// log(x / (1 - x)), after limiting x to [eps, 1 - eps].
Tensor logit(const Tensor& input, std::optional<double> eps = {});
/// The nth derivative of digamma.
Tensor polygamma(int64_t n, const Tensor& input);
/// The logarithm of the multivariate gamma function of dimension p.
Tensor mvlgamma(const Tensor& input, int64_t p);
/// The regularised lower and upper incomplete gamma functions, of shape `input`, at `other`.
Tensor igamma(const Tensor& input, const Tensor& other);
Tensor igammac(const Tensor& input, const Tensor& other);

/// exp(x) / sum(exp(x)) along a dimension, after casting to `dtype`; and its logarithm.
Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
Tensor logsumexp(const Tensor& input, IntList dim, bool keepdim = false);

namespace special {

/// -x log(x).
Tensor entr(const Tensor& input);
/// exp(x^2) erfc(x).
Tensor erfcx(const Tensor& input);
/// The standard normal distribution function, its logarithm and its inverse.
Tensor ndtr(const Tensor& input);
Tensor log_ndtr(const Tensor& input);
Tensor ndtri(const Tensor& input);
/// Modified Bessel functions of the first kind. Those that end in `e` are times exp(-|x|).
Tensor i0e(const Tensor& input);
Tensor i1(const Tensor& input);
Tensor i1e(const Tensor& input);
/// input * log1p(other), and 0 where input is 0.
Tensor xlog1py(const Operand& input, const Operand& other);
/// The sum of (k + other)^-input over k = 0, 1, ...
Tensor zeta(const Operand& input, const Operand& other);

}  // namespace special
}  // namespace rushlight
#pragma GCC visibility pop
