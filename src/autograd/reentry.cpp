#include "autograd/reentry.h"

#include "ops/lanes/lanes.h"
#include "ops/sparse/sparse.h"
#include "ops/support/common.h"

namespace rushlight {
namespace {

using Gradients = Reentry::Gradients;

Levels with_open_levels(Levels levels) {
  levels.add(open_levels());
  return levels;
}

struct WholeAgain {
  Level& level;
  ~WholeAgain() {
    level.first = 0;
    level.count = level.size;
  }
};

Gradients joined_lanes(const std::vector<Gradients>& lanes, const Ref<Level>& level) {
  Gradients all(lanes[0].size());
  for (size_t input = 0; input < all.size(); ++input) {
    Tensor rows;
    for (int64_t lane = 0; lane < level->size; ++lane) {
      const Tensor& row = lanes[lane][input];
      if (!row.defined()) continue;
      Dims shape = row.geometry().sizes;
      shape[0] = level->size;
      if (!rows.defined()) rows = zeros(shape, row.options());
      narrow_unchecked(rows, 0, lane, 1).copy_(row);
    }
    if (rows.defined()) all[input] = enter_lanes(rows, level);
  }
  return all;
}

Gradients over_lanes(const Node& node, std::span<const Ref<Level>> levels,
                     const std::function<Gradients()>& compute) {
  if (levels.empty()) return compute();
  const Ref<Level>& level = levels[0];
  std::vector<Gradients> lanes;
  {
    const WholeAgain afterwards{*level};
    Gradients results = over_lanes(node, levels.subspan(1), compute);
    if (level->count == level->size) return results;
    if (is_grad_enabled()) {
      fail<NotImplementedError>(
          node.name,
          ": its backward reads values that differ between the slices of a vmap, so it "
          "cannot be differentiated again; take the derivative inside the mapped function");
    }
    while (true) {
      for (Tensor& result : results) {
        if (result.defined()) result = leave_lanes(sparse::to_dense(result), level);
      }
      lanes.push_back(std::move(results));
      if (++level->first == level->size) break;
      results = over_lanes(node, levels.subspan(1), compute);
    }
  }
  return joined_lanes(lanes, level);
}

}  // namespace

Reentry::Reentry(Node& node)
    : node_(node),
      reopened_(node.extras->levels.without(open_levels())),
      scope_(with_open_levels(reopened_)) {}

void Reentry::spread(std::span<Tensor> output_grads) const {
  for (uint32_t i = 0; i < output_grads.size(); ++i) {
    if (!output_grads[i].defined()) continue;
    const Levels& own = levels_of(Edge{Ref<Node>::share(&node_), i});
    output_grads[i] = spread_over(output_grads[i], reopened_.without(reopened_.without(own)));
  }
}

Gradients Reentry::run(std::span<Tensor> output_grads,
                       const std::function<Gradients(std::span<Tensor>)>& differentiate) const {
  // What a custom Function returns may be a constant, which stands for every lane.
  const bool is_linear = node_.role != Node::Role::Custom;
  Gradients results = over_lanes(node_, {reopened_.begin(), reopened_.end()}, [&] {
    Gradients own(output_grads.data(), output_grads.data() + output_grads.size());
    return differentiate(own);
  });
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    const Levels shared = reopened_.without(levels_of(node_.edges[i]));
    results[i] = sum_over(is_linear ? results[i] : spread_over(results[i], shared), shared);
  }
  return results;
}

}  // namespace rushlight
