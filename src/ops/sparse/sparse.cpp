// Making sparse tensors and taking them apart, with derivatives.
#include <rushlight/gather.h>
#include <rushlight/sorting.h>

#include "ops/index/selection.h"
#include "ops/sparse/patterns.h"
#include "ops/sparse/storage.h"
#include "ops/support/checks.h"
#include "ops/support/dims.h"
#include "ops/table.h"

namespace rushlight::sparse {
namespace {

// `make` and `values_at` are linear, and each is the other's transpose.
class PatternNode final : public Node {
 public:
  PatternNode(const char* name, Edges&& edges, SharedPattern pattern, bool makes)
      : Node(name, std::move(edges)), pattern_(std::move(pattern)), makes_(makes) {}

  void backward(Backward& pass) override { pass.give(0, apply(pass.grad(), !makes_)); }
  bool push(TensorList tangents, std::span<Tensor> results) override {
    results[0] = apply(tangents[0], makes_);
    return true;
  }

 private:
  [[nodiscard]] Tensor apply(const Tensor& input, bool makes) const {
    return makes ? make(pattern_, input) : values_at(input, pattern_);
  }

  SharedPattern pattern_;
  bool makes_;
};

// For a result that is the sum of its inputs, however it is stored.
template <class... Tensors>
Tensor recorded_as_sum(const char* name, Tensor result, const Tensors&... inputs) {
  if (!should_record(inputs...)) return result;
  attach(result, make_node(name, edges_of(inputs...), [](Backward& pass) {
           for (size_t i = 0; i < sizeof...(Tensors); ++i) pass.give(i, pass.grad());
         }));
  return result;
}

// A tensor with no sparse dimension has every entry in one place, so it is given a first dimension.
Selectors selectors_of(const Pattern& pattern) {
  Selectors selectors;
  for (int64_t dim = 0; dim < pattern.rank(); ++dim)
    selectors.push_back({dim, pattern.indices[dim]});
  if (selectors.empty())
    selectors.push_back({0, zeros(pattern.count(), pattern.indices.options())});
  return selectors;
}
Tensor selectable(const Tensor& dense, const Pattern& pattern) {
  return pattern.rank() == 0 ? unsqueeze(dense, 0) : dense;
}

Tensor coalesced_values(const Tensor& coalesced) {
  Tensor values = stored_values(coalesced);
  if (should_record(coalesced)) {
    attach(values, Ref<Node>::adopt(new PatternNode("ValuesBackward0", edges_of(coalesced),
                                                    pattern_of(coalesced), false)));
  }
  return values;
}

// The gradient of one of several repeats cannot be told from the others', so history needs merging.
std::pair<SharedPattern, Tensor> entries_of(const Tensor& sparse) {
  if (!should_record(sparse)) return {pattern_of(sparse), stored_values(sparse)};
  const Tensor coalesced = coalesce(sparse);
  return {pattern_of(coalesced), coalesced_values(coalesced)};
}

void add_entries(const Tensor& dense, const Tensor& sparse) {
  const auto [pattern, values] = entries_of(sparse);
  put_selected(selectable(dense, *pattern), selectors_of(*pattern), values.to(dense.dtype()), true);
}

Tensor make_checked(const Tensor& indices, const Tensor& values, IntList shape, int64_t layout,
                    bool is_coalesced, DType index_dtype, bool is_trusted) {
  constexpr const char* op = "sparse_coo_tensor";
  if (is_sparse(indices) || indices.dim() != 2 || indices.dtype() != int64 ||
      indices.size(0) > shape.rank() || layout < 0 || layout > 2 ||
      (layout > 0 && indices.size(0) < 2)) {
    fail(op, ": indices must be int64, with a row for each sparse dimension of ", shape,
         ", but are ", indices.dtype(), indices.shape());
  }
  narrow_levels(indices.untyped_storage());
  const bool may_share =
      !indices.untyped_storage().may_change_unseen() && !has_lanes(indices.untyped_storage());
  Pattern pattern{shape.copy(), may_share ? alias(indices) : indices.clone(),
                  static_cast<Layout>(layout), is_coalesced, index_dtype};
  if (!is_trusted) check_indices(op, pattern);
  return make(std::make_shared<const Pattern>(std::move(pattern)), values);
}

}  // namespace

Tensor make(SharedPattern pattern, const Tensor& values) {
  Tensor result = assemble(pattern, values);
  if (should_record(values)) {
    const char* name = pattern->layout == Layout::Coo ? "SparseCooTensorWithDimsAndTensorsBackward0"
                                                      : "SparseCompressedTensorBackward0";
    attach(result,
           Ref<Node>::adopt(new PatternNode(name, edges_of(values), std::move(pattern), true)));
  }
  return result;
}

Tensor values_at(const Tensor& input, const SharedPattern& pattern) {
  if (input.shape() != pattern->shape)
    fail("sparse_mask: the shapes ", input.shape(), " and ", pattern->shape, " must be the same");
  if (!is_sparse(input) || pattern_of(input)->rank() != pattern->rank())
    return take_selected(selectable(to_dense(input), *pattern), selectors_of(*pattern));
  const Tensor coalesced = coalesce(input);
  const SharedPattern own = pattern_of(coalesced);
  Tensor values = coalesced_values(coalesced);
  if (own == pattern || equal(own->indices, pattern->indices)) return values;
  const Dims shape = joined(pattern->count(), values.shape().after(1));
  if (own->count() == 0)
    return zeros(shape, values.options()) + sum(values, 0, false, values.dtype());
  const Tensor keys = keys_of(*own, own->layout);
  const Tensor wanted = keys_of(*pattern, own->layout);
  const Tensor places = searchsorted(keys, wanted).clamp_(0, own->count() - 1);
  const Tensor is_found = index_select(keys, 0, places) == wanted;
  return where(view(is_found, joined(pattern->count(), Dims(values.dim() - 1, 1))),
               index_select(values, 0, places), zeros({}, values.options()));
}

Tensor map_values(const Tensor& sparse, const std::function<Tensor(const Tensor&)>& function) {
  auto [pattern, values] = entries_of(sparse);
  return make(std::move(pattern), function(values));
}

Tensor coalesce(const Tensor& sparse) {
  const SharedPattern pattern = pattern_of(sparse);
  if (pattern->is_coalesced) return sparse;
  const auto [coalesced, places] = merging_of(*pattern);
  Tensor values = stored_values(sparse);
  if (places.defined()) {
    const Tensor totals =
        zeros(joined(coalesced->count(), values.shape().after(1)), values.options());
    values = index_add(totals, 0, places, values, 1, Into::self(totals));
  } else {
    values = values.clone();
  }
  return recorded_as_sum("CoalesceBackward0", assemble(coalesced, values), sparse);
}

Tensor to_dense(const Tensor& input) {
  if (!is_sparse(input)) return input;
  Tensor dense = zeros(input.shape(), input.options());
  add_entries(dense, input);
  return dense;
}

Tensor to(const Tensor& sparse, Device device, DType dtype) {
  if (&bare_backend(device) == &bare_backend(sparse.device()) && dtype == sparse.dtype())
    return sparse;
  auto [pattern, values] = entries_of(sparse);
  if (Tensor moved = pattern->indices.to(device); !moved.is_same(pattern->indices)) {
    pattern =
        std::make_shared<const Pattern>(Pattern{pattern->shape, std::move(moved), pattern->layout,
                                                pattern->is_coalesced, pattern->index_dtype});
  }
  return make(std::move(pattern), values.to(device, dtype));
}

Tensor add(const Tensor& first, const Tensor& second) {
  if (first.shape() != second.shape())
    fail("add: sparse tensors do not broadcast, but the shapes are ", first.shape(), " and ",
         second.shape());
  if (!is_sparse(first)) return add_(first.clone(), second);
  if (!is_sparse(second)) return add_(second.clone(), first);
  const SharedPattern a = pattern_of(first);
  const SharedPattern b = pattern_of(second);
  if (a->rank() != b->rank())
    fail("add: the tensors must have the same number of sparse dimensions, not ", a->rank(),
         " and ", b->rank());
  Tensor total;
  if (a == b) {
    total = assemble(a, stored_values(first) + stored_values(second));
  } else {
    total =
        assemble(std::make_shared<const Pattern>(Pattern{a->shape, cat({a->indices, b->indices}, 1),
                                                         a->layout, false, a->index_dtype}),
                 cat({stored_values(first), stored_values(second)}));
    // Merging sums that could be merged keeps a running total from growing without end.
    if (a->layout != Layout::Coo || (a->is_coalesced && b->is_coalesced) ||
        a->count() + b->count() > IntList(a->shape).first(a->rank()).numel())
      total = coalesce(total);
  }
  return recorded_as_sum("AddBackward0", std::move(total), first, second);
}

Tensor add_(const Tensor& target, const Tensor& sparse) {
  if (is_sparse(target)) {
    assign(target, to(add(target, sparse), target.device(), target.dtype()));
  } else {
    if (target.shape() != sparse.shape())
      fail("add_: sparse tensors do not broadcast, but the shapes are ", target.shape(), " and ",
           sparse.shape());
    check_writable("add_", target);
    add_entries(target, sparse);
  }
  return target;
}

void register_tensors(OpTable& table) {
  table.add("_sparse_make(indices, values, shape, layout, is_coalesced, index_dtype, is_trusted)",
            make_checked, kFunction, "");
  table.add(
      "_sparse_like(model, values)",
      [](const Tensor& model, const Tensor& values) { return make(pattern_of(model), values); },
      kFunction, "");
  table.add(
      "_sparse_describe(input)",
      [](const Tensor& input) {
        const SharedPattern pattern = pattern_of(input);
        return Size{static_cast<int64_t>(pattern->layout), pattern->is_coalesced ? 1 : 0,
                    element_size(pattern->index_dtype)};
      },
      kFunction | kQuery, "");
  table.add(
      "_sparse_indices(input)",
      [](const Tensor& input) { return alias(pattern_of(input)->indices); }, kFunction | kQuery,
      "");
  table.add("_sparse_stored(input)", stored_values, kFunction | kQuery, "");
  table.add(
      "_sparse_values_at(input, model)",
      [](const Tensor& input, const Tensor& model) { return values_at(input, pattern_of(model)); },
      kFunction, "");
  table.add(
      "_sparse_stand_for(result, input)",
      [](const Tensor& result, const Tensor& input) {
        return recorded_as_sum("ToDenseBackward0", alias(result), input);
      },
      kFunction, "");
  table.add("_sparse_assign(target, source)", assign, kFunction, "");
  table.add("_sparse_coalesce(input)", coalesce, kFunction, "");
  table.add("_sparse_to_dense(input)", to_dense, kFunction, "");
  table.add("_sparse_to(input, device, dtype)", to, kFunction, "");
  table.add("_sparse_add(first, second)", add, kFunction, "");
  table.add("_sparse_add_(target, sparse)", add_, kFunction, "");
}

}  // namespace rushlight::sparse
