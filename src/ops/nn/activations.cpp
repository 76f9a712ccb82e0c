// The activations that are composed of other ops.
#include <rushlight/random.h>
#include <rushlight/special.h>

#include "ops/nn/common.h"
#include "ops/support/shapes.h"

namespace rushlight::functional {
namespace {

// Computes `value(x)`, and records one node whose derivative is `backward(grad, x)`.
template <class Value, class Derivative>
Tensor recorded(const char* name, const Tensor& input, const Value& value, Derivative backward) {
  Tensor result = Blocks(input).map(
      [&](const Tensor& x) { return value(unhalved(x)).to(x.dtype()); }, input.detach());
  if (!should_record(input)) return result;
  Ref<Node> node = make_node(name, edges_of(input), [backward](Backward& pass) {
    const auto derivative = [&](const Tensor& x, const Tensor& g) {
      return backward(widened(g), widened(x)).to(x.dtype());
    };
    pass.give(0, Blocks(pass.grad()).map(derivative, pass.saved(0), pass.grad()));
  });
  node->save(input);
  attach(result, std::move(node));
  return result;
}

// `above` x for positive x, and `below` (exp(`rate` x) - 1) for the rest.
Tensor exponential_unit(const char* op, const char* node, const Tensor& input, double above,
                        double below, double rate) {
  check_floating(op, input);
  return recorded(
      node, input,
      [=](const Tensor& x) { return where(x > 0, x * above, expm1(x * rate).mul_(below)); },
      [=](const Tensor& g, const Tensor& x) {
        return g * where(x > 0, above, exp(clamp(x, {}, 0) * rate) * (below * rate));
      });
}

}  // namespace

Tensor celu(const Tensor& input, double alpha) {
  if (alpha == 0) fail("celu: alpha cannot be 0, since the input is divided by it");
  return exponential_unit("celu", "CeluBackward0", input, 1, alpha, 1 / alpha);
}

Tensor selu(const Tensor& input) {
  return exponential_unit("selu", "EluBackward0", input, kSeluScale, kSeluFloor, 1);
}

Tensor mish(const Tensor& input) {
  check_floating("mish", input);
  return recorded(
      "MishBackward0", input, [](const Tensor& x) { return tanh(softplus(x)).mul_(x); },
      [](const Tensor& g, const Tensor& x) {
        const Tensor gate = tanh(softplus(x));
        return g * addcmul(gate, x * sigmoid(x), 1 - square(gate));
      });
}

Tensor softsign(const Tensor& input) { return input / (abs(input) + 1); }
Tensor tanhshrink(const Tensor& input) { return input - tanh(input); }

Tensor hardsigmoid(const Tensor& input) {
  check_floating("hardsigmoid", input);
  return recorded(
      "HardsigmoidBackward0", input, [](const Tensor& x) { return (x + 3).clamp_(0, 6).div_(6); },
      [](const Tensor& g, const Tensor& x) { return where(abs(x) < 3, g / 6, 0); });
}

Tensor hardshrink(const Tensor& input, double lambd) {
  check_floating("hardshrink", input);
  return where(abs(input.detach()) <= lambd, 0, input);
}

Tensor softshrink(const Tensor& input, double lambd) {
  if (!(lambd >= 0)) fail("softshrink: lambd must be at least 0, not ", lambd);
  check_floating("softshrink", input);
  if (lambd <= largest_finite(input.dtype()))
    lambd = as_element("softshrink", lambd, input.dtype()).real();
  return recorded(
      "SoftshrinkBackward0", input, [=](const Tensor& x) { return x - clamp(x, -lambd, lambd); },
      [=](const Tensor& g, const Tensor& x) { return where(abs(x) <= lambd, 0, g); });
}

Tensor threshold(const Tensor& input, const Scalar& limit, const Scalar& value) {
  if (input.dtype() == bool_ || input.is_complex())
    fail<NotImplementedError>("threshold: needs real numbers, not ", input.dtype());
  const Scalar bound = input.is_floating_point() ? limit : Scalar(limit.to<int64_t>());
  return where(unhalved(input.detach()) <= bound, fill_value_for("threshold", value, input), input);
}

Tensor glu(const Tensor& input, int64_t dim) {
  if (input.dim() == 0) fail("glu: a 0-d tensor cannot be halved");
  const int64_t size = input.shape()[wrap_dim("glu", dim, input.dim())];
  if (size % 2 != 0) fail("glu: dimension ", dim, " must be even to be halved, but it is ", size);
  check_floating("glu", input);
  const Tensor x = widened(input);
  return (narrow(x, dim, 0, size / 2) * sigmoid(narrow(x, dim, size / 2, size / 2)))
      .to(input.dtype());
}

Tensor gumbel_softmax(const Tensor& logits, const Operand& tau, bool hard, int64_t dim) {
  const Tensor noise = exponential_(empty(logits.shape(), logits.options())).log_();
  Tensor soft = softmax((logits - noise) / tau, dim);
  if (!hard) return soft;
  return scatter(zeros_like(soft), dim, argmax(soft, dim, true), 1) - soft.detach() + soft;
}

void register_activations(OpTable& table) {
  constexpr int kWithInPlace = kFunction | kInPlaceFunction;
  table.add("celu(input, alpha=1.0)", celu, kWithInPlace, "alpha * elu(x / alpha).");
  table.add("selu(input)", selu, kWithInPlace, "An elu scaled to keep the mean and variance.");
  table.add("_nn_mish(input)", mish, kWithInPlace, "x * tanh(softplus(x)).");
  table.add("_nn_softsign(input)", softsign, kFunction, "x / (1 + abs(x)).");
  table.add("_nn_tanhshrink(input)", tanhshrink, kFunction, "x - tanh(x).");
  table.add("_nn_hardsigmoid(input)", hardsigmoid, kWithInPlace, "x / 6 + 1 / 2, within [0, 1].");
  table.add("hardshrink(input, lambd=0.5)", hardshrink, kBoth,
            "Replaces the elements within lambd of zero by zero.");
  table.add("_nn_softshrink(input, lambd=0.5)", softshrink, kFactory,
            "Moves each element toward zero by up to lambd.");
  table.add("threshold(input, threshold, value)", threshold, kWithInPlace,
            "Replaces the elements up to the threshold by value.");
  table.add("_nn_glu(input, dim=-1)", glu, kFunction,
            "The first half along dim, times the sigmoid of the second.");
  table.add("_nn_gumbel_softmax(logits, tau, hard, dim)", gumbel_softmax, kFunction | kFloatOnGpu,
            "A differentiable sample of the classes.");
}

}  // namespace rushlight::functional
