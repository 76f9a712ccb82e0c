// Variances, covariances, and the reductions that pass over NaN.
#include <rushlight/matmul.h>
#include <rushlight/statistics.h>

#include "core/host.h"
#include "ops/reduce/reducing.h"
#include "ops/support/checks.h"
#include "ops/table.h"

namespace rushlight {
namespace {

void warn_no_freedom(const char* op) {
  warn(join(
      {op,
       "(): degrees of freedom is <= 0: the correction must be less than the number of values"}));
}

// The sum of the squared distances from the mean, in the widest real dtype.
Tensor squared_deviations(const char* op, const Tensor& x, const Reduced& plan) {
  const Tensor centre = mean(x, IntList(plan.listed), true, compute_dtype(x.dtype()));
  const DType wide = backend_of(x).at_best(float64);
  BlockTotals squares(x, plan);
  BlockTotals sums(x, plan);
  Blocks(x).each([&](const Block& block) {
    const Tensor deviations = widened(block.of(x)) - block.of(centre);
    const Reduced part(op, deviations, plan.dims, true);
    squares.add(block, sum_of_squares(op, deviations, part));
    sums.add(block,
             reduce(op, Reduction::Sum, deviations, part, promote_types(x.dtype(), wide), 0));
  });
  if (plan.count == 0) return squares.get();
  // The mean was rounded, which the deviations' own mean shows.
  return squares.get().sub_(abs(sums.get()).square_().div_(plan.count)).clamp_(0);
}

Tensor spread(const char* op, const Tensor& input, DimList dim, double correction, bool keepdim,
              bool root) {
  if (!is_inexact(input.dtype()))
    fail(op, ": needs a floating point or complex dtype, not ", input.dtype(),
         "; call float() first");
  const Reduced plan(op, input, dim, keepdim);
  const double freedom = std::max(static_cast<double>(plan.count) - correction, 0.0);
  if (freedom == 0) warn_no_freedom(op);
  Tensor variance = squared_deviations(op, input.detach(), plan).div_(freedom);
  return derive_reduction(
      (root ? variance.sqrt_() : variance).to(real_dtype(input.dtype())), input, plan.dims,
      root ? "StdBackward0" : "VarBackward0",
      [root, freedom, dims = plan.listed](const Tensor& g, const Tensor& x, const Tensor& result) {
        const Tensor slope = root ? where(result == 0, 0, g / result) : g * 2;
        return slope / freedom * (x - mean(x, IntList(dims), true));
      },
      root);
}

void check_weights(const char* name, const Tensor& weights, int64_t observations, bool whole) {
  if (weights.dim() > 1 || weights.numel() != observations)
    fail("cov: ", name, " must hold one weight for each of the ", observations,
         " observations, but has shape ", weights.shape());
  if (whole ? kind_of(weights.dtype()) != Kind::Integer : !weights.is_floating_point())
    fail("cov: ", name, " must be ", whole ? "integers" : "floating point", ", not ",
         weights.dtype());
  refuse_any(weights < 0, [&] { fail("cov: ", name, " cannot be negative"); });
}

// PyTorch has an older spelling, in which a bool stands for the correction.
template <auto kSpread>
void register_spread(OpTable& table, const std::array<std::string_view, 3>& signatures, int forms,
                     std::string_view doc) {
  table.add(
      signatures[0],
      [](const Tensor& input, DimList dim, std::optional<double> correction, bool keepdim) {
        return kSpread(input, dim, correction.value_or(1), keepdim);
      },
      forms, doc);
  table.add(
      signatures[1],
      [](const Tensor& input, DimList dim, bool unbiased, bool keepdim) {
        return kSpread(input, dim, unbiased ? 1 : 0, keepdim);
      },
      forms, "");
  table.add(
      signatures[2],
      [](const Tensor& input, bool unbiased) {
        return kSpread(input, {}, unbiased ? 1 : 0, false);
      },
      forms, "");
}

}  // namespace

Tensor var(const Tensor& input, DimList dim, double correction, bool keepdim) {
  return spread("var", input, dim, correction, keepdim, false);
}
Tensor std_(const Tensor& input, DimList dim, double correction, bool keepdim) {
  return spread("std", input, dim, correction, keepdim, true);
}
std::pair<Tensor, Tensor> var_mean(const Tensor& input, DimList dim, double correction,
                                   bool keepdim) {
  return {var(input, dim, correction, keepdim), mean(input, dim, keepdim)};
}
std::pair<Tensor, Tensor> std_mean(const Tensor& input, DimList dim, double correction,
                                   bool keepdim) {
  return {std_(input, dim, correction, keepdim), mean(input, dim, keepdim)};
}

Tensor nansum(const Tensor& input, DimList dim, bool keepdim, std::optional<DType> dtype) {
  if (!is_inexact(input.dtype())) return sum(input, dim, keepdim, dtype);
  if (should_record(input) || dtype.value_or(input.dtype()) != input.dtype() || input.is_complex())
    return sum(where(isnan(input), 0, input), dim, keepdim, dtype);
  return reduce("nansum", Reduction::SumOfNumbers, input, Reduced("nansum", input, dim, keepdim),
                input.dtype(), 0);
}

Tensor nanmean(const Tensor& input, DimList dim, bool keepdim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(input.dtype());
  if (!is_inexact(input.dtype()) || !is_inexact(result))
    fail<NotImplementedError>("nanmean: needs floating-point or complex dtypes, not ",
                              is_inexact(result) ? input.dtype() : result, "; call float() first");
  return (nansum(input, dim, keepdim, compute_dtype(result)) / sum(~isnan(input), dim, keepdim))
      .to(result);
}

Tensor count_nonzero(const Tensor& input, DimList dim) { return sum(input.bool_(), dim); }

MinMax aminmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  const DimList dims = dim ? DimList(*dim) : DimList();
  return {amin(input, dims, keepdim), amax(input, dims, keepdim)};
}

Tensor cov(const Tensor& input, int64_t correction, const OptionalTensor& fweights,
           const OptionalTensor& aweights) {
  if (input.dim() > 2)
    fail("cov: the input may have two dimensions at most, but its shape is ", input.shape());
  if (input.dtype() == bool_)
    fail<NotImplementedError>("cov: bool dtype is not supported; call float() first");
  const Tensor x = input.dim() < 2 ? reshape(input, {1, input.numel()}) : input;
  const int64_t observations = x.shape()[1];
  DType dtype = inexact_dtype(x.dtype());
  if (fweights) check_weights("fweights", *fweights, observations, true);
  if (aweights) check_weights("aweights", *aweights, observations, false);
  if (aweights && aweights->dim() > 0) dtype = promote_types(x.dtype(), aweights->dtype());
  Tensor weights = fweights ? fweights->long_() : ones(observations, {int64, x.device()});
  if (aweights) weights = fweights ? weights * *aweights : *aweights;
  const Tensor total = sum(weights);
  if (fweights || aweights)
    refuse_any(total == 0, [] { fail("cov: weights sum to zero, so they can't be normalized"); });

  Tensor freedom = clamp(
      aweights ? total - correction * sum(weights * *aweights) / total : total - correction, 0);
  if (peek_or(freedom, 1).equals(0)) {
    warn_no_freedom("cov");
    freedom = freedom.detach();
  }
  const Tensor values = x.to(compute_dtype(dtype));
  const Tensor deviations = values - sum(values * weights, 1, true) / total;
  return squeeze(mm(deviations, adjoint(deviations * weights)) / freedom).to(dtype);
}

Tensor corrcoef(const Tensor& input) {
  const Tensor covariance = cov(input);
  if (covariance.dim() == 0)
    return covariance / covariance;  // NOLINT(misc-redundant-expression): 1 or NaN
  const Tensor rows = positions_along(covariance, 0).view(-1);
  const Tensor deviation = sqrt(real(covariance.index({rows, rows})));
  const Tensor scaled = covariance / unsqueeze(deviation, 1) / deviation;
  return scaled.is_complex() ? view_as_complex(clamp(view_as_real(scaled), -1, 1))
                             : clamp(scaled, -1, 1);
}

void register_statistics(OpTable& table) {
#define RUSHLIGHT_SPELLINGS(name)                               \
  {name "(input, dim=None, *, correction=None, keepdim=False)", \
   name "(input, dim=None, unbiased=True, keepdim=False)", name "(input, unbiased)"}
  register_spread<var>(
      table, RUSHLIGHT_SPELLINGS("var"), kEverywhere,
      "The variance: squared deviations over the count less correction, which is 1 by default.");
  register_spread<std_>(table, RUSHLIGHT_SPELLINGS("std"), kEverywhere, "The square root of var.");
  register_spread<var_mean>(table, RUSHLIGHT_SPELLINGS("var_mean"), kFunction, "var and mean.");
  register_spread<std_mean>(table, RUSHLIGHT_SPELLINGS("std_mean"), kFunction, "std and mean.");
#undef RUSHLIGHT_SPELLINGS
  table.add("nansum(input, dim=None, keepdim=False, *, dtype=None)", nansum, kEverywhere,
            "The sum of the elements that are not NaN.");
  table.add("nanmean(input, dim=None, keepdim=False, *, dtype=None)", nanmean, kEverywhere,
            "The mean of the elements that are not NaN.");
  table.add("count_nonzero(input, dim=None)", count_nonzero, kBoth,
            "How many elements are not zero.");
  table.add("aminmax(input, *, dim=None, keepdim=False) -> (min, max)", aminmax, kEverywhere,
            "amin and amax.");
  table.add("cov(input, *, correction=1, fweights=None, aweights=None)", cov, kBoth | kLowerResult,
            "The covariances of the rows. fweights counts each column, and aweights scales it.");
  table.add("corrcoef(input)", corrcoef, kBoth | kLowerResult,
            "The correlation coefficients of the rows.");
}

}  // namespace rushlight
