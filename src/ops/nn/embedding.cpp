// Rows of a table, one by one or pooled in bags, and one-hot codes.
#include <rushlight/sorting.h>
#include <rushlight/statistics.h>

#include "ops/along.h"
#include "ops/nn/common.h"

namespace rushlight::functional {
namespace {

// Whole rows of `width` elements, one for each element of a contiguous int64 tensor.
Along whole_rows(const Tensor& rows, int64_t width, const char* op = "embedding",
                 BadIndex bad_index = BadIndex::IndexError) {
  return {op, "EmbeddingBackward0", 0,
          alias(rows, {{rows.numel(), width}, {1, 0}, rows.storage_offset()}), bad_index};
}

// Dense gradients are added up in float at least.
Tensor weight_grad(IntList shape, const Tensor& grad, const Tensor& rows,
                   std::optional<int64_t> padding, bool by_frequency) {
  Tensor each = reshape(widened(grad), {rows.numel(), shape[1]});
  if (by_frequency) {
    const Tensor flat = flatten(rows);
    each = each / unsqueeze(take(bincount(flat), flat), 1);
  }
  Tensor total = zeros(shape, each.options());
  put_along(total, whole_rows(rows, shape[1]), each, Reduction::Sum);
  if (padding) select(total, 0, *padding).zero_();
  return total;
}

void shorten_rows(const Tensor& weight, const Along& along, double max_norm, double norm_type) {
  const no_grad guard;
  const Tensor picked = take_along(weight, along);
  const Tensor length = norm(picked, norm_type, 1, true);
  put_along(weight, along, where(length > max_norm, picked * (max_norm / (length + 1e-7)), picked));
}

struct Lookup {
  const char* op;
  BadIndex bad_index;
  std::optional<int64_t> padding_idx;
  std::optional<double> max_norm;
  double norm_type;
  bool by_frequency;

  [[nodiscard]] std::optional<int64_t> padding_row(const Tensor& weight) const {
    if (!padding_idx) return {};
    const int64_t count = weight.shape()[0];
    if (*padding_idx < -count || *padding_idx >= count)
      fail(op, ": padding_idx ", *padding_idx, " must be within the ", count, " embeddings");
    return (*padding_idx + count) % count;
  }

  Tensor operator()(const Tensor& input, const Tensor& weight) const {
    if (weight.dim() != 2) fail(op, ": 'weight' must be 2-D, not of shape ", weight.shape());
    if (input.dtype() != int64 && input.dtype() != int32)
      fail(op, ": the indices must be int64 or int32, not ", input.dtype(), "; call long()");
    check_same_device(op, backend_of(weight), input);
    const std::optional<int64_t> padding = padding_row(weight);
    const Tensor rows = contiguous_as(input, int64);
    const int64_t width = weight.shape()[1];
    const Along along = whole_rows(rows, width, op, bad_index);
    if (max_norm) shorten_rows(weight, along, *max_norm, norm_type);
    Tensor result =
        alias(take_along(alias(weight), along), contiguous_geometry(joined(input.shape(), width)));
    if (!should_record(weight)) return result;
    Ref<Node> node = make_node(
        "EmbeddingBackward0", edges_of(weight), [padding, scaled = by_frequency](Backward& pass) {
          pass.give(0, weight_grad(input_shape(pass), pass.grad(), pass.saved(0), padding, scaled));
        });
    node->save(rows);
    attach(result, std::move(node));
    return result;
  }
};

// The bag of each of `count` indices.
Tensor bags_of(const Tensor& offsets, int64_t count) {
  if (offsets.dtype() != int64 && offsets.dtype() != int32)
    fail("embedding_bag: the offsets must be int64 or int32, not ", offsets.dtype());
  const Tensor starts = offsets.long_();
  if (starts.numel() > 0 && (starts[0].item<int64_t>() != 0 || starts[-1].item<int64_t>() > count ||
                             any(diff(starts) < 0)))
    fail(
        "embedding_bag: the offsets must start at 0, never fall, and not pass the input's length, ",
        count);
  return searchsorted(starts, arange(count, starts.options()), true) - 1;
}

// For each bag and column, the first row that holds its largest value; zero if it has none.
Tensor largest_in_bags(const Tensor& picked, const Along& bags, IntList shape) {
  const Tensor values = picked.detach();
  const Tensor peaks = full(shape, -kInfinity, values.options());
  put_along(peaks, bags, values, Reduction::Max);
  const int64_t count = values.size(0);
  const Tensor positions = unsqueeze(arange(count, bags.index.options()), 1);
  const Tensor firsts = full(shape, count, positions.options());
  put_along(firsts, bags, where(values < take_along(peaks, bags), count, positions),
            Reduction::Min);
  return gather(constant_pad_nd(picked, {0, 0, 0, 1}), 0, firsts);
}

}  // namespace

Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx,
                 std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq) {
  return Lookup{"embedding", BadIndex::IndexError, padding_idx, max_norm,
                norm_type,   scale_grad_by_freq}(input, weight);
}

Tensor embedding_bag(const Tensor& input, const Tensor& weight, const OptionalTensor& offsets,
                     std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq,
                     std::string_view mode, const OptionalTensor& per_sample_weights,
                     bool include_last_offset, std::optional<int64_t> padding_idx) {
  constexpr const char* op = "embedding_bag";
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
    require_dtype_of(op, weight, "per_sample_weights", *per_sample_weights);
  }
  require_floating(op, weight);
  const Tensor starts =
      offsets ? *offsets : arange(input.size(0), {int64, input.device()}) * input.size(1);
  check_same_device(op, backend_of(weight), starts);
  const int64_t count = starts.numel() - (offsets && include_last_offset ? 1 : 0);
  if (count < 0) fail(op, ": include_last_offset needs at least one offset");

  const Lookup lookup{op, BadIndex::Error, padding_idx, max_norm, norm_type, scale_grad_by_freq};
  const Tensor rows = flatten(input);
  Tensor picked = widened(lookup(rows, weight));
  if (per_sample_weights) picked = picked * unsqueeze(flatten(*per_sample_weights), 1);
  // One more bag takes the indices that belong to none.
  Tensor bags = bags_of(starts, rows.numel());
  bags = where(bags < 0, count, bags);
  if (const auto padding = lookup.padding_row(weight)) bags = where(rows == *padding, count, bags);
  const Dims shape{count + 1, weight.size(1)};
  const Along along = whole_rows(bags, shape[1], op);
  Tensor pooled;
  if (mode == "max") {
    pooled = largest_in_bags(picked, along, shape);
  } else {
    pooled = zeros(shape, picked.options());
    put_along(pooled, along, picked, Reduction::Sum);
  }
  if (mode == "mean") pooled = pooled / unsqueeze(bincount(bags, {}, count + 1).clamp_(1), 1);
  return narrow(pooled, 0, 0, count).to(weight.device(), weight.dtype(), true);
}

Tensor one_hot(const Tensor& input, int64_t num_classes) {
  if (input.dtype() != int64)
    fail("one_hot: the classes must be int64, not ", input.dtype(), "; call long() first");
  if (input.numel() == 0) {
    if (num_classes <= 0)
      fail("one_hot: an empty tensor has no classes to count; pass num_classes");
  } else {
    const auto lowest = min(input).item<int64_t>();
    const auto highest = max(input).item<int64_t>();
    if (lowest < 0) fail("one_hot: class values must be non-negative, not ", lowest);
    if (num_classes == -1 && highest < std::numeric_limits<int64_t>::max())
      num_classes = highest + 1;
    if (highest >= num_classes)
      fail("one_hot: class values must be smaller than num_classes, ", num_classes, ", not ",
           highest);
  }
  const Tensor result = zeros(joined(input.shape(), num_classes), input.options());
  return scatter(result, -1, unsqueeze(input, -1), 1, Into::self(result));
}

void register_embedding(OpTable& table) {
  table.add(
      "_nn_embedding(input, weight, padding_idx=None, max_norm=None, norm_type=2.0, "
      "scale_grad_by_freq=False)",
      embedding, kFunction, "The rows of weight that the input names.");
  table.add(
      "_nn_embedding_bag(input, weight, offsets=None, max_norm=None, norm_type=2.0, "
      "scale_grad_by_freq=False, mode='mean', "
      "per_sample_weights=None, include_last_offset=False, padding_idx=None)",
      embedding_bag, kFunction, "The sum, mean or maximum of each bag of rows.");
  table.add("_nn_one_hot(tensor, num_classes=-1)", one_hot, kFunction,
            "A new last dimension, with 1 at each class and 0 elsewhere.");
}

}  // namespace rushlight::functional
