// Searching sorted values, finding the distinct ones, and counting them in bins.
#include <rushlight/gather.h>
#include <rushlight/shapes.h>
#include <rushlight/sorting.h>
#include <rushlight/statistics.h>

#include <cmath>

#include "ops/index/along.h"
#include "ops/reduce/reducing.h"
#include "ops/support/checks.h"
#include "ops/table.h"

namespace rushlight {
namespace {

Tensor operand_tensor(const Operand& operand, DType dtype, Device device) {
  return operand.is_tensor() ? operand.tensor().detach().to(dtype)
                             : full({}, operand.scalar(), {dtype, device});
}

Tensor search_with_options(const Tensor& sequence, const Operand& values, bool out_int32,
                           bool right, std::optional<std::string_view> side,
                           const OptionalTensor& sorter) {
  if (side && ((*side != "left" && *side != "right") || (right && *side == "left")))
    fail("searchsorted: side must be 'left' or 'right', and agree with right=True, but is '", *side,
         "'");
  Tensor sorted = sequence;
  if (sorter) {
    if (sorter->dtype() != int64 || sorter->shape() != sequence.shape() || sequence.dim() == 0)
      fail("searchsorted: sorter must be an int64 tensor of shape ", sequence.shape(), ", but is ",
           sorter->dtype(), sorter->shape());
    check_same_device("searchsorted", backend_of(sequence), *sorter);
    refuse_any((*sorter < 0) | (*sorter >= sequence.size(-1)),
               [] { fail("searchsorted: sorter index out of range"); });
    sorted = take_unchecked(sequence.detach(), sequence.dim() - 1, *sorter);
  }
  return searchsorted(sorted, values, right || side == "right").to(out_int32 ? int32 : int64);
}

Tensor bucketize(const Operand& input, const Tensor& boundaries, bool out_int32, bool right) {
  if (boundaries.dim() != 1)
    fail("bucketize: boundaries tensor must be 1 dimension, but its shape is ", boundaries.shape());
  return search_with_options(boundaries, input, out_int32, right, {}, {});
}

// Sorting by each column in turn, from the last, is stable and so orders the rows as words are.
Tensor lexical_order(const Tensor& rows) {
  const Tensor keys = rows.is_complex() ? flatten(view_as_real(rows), 1) : rows;
  const int64_t last = keys.size(1) - 1;
  Tensor order = argsort(select(keys, 1, last));
  for (int64_t column = last - 1; column >= 0; --column)
    order = take_unchecked(order, 0, argsort(take_unchecked(select(keys, 1, column), 0, order)));
  return order;
}

// The rows that `mask` marks. Blocks keep their positions from taking more room than they do.
Tensor marked_rows(const Tensor& rows, const Tensor& mask) {
  std::vector<Tensor> parts;
  Blocks(mask).each([&](const Block& block) { parts.push_back(block.of(rows)[block.of(mask)]); });
  return parts.size() == 1 ? parts[0] : cat(parts);
}

// Which of the integers from `least` on are present.
struct Presence {
  Tensor marks;
  int64_t least = 0;
};

// It has no marks unless these are many integers that lie close together, which need no sorting.
Presence presence_of(const Tensor& values) {
  constexpr int64_t kMany = 1024;
  if (values.numel() < kMany || (values.dtype() != int64 && values.dtype() != int32) ||
      values.is_meta())
    return {};
  const auto least = min(values).item<int64_t>();
  const auto span =
      static_cast<uint64_t>(max(values).item<int64_t>()) - static_cast<uint64_t>(least);
  if (std::cmp_greater_equal(span, 4 * values.numel())) return {};
  const Tensor marks = zeros(static_cast<int64_t>(span) + 1, {bool_, values.device()});
  Blocks(values).each([&](const Block& block) {
    index_fill(marks, 0, flatten(block.of(values).long_() - least), true, Into::self(marks));
  });
  return {marks, least};
}

// The inverse and the counts are left undefined unless they are wanted.
template <bool kSorts>
Unique distinct(const Tensor& input, std::optional<int64_t> dim, bool with_inverse,
                bool with_counts) {
  constexpr const char* op = kSorts ? "unique" : "unique_consecutive";
  const int64_t axis = dim ? wrap_dim(op, *dim, input.dim()) : 0;
  const Tensor items =
      dim && input.dim() > 0 ? movedim(input.detach(), axis, int64_t{0}) : flatten(input.detach());
  const int64_t count = items.size(0);
  const TensorOptions integers{int64, input.device()};
  const Size inverse_shape(dim ? IntList(count) : input.shape());
  if (count == 0)
    return {movedim(items, int64_t{0}, axis).clone(), empty(inverse_shape, integers),
            empty(int64_t{0}, integers)};
  if (items.numel() == 0)
    fail(op, ": cannot compare the slices of a tensor of shape ", input.shape(),
         ", which are empty");

  if (const auto [marks, least] =
          kSorts && !dim && !with_inverse && !with_counts ? presence_of(items) : Presence();
      marks.defined())
    return {(where(marks)[0] + least).to(input.dtype()), {}, {}};
  const Tensor order = kSorts ? lexical_order(reshape(items, {count, -1})) : Tensor();
  const Tensor sorted = kSorts ? index_select(items, 0, order) : items;
  const Tensor rows = reshape(sorted, {count, -1});
  const Tensor differs = rows[Slice{1}] != rows[Slice{0, -1}];
  const Tensor is_new = cat({ones(1, {bool_, input.device()}),
                             rows.size(1) == 1 ? squeeze(differs, 1) : any(differs, 1)});
  Unique result{movedim(marked_rows(sorted, is_new), int64_t{0}, axis).contiguous(), {}, {}};
  if (with_inverse) {
    const Tensor groups = cumsum(is_new, 0).sub_(1);
    result.inverse = view(kSorts ? scatter(groups, 0, order, groups) : groups, inverse_shape);
  }
  if (with_counts) result.counts = diff(where(is_new)[0], 1, 0, {}, full(1, count, integers));
  return result;
}

// The smallest and largest values, or a range around them if they are equal.
std::pair<double, double> bin_range(const char* op, const Tensor& input, double low, double high,
                                    bool from_data, double margin) {
  if (from_data && input.numel() > 0) {
    low = peek_or(min(input), 0).real();
    high = peek_or(max(input), 1).real();
  }
  if (!std::isfinite(low) || !std::isfinite(high))
    fail(op, ": the range [", low, ", ", high, "] is not finite");
  if (low > high)
    fail(op, ": max must be larger than min, but the range is [", low, ", ", high, "]");
  return low == high ? std::pair(low - margin, high + margin) : std::pair(low, high);
}

// Adds up the weights of the values from `low` to `high`. `bins_of` takes a block of values.
template <class BinsOf>
Tensor totals_in_bins(const Tensor& values, const Tensor& weights, int64_t bins, const Operand& low,
                      const Operand& high, const BinsOf& bins_of) {
  const Tensor totals = zeros(bins + 1, weights.options());
  Blocks(values).each([&](const Block& block) {
    const Tensor x = widened(block.of(values));
    add_at(totals, where((x >= low) & (x <= high), bins_of(x).clamp_(0, bins - 1), bins),
           block.of(weights));
  });
  return totals[Slice{0, bins}].clone();
}

Histogram even_histogram(const Tensor& input, int64_t bins,
                         std::optional<std::span<const double>> range, const OptionalTensor& weight,
                         bool density) {
  if (bins < 1) fail("histogram: bins must be > 0, not ", bins);
  if (range && range->size() != 2)
    fail("histogram: range must be a pair of numbers, not ", range->size());
  const auto [low, high] =
      bin_range("histogram", input, range ? (*range)[0] : 0, range ? (*range)[1] : 1, !range, 0.5);
  return histogram(input, linspace(low, high, bins + 1, input.options()), weight, density);
}

}  // namespace

Tensor searchsorted(const Tensor& sorted, const Operand& values, bool right) {
  const DType dtype = result_type({sorted, values});
  const Tensor wanted = operand_tensor(values, dtype, sorted.device());
  check_real("searchsorted", wanted);
  check_same_device("searchsorted", backend_of(sorted), wanted);
  const bool rows_match =
      wanted.dim() == sorted.dim() && sorted.dim() > 0 &&
      wanted.shape().first(wanted.dim() - 1) == sorted.shape().first(sorted.dim() - 1);
  if (sorted.dim() != 1 && !rows_match) {
    fail(
        "searchsorted: the sorted tensor must be a vector, or match the values in all but the last "
        "dimension, but the shapes are ",
        sorted.shape(), " and ", wanted.shape());
  }
  if (sorted.numel() == 0 || wanted.numel() == 0)
    return zeros(wanted.shape(), {int64, sorted.device()});
  const Dims by_row{sorted.numel() / sorted.size(-1), -1};
  Tensor counts = allocate("searchsorted", backend_of(sorted), wanted.shape(), int64);
  backend_of(sorted).search(view(counts, by_row),
                            view(contiguous_as(sorted.detach(), dtype), by_row),
                            view(wanted.contiguous(), by_row), right);
  return counts;
}

Tensor isin(const Operand& elements, const Operand& test_elements) {
  if (!elements.is_tensor() || !test_elements.is_tensor()) {
    const Tensor matches = elements == test_elements;
    return elements.is_tensor() ? matches : any(matches);
  }
  const DType dtype = result_type({elements, test_elements});
  const Tensor wanted = elements.tensor().detach().to(dtype);
  const Tensor tests = flatten(test_elements.tensor().detach().to(dtype));
  if (const auto [marks, least] = presence_of(tests); marks.defined()) {
    const Tensor nearest = clamp(wanted, least, least + marks.numel() - 1);
    return take(marks, nearest.long_() - least) & (nearest == wanted);
  }
  const Tensor known = sort(tests).values;
  if (known.numel() == 0) return zeros_like(wanted, {bool_});
  const Tensor places = clamp(flatten(searchsorted(known, wanted)), {}, known.numel() - 1);
  return view(take_unchecked(known, 0, places), wanted.shape()) == wanted;
}

Unique unique(const Tensor& input, std::optional<int64_t> dim) {
  return distinct<true>(input, dim, true, true);
}
Unique unique_consecutive(const Tensor& input, std::optional<int64_t> dim) {
  return distinct<false>(input, dim, true, true);
}

Tensor bincount(const Tensor& input, const OptionalTensor& weights, int64_t minlength) {
  if (minlength < 0) fail("bincount: minlength should be >= 0, not ", minlength);
  if (input.dim() != 1 ||
      (input.numel() > 0 && (kind_of(input.dtype()) != Kind::Integer || min(input) < 0)))
    fail("bincount: only supports 1-d non-negative integral inputs, but got ", input.dtype(),
         input.shape());
  if (weights && weights->shape() != input.shape())
    fail("bincount: each element of input needs one weight, but the shapes are ", weights->shape(),
         " and ", input.shape());
  if (input.numel() == 0) return zeros(minlength, {int64, input.device()});
  const auto highest = max(input).item<int64_t>();
  if (highest < 0 || highest == INT64_MAX)
    fail("bincount: the value ", max(input).item(), " needs too many bins");
  const Tensor terms = weights ? weights->detach().to(weights->dtype() == float32
                                                          ? float32
                                                          : backend_of(input).at_best(float64))
                               : ones({}, {int64, input.device()});
  check_same_device("bincount", backend_of(input), terms);
  Tensor counts = zeros(std::max(highest + 1, minlength), terms.options());
  Blocks(input).each([&](const Block& block) {
    put_along(counts, {"bincount", nullptr, 0, block.of(input).to(int64), BadIndex::Error},
              block.of(terms), Reduction::Sum);
  });
  return counts;
}

Tensor histc(const Tensor& input, int64_t bins, double min, double max) {
  check_real("histc", input);
  if (bins < 1 || bins == INT64_MAX) fail("histc: bins must be > 0, not ", bins);
  const Tensor x = flatten(input.detach());
  const auto [low, high] = bin_range("histc", x, min, max, min == max, 1);
  const auto bins_of = [&, low = low, high = high](const Tensor& part) {
    return (part - low).mul_(bins).div_(high - low).long_();
  };
  return totals_in_bins(x, ones({}, {int64, x.device()}), bins, low, high, bins_of)
      .to(input.dtype());
}

Histogram histogram(const Tensor& input, const Tensor& bin_edges, const OptionalTensor& weight,
                    bool density) {
  if (!input.is_floating_point() || bin_edges.dtype() != input.dtype() || bin_edges.dim() != 1 ||
      bin_edges.numel() < 2) {
    fail(
        "histogram: needs floating-point values, and a vector of two or more edges of their dtype, "
        "but got ",
        input.dtype(), " and ", bin_edges.dtype(), bin_edges.shape());
  }
  if (weight && (weight->numel() != input.numel() || weight->dtype() != input.dtype()))
    fail("histogram: weight must be like the input, ", input.dtype(), input.shape(), ", but is ",
         weight->dtype(), weight->shape());
  const no_grad guard;
  const Tensor x = flatten(input);
  const DType wide = backend_of(x).at_best(float64);
  const Tensor terms = weight ? flatten(*weight).to(wide) : ones({}, {wide, x.device()});
  check_same_device("histogram", backend_of(x), terms);
  Tensor totals = totals_in_bins(
      x, terms, bin_edges.numel() - 1, bin_edges[0], bin_edges[-1],
      [&](const Tensor& part) { return searchsorted(bin_edges, part, true).sub_(1); });
  if (density) totals = totals / sum(totals) / diff(bin_edges);
  return {totals.to(input.dtype()), bin_edges.clone()};
}

void register_counting(OpTable& table) {
  table.add(
      "searchsorted(sorted_sequence, input, *, out_int32=False, right=False, side=None, "
      "sorter=None)",
      search_with_options, kFactory,
      "Where each value would go in the matching sorted row: before its equals, or after them if "
      "right.");
  table.add("bucketize(input, boundaries, *, out_int32=False, right=False)", bucketize, kFactory,
            "The bucket of each value, between sorted boundaries.");
  table.add(
      "isin(elements, test_elements, *, assume_unique=False, invert=False)",
      [](const Operand& elements, const Operand& tests, bool /*assume_unique*/, bool invert) {
        return invert ? ~isin(elements, tests) : isin(elements, tests);
      },
      kFactory, "Where elements are among test_elements.");
  table.add("_unique(input, dim=None, return_inverse=False, return_counts=False)", distinct<true>,
            kFunction, "");
  table.add("_unique_consecutive(input, dim=None, return_inverse=False, return_counts=False)",
            distinct<false>, kFunction, "");
  table.add("bincount(input, weights=None, minlength=0)", bincount, kBoth,
            "How often each non-negative integer occurs, or the sum of its weights.");
  table.add("histc(input, bins=100, min=0, max=0)", histc, kEverywhere,
            "Counts in bins of equal width. If min equals max, they span the data.");
  table.add("histogram(input, bins, *, weight=None, density=False) -> (hist, bin_edges)", histogram,
            kEverywhere, "Counts between the given edges, or in a number of bins of equal width.");
  table.add(
      "histogram(input, bins=100, *, range=None, weight=None, density=False) -> (hist, bin_edges)",
      even_histogram, kEverywhere, "");
}

}  // namespace rushlight
