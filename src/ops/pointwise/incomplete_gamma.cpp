// The incomplete gamma function, and the slopes of draws; see Note [Ops that run on the host].
#include "ops/pointwise/incomplete_gamma.h"

#include <rushlight/shapes.h>
#include <rushlight/special.h>

#include "core/routines.h"
#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"
#include "ops/table.h"

namespace rushlight {
namespace {

Tensor host_doubles(const char* op, const Tensor& input) {
  return contiguous_as(on_host(op, input.detach()), float64);
}

Tensor finish_slopes(const char* op, const Tensor& slopes, const Tensor& parameter) {
  return derive(slopes.to(parameter.device(), parameter.dtype()), parameter, "NotImplemented",
                [op](const Tensor& /*grad*/) -> Tensor {
                  fail<NotImplementedError>(op, ": the second derivative is not implemented");
                });
}

Tensor incomplete_gamma(const char* op, const Tensor& input, const Tensor& other, bool upper) {
  check_real(op, input);
  check_real(op, other);
  const DType dtype = inexact_dtype(result_type({input, other}));
  const Size shape = broadcast_shapes(input.shape(), other.shape());
  const Device device = (input.dim() == 0 && input.is_cpu() ? other : input).device();
  const Tensor shapes = expand(input.to(device, dtype), shape);
  const Tensor limits = expand(other.dim() == 0 ? other.to(device, dtype) : other.to(dtype), shape);
  check_same_device(op, backend_of(shapes), limits);
  const auto tails = [&](const Tensor& some_shapes, const Tensor& some_limits) {
    const Tensor a = host_doubles(op, some_shapes);
    const Tensor out = empty_like(a);
    routines_for(a).gamma.tail(out, a, host_doubles(op, some_limits), upper);
    return out.to(device, dtype);
  };
  Tensor result = Blocks(shapes).map(tails, shapes.detach(), limits.detach());
  if (!should_record(shapes, limits)) return result;
  Ref<Node> node =
      make_node(upper ? "IgammacBackward0" : "IgammaBackward0", edges_of(shapes, limits),
                [op, upper](Backward& pass) {
                  if (pass.needs(0))
                    fail<NotImplementedError>(op, ": the derivative with respect to input is not ",
                                              "implemented; detach() it");
                  const Tensor a = widened(pass.saved(0));
                  const Tensor x = widened(pass.saved(1));
                  const Tensor density = exp(xlogy(a - 1, x) - x - lgamma(a));
                  pass.give(1, pass.grad() * (upper ? -density : density));
                });
  node->save(shapes);
  node->save(limits);
  attach(result, std::move(node));
  return result;
}

}  // namespace

Tensor gamma_slopes(const Tensor& shape, const Tensor& draws) {
  constexpr const char* op = "the derivative of _standard_gamma";
  const auto slopes = [](const Tensor& shapes, const Tensor& values) {
    const Tensor a = host_doubles(op, shapes);
    const Tensor out = empty_like(a);
    routines_for(a).gamma.gamma_slope(out, a, host_doubles(op, values), digamma(a + 1));
    return out.to(shapes.dtype());
  };
  return finish_slopes(op, Blocks(shape).map(slopes, shape.detach(), draws.detach()), shape);
}

Tensor dirichlet_slopes(const Tensor& concentration, const Tensor& draws) {
  constexpr const char* op = "the derivative of _sample_dirichlet";
  const auto slopes = [](const Tensor& rows, const Tensor& values) {
    const Tensor a = host_doubles(op, rows);
    const Tensor total = sum(a, -1, true);
    const Tensor out = empty_like(a);
    routines_for(a).gamma.beta_slope(out, a, (total - a).contiguous(), host_doubles(op, values),
                                     (digamma(a + 1) - digamma(total)).contiguous());
    return out.to(rows.dtype());
  };
  const Blocks blocks(concentration, DimSet::only(concentration.dim() - 1));
  return finish_slopes(op, blocks.map(slopes, concentration.detach(), draws.detach()),
                       concentration);
}

Tensor igamma(const Tensor& input, const Tensor& other) {
  return incomplete_gamma("igamma", input, other, false);
}
Tensor igammac(const Tensor& input, const Tensor& other) {
  return incomplete_gamma("igammac", input, other, true);
}

void register_incomplete_gamma(OpTable& table) {
  table.add("igamma(input, other)", igamma, kPointwise,
            "The chance that a gamma number of shape input is below other.");
  table.add("igammac(input, other)", igammac, kPointwise, "1 - igamma, accurate when it is small.");
}

}  // namespace rushlight
