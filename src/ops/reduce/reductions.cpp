// Reductions.
#include <cmath>

#include "ops/reduce/reducing.h"
#include "ops/table.h"

namespace rushlight {
namespace {

// The input as `dtype` would see it. Widening changes no value, so it is left to the backend.
Tensor seen_as(const Tensor& input, DType dtype) {
  const bool widens = promote_types(input.dtype(), dtype) == dtype &&
                      is_inexact(input.dtype()) == is_inexact(dtype);
  return widens ? input : duplicate(input, dtype);
}

Tensor test_each(const char* op, Reduction reduction, const Tensor& input, DimList dim,
                 bool keepdim) {
  const Reduced plan(
      op, input, dim.given() ? DimSet::of(op, dim.dims(), input.dim()) : DimSet::all(), keepdim);
  const Tensor flags = input.dtype() == bool_ ? input : duplicate(input, bool_);
  return reduce(op, reduction, flags, plan, input.dtype() == uint8 ? uint8 : bool_,
                reduction == Reduction::Min);
}

Tensor extreme_over(const char* op, Reduction reduction, const Tensor& input, DimList dim,
                    bool keepdim, const char* node) {
  check_real(op, input);
  const Reduced plan(op, input, dim, keepdim);
  if (input.numel() == 0 && dim.dims().empty())
    fail(op, ": the tensor is empty (shape ", input.shape(),
         "); name a dimension that is not, with dim=");
  if (plan.count == 0)
    fail<IndexError>(op, ": a dimension to reduce in the shape ", input.shape(),
                     " is empty, so there is nothing to choose from");
  return derive_choice(reduce(op, reduction, input, plan, input.dtype(), 0), input, plan, node);
}

// For each element, the product of the others that are reduced with it. No division is needed.
Tensor products_of_others(const Tensor& x, IntList dims) {
  Dims order;
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if (std::ranges::find(dims, dim) == dims.end()) order.push_back(dim);
  }
  const int64_t last = std::ssize(order);
  order.append(dims.begin(), dims.end());
  Dims inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  const Tensor moved = permute(x, order);
  const Tensor rows = flatten(moved, last);
  const Tensor before = products_before(rows, last);
  const Tensor after = reversed(products_before(reversed(rows, last), last), last);
  const Tensor others = mul(before, after, should_record(x) ? Into() : Into::self(before));
  return permute(reshape(others, moved.shape()), inverse);
}

ValuesIndices pick_extreme(const char* op, Reduction reduction, const Tensor& input, int64_t axis,
                           bool keepdim) {
  check_real(op, input);
  const Reduced plan(op, input, DimSet::only(axis), keepdim);
  if (plan.count == 0)
    fail<IndexError>(op, ": dimension ", axis, " of the shape ", input.shape(),
                     " is empty, so there is nothing to choose from");
  Backend& backend = backend_of(input);
  ValuesIndices result{allocate(op, backend, plan.shape, input.dtype()),
                       allocate(op, backend, plan.shape, int64)};
  if (input.numel() > 0)
    backend.select_extreme(reduction, result.values, result.indices, input, axis);
  return result;
}

ValuesIndices extreme_along(const char* op, Reduction reduction, const Tensor& input, int64_t dim,
                            bool keepdim, const char* node_name) {
  const int64_t axis = wrap_dim(op, dim, input.dim());
  ValuesIndices result = pick_extreme(op, reduction, input, axis, keepdim);
  if (!should_record(input)) return result;
  Ref<Node> node = make_node(node_name, edges_of(input), [axis](Backward& pass) {
    const IntList shape = input_shape(pass);
    const Tensor positions =
        positions_along(expand(unreduce(pass.grad(), shape, DimSet::only(axis)), shape), axis);
    const DimSet dims = DimSet::only(axis);
    pass.give(0, where(positions == unreduce(pass.saved(0), shape, dims),
                       unreduce(pass.grad(), shape, dims), 0));
  });
  node->save(result.indices);
  attach(result.values, std::move(node));
  return result;
}

Tensor position_of_extreme(const char* op, Reduction reduction, const Tensor& input,
                           std::optional<int64_t> dim, bool keepdim) {
  if (dim)
    return pick_extreme(op, reduction, input, wrap_dim(op, *dim, input.dim()), keepdim).indices;
  const Tensor position =
      pick_extreme(op, reduction, reshape(input.detach(), input.numel()), 0, false).indices;
  return keepdim ? alias(position, contiguous_geometry(Dims(input.dim(), 1))) : position;
}

}  // namespace

Tensor sum(const Tensor& input, DimList dim, bool keepdim, std::optional<DType> dtype) {
  const DType result_dtype = dtype.value_or(is_inexact(input.dtype()) ? input.dtype() : int64);
  const Reduced plan("sum", input, dim, keepdim);
  Tensor result =
      reduce("sum", Reduction::Sum, seen_as(input, result_dtype), plan, result_dtype, 0);
  if (!is_inexact(result_dtype)) return result;
  return derive(std::move(result), input, dim.given() ? "SumBackward1" : "SumBackward0",
                [dims = plan.dims](Backward& pass) {
                  pass.give(
                      0, expand(unreduce(pass.grad(), input_shape(pass), dims), input_shape(pass)));
                });
}

Tensor mean(const Tensor& input, DimList dim, bool keepdim, std::optional<DType> dtype) {
  const DType result_dtype = dtype.value_or(input.dtype());
  if (!is_inexact(result_dtype))
    fail("mean: the dtype must be floating point or complex, not ", result_dtype,
         "; call float() first, or pass dtype=torch.float32");
  const Reduced plan("mean", input, dim, keepdim);
  Tensor result = reduce("mean", Reduction::Sum, seen_as(input, result_dtype), plan, result_dtype,
                         std::complex<double>(NAN, NAN), plan.count);
  return derive(std::move(result), input, dim.given() ? "MeanBackward1" : "MeanBackward0",
                [dims = plan.dims, count = plan.count](Backward& pass) {
                  pass.give(0, expand(unreduce(pass.grad() / count, input_shape(pass), dims),
                                      input_shape(pass)));
                });
}

Tensor prod(const Tensor& input, DimList dim, bool keepdim, std::optional<DType> dtype) {
  const DType result_dtype = dtype.value_or(is_inexact(input.dtype()) ? input.dtype() : int64);
  const Reduced plan("prod", input, dim, keepdim);
  Tensor result =
      reduce("prod", Reduction::Product, seen_as(input, result_dtype), plan, result_dtype, 1);
  if (!is_inexact(result_dtype)) return result;
  return derive_reduction(
      std::move(result), input, plan.dims, dim.given() ? "ProdBackward1" : "ProdBackward0",
      [dims = plan.listed](const Tensor& g, const Tensor& x, const Tensor& /*result*/) {
        return x.dim() == 0 || x.numel() == 0 ? expand(g, x.shape())
                                              : g * conj(products_of_others(x.to(g.dtype()), dims));
      });
}

Tensor amax(const Tensor& input, DimList dim, bool keepdim) {
  return extreme_over("amax", Reduction::Max, input, dim, keepdim, "AmaxBackward0");
}
Tensor amin(const Tensor& input, DimList dim, bool keepdim) {
  return extreme_over("amin", Reduction::Min, input, dim, keepdim, "AminBackward0");
}

Tensor sum_to_shape(const Tensor& grad, IntList shape) {
  if (grad.shape() == shape) return grad;
  const int64_t lead = grad.dim() - shape.rank();
  Dims dims;
  for (int64_t dim = 0; dim < grad.dim(); ++dim) {
    if (dim < lead || shape[dim - lead] != grad.shape()[dim]) dims.push_back(dim);
  }
  const Tensor total = sum(grad, IntList(dims), std::ssize(dims) > lead);
  return total.dim() == shape.rank() ? total : reshape(total, shape);
}

Tensor all(const Tensor& input, DimList dim, bool keepdim) {
  return test_each("all", Reduction::Min, input, dim, keepdim);
}
Tensor any(const Tensor& input, DimList dim, bool keepdim) {
  return test_each("any", Reduction::Max, input, dim, keepdim);
}

Tensor max(const Tensor& input) {
  return extreme_over("max", Reduction::Max, input, {}, false, "MaxBackward1");
}
Tensor min(const Tensor& input) {
  return extreme_over("min", Reduction::Min, input, {}, false, "MinBackward1");
}
ValuesIndices max(const Tensor& input, int64_t dim, bool keepdim) {
  return extreme_along("max", Reduction::Max, input, dim, keepdim, "MaxBackward0");
}
ValuesIndices min(const Tensor& input, int64_t dim, bool keepdim) {
  return extreme_along("min", Reduction::Min, input, dim, keepdim, "MinBackward0");
}
Tensor argmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  return position_of_extreme("argmax", Reduction::Max, input, dim, keepdim);
}
Tensor argmin(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  return position_of_extreme("argmin", Reduction::Min, input, dim, keepdim);
}

Tensor Tensor::sum(DimList dim, bool keepdim, std::optional<DType> dtype) const {
  return rushlight::sum(*this, dim, keepdim, dtype);
}
Tensor Tensor::mean(DimList dim, bool keepdim, std::optional<DType> dtype) const {
  return rushlight::mean(*this, dim, keepdim, dtype);
}
Tensor Tensor::all(DimList dim, bool keepdim) const { return rushlight::all(*this, dim, keepdim); }
Tensor Tensor::any(DimList dim, bool keepdim) const { return rushlight::any(*this, dim, keepdim); }
Tensor Tensor::max() const { return rushlight::max(*this); }
Tensor Tensor::min() const { return rushlight::min(*this); }
ValuesIndices Tensor::max(int64_t dim, bool keepdim) const {
  return rushlight::max(*this, dim, keepdim);
}
ValuesIndices Tensor::min(int64_t dim, bool keepdim) const {
  return rushlight::min(*this, dim, keepdim);
}
Tensor Tensor::argmax(std::optional<int64_t> dim, bool keepdim) const {
  return rushlight::argmax(*this, dim, keepdim);
}
Tensor Tensor::argmin(std::optional<int64_t> dim, bool keepdim) const {
  return rushlight::argmin(*this, dim, keepdim);
}

void register_reductions(OpTable& table) {
  table.add("sum(input, dim=None, keepdim=False, *, dtype=None)", sum, kEverywhere | kFloatOnGpu,
            "The sum over some or all dimensions. Integers and bools sum to int64.");
  table.add("mean(input, dim=None, keepdim=False, *, dtype=None)", mean, kEverywhere,
            "The mean over some or all dimensions.");
  table.add("prod(input, dim=None, keepdim=False, *, dtype=None)", prod, kEverywhere | kFloat,
            "The product over some or all dimensions. Integers and bools give int64.");
  table.add("amax(input, dim=None, keepdim=False)", amax, kEverywhere,
            "The largest element over some or all dimensions.");
  table.add("amin(input, dim=None, keepdim=False)", amin, kEverywhere,
            "The smallest element over some or all dimensions.");
  table.add("all(input, dim=None, keepdim=False)", all, kEverywhere, "Whether no element is zero.");
  table.add("any(input, dim=None, keepdim=False)", any, kEverywhere,
            "Whether some element is not zero.");
  table.add("argmax(input, dim=None, keepdim=False)", argmax, kEverywhere,
            "The first position of the largest element; without dim, in the flattened input.");
  table.add("argmin(input, dim=None, keepdim=False)", argmin, kEverywhere,
            "The first position of the smallest element; without dim, in the flattened input.");

  table.add(
      "max(input)", [](const Tensor& input) { return max(input); }, kEverywhere,
      "The largest element; with dim, the largest along it and their indices; with other, the "
      "larger of each pair.");
  table.add(
      "max(input, other)",
      [](const Tensor& input, const Tensor& other, Into into) {
        return maximum(input, other, into);
      },
      kEverywhere, "");
  table.add(
      "max(input, dim, keepdim=False)",
      [](const Tensor& input, int64_t dim, bool keepdim) { return max(input, dim, keepdim); },
      kEverywhere, "");
  table.add(
      "min(input)", [](const Tensor& input) { return min(input); }, kEverywhere,
      "The smallest element; with dim, the smallest along it and their indices; with other, the "
      "smaller of each pair.");
  table.add(
      "min(input, other)",
      [](const Tensor& input, const Tensor& other, Into into) {
        return minimum(input, other, into);
      },
      kEverywhere, "");
  table.add(
      "min(input, dim, keepdim=False)",
      [](const Tensor& input, int64_t dim, bool keepdim) { return min(input, dim, keepdim); },
      kEverywhere, "");
}

}  // namespace rushlight
