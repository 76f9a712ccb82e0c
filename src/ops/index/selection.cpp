#include "ops/index/selection.h"

#include <rushlight/shapes.h>

#include "core/mismatch.h"
#include "ops/index/wide_totals.h"
#include "ops/lanes/lanes.h"
#include "ops/quantized/quantized.h"
#include "ops/support/blocks.h"
#include "ops/support/dims.h"

namespace rushlight {
namespace {

bool is_mask(const Selector& selector) { return selector.index.dtype() == bool_; }
int64_t end_dim(const Selector& selector) {
  return selector.dim + (is_mask(selector) ? selector.index.dim() : 1);
}

// Where the selected elements of one tensor lie.
class Selection {
 public:
  Selection(const Tensor& tensor, const Selectors& selectors) {
    for (const Selector& selector : selectors) add_offsets(tensor, selector);
    lay_out_frame(tensor, selectors);
    // With nothing to read, PyTorch lets an index pass unless its dimension is empty.
    if (bad_ && IntList(index_shape_).numel() > 0 && (frame_.numel() > 0 || bad_->size == 0)) {
      fail<IndexError>("index ", bad_->index, " is out of bounds for dimension ", bad_->dim,
                       " with size ", bad_->size, " (the indexed shape is ", tensor.shape(), ")");
    }
  }

  [[nodiscard]] const Tensor& frame() const { return frame_; }

  // Calls `move(plain, frame, offsets)`, where `plain` broadcasts to the frame. Indices that
  // broadcast against each other have their offsets added a block at a time.
  template <class Move>
  void transfer(const Tensor& plain, const Move& move) const {
    if (!last_offsets_.defined()) return move(plain, frame_, offsets_);
    const Blocks blocks(frame_.shape(), {}, frame_.device(), IntList(index_shape_).numel());
    if (blocks.is_single() || offsets_.shape() == last_offsets_.shape())
      return move(plain, frame_, offsets_ + last_offsets_);
    const no_grad guard;
    blocks.each([&](const Block& block) {
      const auto part = [&](const Tensor& whole) {
        return block.of(expand(whole, frame_.shape()));
      };
      move(part(plain), block.of(frame_),
           unexpanded(part(offsets_)) + unexpanded(part(last_offsets_)));
    });
  }

  void write(const Tensor& values, std::optional<Reduction> combine) const {
    transfer(values, [&](const Tensor& part, const Tensor& frame, const Tensor& offsets) {
      backend_of(frame).scatter(frame, offsets, part, combine);
    });
  }

  // The result's dimensions lie in memory in the order that the tensor's and the indices' do.
  [[nodiscard]] Geometry result_geometry(const Tensor& tensor, const Selectors& selectors) const {
    const IntList shape = frame_.shape();
    // A dimension of size 1 is contiguous with any stride, and that stride still has a vote.
    if (tensor.is_contiguous() && std::ranges::find(shape, 1) == shape.end() &&
        std::ranges::all_of(selectors, [](const Selector& s) { return s.index.is_contiguous(); }))
      return contiguous_geometry(shape);
    const IntList index_shape = index_shape_;
    Dims lined_up = joined(index_shape, Dims(trailing_, 1));
    while (lined_up.size() < shape.size()) lined_up.insert_at(0, 1);
    SmallVector<Dims, 3> votes{frame_.geometry().strides};
    for (const Selector& selector : selectors) {
      const Geometry own = is_mask(selector)
                               ? contiguous_geometry(index_shape[index_shape.size() - 1])
                               : selector.index.geometry();
      const Geometry expanded{index_shape.copy(), broadcast_strides(own, index_shape)};
      votes.push_back(broadcast_strides(
          {lined_up, strides_for_view(expanded, lined_up).value_or(Dims(shape.size()))}, shape));
    }
    return {shape.copy(), strides_following(shape, votes)};
  }

 private:
  struct BadIndex {
    int64_t index;
    int64_t dim;
    int64_t size;
  };

  void add_offsets(const Tensor& tensor, const Selector& selector) {
    // An index on the host is checked there, so that the device need not be waited for.
    const Tensor& index = selector.index;
    Backend& backend = backend_of(index);
    if (!index.is_cpu() && &backend != &backend_of(tensor)) {
      fail("index: indices should be either on cpu or on the same device as the indexed tensor (",
           tensor.device(), "), but are on ", index.device(), "; move them with to()");
    }
    Tensor part;
    if (is_mask(selector)) {
      part =
          backend.mask_offsets(index, tensor.stride().first(end_dim(selector)).after(selector.dim));
    } else {
      const int64_t size = tensor.shape()[selector.dim];
      part = allocate("index", backend, index.shape(), int64);
      const std::optional<int64_t> bad =
          backend.index_offsets(part, index, size, tensor.stride()[selector.dim]);
      if (bad && !bad_) bad_ = {*bad, selector.dim, size};
    }
    part = part.to(tensor.device());
    if (!offsets_.defined()) {
      index_shape_ = part.geometry().sizes;
      offsets_ = std::move(part);
      return;
    }
    if (const Dims earlier = index_shape_; !broadcast_into(index_shape_, part.shape())) {
      fail<IndexError>(
          "index: shape mismatch: indexing tensors could not be broadcast, having shapes ", earlier,
          " and ", part.shape(), show_broadcast(earlier, part.shape()));
    }
    if (last_offsets_.defined()) offsets_ = offsets_ + last_offsets_;
    last_offsets_ = std::move(part);
  }

  // The indices' dimensions replace those that they index if these are adjacent, and else go first.
  void lay_out_frame(const Tensor& tensor, const Selectors& selectors) {
    Geometry frame = tensor.geometry();
    int64_t place = selectors[0].dim;
    for (size_t i = selectors.size(); i-- > 0;) {
      if (i > 0 && end_dim(selectors[i - 1]) != selectors[i].dim) place = 0;
      for (int64_t dim = end_dim(selectors[i]) - 1; dim >= selectors[i].dim; --dim) {
        frame.sizes.erase_at(dim);
        frame.strides.erase_at(dim);
      }
    }
    trailing_ = std::ssize(frame.sizes) - place;
    for (const int64_t size : index_shape_) {
      frame.sizes.insert_at(place, size);
      frame.strides.insert_at(place++, 0);
    }
    checked_numel("index", frame.sizes);
    frame_ = alias(tensor, std::move(frame));
    if (trailing_ == 0) return;
    for (Tensor* offsets : {&offsets_, &last_offsets_}) {
      if (offsets->defined())
        *offsets = view(*offsets, joined(offsets->shape(), Dims(trailing_, 1)));
    }
  }

  Tensor frame_;
  Tensor offsets_;
  Tensor last_offsets_;  // those of the last of several indices, still to be added
  Dims index_shape_;
  int64_t trailing_ = 0;
  std::optional<BadIndex> bad_;
};

// Large slices that one vector picks can be shared among threads, which offsets cannot promise.
bool try_slices(const Tensor& target, const Selectors& selectors, IntList shape,
                const Tensor& values, std::optional<Reduction> combine) {
  constexpr int64_t kFewestElements = int64_t{1} << 16;
  const auto& [dim, index] = selectors[0];
  if (shape.numel() < kFewestElements || selectors.size() > 1 || target.dim() < 2 ||
      index.dim() != 1 || index.dtype() != int64 || !target.is_cpu() || may_overlap(index, target))
    return false;
  Dims line(target.dim(), 1);
  line[dim] = index.numel();
  const Tensor spread = alias(
      values, {shape.copy(), broadcast_strides(values.geometry(), shape), values.storage_offset()});
  return backend_of(target).scatter_along(target, dim, view(index, line), spread, combine);
}

// A node whose derivative needs the selectors again.
template <class Derivative>
Ref<Node> selection_node(const char* name, Edges&& edges, const Selectors& selectors,
                         const Tensor* overwritten, Derivative derivative) {
  Dims dims;
  for (const Selector& selector : selectors) dims.push_back(selector.dim);
  Ref<Node> node = make_node(name, std::move(edges), [dims, derivative](Backward& pass) {
    Selectors saved;
    for (size_t i = 0; i < dims.size(); ++i) saved.push_back({dims[i], pass.saved(i)});
    derivative(pass, saved);
  });
  for (const Selector& selector : selectors) {
    node->save(overwritten != nullptr && is_touched_by(selector.index, *overwritten)
                   ? selector.index.clone()
                   : selector.index);
  }
  return node;
}

void differentiate_selection(Backward& pass, Selectors selectors) {
  Tensor grad = pass.grad();
  // The lanes of a `vmap` that share a table are one more dimension of the index.
  if (auto& [dim, index] = selectors[0];
      pass.reopened != nullptr && selectors.size() == 1 && !is_mask(selectors[0])) {
    const Dims shape = index.geometry().sizes;
    if (stack_summed_lanes(pass, 0, grad, index)) {
      index = reshape(index, joined(index.size(0), shape));
      grad = movedim(grad, 0, dim);
    }
  }
  pass.give(0, zeros(input_shape(pass), grad.options()));
  put_selected(pass.input_grads[0], selectors, grad, true);
}

}  // namespace

Tensor take_selected(const Tensor& input, const Selectors& selectors) {
  if (input.is_quantized())
    return quantized::rearrange(
        "index", {input}, [&](TensorList codes) { return take_selected(codes[0], selectors); });
  const Selection selection(input, selectors);
  Tensor result = allocate("index", backend_of(input), selection.result_geometry(input, selectors),
                           input.dtype());
  selection.transfer(result, [](const Tensor& out, const Tensor& frame, const Tensor& offsets) {
    backend_of(out).gather(out, frame, offsets);
  });
  if (!should_record(input)) return result;
  attach(result, selection_node("IndexBackward0", edges_of(input), selectors, nullptr,
                                differentiate_selection));
  return result;
}

void put_selected(const Tensor& target, const Selectors& selectors, const Tensor& values,
                  bool accumulate) {
  // How many elements a mask picks takes values to tell, but shapes nothing here.
  if (target.is_meta() && std::ranges::any_of(selectors, is_mask)) {
    target.add_(sum(values).to(target.dtype()));
    return;
  }
  const Selection selection(target, selectors);
  if (!is_expandable_to(values.shape(), selection.frame().shape())) {
    fail("index_put_: shape mismatch: a value of shape ", values.shape(),
         " cannot be broadcast to indexing result of shape ", selection.frame().shape(),
         show_expansion(values.shape(), selection.frame().shape()));
  }
  claim_memory("index_put_", target);
  Ref<Node> node;
  if (should_record(target, values)) {
    check_recordable_write("index_put_", target);
    node = selection_node("IndexPutBackward0", edges_of(target, values), selectors, &target,
                          [accumulate](Backward& pass, const Selectors& saved) {
                            if (pass.needs(1)) pass.give(1, take_selected(pass.grad(), saved));
                            if (!pass.needs(0)) return;
                            pass.give(0, accumulate ? pass.grad() : pass.grad().clone());
                            if (!accumulate)
                              put_selected(pass.input_grads[0], saved,
                                           zeros({}, pass.grad().options()), false);
                          });
  }
  const std::optional<Reduction> combine =
      accumulate ? std::optional(Reduction::Sum) : std::nullopt;
  if (accumulate && needs_wide_totals(target, Reduction::Sum)) {
    with_wide_totals(
        target, selection.frame().numel(),
        [&](const Tensor& from) { return take_selected(from, selectors); },
        [&](const Tensor& to, const Tensor& own) { Selection(to, selectors).write(own, {}); },
        [&](const Tensor& totals) {
          Selection(totals, selectors).write(unexpanded(values).to(totals.dtype()), combine);
        });
  } else {
    const Tensor source = may_overlap(values, target) ? duplicate(values, values.dtype()) : values;
    if (!try_slices(target, selectors, selection.frame().shape(), source, combine))
      selection.write(source, combine);
  }
  finish_write(target, std::move(node));
}

void add_at(const Tensor& target, const Tensor& positions, const Tensor& values) {
  put_selected(target, {{0, positions}}, values, true);
}

std::vector<Tensor> where(const Tensor& condition) {
  const Tensor mask = condition.dim() == 0 ? condition.bool_().view(1) : condition.bool_();
  std::vector<Tensor> positions;
  for (int64_t dim = 0; dim < mask.dim(); ++dim) {
    Dims only_this(mask.dim());
    only_this[dim] = 1;
    positions.push_back(backend_of(mask).mask_offsets(mask, only_this));
  }
  return positions;
}

}  // namespace rushlight
