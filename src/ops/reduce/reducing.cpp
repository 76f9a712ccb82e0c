#include "ops/reduce/reducing.h"

#include <rushlight/statistics.h>

namespace rushlight {

Reduced::Reduced(const char* op, const Tensor& input, DimSet reduced, bool keepdim)
    : dims(reduced) {
  DimSet::check_rank(op, input.dim());
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    const int64_t size = input.shape()[dim];
    if (dims.has(dim)) {
      count *= size;
      listed.push_back(dim);
    }
    if (keepdim || !dims.has(dim)) shape.push_back(dims.has(dim) ? 1 : size);
  }
}

Reduced::Reduced(const char* op, const Tensor& input, DimList dim, bool keepdim)
    : Reduced(op, input,
              dim.dims().empty() ? DimSet::all() : DimSet::of(op, dim.dims(), input.dim()),
              keepdim) {}

Tensor reduce(const char* op, Reduction reduction, const Tensor& input, const Reduced& plan,
              DType dtype, const Scalar& of_nothing, int64_t divisor) {
  Backend& backend = backend_of(input);
  Tensor result = allocate(op, backend, plan.shape, dtype);
  if (input.numel() == 0) {
    backend.copy(result, of_nothing);
  } else {
    backend.reduce(reduction, result, input, plan.dims, divisor);
  }
  return result;
}

Tensor unreduce(const Tensor& reduced, IntList input_sizes, DimSet dims) {
  if (reduced.dim() == 0 || reduced.dim() == input_sizes.rank()) return reduced;
  Dims sizes = input_sizes.copy();
  for (int64_t dim = 0; dim < input_sizes.rank(); ++dim)
    sizes[dim] = dims.has(dim) ? 1 : sizes[dim];
  return reshape(reduced, sizes);
}

void BlockTotals::add(const Block& block, Tensor part) {
  if (block.cut.empty()) {
    totals_ = std::move(part);
    return;
  }
  if (!totals_.defined())
    totals_ = zeros(Reduced("sum", input_, plan_.dims, true).shape, part.options());
  block.of(totals_).add_(part);
}

Tensor derive_choice(Tensor result, const Tensor& input, const Reduced& plan, const char* name) {
  return derive_reduction(
      std::move(result), input, plan.dims, name,
      [dims = plan.listed](const Tensor& g, const Tensor& x, const Tensor& chosen) {
        const Tensor winners = (x == chosen) | (isnan(x) & isnan(chosen));
        return where(winners, g / sum(winners, IntList(dims), true), 0);
      });
}

Tensor sum_of_squares(const char* op, const Tensor& input, const Reduced& plan) {
  const DType dtype = backend_of(input).at_best(float64);
  if (!input.is_complex()) return reduce(op, Reduction::SumOfSquares, input, plan, dtype, 0);
  Reduced with_parts = plan;
  with_parts.dims.add(input.dim());
  return reduce(op, Reduction::SumOfSquares, view_as_real(input.detach()), with_parts, dtype, 0);
}

namespace {

Tensor scan_into(Tensor result, Reduction reduction, const Tensor& input, int64_t dim) {
  if (input.numel() == 0) return result;
  const IntList shape = input.shape();
  const Dims sizes = input.dim() == 0
                         ? Dims{1, 1, 1}
                         : Dims{shape.first(dim).numel(), shape[dim], shape.after(dim + 1).numel()};
  backend_of(input).scan(reduction, view(result, sizes), view(input, sizes));
  return result;
}

}  // namespace

Tensor running(const char* op, Reduction reduction, const Tensor& input, int64_t dim, DType dtype) {
  return scan_into(allocate(op, backend_of(input), input.shape(), dtype), reduction,
                   contiguous_as(input.detach(), dtype), dim);
}

Tensor products_before(const Tensor& input, int64_t dim) {
  const Tensor first = ones_like(slice(input, dim, 0, 1));
  const Tensor factors = cat({first, slice(input, dim, 0, -1)}, dim).contiguous();
  return should_record(factors) ? cumprod(factors, dim)
                                : scan_into(factors, Reduction::Product, factors, dim);
}

Tensor positions_along(const Tensor& input, int64_t dim) {
  Dims along(input.dim(), 1);
  if (input.dim() > 0) along[dim] = input.shape()[dim];
  return view(arange(IntList(along).numel(), {.device = input.device()}), along);
}

}  // namespace rushlight
