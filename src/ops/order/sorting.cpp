// Sorting, and the elements at given ranks.
#include <rushlight/sorting.h>
#include <rushlight/statistics.h>

#include <cmath>

#include "ops/reduce/reducing.h"
#include "ops/support/checks.h"
#include "ops/table.h"

namespace rushlight {
namespace {

int64_t length_of(const Tensor& input, int64_t axis) {
  return input.dim() > 0 ? input.shape()[axis] : 1;
}

// `fill(out, rows, extras...)` works on contiguous matrices, and leaves `count` positions for each
// row.
template <class Fill, class... Extras>
Tensor positions_by_rows(const char* op, const Tensor& input, int64_t axis, int64_t count,
                         const Fill& fill, const Extras&... extras) {
  check_real(op, input);
  const auto as_rows = [axis](const Tensor& x) {
    return view(transpose(x, axis, -1).contiguous(), {-1, length_of(x, axis)});
  };
  const auto positions = [&](const Tensor& x, const Extras&... others) {
    Dims shape = x.geometry().sizes;
    if (!shape.empty()) {
      shape[axis] = count;
      std::swap(shape[axis], shape.back());
    }
    const Tensor out = allocate(op, backend_of(x), shape, int64);
    if (out.numel() > 0 && count > 0) fill(view(out, {-1, count}), as_rows(x), as_rows(others)...);
    const Tensor result = transpose(out, axis, -1);
    return result.is_contiguous() ? alias(result, contiguous_geometry(result.shape()))
                                  : result.contiguous();
  };
  // Rows that are read where they lie need no blocks.
  const bool is_direct = axis + 1 >= input.dim() && input.is_contiguous() &&
                         compute_dtype(input.dtype()) == input.dtype();
  return Blocks(input, is_direct ? DimSet::all() : DimSet::only(axis))
      .map(positions, input.detach(), extras...);
}

// The positions of the first `count` elements in sorted order along `axis`.
Tensor first_in_order(const char* op, const Tensor& input, int64_t axis, int64_t count,
                      bool descending) {
  return positions_by_rows(op, input, axis, count, [&](const Tensor& order, const Tensor& rows) {
    backend_of(rows).sort(order, rows, descending);
  });
}

// The positions of the elements at `ranks`, which has the input's other sizes.
Tensor at_ranks(const char* op, const Tensor& input, int64_t axis, const Tensor& ranks) {
  const auto fill = [](const Tensor& positions, const Tensor& rows, const Tensor& wanted) {
    if (!backend_of(rows).select_ranks(positions, rows, wanted))
      positions.copy_(take_unchecked(argsort(rows, 1), 1, wanted));
  };
  return positions_by_rows(op, input, axis, length_of(ranks, axis), fill, ranks);
}

// NaN sorts last, so the count of numbers tells both where they end and where the first NaN is.
Tensor count_of_numbers(const Tensor& input, int64_t axis) {
  return length_of(input, axis) - sum(isnan(input), axis, true);
}

ValuesIndices at_positions(const Tensor& input, int64_t axis, const Tensor& positions, bool keepdim,
                           const char* node) {
  const Tensor values = take_unchecked(input, axis, positions, node);
  return keepdim ? ValuesIndices{values, positions}
                 : ValuesIndices{squeeze(values, axis), squeeze(positions, axis)};
}

int64_t nonempty_dim(const char* op, const Tensor& input, int64_t dim) {
  const int64_t axis = wrap_dim(op, dim, input.dim());
  if (length_of(input, axis) == 0)
    fail<IndexError>(op, ": dimension ", axis, " of the shape ", input.shape(),
                     " is empty, so there is nothing to choose from");
  return axis;
}

ValuesIndices middle(const char* op, const Tensor& input, int64_t dim, bool keepdim,
                     bool skips_nan) {
  const int64_t axis = nonempty_dim(op, input, dim);
  const int64_t length = length_of(input, axis);
  const Tensor numbers = count_of_numbers(input, axis);
  const Tensor rank = skips_nan ? floor_divide(clamp(numbers - 1, 0), 2)
                                : where(numbers < length, numbers, (length - 1) / 2);
  return at_positions(input, axis, at_ranks(op, input, axis, rank), keepdim,
                      skips_nan ? "NanmedianBackward1" : "MedianBackward1");
}

Tensor middle_of_all(const char* op, const Tensor& input, bool skips_nan) {
  if (input.numel() == 0)
    return input.is_floating_point() ? sum(input) + NAN : zeros({}, input.options());
  return derive_choice(middle(op, flatten(input.detach()), 0, false, skips_nan).values.detach(),
                       input, Reduced(op, input, DimSet::all(), false),
                       skips_nan ? "NanmedianBackward0" : "MedianBackward0");
}

Tensor checked_quantiles(const char* op, const Tensor& input, const Operand& q) {
  if (input.numel() == 0)
    fail(op, ": input tensor must be non-empty, but its shape is ", input.shape());
  if (!input.is_floating_point())
    fail(op, ": input tensor must be floating point, not ", input.dtype());
  if (q.is_tensor() && (q.tensor().dim() > 1 || q.tensor().dtype() != input.dtype())) {
    fail(op, ": q must be a number, or a 0-d or 1-d tensor of the input's dtype ", input.dtype(),
         ", but is ", q.tensor().dtype(), q.tensor().shape());
  }
  Tensor shares = q.is_tensor() ? q.tensor() : full({}, q.scalar(), {input.dtype(), kCpu});
  refuse_any(~((shares >= 0) & (shares <= 1)),
             [&] { fail(op, ": q values must be in the range [0, 1]"); });
  return shares.to(input.device());
}

Tensor quantile_of(const char* op, const Tensor& input, const Operand& q,
                   std::optional<int64_t> dim, bool keepdim, std::string_view method,
                   bool skips_nan) {
  const Tensor shares = checked_quantiles(op, input, q);
  const Reduced plan(op, input, dim ? DimList(*dim) : DimList(), keepdim);
  const Tensor rows =
      dim && input.dim() > 0
          ? squeeze(transpose(unsqueeze(input, -1), plan.listed[0], -1), plan.listed[0])
          : flatten(input);
  const int64_t last = rows.dim() - 1;
  // A float32 rank is as in PyTorch, while it can still tell all the positions apart.
  const DType rank_dtype =
      plan.count > (1 << 24) ? backend_of(input).at_best(float64) : compute_dtype(input.dtype());
  const Tensor numbers = count_of_numbers(rows, last);
  Tensor ranks = flatten(shares).to(rank_dtype) * clamp(numbers - 1, 0);
  if (!skips_nan) ranks = where(numbers < plan.count, plan.count - 1, ranks);

  const auto at = [&](const Tensor& whole_ranks) {
    return take_unchecked(rows, last, at_ranks(op, rows, last, whole_ranks.long_()));
  };
  const auto between = [&](const Operand& weight) {
    const Tensor both = at(cat({floor(ranks), ceil(ranks)}, last));
    return lerp(slice(both, last, 0, shares.numel()), slice(both, last, shares.numel()), weight);
  };
  Tensor values;
  if (method == "linear") {
    values = between(frac(ranks).to(input.dtype()));
  } else if (method == "midpoint") {
    values = between(0.5);
  } else if (method == "lower" || method == "higher") {
    values = at(method == "lower" ? floor(ranks) : ceil(ranks));
  } else if (method == "nearest") {
    values = at(round(ranks));
  } else {
    fail(op, ": interpolation must be linear, nearest, lower, higher or midpoint, not '", method,
         "'");
  }
  Dims shape = plan.shape;
  if (shares.dim() > 0) shape.insert_at(0, shares.numel());
  return reshape(t(reshape(values, {IntList(plan.shape).numel(), shares.numel()})), shape);
}

}  // namespace

Tensor argsort(const Tensor& input, int64_t dim, bool descending) {
  const int64_t axis = wrap_dim("sort", dim, input.dim());
  return first_in_order("sort", input, axis, length_of(input, axis), descending);
}

ValuesIndices sort(const Tensor& input, int64_t dim, bool descending) {
  return at_positions(input, wrap_dim("sort", dim, input.dim()), argsort(input, dim, descending),
                      true, "SortBackward0");
}

ValuesIndices topk(const Tensor& input, int64_t k, int64_t dim, bool largest) {
  const int64_t axis = wrap_dim("topk", dim, input.dim());
  if (k < 0 || k > length_of(input, axis))
    fail("topk: selected index k out of range: got ", k, ", but dimension ", axis, " has ",
         length_of(input, axis), " elements");
  return at_positions(input, axis,
                      first_in_order("topk", input, axis, input.dim() > 0 ? k : 1, largest), true,
                      "TopkBackward0");
}

ValuesIndices kthvalue(const Tensor& input, int64_t k, int64_t dim, bool keepdim) {
  const int64_t axis = nonempty_dim("kthvalue", input, dim);
  if (k < 1 || k > length_of(input, axis))
    fail("kthvalue: selected number k out of range: got ", k, ", but must be from 1 to ",
         length_of(input, axis));
  // The first few are found in one quick pass.
  constexpr int64_t kFew = 16;
  if (k <= kFew && input.dim() > 0) {
    const Tensor order = first_in_order("kthvalue", input, axis, k, false);
    return at_positions(input, axis, slice(order, axis, k - 1).clone(), keepdim,
                        "KthvalueBackward0");
  }
  const Dims shape = Reduced("kthvalue", input, DimSet::only(axis), true).shape;
  const Tensor ranks = full(shape, k - 1, {int64, input.device()});
  return at_positions(input, axis, at_ranks("kthvalue", input, axis, ranks), keepdim,
                      "KthvalueBackward0");
}

Tensor median(const Tensor& input) { return middle_of_all("median", input, false); }
Tensor nanmedian(const Tensor& input) { return middle_of_all("nanmedian", input, true); }
ValuesIndices median(const Tensor& input, int64_t dim, bool keepdim) {
  return middle("median", input, dim, keepdim, false);
}
ValuesIndices nanmedian(const Tensor& input, int64_t dim, bool keepdim) {
  return middle("nanmedian", input, dim, keepdim, true);
}

ValuesIndices mode(const Tensor& input, int64_t dim, bool keepdim) {
  const int64_t axis = nonempty_dim("mode", input, dim);
  const auto commonest = [axis](const Tensor& x) {
    Tensor order = argsort(x, axis);
    if (x.dim() == 0) return order;
    const Tensor sorted = take_unchecked(x, axis, order);
    const Tensor goes_on = zeros(x.shape(), {bool_, x.device()});
    eq(slice(sorted, axis, 1), slice(sorted, axis, 0, -1), Into::out(slice(goes_on, axis, 1)));
    const Tensor positions = positions_along(x, axis);
    const Tensor behind =
        running("mode", Reduction::Max, where(goes_on, 0, positions), axis, int64);
    return take_unchecked(order, axis, argmin(behind.sub_(positions), axis, true));
  };
  return at_positions(input, axis, Blocks(input, DimSet::only(axis)).map(commonest, input.detach()),
                      keepdim, "ModeBackward0");
}

Tensor quantile(const Tensor& input, const Operand& q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  return quantile_of("quantile", input, q, dim, keepdim, interpolation, false);
}
Tensor nanquantile(const Tensor& input, const Operand& q, std::optional<int64_t> dim, bool keepdim,
                   std::string_view interpolation) {
  return quantile_of("nanquantile", input, q, dim, keepdim, interpolation, true);
}

// Every sort is stable and every selection sorted, which satisfies either value of those flags.
void register_sorting(OpTable& table) {
  using Whole = Tensor (*)(const Tensor&);
  using Along = ValuesIndices (*)(const Tensor&, int64_t, bool);
  table.add(
      "sort(input, dim=-1, descending=False, *, stable=False)",
      [](const Tensor& input, int64_t dim, bool descending, bool) {
        return sort(input, dim, descending);
      },
      kEverywhere,
      "The elements in order along a dimension, and where they were. Equals keep their order.");
  table.add(
      "argsort(input, dim=-1, descending=False, *, stable=False)",
      [](const Tensor& input, int64_t dim, bool descending, bool) {
        return argsort(input, dim, descending);
      },
      kEverywhere, "The positions that sort a dimension.");
  table.add(
      "msort(input)", [](const Tensor& input) { return sort(input, 0).values; }, kEverywhere,
      "The elements in order along the first dimension.");
  table.add(
      "topk(input, k, dim=-1, largest=True, sorted=True)",
      [](const Tensor& input, int64_t k, int64_t dim, bool largest, bool) {
        return topk(input, k, dim, largest);
      },
      kEverywhere, "The k largest or smallest elements, in order, and where they were.");
  table.add("kthvalue(input, k, dim=-1, keepdim=False)", kthvalue, kEverywhere,
            "The kth smallest element, counting from 1.");
  table.add("median(input)", static_cast<Whole>(median), kBoth,
            "The middle element, or the lower of two; with dim, also where it is.");
  table.add("median(input, dim, keepdim=False)", static_cast<Along>(median), kEverywhere, "");
  table.add("nanmedian(input)", static_cast<Whole>(nanmedian), kBoth,
            "The median of the elements that are not NaN.");
  table.add("nanmedian(input, dim, keepdim=False)", static_cast<Along>(nanmedian), kEverywhere, "");
  table.add("mode(input, dim=-1, keepdim=False)", mode, kEverywhere,
            "The smallest of the commonest values, and where it last is.");
  table.add("quantile(input, q, dim=None, keepdim=False, *, interpolation='linear')", quantile,
            kEverywhere | kFloatOnCpu, "The values below which the shares q of the elements lie.");
  table.add("nanquantile(input, q, dim=None, keepdim=False, *, interpolation='linear')",
            nanquantile, kEverywhere | kFloatOnCpu,
            "The quantiles of the elements that are not NaN.");
}

}  // namespace rushlight
