// Bessel functions of the kinds J, Y and K, and Airy's; see Note [Ops that run on the host].
// As in PyTorch, they have no derivatives.
#include "core/routines.h"
#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"
#include "ops/table.h"

namespace rushlight {
namespace {

template <Bessel kWhich, bool kUnscaled = false>
Tensor bessel_of(const Tensor& input) {
  constexpr const char* op = "a Bessel function";
  check_real(op, input);
  const auto values = [&](const Tensor& part) {
    const Tensor x = contiguous_as(on_host(op, part), float64);
    const Tensor out = empty_like(x);
    routines_for(x).bessel(kWhich, out, x);
    return (kUnscaled ? out * exp(-x) : out).to(input.device(), inexact_dtype(input.dtype()));
  };
  return Blocks(input).map(values, input.detach());
}

}  // namespace

void register_bessel(OpTable& table) {
  using enum Bessel;
  table.add("special_airy_ai(input)", bessel_of<AiryAi>, kFactory, "Airy's function Ai.");
  table.add("special_bessel_j0(input)", bessel_of<J0>, kFactory, "Bessel's function J0.");
  table.add("special_bessel_j1(input)", bessel_of<J1>, kFactory, "Bessel's function J1.");
  table.add("special_bessel_y0(input)", bessel_of<Y0>, kFactory, "Bessel's function Y0.");
  table.add("special_bessel_y1(input)", bessel_of<Y1>, kFactory, "Bessel's function Y1.");
  table.add("special_modified_bessel_k0(input)", bessel_of<ScaledK0, true>, kFactory,
            "Bessel's function K0.");
  table.add("special_modified_bessel_k1(input)", bessel_of<ScaledK1, true>, kFactory,
            "Bessel's function K1.");
  table.add("special_scaled_modified_bessel_k0(input)", bessel_of<ScaledK0>, kFactory,
            "exp(x) K0(x).");
  table.add("special_scaled_modified_bessel_k1(input)", bessel_of<ScaledK1>, kFactory,
            "exp(x) K1(x).");
}

}  // namespace rushlight
