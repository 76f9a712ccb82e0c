// The other distributions, most of them composed from uniform or normal draws.
#include <rushlight/gather.h>
#include <rushlight/sorting.h>
#include <rushlight/special.h>
#include <rushlight/statistics.h>

#include <cfloat>
#include <cmath>
#include <numbers>

#include "ops/pointwise/incomplete_gamma.h"
#include "ops/pointwise/pointwise.h"
#include "ops/random/random.h"
#include "ops/support/checks.h"
#include "ops/table.h"

namespace rushlight {
namespace {

void check_positive(const char* op, const char* name, double value) {
  if (std::isnan(value) || value <= 0)
    fail(op, ": expects ", name, " > 0.0, but found ", name, "=", value);
}

bool all_between(const Tensor& values, double low, double high) {
  return peek_or(strays(values, low, high), false).equals(0);
}

// Uniform on [0, 1), one for each element of `model`, by default in the stream's own precision.
Tensor units_like(const char* op, const Tensor& model, const Generator* generator,
                  std::optional<DType> dtype = {}) {
  RandomStream& stream = stream_for(op, model, generator);
  Tensor units = room_like(op, model, dtype.value_or(stream.draws_for(model.dtype())));
  stream.uniform(units, 0, 1);
  return units;
}

// The same on (0, 1): a zero moves half a step up.
Tensor positive_units_like(const char* op, const Tensor& model, const Generator* generator) {
  const Tensor units = units_like(op, model, generator);
  return units.clamp_(units.dtype() == float64 ? 0x1p-54 : 0x1p-25);
}

Tensor exponentials_like(const char* op, const Tensor& model, const Generator* generator) {
  return positive_units_like(op, model, generator).neg_().log1p_().neg_();
}

template <class Draw>
Tensor redraw_widely(const char* op, const char* node, const Tensor& target, const Draw& draw) {
  return redraw(op, node, target, [&] { return draw_widely(op, target, draw); });
}

Tensor with_zero_gradient(Tensor result, const char* node, const Tensor& parameter) {
  if (should_record(parameter)) attach(result, constant_node(node, edges_of(parameter)));
  return result;
}

// Values of `law` in the dtype of `first`. The parameters have one shape.
Tensor sample(const char* op, Law law, const Tensor& first, const Tensor& second,
              const Generator* generator) {
  Backend& backend = backend_of(first);
  const DType precise = backend.at_best(float64);
  const Tensor values = allocate(op, backend, first.shape(), precise);
  const Tensor firsts = contiguous_as(first, precise);
  stream_for(op, first, generator)
      .sample(law, values, firsts, second.is_same(first) ? firsts : contiguous_as(second, precise));
  return values.to(first.dtype());
}

// Callers take the logarithm of a gamma draw, so none is smaller than this.
double least_normal(DType dtype) {
  if (dtype == float16) return 0x1p-14;
  return dtype == float64 ? DBL_MIN : FLT_MIN;
}

// Records draws whose derivative is `derivative(grad, parameter, draws)`.
Tensor derive_draws(Tensor draws, const Tensor& parameter, const char* name,
                    Tensor (*derivative)(const Tensor&, const Tensor&, const Tensor&)) {
  if (!should_record(parameter)) return draws;
  Ref<Node> node = make_node(name, edges_of(parameter), [derivative](Backward& pass) {
    pass.give(0, derivative(pass.grad(), pass.saved(0), pass.saved(1)));
  });
  node->save(parameter);
  node->save_output(draws);
  attach(draws, std::move(node));
  return draws;
}

Dims common_shape(const char* op, const Tensor& first, const Tensor& second) {
  Dims shape = first.geometry().sizes;
  if (!broadcast_into(shape, second.shape())) fail_broadcast(op, first.shape(), second.shape());
  return shape;
}

// An out= target may have any dtype, such as bool.
Tensor room_for_flips(const Tensor& model, Into into) {
  const DType dtype = (into.target() != nullptr ? *into.target() : model).dtype();
  return allocate_drawn("bernoulli", model.shape(), {dtype, model.device()}, dtype, into);
}

void check_weights(const Tensor& rows) {
  refuse_any(strays(rows, 0, DBL_MAX), [] {
    fail("multinomial: probability tensor contains either `inf`, `nan` or element < 0");
  });
  refuse_any(strays(amax(rows, 1), DBL_TRUE_MIN, DBL_MAX), [] {
    fail(
        "multinomial: invalid multinomial distribution (sum of probabilities <= 0): a row is all "
        "zeros");
  });
}

// Each category arrives after an exponential wait at the rate of its weight; the earliest win.
Tensor race(const Tensor& rows, int64_t samples, const Generator* generator) {
  constexpr const char* op = "multinomial";
  // A wait or a speed could leave the range of float16.
  const DType dtype = rows.dtype() == float16 ? float32 : rows.dtype();
  const Tensor speeds = draw_widely(op, room_like(op, rows, dtype), [&](const Tensor& part) {
    return exponentials_like(op, part, generator).to(dtype);
  });
  // A tiny weight must still beat a weight of zero, though its speed rounds to zero.
  masked_fill(div(rows, speeds, Rounding::None, Into::out(speeds)), rows == 0, -1,
              Into::self(speeds));
  if (samples == 1) return argmax(speeds, 1, true);
  const ValuesIndices fastest = topk(speeds, samples, 1);
  refuse_any(strays(fastest.values, 0, HUGE_VAL), [&] {
    fail("multinomial: cannot sample ", samples, " without replacement from a row with only ",
         min(count_nonzero(rows, 1)).item(),
         " weights above zero; ask for fewer, or pass replacement=True");
  });
  return fastest.indices;
}

// Each row's running totals, as shares of its whole.
Tensor cumulative_shares(const Tensor& weights, const RandomStream& stream) {
  constexpr int64_t kNarrowestToDrift = 1 << 14;
  constexpr double kMostDrift = 1e-3;
  const int64_t width = weights.shape()[1];
  const auto last_of = [&](const Tensor& totals) {
    return narrow_unchecked(totals, 1, width - 1, 1);
  };
  Tensor totals = allocate("multinomial", backend_of(weights), weights.shape(), weights.dtype());
  stream.accumulate(totals, weights);
  // PyTorch's stream needs totals in float32, which a long row's late weights are lost in.
  if (width >= kNarrowestToDrift &&
      !all_between(last_of(totals) / sum(weights, 1, true), 1 - kMostDrift, 1 + kMostDrift))
    totals = cumsum(weights, 1, backend_of(weights).at_best(float64));
  return totals.div_(last_of(totals).clone());
}

// Looks uniform draws up in each row's cumulative distribution.
Tensor look_up(const Tensor& rows, int64_t samples, const Generator* generator) {
  Backend& backend = backend_of(rows);
  Tensor chosen = allocate("multinomial", backend, {rows.shape()[0], samples}, int64);
  const RandomStream& stream = stream_for("multinomial", rows, generator);
  Tensor weights = contiguous_as(rows, compute_dtype(rows.dtype()));
  const int64_t width = rows.shape()[1];
  if (!all_between(weights, 0, largest_value(weights.dtype()) / (2 * static_cast<double>(width))))
    weights = weights / amax(weights, 1, true);  // or the total could overflow
  const Tensor shares = cumulative_shares(weights, stream);
  const Tensor units = positive_units_like("multinomial", chosen, generator);
  backend.search(chosen, contiguous_as(shares, units.dtype()), units, false);
  return chosen;
}

}  // namespace

Tensor bernoulli_(const Tensor& input, const Operand& p, const Generator* generator) {
  check_real("bernoulli_", input);
  if (!p.is_tensor()) {
    const double chance = p.scalar().real();
    if (std::isnan(chance) || chance < 0 || chance > 1 || p.scalar().imag() != 0)
      fail("bernoulli_: expects p to be in [0, 1], but got p=", p.scalar());
    return redraw_widely("bernoulli_", "BernoulliBackward2", input, [&](const Tensor& part) {
      return units_like("bernoulli_", part, generator) < chance;
    });
  }
  check_floating("bernoulli_", p.tensor());
  const Tensor chances = p.tensor().detach().to(input.device(), compute_dtype(p.tensor().dtype()));
  if (!is_expandable_to(chances.shape(), input.shape()))
    fail("bernoulli_: p has shape ", chances.shape(), ", which cannot be broadcast to ",
         input.shape());
  refuse_any(strays(chances, 0, 1), [] {
    fail("bernoulli: expects every p to be in [0, 1]; clamp them, or look for NaN");
  });
  return redraw(
      "bernoulli_", "BernoulliBackward1", input,
      [&] { return units_like("bernoulli_", input, generator, chances.dtype()) < chances; },
      p.tensor());
}

Tensor bernoulli(const Tensor& p, const Generator* generator, Into into) {
  const Tensor drawn = bernoulli_(room_for_flips(p, into), p.detach(), generator);
  return deliver_drawn("bernoulli", with_zero_gradient(drawn, "BernoulliBackward0", p), {}, into);
}

Tensor exponential_(const Tensor& input, double rate, const Generator* generator) {
  check_floating<Error>("exponential_", input);
  check_positive("exponential_", "lambda", rate);
  return redraw_widely("exponential_", "ExponentialBackward0", input, [&](const Tensor& part) {
    return exponentials_like("exponential_", part, generator).mul_(1 / rate);
  });
}

Tensor cauchy_(const Tensor& input, double median, double sigma, const Generator* generator) {
  check_floating<Error>("cauchy_", input);
  check_positive("cauchy_", "sigma", sigma);
  return redraw_widely("cauchy_", "CauchyBackward0", input, [&](const Tensor& part) {
    const Tensor angles = units_like("cauchy_", part, generator).sub_(0.5).mul_(std::numbers::pi);
    return angles.tan_().mul_(sigma).add_(median);
  });
}

Tensor log_normal_(const Tensor& input, double mean, double std, const Generator* generator) {
  check_floating("log_normal_", input);
  check_positive("log_normal_", "std", std);
  return redraw_widely("log_normal_", "LogNormalBackward0", input, [&](const Tensor& part) {
    RandomStream& stream = stream_for("log_normal_", input, generator);
    const Tensor logarithms = room_like("log_normal_", part, stream.draws_for(input.dtype()));
    stream.normal(logarithms, mean, std, true);
    return logarithms.exp_();
  });
}

Tensor geometric_(const Tensor& input, double p, const Generator* generator) {
  check_real("geometric_", input);
  if (std::isnan(p) || p <= 0 || p >= 1)
    fail("geometric_: expects p to be in (0, 1), but got p=", p);
  return redraw_widely("geometric_", "GeometricBackward0", input, [&](const Tensor& part) {
    return positive_units_like("geometric_", part, generator).log_().div_(std::log1p(-p)).ceil_();
  });
}

Tensor normal(const Operand& mean, const Operand& std, const Generator* generator, Into into) {
  if (!mean.is_tensor() && !std.is_tensor())
    fail<TypeError>("normal: mean and std are both numbers, so it also needs a size");
  const Tensor& model = mean.is_tensor() ? mean.tensor() : std.tensor();
  const Tensor& other = std.is_tensor() ? std.tensor() : model;
  if (std.is_tensor() ? other.is_complex() : std.scalar().imag() != 0)
    fail("normal: std cannot be complex");
  if (std.is_tensor())
    refuse_any(strays(other, 0, HUGE_VAL),
               [] { fail("normal: expects all elements of std >= 0.0"); });
  if (other.dim() > 0) check_same_device("normal", backend_of(model), other);
  const Tensor room = allocate_drawn("normal", common_shape("normal", model, other),
                                     model.options(), model.dtype(), into);
  Tensor result =
      draw_normal("normal", room, 0, std.is_tensor() ? 1 : std.scalar().real(), generator, into);
  {
    const no_grad guard;
    if (std.is_tensor()) result.mul_(std);
    result.add_(mean);
  }
  if (!mean.is_tensor() || !std.is_tensor()) {
    with_zero_gradient(result, mean.is_tensor() ? "NormalBackward1" : "NormalBackward2", model);
  } else if (should_record(model, other)) {
    attach(result, constant_node("NormalBackward3", edges_of(model, other)));
  }
  return deliver_drawn("normal", std::move(result), {}, into);
}

Tensor poisson(const Tensor& rate, const Generator* generator) {
  check_floating("poisson", rate);
  refuse_any(strays(rate, 0, HUGE_VAL),
             [] { fail("poisson: invalid Poisson rate: each must be non-negative"); });
  return with_zero_gradient(sample("poisson", Law::Poisson, rate, rate, generator),
                            "PoissonBackward0", rate);
}

Tensor binomial(const Tensor& count, const Tensor& p, const Generator* generator) {
  check_floating<ValueError>("binomial", count);
  check_floating<ValueError>("binomial", p);
  check_same_device("binomial", backend_of(count), p);
  const Dims shape = common_shape("binomial", count, p);
  return sample("binomial", Law::Binomial, expand(count.detach(), shape), expand(p.detach(), shape),
                generator);
}

Tensor standard_gamma(const Tensor& shape, const Generator* generator) {
  check_floating("_standard_gamma", shape);
  const Tensor draws = sample("_standard_gamma", Law::Gamma, shape, shape, generator);
  return derive_draws(draws.clamp_(least_normal(shape.dtype())), shape, "StandardGammaBackward0",
                      [](const Tensor& g, const Tensor& shapes, const Tensor& x) {
                        return g * gamma_slopes(shapes, x);
                      });
}

Tensor sample_dirichlet(const Tensor& concentration, const Generator* generator) {
  check_floating("_sample_dirichlet", concentration);
  const DType dtype = concentration.dtype();
  // With tiny concentrations, every gamma draw may be too small to hold.
  const Tensor shapes = concentration.detach().to(backend_of(concentration).at_best(float64));
  const Tensor logs = sample("_sample_dirichlet", Law::LogGamma, shapes, shapes, generator);
  const Tensor shares = softmax(logs.clamp_(-largest_value(logs.dtype())), -1).to(dtype);
  const Tensor below_one = nextafter(ones({}, shares.options()), 0);
  return derive_draws(minimum(shares.clamp_(least_normal(dtype)), below_one), concentration,
                      "_DirichletBackward",
                      [](const Tensor& g, const Tensor& concentrations, const Tensor& x) {
                        return dirichlet_slopes(concentrations, x) * (g - sum(g * x, -1, true));
                      });
}

Tensor multinomial(const Tensor& weights, int64_t samples, bool replacement,
                   const Generator* generator) {
  check_floating<Error>("multinomial", weights);
  if (weights.dim() < 1 || weights.dim() > 2)
    fail("multinomial: prob_dist must be 1 or 2 dim, but has shape ", weights.shape(),
         "; reshape it to rows");
  const Tensor rows = weights.dim() == 1 ? unsqueeze(weights.detach(), 0) : weights.detach();
  const int64_t categories = rows.shape()[1];
  if (samples <= 0 || categories == 0)
    fail("multinomial: cannot sample ", samples, " from ", categories,
         " categories; both must be positive");
  if (!replacement && samples > categories)
    fail("multinomial: cannot sample ", samples, " from ", categories,
         " categories without replacement; pass replacement=True");
  if (rows.numel() == 0) return empty({0, samples}, {int64, rows.device()});
  check_weights(rows);
  const Tensor chosen = (replacement && samples > 1 ? look_up : race)(rows, samples, generator);
  return weights.dim() == 1 ? alias(chosen, contiguous_geometry(samples)) : chosen;
}

void register_distributions(OpTable& table) {
  using Source = const Generator*;
  table.add("bernoulli_(input, p=0.5, *, generator=None)", bernoulli_, kMethod,
            "Sets each element to 1 with chance p, and otherwise to 0.");
  table.add("bernoulli(input, *, generator=None)", bernoulli, kEverywhere,
            "1 with the chance that each element gives, or with chance p; otherwise 0.");
  table.add(
      "bernoulli(input, p, *, generator=None)",
      [](const Tensor& input, double p, Source generator, Into into) {
        return deliver_drawn("bernoulli", bernoulli_(room_for_flips(input, into), p, generator), {},
                             into);
      },
      kEverywhere, "");
  table.add("exponential_(input, lambd=1, *, generator=None)", exponential_, kMethod,
            "Fills the tensor with exponential numbers, of mean 1 / lambd.");
  table.add("cauchy_(input, median=0, sigma=1, *, generator=None)", cauchy_, kMethod,
            "Fills the tensor from a Cauchy distribution.");
  table.add("log_normal_(input, mean=1, std=2, *, generator=None)", log_normal_, kMethod,
            "Fills the tensor with numbers whose logarithms are normal.");
  table.add(
      "geometric_(input, p, *, generator=None)", geometric_, kMethod,
      "Fills the tensor with the number of trials up to a first success, which has chance p.");
  table.add(
      "normal(mean, std=1, *, generator=None)",
      [](const Operand& mean, const Operand& std, Source generator, Into into) {
        return normal(mean, std, generator, into);
      },
      kFactory, "Normal numbers: one for each element of mean and std, or in the given size.");
  table.add(
      "normal(mean, std, size, *, **options, generator=None)",
      [](double mean, double std, IntList size, const TensorOptions& options, Source generator,
         Into into) { return normal(mean, std, size, options, generator, into); },
      kFactory, "");
  table.add("poisson(input, generator=None)", poisson, kFunction, "A Poisson count for each rate.");
  table.add("binomial(count, prob, generator=None)", binomial, kFunction,
            "The successes in count trials, which each have chance prob.");
  table.add(
      "_at_best_precision(input)",
      [](const Tensor& input) { return input.to(backend_of(input).at_best(float64)); }, kFunction,
      "");
  table.add("_standard_gamma(input, generator=None)", standard_gamma, kFunction,
            "A gamma number of scale 1 for each shape.");
  table.add("_sample_dirichlet(input, generator=None)", sample_dirichlet, kFunction,
            "A Dirichlet draw for each vector of concentrations, along the last dimension.");
  table.add(
      "multinomial(input, num_samples, replacement=False, *, generator=None)",
      [](const Tensor& weights, int64_t samples, bool replacement, Source generator, Into into) {
        if (into.target() != nullptr && into.target()->dtype() != int64)
          fail("multinomial: out= must be an int64 tensor, not ", into.target()->dtype());
        return deliver_drawn("multinomial", multinomial(weights, samples, replacement, generator),
                             {}, into);
      },
      kEverywhere,
      "Positions in a vector, or in each row of a matrix, drawn in proportion to their weights.");
}

}  // namespace rushlight
