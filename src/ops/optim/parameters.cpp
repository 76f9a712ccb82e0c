// What is done to an optimizer's parameters besides a step: checking them, and clipping gradients.
#include <rushlight/autograd.h>
#include <rushlight/creation.h>
#include <rushlight/statistics.h>
#include <rushlight/views.h>

#include "core/fail.h"
#include "ops/optim/plans.h"

namespace rushlight::optim {
namespace {

template <class Settings>
void check_ranges(const char* name, const Settings& o) {
  const auto require = [name](bool holds, const char* option, const char* range, double value) {
    if (!holds) fail<ValueError>(name, ": ", option, " must be ", range, ", not ", value);
  };
#define RUSHLIGHT_NOT_NEGATIVE(option) \
  if constexpr (requires { o.option; }) require(o.option >= 0, #option, "0 or more", o.option)
  RUSHLIGHT_NOT_NEGATIVE(lr);
  RUSHLIGHT_NOT_NEGATIVE(eps);
  RUSHLIGHT_NOT_NEGATIVE(weight_decay);
  RUSHLIGHT_NOT_NEGATIVE(momentum);
  RUSHLIGHT_NOT_NEGATIVE(momentum_decay);
  RUSHLIGHT_NOT_NEGATIVE(lr_decay);
  RUSHLIGHT_NOT_NEGATIVE(initial_accumulator_value);
#undef RUSHLIGHT_NOT_NEGATIVE
  if constexpr (requires { o.betas; }) {
    for (const double beta : o.betas) require(beta >= 0 && beta < 1, "betas", "in [0, 1)", beta);
  }
  if constexpr (std::same_as<Settings, SGDOptions>) {
    if (o.nesterov && (o.momentum == 0 || o.dampening != 0))
      fail<ValueError>(name, ": nesterov needs a momentum, and no dampening");
  } else if constexpr (std::same_as<Settings, RMSpropOptions>) {
    require(o.alpha >= 0, "alpha", "0 or more", o.alpha);
  } else if constexpr (std::same_as<Settings, AdadeltaOptions>) {
    require(o.rho >= 0 && o.rho <= 1, "rho", "in [0, 1]", o.rho);
  } else if constexpr (std::same_as<Settings, RpropOptions>) {
    require(o.etas[0] > 0 && o.etas[0] < 1, "the first of etas", "in (0, 1)", o.etas[0]);
    require(o.etas[1] > 1, "the second of etas", "above 1", o.etas[1]);
  }
}

std::vector<Tensor> gradients_of(TensorList params) {
  std::vector<Tensor> grads;
  for (const Tensor& param : params) {
    if (Tensor grad = param.grad(); grad.defined()) grads.push_back(std::move(grad));
  }
  return grads;
}

}  // namespace

void check(TensorList params, const Options& options) {
  const char* name = layout_of(options).name;
  std::visit([name](const auto& settings) { check_ranges(name, settings); }, options);
  if (params.empty()) fail<ValueError>(name, ": the list of parameters is empty");
  for (size_t i = 0; i < params.size(); ++i) {
    if (!params[i].is_leaf() && !params[i].retains_grad()) {
      fail<ValueError>(name, ": parameter ", i, " is not a leaf, so it would get no gradient; ",
                       "call requires_grad_() last, after scaling or moving it");
    }
  }
}

Tensor clip_grad_norm_(TensorList params, double max_norm, double norm_type) {
  const no_grad guard;
  const std::vector<Tensor> grads = gradients_of(params);
  if (grads.empty()) return zeros({});
  std::vector<Tensor> norms;
  norms.reserve(grads.size());
  for (const Tensor& grad : grads) {
    // A norm may be past the range of float16.
    const Tensor wide = grad.dtype() == float16 ? grad.float_() : grad;
    norms.push_back(norm(wide, norm_type).to(grads[0].device()));
  }
  Tensor total = norm(stack(norms), norm_type);
  const Tensor factor = clamp(max_norm / (total + 1e-6), None, 1);
  for (const Tensor& grad : grads) grad.mul_(factor.to(grad.device()));
  return total;
}

void clip_grad_value_(TensorList params, double clip_value) {
  const no_grad guard;
  for (const Tensor& grad : gradients_of(params)) grad.clamp_(-clip_value, clip_value);
}

}  // namespace rushlight::optim
