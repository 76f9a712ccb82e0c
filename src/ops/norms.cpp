// Norms of elements, and distances.
#include <rushlight/linalg.h>
#include <rushlight/matmul.h>
#include <rushlight/statistics.h>

#include <cmath>

#include "ops/checks.h"
#include "ops/reducing.h"
#include "ops/table.h"

namespace rushlight {
namespace {

// A power of two near the element that dominates the norm. Dividing by it is exact, and keeps the
// powers from overflowing or vanishing.
Tensor scale_of(const Tensor& sizes, double p, const Reduced& plan) {
  if (sizes.numel() == 0) return ones({}, sizes.options());
  const Tensor leader =
      p > 0 ? amax(sizes, IntList(plan.listed), true) : amin(sizes, IntList(plan.listed), true);
  return where(isfinite(leader) & (leader > 0),
               exp2(floor(log2(leader)) - (leader > 1).to(leader.dtype())), 1);
}

Tensor finite_norm(const Tensor& x, double p, const Reduced& plan) {
  const auto total = [&](const Tensor& terms) {
    return reduce("norm", Reduction::Sum, terms, plan, backend_of(x).at_best(float64), 0);
  };
  if (p == 0) return total(x != 0);
  if (p == 1) return total(abs(x));
  if (p == 2 && real_dtype(x.dtype()) != backend_of(x).at_best(float64))
    return sqrt(sum_of_squares("norm", x, plan));
  const Tensor sizes = abs(widened(x));
  const Tensor scale = scale_of(sizes, p, plan);
  const Tensor scaled = p == 2 ? sqrt(sum_of_squares("norm", sizes / scale, plan))
                               : pow(total(pow(sizes / scale, p)), 1 / p);
  return scaled * (scale.dim() > 0 ? reshape(scale, plan.shape) : scale);
}

Tensor norm_grad(const Tensor& g, const Tensor& x, const Tensor& result, double p) {
  if (p == 0) return zeros_like(x);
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

// |a - b|^2 = |a|^2 - 2ab + |b|^2 is far quicker, but loses digits between points that are close.
Tensor distances_by_product(const Tensor& x1, const Tensor& x2) {
  const Tensor squared =
      sum(square(x1), -1, true) + unsqueeze(sum(square(x2), -1), -2) - 2 * matmul(x1, x2.mT());
  const Tensor apart = ~(squared <= 0);
  return where(apart, sqrt(where(apart, squared, 1)), 0);
}

void check_points(const Tensor& x1, const Tensor& x2, double p) {
  if (x1.dim() < 2 || x2.dim() < 2 || x1.size(-1) != x2.size(-1))
    fail("cdist: needs matrices with the same number of columns, but the shapes are ", x1.shape(),
         " and ", x2.shape());
  if (!x1.is_floating_point() || x1.dtype() != x2.dtype())
    fail("cdist: only supports floating-point tensors of one dtype, not ", x1.dtype(), " and ",
         x2.dtype());
  if (!(p >= 0)) fail("cdist: only supports non-negative p values, not ", p);
}

Tensor cdist_by_mode(const Tensor& x1, const Tensor& x2, double p, std::string_view mode) {
  constexpr int64_t kMostWithoutProduct = 25;
  const bool if_large = mode == "use_mm_for_euclid_dist_if_necessary";
  if (!if_large && mode != "use_mm_for_euclid_dist" && mode != "donot_use_mm_for_euclid_dist")
    fail<ValueError>("cdist: '", mode, "' is not a valid value for compute_mode");
  check_points(x1, x2, p);
  const bool by_product =
      if_large ? std::max(x1.size(-2), x2.size(-2)) > kMostWithoutProduct : mode.starts_with("use");
  return p == 2 && by_product ? distances_by_product(widened(x1), widened(x2)).to(x1.dtype())
                              : cdist(x1, x2, p);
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
                            return norm_grad(g, values, result, p);
                          });
}

Tensor dist(const Tensor& input, const Tensor& other, double p) { return norm(input - other, p); }

Tensor cdist(const Tensor& x1, const Tensor& x2, double p) {
  check_points(x1, x2, p);
  if (x1.size(-1) == 0) p = 1;  // points without coordinates are no distance apart
  // Taking the rows in blocks bounds the memory that the differences need.
  constexpr int64_t kBlockElements = int64_t{1} << 22;
  const int64_t per_row = std::max<int64_t>(x1.shape().first(x1.dim() - 2).numel() * x2.numel(), 1);
  std::vector<Tensor> blocks;
  for (const Tensor& rows : split(x1, std::max<int64_t>(kBlockElements / per_row, 1), -2))
    blocks.push_back(norm(unsqueeze(rows, -2) - unsqueeze(x2, -3), p, -1));
  return cat(blocks, -2);
}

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
      kEverywhere,
      "The p-norm of the elements, by default the 2-norm; or a matrix's 'fro' or 'nuc' norm.");
  table.add("norm(input, p, dim=None, keepdim=False, dtype=None)", named_norm, kEverywhere, "");
  table.add("dist(input, other, p=2)", dist, kBoth, "The p-norm of the difference.");
  table.add("cdist(x1, x2, p=2.0, compute_mode='use_mm_for_euclid_dist_if_necessary')",
            cdist_by_mode, kFunction,
            "The p-norm distance between each row of x1 and each row of x2.");
  table.add("renorm(input, p, dim, maxnorm)", renorm, kPointwise,
            "Scales down each slice along dim whose p-norm is above maxnorm.");
}

}  // namespace rushlight
