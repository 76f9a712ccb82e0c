// The last step of backward: adding into `grad`.
#include "autograd/engine.h"
#include "core/lanes.h"
#include "graph/extras.h"
#include "ops/sparse/sparse.h"
#include "ops/support/common.h"

namespace rushlight {
namespace {

bool has_strides(const Tensor& tensor, IntList strides) {
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.shape()[dim] > 1 && tensor.stride()[dim] != strides[dim]) return false;
  }
  return true;
}

// A first gradient is laid out like its tensor, which lets optimizers walk both in step.
Tensor first_gradient(const Tensor& grad, const TensorImpl& owner) {
  const bool follows = owner.contiguous || is_dense(owner.geometry);
  Geometry layout{owner.geometry.sizes,
                  follows ? owner.geometry.strides : contiguous_strides(owner.geometry.sizes)};
  if (is_exclusive(grad) && has_strides(grad, layout.strides))
    return alias(grad, std::move(layout));
  if (should_record(grad) && has_strides(grad, layout.strides)) return grad.clone();
  return allocate("backward", backend_of(grad), std::move(layout), grad.dtype()).copy_(grad);
}

// The lanes of a `vmap` add to the gradient of a tensor from outside it one at a time.
void narrow_newer_levels(const Accumulator& accumulator) {
  const uint32_t birth = accumulator.extras ? accumulator.extras->birth : 0;
  for (const Ref<Level>& level : open_levels()) {
    if (level->number > birth) level->narrow();
  }
}

}  // namespace

void accumulate(Accumulator& accumulator, Tensor grad) {
  if (may_be_transforming()) [[unlikely]] {
    narrow_newer_levels(accumulator);
    if (has_lanes(grad.untyped_storage())) grad = grad.clone();
  }
  Tensor previous;  // outlives the lock, since dropping it may run any Python code
  const auto lock = accumulator.lock();
  const auto fail_outgrown = [&] {
    fail("backward: a tensor was ", grad.dtype(), grad.shape(),
         " in the forward pass, but `.data =` has since changed it or its grad; "
         "set its grad to None, and run the forward pass again");
  };
  if (accumulator.outgrown) fail_outgrown();
  if (accumulator.tensor == nullptr || !accumulator.tensor->requires_grad) return;
  AutogradState& state = *find_state(*accumulator.tensor);
  previous = state.grad;
  if (grad.shape() != accumulator.tensor->geometry.sizes ||
      (previous.defined() && previous.shape() != grad.shape()))
    fail_outgrown();
  if (!previous.defined()) {
    state.grad = is_sparse(grad)
                     ? sparse::map_values(grad, [](const Tensor& values) { return values.clone(); })
                     : first_gradient(grad, *accumulator.tensor);
  } else if (is_sparse(previous) || is_sparse(grad)) {
    const bool in_place = !is_grad_enabled() && !state.history && is_sparse(grad);
    state.grad = in_place ? sparse::add_(previous, grad) : sparse::add(previous, grad);
  } else if (is_grad_enabled() || state.history) {  // a retained gradient may be in use elsewhere
    state.grad = previous + grad;
  } else {
    previous.add_(grad);
  }
}

}  // namespace rushlight
