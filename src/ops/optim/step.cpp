// An optimizer's step: check the state, create what is missing, and hand the elements to kernels.
#include <rushlight/autograd.h>

#include <algorithm>
#include <unordered_map>

#include "core/fused/optimizers.h"
#include "ops/optim/plans.h"
#include "ops/support/common.h"

namespace rushlight::optim {
namespace {

// A whole tensor, or a number, that speaks the vocabulary of the rules.
struct Whole {
  Whole() = default;
  Whole(Tensor value) : tensor(std::move(value)) {}
  explicit Whole(double value) : number(value) {}
  [[nodiscard]] Operand get() const { return tensor.defined() ? Operand(tensor) : number; }

#define RUSHLIGHT_OPERATOR(symbol) \
  friend Whole operator symbol(const Whole& a, const Whole& b) { return a.get() symbol b.get(); }
  RUSHLIGHT_OPERATOR(+)
  RUSHLIGHT_OPERATOR(-)
  RUSHLIGHT_OPERATOR(*)
  RUSHLIGHT_OPERATOR(/)
  RUSHLIGHT_OPERATOR(<)
  RUSHLIGHT_OPERATOR(<=)
  RUSHLIGHT_OPERATOR(>)
#undef RUSHLIGHT_OPERATOR
  friend Whole operator-(const Whole& x) { return x.tensor.neg(); }
  friend Whole abs(const Whole& x) { return x.tensor.abs(); }
  friend Whole sqrt(const Whole& x) { return x.tensor.sqrt(); }
  friend Whole select(const Whole& condition, const Whole& yes, const Whole& no) {
    return where(condition.tensor, yes.get(), no.get());
  }

  Tensor tensor;
  double number = 0;
};

// Half types are widened, so that each result is rounded once.
void step_composed(const ParamUpdate& update) {
  const auto& [tensors, plan] = update;
  const DType compute = tensors.param.dtype() == float64 ? float64 : float32;
  // A recorded op may save its operand, which is then overwritten.
  const auto load = [compute](const Tensor& tensor) {
    return tensor.defined() ? Whole(tensor.to(tensor.device(), compute, is_grad_enabled()))
                            : Whole();
  };
  Element<Whole> x{load(tensors.param), load(tensors.grad), {}};
  for (size_t b = 0; b < kBuffers; ++b) x.buffers[b] = load(tensors.buffers[b]);
  Coefficients<Whole> k{Whole(plan.penalty), Whole(plan.shrink), {}};
  for (size_t i = 0; i < kCoefficients; ++i) k.own[i] = Whole(plan.coefficients[i]);
  apply_rule(plan.rule, plan.switches, x, k);
  for (size_t b = 0; b < kBuffers; ++b) {
    if (tensors.buffers[b].defined()) tensors.buffers[b].copy_(x.buffers[b].tensor);
  }
  tensors.param.copy_(x.param.tensor);
}

bool suits_kernel(const Element<Tensor>& tensors) {
  const Tensor& param = tensors.param;
  const auto matches = [&param](const Tensor& other) {
    if (!other.defined()) return true;
    return other.dtype() == param.dtype() &&
           (param.is_contiguous() ? other.is_contiguous() : other.stride() == param.stride());
  };
  return (param.dtype() == float32 || param.dtype() == float64) &&
         (param.is_contiguous() || is_dense(param.geometry())) && matches(tensors.grad) &&
         std::ranges::all_of(tensors.buffers, matches);
}

// The updates are all on one device.
void step_fused(std::span<const ParamUpdate> updates) {
  if (updates.empty()) return;
  const OptimizerKernels* kernels = backend_of(updates[0].tensors.param).fused().optimizers;
  if (kernels == nullptr || !kernels->step(updates)) {
    for (const ParamUpdate& update : updates) step_composed(update);
    return;
  }
  for (const ParamUpdate& update : updates) {
    finish_write(update.tensors.param);
    for (const Tensor& buffer : update.tensors.buffers) {
      if (buffer.defined()) finish_write(buffer);
    }
  }
}

void check_matches(const char* name, const char* role, const Tensor& tensor, const Tensor& param) {
  if (tensor.shape() == param.shape() && &backend_of(tensor) == &backend_of(param) &&
      kind_of(tensor.dtype()) == kind_of(param.dtype()))
    return;
  fail(name, ".step: a parameter is ", param.dtype(), param.shape(), " on ", param.device(),
       ", but its ", role, " is ", tensor.dtype(), tensor.shape(), " on ", tensor.device(),
       "; make the optimizer after moving or resizing the model");
}

void check_state(const StateLayout& layout, const ParamState& state, const Tensor& grad) {
  const Tensor& param = state.param;
  if (!param.is_floating_point() && !param.is_complex())
    fail(layout.name, ".step: cannot optimize a parameter of dtype ", param.dtype());
  check_writable(layout.name, param);
  if (is_grad_enabled() && param.requires_grad()) check_recordable_write(layout.name, param);
  check_matches(layout.name, "gradient", grad, param);
  for (const Tensor& buffer : state.buffers) {
    if (!buffer.defined()) continue;
    check_matches(layout.name, "state", buffer, param);
    check_writable(layout.name, buffer);
  }
  for (const Tensor& scalar : state.scalars) {
    if (!scalar.defined()) continue;
    if (scalar.numel() != 1)
      fail(layout.name, ".step: a counter in the state must hold one number, but has shape ",
           scalar.shape());
    claim_memory(layout.name, scalar);
  }
}

bool is_complete(const StateLayout& layout, const ParamState& state) {
  for (size_t i = 0; i < kBuffers; ++i) {
    if (layout.scalars[i] && !state.scalars[i].defined()) return false;
    if (layout.buffers[i] && !state.buffers[i].defined()) return false;
  }
  return true;
}

// The two parts of a complex number are optimized as two real numbers.
Tensor real_parts(const Tensor& tensor) {
  return tensor.is_complex() ? view_as_real(tensor) : tensor;
}

// The square of an ordinary gradient underflows float16, and a step would then divide by zero.
DType buffer_dtype(DType param) {
  return real_dtype(param) == float16 ? compute_dtype(param) : param;
}

// Scalars stay on the CPU, where a step can read them without waiting for a device.
void complete(const StateLayout& layout, ParamState& state) {
  const DType scalar_dtype = get_default_dtype() == float64 ? float64 : float32;
  for (size_t i = 0; i < kBuffers; ++i) {
    if (const auto start = layout.scalars[i]; start && !state.scalars[i].defined())
      state.scalars[i] = full({}, *start, {scalar_dtype, kCpu});
    if (const auto start = layout.buffers[i]; start && !state.buffers[i].defined()) {
      state.buffers[i] = empty_like(state.param, {buffer_dtype(state.param.dtype())});
      real_parts(state.buffers[i]).fill_(*start);
    }
  }
}

ParamUpdate update_of(const StateLayout& layout, const ParamState& state, const Tensor& grad,
                      const Plan& plan) {
  ParamUpdate update{{real_parts(state.param), real_parts(grad), {}}, plan};
  for (size_t b = 0; b < kBuffers; ++b) {
    if (!layout.buffers[b]) continue;
    update.tensors.buffers[b] = real_parts(state.buffers[b]);
    update.plan.switches |= 1U << b;
  }
  return update;
}

}  // namespace

void step(std::span<ParamState> states, const Options& options, bool differentiable) {
  const set_grad_enabled mode(differentiable);
  const StateLayout layout = layout_of(options);
  for (const ParamState& state : states) {
    if (const Tensor grad = state.param.grad(); grad.defined()) check_state(layout, state, grad);
  }

  // A parameter that is listed twice has one state.
  std::unordered_map<const TensorImpl*, const ParamState*> completed;
  std::vector<ParamUpdate> batch;
  batch.reserve(states.size());
  for (ParamState& state : states) {
    const Tensor grad = state.param.grad();
    if (!grad.defined()) continue;
    const bool is_new = !is_complete(layout, state);
    if (is_new) {
      state = *completed.try_emplace(&state.param.impl(), &state).first->second;
      complete(layout, state);
    }
    ParamUpdate update = update_of(layout, state, grad, advance(options, state, is_new));
    if (grad.numel() == 0) continue;
    if (differentiable || !suits_kernel(update.tensors)) {
      step_composed(update);
      continue;
    }
    if (!batch.empty() && &backend_of(batch[0].tensors.param) != &backend_of(grad)) {
      step_fused(batch);
      batch.clear();
    }
    batch.push_back(std::move(update));
  }
  step_fused(batch);
}

void zero_grad(const Tensor& param, bool set_to_none) {
  if (set_to_none) {
    param.set_grad({});
  } else if (const Tensor grad = param.grad(); grad.defined()) {
    if (grad.requires_grad()) detach_(grad);
    grad.zero_();
  }
}

}  // namespace rushlight::optim
