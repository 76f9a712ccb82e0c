// The derivatives of views that are known only by their strides; see Note [Views and writes].
// Each lays the gradient out in a scratch storage as the forward tensor lay in its own.
#include "graph/tangents.h"
#include "ops/support/common.h"

namespace rushlight {
namespace {

bool is_empty(const Geometry& geometry) { return IntList(geometry.sizes).numel() == 0; }

Tensor view_of(const Tensor& memory, const Geometry& geometry, int64_t origin = 0) {
  return as_strided(memory, geometry.sizes, geometry.strides, geometry.offset - origin);
}

// Where a tensor lay. If it is complex and its partner is real, it is described by its parts.
struct Footprint : Geometry {
  Footprint(const Tensor& tensor, const Tensor& partner)
      : Geometry(tensor.is_complex() && !partner.is_complex()
                     ? view_as_real(tensor.detach()).geometry()
                     : tensor.geometry()),
        in_parts(tensor.is_complex() && !partner.is_complex()) {}

  [[nodiscard]] Tensor split(const Tensor& grad) const {
    return in_parts ? view_as_real(grad) : grad;
  }
  [[nodiscard]] Tensor joined(const Tensor& grad) const {
    return in_parts ? view_as_complex(grad.clone(contiguous_format)) : grad;
  }

  bool in_parts;
};

// A stand-in for the part of a storage that two non-empty geometries reach, filled with zeros.
class Scratch {
 public:
  Scratch(const Geometry& first, const Geometry& second, const Tensor& model) {
    const Extent a = extent_of(first).value_or(Extent{});
    const Extent b = extent_of(second).value_or(Extent{});
    origin_ = std::min(a.first, b.first);
    memory_ = zeros(std::max(a.last, b.last) - origin_ + 1, model.options());
  }

  // Uses the memory of a dense gradient that is already laid out as `geometry`.
  Scratch(const Tensor& grad, const Geometry& geometry)
      : memory_(grad), origin_(geometry.offset - grad.storage_offset()) {}

  [[nodiscard]] Tensor at(const Geometry& geometry) const {
    return view_of(memory_, geometry, origin_);
  }

  // Fills a geometry in the zeroed scratch. Values that land on one location add up.
  void deposit(Geometry geometry, const Tensor& values) const {
    for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
      if (geometry.strides[dim] == 0) geometry.sizes[dim] = 1;
    }
    const Tensor merged = sum_to_shape(values, geometry.sizes);
    if (may_self_overlap(geometry)) {
      add_at(memory_,
             view_of(arange(memory_.numel(), {.device = memory_.device()}), geometry, origin_),
             merged);
    } else {
      at(geometry).copy_(merged);
    }
  }

 private:
  Tensor memory_;
  int64_t origin_;
};

Tensor strided_view_grad(const Tensor& grad, const Geometry& base, const Geometry& view) {
  if (is_empty(base) || is_empty(view)) return zeros(base.sizes, grad.options());
  const Scratch scratch(base, view, grad);
  scratch.deposit(view, grad);
  if (!may_self_overlap(base)) return scratch.at(base);
  // Elements of the base that share a location share its gradient evenly.
  const Scratch counts(base, base, grad);
  counts.deposit(base, ones(base.sizes, grad.options()));
  return scratch.at(base) / counts.at(base);
}

Ref<Node> view_node(Edge base_edge, Footprint whole, Footprint part) {
  return make_node("AsStridedBackward0", {std::move(base_edge)},
                   [whole = std::move(whole), part = std::move(part)](const Tensor& grad) {
                     return whole.joined(strided_view_grad(part.split(grad), whole, part));
                   });
}

class CopySlices final : public WrapperNode {
 public:
  CopySlices(Edges&& all_edges, Footprint base, Footprint view, Ref<Node> write)
      : WrapperNode("CopySlices", std::move(all_edges), std::move(write)),
        base_(std::move(base)),
        view_(std::move(view)) {
    // If the op saves its result, higher derivatives must reach that as a view of this node's.
    extras_of(*inner).output_history = [this](const Tensor& result) {
      Ref<Node> node = view_node({Ref<Node>::share(this)}, base_, view_);
      node->add_output(result);
      return Edge{std::move(node)};
    };
  }
  // A custom Function's `ctx` can outlive the graph.
  ~CopySlices() override {
    if (inner->extras) inner->extras->output_history = nullptr;
  }

  void backward(Backward& pass) override {
    if (is_empty(base_) || is_empty(view_)) {
      run_inner(pass, zeros(view_.sizes, base_.split(pass.grad()).options()));
      pass.give(0, pass.grad());
      return;
    }
    const Scratch scratch = lay_out(base_.split(pass.grad()));
    const Tensor written = scratch.at(view_);
    run_inner(pass, written.clone(contiguous_format));
    if (!pass.needs(0)) return;
    if (pass.input_grads[0].defined()) {
      written.copy_(view_.split(pass.input_grads[0]));
    } else {
      written.zero_();
    }
    pass.give(0, base_.joined(scratch.at(base_)));
  }

  bool push(TensorList tangents, std::span<Tensor> results) override {
    const Tensor written = tangent_at({inner}, forward_state().pushed_level);
    const Tensor& before = tangents[0];
    if (is_empty(base_) || is_empty(view_) || !(before.defined() || written.defined())) {
      results[0] = before;
      return true;
    }
    const Scratch scratch(base_, view_,
                          before.defined() ? base_.split(before) : view_.split(written));
    if (before.defined()) scratch.at(base_).copy_(base_.split(before));
    written.defined() ? scratch.at(view_).copy_(view_.split(written)) : scratch.at(view_).zero_();
    results[0] = base_.joined(scratch.at(base_));
    return true;
  }

 private:
  // Reusing the gradient's memory keeps a loop of `out[i] = ...` linear.
  [[nodiscard]] Scratch lay_out(const Tensor& grad) const {
    const Extent whole = extent_of(base_).value_or(Extent{});
    const Extent part = extent_of(view_).value_or(Extent{});
    const bool inside = part.first >= whole.first && part.last <= whole.last;
    if (inside && !is_grad_enabled() && grad.stride() == base_.strides && is_exclusive(grad))
      return {grad.detach(), base_};
    Scratch scratch(base_, view_, grad);
    scratch.deposit(base_, grad);
    return scratch;
  }

  void run_inner(Backward& pass, const Tensor& parts) const {
    Tensor grad = view_.joined(parts);
    Backward inner_pass{*inner, {&grad, 1}, pass.input_grads, pass.wanted};
    bool any_needed = false;
    for (size_t input = 0; input < edges.size(); ++input)
      any_needed = any_needed || inner_pass.needs(input);
    if (any_needed) inner->backward(inner_pass);
  }

  Footprint base_;
  Footprint view_;
};

}  // namespace

Ref<Node> make_strided_view_node(Edge base_edge, const Tensor& base, const Tensor& view) {
  return view_node(std::move(base_edge), {base, view}, {view, base});
}

Ref<Node> make_copy_slices_node(Edge base_edge, const Tensor& base, const Tensor& view,
                                Ref<Node> inner) {
  Edges edges = inner->edges;
  edges[0] = std::move(base_edge);
  return Ref<Node>::adopt(
      new CopySlices(std::move(edges), {base, view}, {view, base}, std::move(inner)));
}

void RegionNode::backward(Backward& pass) {
  Tensor whole = zeros(input_shape(pass), pass.grad().options());
  view_of(whole, region).copy_(pass.grad());
  pass.give(0, std::move(whole));
}

bool RegionNode::push(TensorList tangents, std::span<Tensor> results) {
  const Tensor whole = tangents[0].contiguous();
  results[0] = is_empty(region) ? Tensor() : view_of(whole, region, -whole.storage_offset());
  return true;
}

}  // namespace rushlight
