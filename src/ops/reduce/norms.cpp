// Norms of elements.
#include <rushlight/linalg.h>
#include <rushlight/statistics.h>

#include <cmath>

#include "ops/reduce/reducing.h"
#include "ops/support/checks.h"
#include "ops/table.h"

namespace rushlight {
namespace {

// A power of two near the element that dominates the norm. Dividing by it is exact, and keeps the
// powers from overflowing or vanishing.
Tensor scale_of(const Tensor& x, double p, const Reduced& plan) {
  if (x.numel() == 0) return ones({}, {compute_dtype(real_dtype(x.dtype())), x.device()});
  const IntList dims = plan.listed;
  const Tensor leader =
      widened(p > 0 && !x.is_complex() ? maximum(amax(x, dims, true), -amin(x, dims, true))
                                       : (p > 0 ? amax : amin)(abs(widened(x)), dims, true));
  return where(isfinite(leader) & (leader > 0),
               exp2(floor(log2(leader)) - (leader > 1).to(leader.dtype())), 1);
}

Tensor finite_norm(const Tensor& x, double p, const Reduced& plan) {
  if (p == 0) return sum_of_terms("norm", x, plan, [&](const Block& b) { return b.of(x) != 0; });
  if (p == 1) return sum_of_terms("norm", x, plan, [&](const Block& b) { return abs(b.of(x)); });
  if (p == 2 && real_dtype(x.dtype()) != backend_of(x).at_best(float64))
    return sqrt(sum_of_squares("norm", x, plan));
  const Tensor scale = scale_of(x, p, plan);
  const Tensor total = sum_of_terms("norm", x, plan, [&](const Block& block) {
    return abs(widened(block.of(x))).div_(block.of(scale)).pow_(p);
  });
  return pow(total, 1 / p) * (scale.dim() > 0 ? reshape(scale, plan.shape) : scale);
}

Tensor norm_grad(double p, const Tensor& x, const Tensor& g, const Tensor& result) {
  if (p == 1) return g * sgn(x);
  const Tensor is_zero = result == 0;
  const Tensor divisor = where(is_zero, 1, result);
  if (p == 2) return where(is_zero, 0, g) * (x / divisor);
  const Tensor is_flat = (x == 0) | is_zero;
  return where(is_flat, 0, g * sgn(x) * pow(where(is_flat, 1, abs(x) / divisor), p - 1));
}

Tensor named_norm(const Tensor& input, std::string_view p, DimList dim, bool keepdim,
                  std::optional<DType> dtype) {
  if (p == "nuc") return linalg::norm(input, p, dim, keepdim, dtype);
  if (p != "fro") fail("norm: p must be a number, 'fro' or 'nuc', not '", p, "'");
  return norm(input, 2, dim, keepdim, dtype);
}

}  // namespace

Tensor norm(const Tensor& input, double p, DimList dim, bool keepdim, std::optional<DType> dtype) {
  const Tensor x = cast_for_norm("norm", input, dtype);
  const Reduced plan("norm", x, dim, keepdim);
  if (plan.count == 0 && (p < 0 || std::isinf(p)))
    fail("norm: the ", p, " norm of an empty dimension (the shape is ", x.shape(),
         ") does not have an identity");
  if (std::isinf(p))
    return x.numel() == 0 ? sum(abs(x), dim, keepdim) : (p > 0 ? amax : amin)(abs(x), dim, keepdim);
  return derive_reduction(finite_norm(x.detach(), p, plan).to(real_dtype(x.dtype())), x, plan.dims,
                          "LinalgVectorNormBackward0",
                          [p](const Tensor& g, const Tensor& values, const Tensor& result) {
                            if (p == 0) return Tensor();  // a count has no gradient
                            return Blocks(values).map(std::bind_front(norm_grad, p), values, g,
                                                      result);
                          });
}

Tensor dist(const Tensor& input, const Tensor& other, double p) { return norm(input - other, p); }

Tensor renorm(const Tensor& input, double p, int64_t dim, double maxnorm) {
  if (!(p > 0) || !(maxnorm >= 0) || input.dim() < 2) {
    fail("renorm: needs a positive p, a maxnorm of 0 or more, and at least 2 dimensions, but got ",
         p, ", ", maxnorm, " and the shape ", input.shape());
  }
  Dims others = Reduced("renorm", input, DimSet::all(), false).listed;
  others.erase_at(wrap_dim("renorm", dim, input.dim()));
  const Tensor sizes = widened(norm(input, p, IntList(others), true));
  return (input * where(sizes > maxnorm, maxnorm / (sizes + 1e-7), 1)).to(input.dtype());
}

void register_norms(OpTable& table) {
  table.add(
      "norm(input, p=None, dim=None, keepdim=False, dtype=None)",
      [](const Tensor& input, std::optional<double> p, DimList dim, bool keepdim,
         std::optional<DType> dtype) { return norm(input, p.value_or(2), dim, keepdim, dtype); },
      kEverywhere | kFloatOnGpu,
      "The p-norm of the elements, by default the 2-norm; or a matrix's 'fro' or 'nuc' norm.");
  table.add("norm(input, p, dim=None, keepdim=False, dtype=None)", named_norm,
            kEverywhere | kFloatOnGpu, "");
  table.add("dist(input, other, p=2)", dist, kBoth | kFloatOnGpu, "The p-norm of the difference.");
  table.add("renorm(input, p, dim, maxnorm)", renorm, kPointwise | kFloatOnGpu,
            "Scales down each slice along dim whose p-norm is above maxnorm.");
}

}  // namespace rushlight
