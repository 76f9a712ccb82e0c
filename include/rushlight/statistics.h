// Moments, norms and running totals.
#pragma once

#include <rushlight/reductions.h>

#include <utility>

#pragma GCC visibility push(default)
namespace rushlight {

/// The sum of squared deviations is divided by the count less `correction`.
Tensor var(const Tensor& input, DimList dim = {}, double correction = 1, bool keepdim = false);
/// PyTorch's `std`, a name that C++ has taken.
Tensor std_(const Tensor& input, DimList dim = {}, double correction = 1, bool keepdim = false);
std::pair<Tensor, Tensor> var_mean(const Tensor& input, DimList dim = {}, double correction = 1,
                                   bool keepdim = false);
std::pair<Tensor, Tensor> std_mean(const Tensor& input, DimList dim = {}, double correction = 1,
                                   bool keepdim = false);

/// These pass over NaN.
Tensor nansum(const Tensor& input, DimList dim = {}, bool keepdim = false,
              std::optional<DType> dtype = {});
Tensor nanmean(const Tensor& input, DimList dim = {}, bool keepdim = false,
               std::optional<DType> dtype = {});
Tensor count_nonzero(const Tensor& input, DimList dim = {});

struct MinMax {
  Tensor min;
  Tensor max;
};
MinMax aminmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);

/// Rows are variables, and columns are observations, which weights may count or scale.
Tensor cov(const Tensor& input, int64_t correction = 1, const OptionalTensor& fweights = {},
           const OptionalTensor& aweights = {});
Tensor corrcoef(const Tensor& input);

/// The p-norm of the elements along `dim`, without overflow on the way. `p` may be infinite.
Tensor norm(const Tensor& input, double p = 2, DimList dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
/// The p-norm of the difference.
Tensor dist(const Tensor& input, const Tensor& other, double p = 2);
/// The p-norm distance between each row of `x1` and each row of `x2`.
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2);
/// Scales down each slice along `dim` whose p-norm is above `maxnorm`.
Tensor renorm(const Tensor& input, double p, int64_t dim, double maxnorm);

/// Running totals. Integers and bools give int64, unless `dtype` says otherwise.
Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
Tensor cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
/// Running extremes. Among equals, the last is chosen.
ValuesIndices cummax(const Tensor& input, int64_t dim);
ValuesIndices cummin(const Tensor& input, int64_t dim);
Tensor logcumsumexp(const Tensor& input, int64_t dim);

/// The differences between neighbours, taken `n` times.
Tensor diff(const Tensor& input, int64_t n = 1, int64_t dim = -1,
            const OptionalTensor& prepend = {}, const OptionalTensor& append = {});
/// The integral by the trapezoid rule. `x` is the spacing, or a tensor of the points.
Tensor trapezoid(const Tensor& y, const Operand& x = 1, int64_t dim = -1);
Tensor cumulative_trapezoid(const Tensor& y, const Operand& x = 1, int64_t dim = -1);

}  // namespace rushlight
#pragma GCC visibility pop
