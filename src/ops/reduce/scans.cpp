// Running totals, differences and integrals along a dimension.
#include <rushlight/statistics.h>

#include <cmath>

#include "ops/reduce/reducing.h"
#include "ops/table.h"

namespace rushlight {
namespace {

DType total_dtype(const Tensor& input, std::optional<DType> dtype) {
  return dtype.value_or(is_inexact(input.dtype()) ? input.dtype() : int64);
}

// Solves s[k] = terms[k] + factors[k] * s[k + 1] by doubling. No division, so zeros need no care.
Tensor solve_backward_recurrence(Tensor terms, Tensor factors, int64_t dim) {
  const int64_t length = terms.shape()[dim];
  for (int64_t reach = 1; reach < length; reach *= 2) {
    const Tensor links = slice(factors, dim, 0, length - reach);
    terms = cat({addcmul(slice(terms, dim, 0, -reach), links, slice(terms, dim, reach)),
                 slice(terms, dim, length - reach)},
                dim);
    factors = slice(links, dim, 0, -reach) * slice(links, dim, reach);
  }
  return terms;
}

ValuesIndices running_extreme(const char* op, Reduction reduction, const Tensor& input, int64_t dim,
                              const char* node) {
  check_real(op, input);
  const int64_t axis = wrap_dim(op, dim, input.dim());
  if (input.dim() > 0 && input.numel() > 0 && input.is_floating_point() && !should_record(input)) {
    const Dims sizes{input.shape().first(axis).numel(), input.size(axis), -1};
    ValuesIndices result{empty(input.shape(), input.options()),
                         empty(input.shape(), {int64, input.device()})};
    if (backend_of(input).scan_extremes(reduction, view(result.values, sizes),
                                        view(result.indices, sizes),
                                        view(input.contiguous(), sizes)))
      return result;
  }
  const Tensor is_record =
      (input == running(op, reduction, input, axis, input.dtype())) | isnan(input);
  const Tensor indices =
      running(op, Reduction::Max, where(is_record, positions_along(input, axis), 0), axis, int64);
  return {take_unchecked(input, axis, indices, node), indices};
}

// Which branch of the logarithm a total lies on depends on the order of the additions.
Tensor complex_log_totals(const Tensor& input, int64_t dim) {
  if (input.numel() <= 1) return input.clone();
  std::vector<Tensor> steps = split(widened(input), 1, dim);
  steps[0] = where(isnan(steps[0]), std::complex<double>(NAN, NAN), steps[0]);
  for (size_t i = 1; i < steps.size(); ++i) steps[i] = logaddexp(steps[i - 1], steps[i]);
  return cat(steps, dim).to(input.dtype());
}

void check_joinable(const Tensor& input, const OptionalTensor& extra, int64_t dim) {
  if (!extra) return;
  Dims expected = input.geometry().sizes;
  if (extra->dim() == input.dim()) expected[dim] = extra->shape()[dim];
  if (extra->shape() != expected) {
    fail("diff: prepend and append must have the input's shape ", input.shape(),
         " except along dimension ", dim, ", but one has ", extra->shape());
  }
}

int64_t integrated_dim(const char* op, const Tensor& y, int64_t dim) {
  if (y.dtype() == bool_) fail(op, ": received a bool tensor; convert it with float()");
  if (y.dim() == 0) fail<IndexError>(op, ": a 0-d tensor has no dimension to integrate along");
  return wrap_dim(op, dim, y.dim());
}

// The area of each strip.
Tensor strips(const char* op, const Tensor& y, const Operand& x, int64_t dim) {
  const Tensor heights = slice(y, dim, 0, -1) + slice(y, dim, 1);
  if (!x.is_tensor()) return heights * x / 2;
  Tensor points = x.tensor();
  if (points.dim() == 1) {
    if (points.numel() != y.shape()[dim])
      fail(op, ": x needs a value for each sample point, but has ", points.numel(), " for ",
           y.shape()[dim]);
    Dims along(y.dim(), 1);
    along[dim] = points.numel();
    points = reshape(points, along);
  }
  while (points.dim() < y.dim()) points = unsqueeze(points, 0);
  return heights * diff(points, 1, dim) / 2;
}

template <Tensor (*kIntegral)(const Tensor&, const Operand&, int64_t)>
void register_integral(OpTable& table, std::string_view by_points, std::string_view by_spacing,
                       std::string_view doc) {
  table.add(
      by_points, [](const Tensor& y, const Tensor& x, int64_t dim) { return kIntegral(y, x, dim); },
      kFunction, doc);
  table.add(
      by_spacing,
      [](const Tensor& y, const Scalar& dx, int64_t dim) { return kIntegral(y, dx, dim); },
      kFunction, "");
}

// In place, a total keeps the tensor's dtype.
template <Tensor (*kScan)(const Tensor&, int64_t, std::optional<DType>)>
Tensor scan_in_place(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  if (dtype && *dtype != input.dtype())
    fail("an in-place running total has the tensor's dtype, ", input.dtype(),
         ", so it cannot have ", *dtype);
  return kScan(input, dim, input.dtype());
}

}  // namespace

Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  const int64_t axis = wrap_dim("cumsum", dim, input.dim());
  Tensor result = running("cumsum", Reduction::Sum, input, axis, total_dtype(input, dtype));
  if (!is_inexact(result.dtype())) return result;
  return derive(std::move(result), input, "CumsumBackward0", [axis](const Tensor& grad) {
    return grad.dim() == 0 ? grad : reversed(cumsum(reversed(grad, axis), axis), axis).clone();
  });
}

Tensor cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  const int64_t axis = wrap_dim("cumprod", dim, input.dim());
  Tensor result = running("cumprod", Reduction::Product, input, axis, total_dtype(input, dtype));
  if (!is_inexact(result.dtype()) || !should_record(input)) return result;
  Ref<Node> node = make_node("CumprodBackward0", edges_of(input), [axis](Backward& pass) {
    const Tensor& g = pass.grad();
    const Tensor x = conj(pass.saved(0).to(g.dtype()));
    pass.give(0, x.numel() <= 1 ? g
                                : products_before(x, axis) *
                                      solve_backward_recurrence(g, slice(x, axis, 1), axis));
  });
  node->save(input);
  attach(result, std::move(node));
  return result;
}

ValuesIndices cummax(const Tensor& input, int64_t dim) {
  return running_extreme("cummax", Reduction::Max, input, dim, "CummaxBackward0");
}
ValuesIndices cummin(const Tensor& input, int64_t dim) {
  return running_extreme("cummin", Reduction::Min, input, dim, "CumminBackward0");
}

Tensor logcumsumexp(const Tensor& input, int64_t dim) {
  const int64_t axis = wrap_dim("logcumsumexp", dim, input.dim());
  if (input.is_complex()) return complex_log_totals(input, axis);
  const auto values = [axis](const Tensor& x) {
    const Tensor totals = duplicate(x, compute_dtype(inexact_dtype(x.dtype())), contiguous_format);
    for (int64_t reach = 1; x.dim() > 0 && reach < x.shape()[axis]; reach *= 2) {
      const Tensor later = slice(totals, axis, reach);
      later.copy_(logaddexp(later, slice(totals, axis, 0, -reach)));
    }
    return totals.to(inexact_dtype(x.dtype()));
  };
  Tensor result = Blocks(input, DimSet::only(axis)).map(values, input.detach());
  const auto derivative = [axis](const Tensor& g, const Tensor& x, const Tensor& result) {
    if (x.dim() == 0) return g;
    const Tensor y = widened(result);
    const Tensor shift = where(isneginf(y), 0, y);  // nothing flows back from a total of nothing
    const Tensor decay = exp(slice(y, axis, 0, -1) - slice(shift, axis, 1));
    return exp(x - shift) * solve_backward_recurrence(widened(g), decay, axis);
  };
  return derive_reduction(std::move(result), input, {}, "LogcumsumexpBackward0",
                          [=](const Tensor& g, const Tensor& x, const Tensor& y) {
                            return Blocks(x, DimSet::only(axis)).map(derivative, g, x, y);
                          });
}

Tensor diff(const Tensor& input, int64_t n, int64_t dim, const OptionalTensor& prepend,
            const OptionalTensor& append) {
  if (input.dim() == 0) fail("diff: expects input to be at least one-dimensional, not 0-d");
  if (n < 0) fail("diff: order must be non-negative, not ", n);
  const int64_t axis = wrap_dim("diff", dim, input.dim());
  check_joinable(input, prepend, axis);
  check_joinable(input, append, axis);
  if (n == 0) return input.clone();
  Tensor result = prepend ? cat({*prepend, input}, axis) : input;
  if (append) result = cat({result, *append}, axis);
  for (int64_t left = std::min(n, std::max<int64_t>(result.shape()[axis], 1)); left > 0; --left) {
    const Tensor later = slice(result, axis, 1);
    const Tensor earlier = slice(result, axis, 0, -1);
    result = result.dtype() == bool_ ? later ^ earlier : later - earlier;
  }
  return result;
}

Tensor trapezoid(const Tensor& y, const Operand& x, int64_t dim) {
  const int64_t axis = integrated_dim("trapezoid", y, dim);
  if (!x.is_tensor() && y.shape()[axis] > 1) {
    const DType dtype = inexact_dtype(result_type({y, x}));
    const auto total = [&](const Tensor& part) {
      return sum(part, axis, false, compute_dtype(dtype));
    };
    const Tensor ends = slice(y, axis, 0, None, y.shape()[axis] - 1);
    return (add(total(slice(y, axis, 1, -1)), total(ends), 0.5) * x).to(dtype);
  }
  return sum(strips("trapezoid", y, x, axis), axis);
}

Tensor cumulative_trapezoid(const Tensor& y, const Operand& x, int64_t dim) {
  const int64_t axis = integrated_dim("cumulative_trapezoid", y, dim);
  return cumsum(strips("cumulative_trapezoid", y, x, axis), axis);
}

void register_scans(OpTable& table) {
  table.add("cumsum(input, dim, *, dtype=None)", cumsum, kEverywhere | kFloatOnGpu,
            "Running sums along a dimension.");
  table.add("cumsum(input, dim, *, dtype=None)", scan_in_place<cumsum>, kInPlace | kFloatOnGpu,
            "Running sums.");
  table.add("cumprod(input, dim, *, dtype=None)", cumprod, kEverywhere | kFloatOnGpu,
            "Running products along a dimension.");
  table.add("cumprod(input, dim, *, dtype=None)", scan_in_place<cumprod>, kInPlace | kFloatOnGpu,
            "Running products.");
  table.add("cummax(input, dim)", cummax, kEverywhere,
            "The largest element so far, and where it last was.");
  table.add("cummin(input, dim)", cummin, kEverywhere,
            "The smallest element so far, and where it last was.");
  table.add("logcumsumexp(input, dim)", logcumsumexp, kEverywhere,
            "log(cumsum(exp(x))), without overflow.");
  table.add("diff(input, n=1, dim=-1, prepend=None, append=None)", diff, kEverywhere,
            "The differences between neighbours, taken n times.");
  register_integral<trapezoid>(
      table, "trapezoid(y, x, *, dim=-1)", "trapezoid(y, *, dx=1, dim=-1)",
      "The integral by the trapezoid rule, over the points x or with the spacing dx.");
  register_integral<cumulative_trapezoid>(table, "cumulative_trapezoid(y, x, *, dim=-1)",
                                          "cumulative_trapezoid(y, *, dx=1, dim=-1)",
                                          "The running integral by the trapezoid rule.");
  table.alias("trapz", "trapezoid");
}

}  // namespace rushlight
