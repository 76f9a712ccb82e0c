#include "ops/support/blocks.h"

#include "core/host.h"
#include "core/loop_plan.h"
#include "ops/support/recompute.h"

namespace rushlight {

Tensor Block::of(const Tensor& tensor) const {
  Tensor part = tensor;
  for (int64_t dim = 0; dim < std::min(tensor.dim(), std::ssize(starts)); ++dim) {
    if (cut.has(dim) && tensor.shape()[dim] != 1)
      part = narrow_unchecked(part, dim, starts[dim], sizes[dim]);
  }
  return part;
}

void Blocks::cut(IntList shape, Device device, int64_t held) {
  if (device.type == DeviceType::Meta) return;
  // Blocks grow with the data, to keep many threads busy. A GPU needs far more work for a launch.
  constexpr int64_t kShare = 16;
  constexpr int64_t kSmallestOnGpu = int64_t{1} << 24;
  const int64_t limit =
      std::max(device.type == DeviceType::Cpu ? kSmallest : kSmallestOnGpu, held / kShare);
  int64_t room = limit;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) room /= whole_.has(dim) ? shape[dim] : 1;
  Dims steps = shape.copy();
  for (int64_t dim = shape.rank() - 1; dim >= 0; --dim) {
    if (whole_.has(dim)) continue;
    steps[dim] = ceil_div(shape[dim], ceil_div(shape[dim], std::max<int64_t>(room, 1)));
    room /= shape[dim];
    if (steps[dim] < shape[dim]) cut_.add(dim);
  }
  if (cut_.empty()) return;
  shape_ = shape.copy();
  steps_ = std::move(steps);
}

void Blocks::walk(const std::function<void(const Block&)>& visit) const {
  Block block{Dims(shape_.size()), steps_, cut_};
  for (int64_t moved = 0; moved >= 0;) {
    for (size_t dim = 0; dim < shape_.size(); ++dim)
      block.sizes[dim] = std::min(steps_[dim], shape_[dim] - block.starts[dim]);
    visit(block);
    for (moved = std::ssize(shape_) - 1; moved >= 0; --moved) {
      block.starts[moved] += steps_[moved];
      if (block.starts[moved] < shape_[moved]) break;
      block.starts[moved] = 0;
    }
  }
}

Tensor Blocks::assemble(TensorList inputs, const OnList& function) const {
  const no_grad guard;
  Tensor result;
  walk([&](const Block& block) {
    poll_interrupt();
    std::vector<Tensor> parts;
    for (const Tensor& input : inputs) parts.push_back(block.of(input));
    const Tensor piece = function(parts);
    if (!result.defined()) {
      Dims sizes = piece.geometry().sizes;
      for (int64_t dim = 0; dim < piece.dim(); ++dim) {
        if (cut_.has(dim)) sizes[dim] = shape_[dim];
      }
      // As an element-wise op's result does, this follows its operand's layout.
      const bool follows = whole_.empty() && inputs[0].shape() == sizes;
      result = follows ? empty_like(inputs[0], piece.options()) : empty(sizes, piece.options());
    }
    backend_of(result).copy(block.of(result), piece);
  });
  return result;
}

void Blocks::differentiate(Backward& pass, const OnList& function) const {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < pass.node.edges.size(); ++i) {
    const Tensor& input = inputs.emplace_back(pass.saved(i).detach());
    // Several blocks may add to one element of an input that they share.
    if (pass.needs(i)) pass.give(i, zeros_like(input, {compute_dtype(input.dtype())}));
  }
  walk([&](const Block& block) {
    poll_interrupt();
    std::vector<Tensor> parts;
    std::vector<Tensor> wanted;
    for (size_t i = 0; i < inputs.size(); ++i) {
      parts.push_back(block.of(inputs[i]).detach());
      if (pass.needs(i)) wanted.push_back(parts.back().requires_grad_());
    }
    const std::vector<Tensor> found =
        grads_of([&] { return function(parts); }, wanted, block.of(pass.grad()));
    for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (pass.needs(i) && found[next++].defined())
        block.of(pass.input_grads[i]).add_(found[next - 1]);
    }
  });
}

Tensor Blocks::record(const char* name, TensorList inputs, const OnList& function) const {
  Tensor result = assemble(inputs, function);
  if (!should_record_any(inputs)) return result;
  attach(result,
         make_recomputing_node(
             name, inputs,
             [blocks = *this, function](Backward& pass) { blocks.differentiate(pass, function); },
             [function](const Backward& /*pass*/, TensorList whole) {
               return std::vector{function(whole)};
             }));
  return result;
}

}  // namespace rushlight
