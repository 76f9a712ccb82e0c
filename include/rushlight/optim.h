// First-order optimizers, with PyTorch's options, defaults and state.
//
//   optim::Adam optimizer({weight, bias}, {.lr = 0.01});
//   optimizer.zero_grad();
//   loss.backward();
//   optimizer.step();
#pragma once

#include <rushlight/tensor.h>

#include <array>
#include <variant>

#pragma GCC visibility push(default)
namespace rushlight::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool decoupled_weight_decay = false;
  bool maximize = false;
};

/// Adam with decoupled weight decay, of which it has some by default.
struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;

  operator AdamOptions() const { return {lr, betas, eps, weight_decay, amsgrad, true, maximize}; }
};

struct AdamaxOptions {
  double lr = 2e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool maximize = false;
};

struct NAdamOptions {
  double lr = 2e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum_decay = 4e-3;
  bool decoupled_weight_decay = false;
  bool maximize = false;
};

struct RAdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled_weight_decay = false;
  bool maximize = false;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  bool maximize = false;
};

struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
  bool maximize = false;
};

struct ASGDOptions {
  double lr = 1e-2;
  double lambd = 1e-4;
  double alpha = 0.75;
  double t0 = 1e6;
  double weight_decay = 0;
  bool maximize = false;
};

struct RpropOptions {
  double lr = 1e-2;
  std::array<double, 2> etas{0.5, 1.2};
  std::array<double, 2> step_sizes{1e-6, 50};
  bool maximize = false;
};

using Options =
    std::variant<SGDOptions, AdamOptions, AdamaxOptions, NAdamOptions, RAdamOptions, RMSpropOptions,
                 AdagradOptions, AdadeltaOptions, ASGDOptions, RpropOptions>;

/// A parameter, and what an optimizer remembers about it, in the order of PyTorch's `state_dict`.
/// A step creates whatever it needs and finds undefined.
struct ParamState {
  Tensor param;
  /// Tensors of one element. The first counts the steps.
  std::array<Tensor, 3> scalars{};
  /// Tensors of the parameter's shape, such as Adam's two averages.
  std::array<Tensor, 3> buffers{};
};

/// Updates every parameter that has a gradient, and its state, in one pass over their memory.
/// A differentiable step is recorded, so its parameters cannot be leaves that require grad.
void step(std::span<ParamState> states, const Options& options, bool differentiable = false);

/// Drops the parameter's gradient, or fills it with zeros.
void zero_grad(const Tensor& param, bool set_to_none = true);

/// Throws for an option that is out of range, no parameters, or one that is not a leaf.
void check(TensorList params, const Options& options);

/// Scales the gradients down so that their joint norm is at most `max_norm`. Returns that norm as
/// it was before.
Tensor clip_grad_norm_(TensorList params, double max_norm, double norm_type = 2);
/// Limits each element of the gradients to [-clip_value, clip_value].
void clip_grad_value_(TensorList params, double clip_value);

/// Holds handles to the parameters, and changes their elements in place.
template <class Settings>
class Optimizer {
 public:
  explicit Optimizer(TensorList params, const Settings& settings = {}) : options(settings) {
    optim::check(params, options);
    for (const Tensor& param : params) states.push_back({param});
  }

  void step() { optim::step(states, options); }
  void zero_grad(bool set_to_none = true) const {
    for (const ParamState& state : states) optim::zero_grad(state.param, set_to_none);
  }

  /// Both may be changed between steps.
  Settings options;
  std::vector<ParamState> states;
};

using SGD = Optimizer<SGDOptions>;
using Adam = Optimizer<AdamOptions>;
using AdamW = Optimizer<AdamWOptions>;
using Adamax = Optimizer<AdamaxOptions>;
using NAdam = Optimizer<NAdamOptions>;
using RAdam = Optimizer<RAdamOptions>;
using RMSprop = Optimizer<RMSpropOptions>;
using Adagrad = Optimizer<AdagradOptions>;
using Adadelta = Optimizer<AdadeltaOptions>;
using ASGD = Optimizer<ASGDOptions>;
using Rprop = Optimizer<RpropOptions>;

}  // namespace rushlight::optim
#pragma GCC visibility pop
