// Rows of a table, pooled in bags. Only a block of the rows is looked up at a time.
#include <rushlight/sorting.h>
#include <rushlight/statistics.h>

#include "core/fused/mixing.h"
#include "ops/nn/embedding.h"
#include "ops/support/recompute.h"

namespace rushlight::functional {
namespace {

constexpr const char* kBagOp = "embedding_bag";

// There is one bag more than `count`, which takes the indices that belong to none.
struct Bags {
  Tensor rows;
  Tensor starts;
  int64_t count;
  int64_t width;
  std::optional<int64_t> padding;

  [[nodiscard]] Along rows_of(const Tensor& indices) const {
    return whole_rows(indices, width, kBagOp, BadIndex::Error);
  }
  [[nodiscard]] Tensor positions_in(const Block& block) const {
    return arange(block.start(0), block.start(0) + block.of(rows).numel(), 1, rows.options());
  }
  // Calls `visit(block, bags)` with the bag of each index in a block.
  template <class Visit>
  void each(const Visit& visit) const {
    const Blocks blocks({rows.numel(), width}, DimSet::only(1), rows.device(), count * width);
    blocks.each([&](const Block& block) {
      Tensor bags = searchsorted(starts, positions_in(block), true).sub_(1);
      if (count == 0) bags.zero_();
      visit(block, padding ? where(block.of(rows) == *padding, count, bags) : bags);
    });
  }
};

Tensor checked_starts(const Tensor& offsets, int64_t length) {
  if (offsets.dtype() != int64 && offsets.dtype() != int32)
    fail(kBagOp, ": the offsets must be int64 or int32, not ", offsets.dtype());
  Tensor starts = offsets.long_();
  if (starts.numel() == 0) return starts;
  refuse_any((starts[0] != 0) | (starts[-1] > length) | any(diff(starts) < 0), [length] {
    fail(kBagOp, ": the offsets must start at 0, never fall, and not pass the input's length, ",
         length);
  });
  return starts;
}

struct BagContents {
  Tensor values;
  Tensor sizes;  // a column
};

// Undefined if no kernel serves, or if an index is out of range.
BagContents sum_by_kernel(const Bags& bags, const Tensor& weight, const Tensor& scales) {
  const MixingKernels* kernels = backend_of(weight).fused().mixing;
  if (kernels == nullptr || compute_dtype(weight.dtype()) != weight.dtype() ||
      !weight.is_contiguous() || weight.numel() == 0 || bags.rows.numel() == 0 || bags.count == 0 ||
      bags.padding)
    return {};
  const Tensor rows = duplicate(bags.rows, int64);  // which no other thread can change
  if (min(rows) < 0 || max(rows) >= weight.size(0)) return {};
  const Tensor bounds =
      constant_pad_nd(bags.starts, {0, bags.count + 2 - bags.starts.numel()}, rows.numel())
          .clamp_(0, rows.numel());
  const Tensor sums = empty({1, bags.count + 1, bags.width}, weight.options());
  kernels->mix(sums, unsqueeze(weight, 0),
               {bounds, rows, scales.defined() ? scales.contiguous() : scales});
  return {squeeze(sums, 0), unsqueeze(diff(bounds), 1)};
}

// Includes the last bag, and has no history.
BagContents pool_bags(const Bags& bags, const Tensor& weight, const Tensor& scales, Reduction how) {
  const no_grad guard;
  if (BagContents sums =
          how == Reduction::Sum ? sum_by_kernel(bags, weight, scales) : BagContents();
      sums.values.defined())
    return sums;
  const TensorOptions wide{compute_dtype(weight.dtype()), weight.device()};
  BagContents pooled{
      full({bags.count + 1, bags.width}, how == Reduction::Sum ? 0 : -kInfinity, wide),
      zeros({bags.count + 1, 1}, bags.rows.options())};
  const Tensor one = ones({}, bags.rows.options());
  bags.each([&](const Block& block, const Tensor& own) {
    Tensor picked = widened(take_along(weight, bags.rows_of(block.of(bags.rows))));
    if (scales.defined()) picked = weighed(picked, block.of(scales));
    put_along(pooled.values, bags.rows_of(own), picked, how);
    put_along(pooled.sizes, whole_rows(own, 1), one, Reduction::Sum);
  });
  return pooled;
}

Tensor without_last(const Tensor& values, DType dtype) {
  return alias(values, contiguous_geometry({values.size(0) - 1, values.size(1)})).to(dtype);
}

enum BagSlot : uint8_t { kTable, kScales, kRows, kStarts, kDivisors };

void differentiate_bags(Backward& pass, Bags bags, bool by_frequency) {
  by_frequency = by_frequency && pass.needs(kTable);
  bags.rows = pass.saved(kRows);
  bags.starts = pass.saved(kStarts);
  const Tensor table = pass.saved(kTable);
  const Tensor scales = pass.saved(kScales);
  const Tensor divisors = pass.saved(kDivisors);
  const Tensor grad = constant_pad_nd(widened(pass.grad()), {0, 0, 0, 1});
  if (divisors.defined()) grad.div_(divisors);
  const Tensor frequencies =
      by_frequency ? zeros(input_shape(pass, kTable)[0], bags.rows.options()) : Tensor();
  if (by_frequency) add_at(frequencies, bags.rows, ones({}, bags.rows.options()));
  for (const BagSlot slot : {kTable, kScales}) {
    if (pass.needs(slot)) pass.give(slot, zeros(input_shape(pass, slot), grad.options()));
  }
  bags.each([&](const Block& block, const Tensor& own) {
    const Tensor rows = block.of(bags.rows);
    Tensor each = take_along(grad, bags.rows_of(own));
    if (pass.needs(kScales)) {
      const Tensor terms = weighed(take_along(table, bags.rows_of(rows)), each);
      block.of(pass.input_grads[kScales]).copy_(sum(terms, 1, true));
    }
    if (!pass.needs(kTable)) return;
    if (scales.defined()) each = weighed(block.of(scales), each);
    if (by_frequency) each = each / unsqueeze(take(frequencies, rows), 1);
    put_along(pass.input_grads[kTable], bags.rows_of(rows), each, Reduction::Sum);
  });
}

Tensor bag_sums(const Bags& bags, const Tensor& weight, const Tensor& scales, bool is_mean,
                bool by_frequency) {
  const auto [totals, sizes] = pool_bags(bags, weight, scales, Reduction::Sum);
  if (is_mean) totals.div_(sizes.clamp_(1));
  Tensor result = without_last(totals, weight.dtype());
  if (!should_record_any(std::array{weight, scales})) return result;
  Edges edges = edges_of(weight);
  edges.push_back(scales.defined() ? gradient_edge(scales) : Edge());
  const Bags blank{{}, {}, bags.count, bags.width, bags.padding};
  Ref<Node> node = make_node("EmbeddingBagBackward0", std::move(edges), [=](Backward& pass) {
    differentiate_bags(pass, blank, by_frequency);
  });
  node->save(node->edges[kScales] ? weight : Tensor());
  for (const Tensor& saved : {scales, bags.rows, bags.starts, is_mean ? sizes : Tensor()})
    node->save(saved);
  attach(result, std::move(node));
  return result;
}

// In each column, the gradient goes to the first of a bag's rows that holds its largest value.
Tensor bag_maxima(const Bags& bags, const Tensor& weight) {
  const BagContents pooled = pool_bags(bags, weight, {}, Reduction::Max);
  const Tensor is_empty = pooled.sizes == 0;
  if (!should_record(weight))
    return without_last(pooled.values.masked_fill_(is_empty, 0), weight.dtype());
  const int64_t last = bags.rows.numel() - 1;
  const Tensor firsts = full(pooled.values.shape(), last, bags.rows.options());
  bags.each([&](const Block& block, const Tensor& own) {
    const Tensor picked = take_along(weight.detach(), bags.rows_of(block.of(bags.rows)));
    const Tensor is_less =
        (picked != take_along(pooled.values, bags.rows_of(own))) & ~isnan(picked);
    put_along(firsts, bags.rows_of(own),
              where(is_less, last, unsqueeze(bags.positions_in(block), 1)), Reduction::Min);
  });
  const Tensor chosen = take(bags.rows, narrow(firsts, 0, 0, bags.count));
  return where(narrow(is_empty, 0, 0, bags.count), 0, gather(weight, 0, chosen));
}

}  // namespace

Tensor embedding_bag(const Tensor& input, const Tensor& weight, const OptionalTensor& offsets,
                     std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq,
                     std::string_view mode, const OptionalTensor& per_sample_weights,
                     bool include_last_offset, std::optional<int64_t> padding_idx) {
  constexpr const char* op = kBagOp;
  if (mode != "sum" && mode != "mean" && mode != "max")
    fail<ValueError>(op, ": mode must be 'sum', 'mean' or 'max', not '", mode, "'");
  if (mode == "max" && scale_grad_by_freq)
    fail<ValueError>(op, ": the mode 'max' cannot scale gradients by frequency");
  if (weight.dim() != 2) fail<ValueError>(op, ": 'weight' must be 2-D, not ", weight.shape());
  if (offsets ? input.dim() != 1 || offsets->dim() != 1 : input.dim() != 2)
    fail<ValueError>(op, ": needs a matrix of indices, or vectors of indices and of offsets; the ",
                     "input has shape ", input.shape());
  if (per_sample_weights) {
    if (per_sample_weights->shape() != input.shape())
      fail<ValueError>(op, ": per_sample_weights must have the input's shape, ", input.shape(),
                       ", not ", per_sample_weights->shape());
    if (mode != "sum")
      fail<NotImplementedError>(op, ": per_sample_weights needs the mode 'sum', not '", mode, "'");
    check_same_dtype(op, weight, *per_sample_weights, "the input and the per_sample_weights");
  }
  check_floating(op, weight);
  const Tensor rows = flatten(checked_rows(op, input, weight));
  if (offsets) check_same_device(op, backend_of(weight), *offsets);
  const Tensor starts = offsets ? checked_starts(*offsets, rows.numel())
                                : arange(input.size(0), rows.options()) * input.size(1);
  const int64_t count = starts.numel() - (offsets && include_last_offset ? 1 : 0);
  if (count < 0) fail(op, ": include_last_offset needs at least one offset");

  const Bags bags{rows, starts, count, weight.size(1), padding_row(op, weight, padding_idx)};
  if (max_norm) shorten_rows(weight, bags.rows_of(unique(rows).values), *max_norm, norm_type);
  if (mode == "max" && rows.numel() > 0) return bag_maxima(bags, weight);
  const Tensor scales =
      per_sample_weights ? reshape(*per_sample_weights, {rows.numel(), 1}) : Tensor();
  return bag_sums(bags, weight, scales, mode == "mean", scale_grad_by_freq);
}

void register_embedding_bag(OpTable& table) {
  table.add(
      "_nn_embedding_bag(input, weight, offsets=None, max_norm=None, norm_type=2.0, "
      "scale_grad_by_freq=False, mode='mean', "
      "per_sample_weights=None, include_last_offset=False, padding_idx=None)",
      embedding_bag, kFunction, "The sum, mean or maximum of each bag of rows.");
}

}  // namespace rushlight::functional
