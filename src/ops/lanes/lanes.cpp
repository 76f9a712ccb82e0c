#include "ops/lanes/lanes.h"

#include "graph/extras.h"
#include "ops/sparse/sparse.h"
#include "ops/support/common.h"
#include "ops/support/dims.h"

namespace rushlight {
namespace {

// For a result that is only read, and at once unless a graph is being recorded.
Tensor read_lanes(const Tensor& input, const Ref<Level>& level) {
  return is_grad_enabled() ? leave_lanes(input, level) : view_lanes_as_rows(input, level);
}

class EnterNode final : public Node {
 public:
  EnterNode(Edges&& edges, Ref<Level> level)
      : Node("VmapEnterBackward", std::move(edges)), level_(std::move(level)) {}

  void backward(Backward& pass) override {
    Tensor rows = leave_lanes(pass.grad(), level_);
    if (rows.shape() != input_shape(pass)) {  // the level has narrowed
      Tensor all = zeros(input_shape(pass), rows.options());
      narrow_unchecked(all, 0, level_->first, 1).copy_(rows);
      rows = std::move(all);
    }
    pass.give(0, std::move(rows));
  }
  bool push(TensorList tangents, std::span<Tensor> results) override {
    results[0] = enter_lanes(tangents[0], level_);
    return true;
  }

 private:
  Ref<Level> level_;
};

class LeaveNode final : public Node {
 public:
  LeaveNode(Edges&& edges, Ref<Level> level)
      : Node("VmapLeaveBackward", std::move(edges)), level_(std::move(level)) {}

  void backward(Backward& pass) override { pass.give(0, enter_lanes(pass.grad(), level_)); }
  bool push(TensorList tangents, std::span<Tensor> results) override {
    results[0] = leave_lanes(tangents[0], level_);
    return true;
  }

 private:
  Ref<Level> level_;
};

void check_has_strides(const Tensor& input) {
  if (is_sparse(input) || input.is_quantized()) {
    fail<NotImplementedError>("vmap: cannot map over a ", is_sparse(input) ? "sparse" : "quantized",
                              " tensor, or return one; give it the dim None");
  }
}

}  // namespace

Tensor enter_lanes(const Tensor& rows, const Ref<Level>& level) {
  check_has_strides(rows);
  if (rows.size(0) == 1) return squeeze(rows, 0);
  if (rows.size(0) < level->size)
    fail("vmap: expected a batch of size ", level->size, ", but found the shape ", rows.shape());
  const Storage& storage = rows.untyped_storage();
  const bool may_borrow = rows.is_contiguous() && !storage.is_read_only() && !storage.is_mirrored();
  Tensor result =
      rows_as_lanes(may_borrow ? rows : duplicate(rows, rows.dtype(), contiguous_format), level);
  if (should_record(rows)) attach(result, Ref<Node>::adopt(new EnterNode(edges_of(rows), level)));
  return result;
}

Tensor leave_lanes(const Tensor& input, const Ref<Level>& level) {
  check_has_strides(input);
  Tensor rows = lanes_as_rows(input, level);
  if (!should_record(input)) return rows;
  const Ref<Node> node = Ref<Node>::adopt(new LeaveNode(edges_of(input), level));
  attach(rows, node);
  NodeExtras& extras = extras_of(*node);
  extras.levels.add(level);
  for (Levels& levels : extras.output_levels) levels.remove(level);
  return rows;
}

Tensor spread_over(Tensor input, const Levels& levels) {
  if (is_sparse(input))
    return sparse::map_values(input,
                              [&](const Tensor& values) { return spread_over(values, levels); });
  for (const Ref<Level>& level : levels.without(levels_of(input))) {
    if (level->count > 1)
      input = enter_lanes(expand(input, joined(level->count, input.shape())), level);
  }
  return input;
}

Tensor sum_over(Tensor input, const Levels& levels) {
  if (levels.empty()) return input;
  if (is_sparse(input))
    return sparse::map_values(input,
                              [&](const Tensor& values) { return sum_over(values, levels); });
  for (const Ref<Level>& level : levels) {
    if (levels_of(input).has(level)) input = sum(read_lanes(input, level), 0);
  }
  return input;
}

bool stack_summed_lanes(const Backward& pass, size_t input, Tensor& first, Tensor& second) {
  if (pass.reopened == nullptr) return false;
  const Levels levels = pass.reopened->without(levels_of(pass.node.edges[input]));
  if (levels.empty()) return false;
  const int64_t rank = std::max(first.dim(), second.dim());
  for (Tensor* operand : {&first, &second}) {
    const Dims shape = joined(Dims(rank - operand->dim(), 1), operand->shape());
    int64_t lanes = 1;
    for (const Ref<Level>& level : levels) {
      *operand = read_lanes(*operand, level);
      lanes *= level->count;
    }
    *operand = reshape(*operand, joined(lanes, shape));
  }
  return true;
}

}  // namespace rushlight
