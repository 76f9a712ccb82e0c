// Determinants, from the diagonal of an LU factorisation.
#include <rushlight/statistics.h>

#include <limits>
#include <numbers>

#include "ops/linalg/common.h"
#include "ops/reduce/reducing.h"

namespace rushlight {
namespace linalg {
namespace {

// The numbers whose product is the determinant: the diagonal of U, negated for each swap of rows.
Tensor determinant_factors(const Tensor& A) {
  const auto [LU, pivots, info] = factor_lu(A);
  const Tensor entries = diagonal_of(LU);
  return where(pivots == arange(1, A.size(-1) + 1, 1, pivots.options()), entries, -entries);
}

Tensor inverse_adjoint(const Tensor& A) { return inv_ex(A).result.mH(); }

// conj(det A) A^-H, in a form that divides by nothing.
Tensor conjugate_cofactors(const Tensor& A) {
  const auto [U, S, Vh] = linalg::svd(A);
  const int64_t last = S.dim() - 1;
  const Tensor others = products_before(S, last) * flip(products_before(flip(S, -1), last), -1);
  return per_matrix(conj(det(matmul(U, Vh)))) * matmul(U * per_column(others), Vh);
}

// The same, in a form whose derivatives hold too. If E fills the r null directions of A, the
// cofactors of A + t E are a polynomial of degree r in t, whose mean over the roots of unity is its
// value at 0.
Tensor interpolated_cofactors(const Tensor& A) {
  const auto [U, S, Vh] = linalg::svd(A.detach());
  const Tensor is_null = S <= amax(S, -1, true) * (S.dtype() == float64 ? 1e-8 : 1e-4);
  const Tensor smallest_kept = amin(where(is_null, amax(S, -1, true), S), -1, true);
  const Tensor E = matmul(U * per_column(is_null * where(smallest_kept > 0, smallest_kept, 1)), Vh);
  const int64_t count = peek_most(sum(is_null, -1), 0).integer() + 1;
  Tensor total = zeros_like(A);
  for (int64_t k = 0; k < count; ++k) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(count);
    const Tensor filled = A + (E * std::polar(1.0, angle));
    total = total + (per_matrix(conj(det(filled))) * inverse_adjoint(filled));
  }
  return (A.is_complex() ? total : real(total)) / count;
}

Tensor det_slope(const Tensor& A, const Tensor& determinant) {
  const Tensor scale = per_matrix(conj(determinant));
  const Tensor singular = scale == 0;
  if (peek_most(any(singular), false).equals(0)) return scale * inverse_adjoint(A);
  // Each formula gets the identity in place of the matrices that it is not meant for.
  const Tensor identity = identity_like(A);
  const auto cofactors = should_record(A) ? interpolated_cofactors : conjugate_cofactors;
  return where(singular, cofactors(where(singular, A, identity)),
               scale * inverse_adjoint(where(singular, identity, A)));
}

SignedLog slogdet_on_host(const Tensor& A) {
  const Tensor factors = determinant_factors(A);
  SignedLog result{prod(sgn(factors), -1), sum(log(abs(factors)), -1)};
  record("LinalgSlogdetBackward0", {{A}, {result.sign, result.logabsdet}, {A, result.sign}},
         [](Backward& pass) {
           const Tensor sign = pass.saved(1);
           Tensor grad = grad_or_zeros(pass, 1);
           if (sign.is_complex()) grad = complex(grad, imag(grad_or_zeros(pass, 0) * conj(sign)));
           pass.give(0, per_matrix(grad) * inverse_adjoint(pass.saved(0)));
         });
  return result;
}

}  // namespace

Tensor det(const Tensor& A) {
  check_square("linalg.det", A);
  const HostCall call("linalg.det", A);
  const Tensor a = call.enter(A);
  const Tensor result = prod(determinant_factors(a), -1) + 0;  // adding turns -0 into 0
  record("LinalgDetBackward0", {{a}, {result}, {a, result}}, [](Backward& pass) {
    pass.give(0, per_matrix(pass.grad()) * det_slope(pass.saved(0), pass.saved(1)));
  });
  return call.leave(result);
}

SignedLog slogdet(const Tensor& A) {
  check_square("linalg.slogdet", A);
  const HostCall call("linalg.slogdet", A);
  const auto [sign, logarithm] = slogdet_on_host(call.enter(A));
  return {call.leave(sign), call.leave(logarithm)};
}

void register_determinants(OpTable& table) {
  constexpr const char* kDet = "The determinant of each matrix.";
  constexpr const char* kSlogdet = "The sign of each determinant, and the logarithm of its size.";
  table.add("linalg_det(A)", det, kFactory, kDet);
  table.add("det(input)", det, kBoth, kDet);
  table.add("linalg_slogdet(A) -> (sign, logabsdet)", slogdet, kFactory, kSlogdet);
  table.add("slogdet(input) -> (sign, logabsdet)", slogdet, kEverywhere, kSlogdet);
  table.add("logdet(input)", logdet, kBoth, "The logarithm of each determinant.");
}

}  // namespace linalg

Tensor logdet(const Tensor& input) {
  linalg::check_square("logdet", input);
  const HostCall call("logdet", input);
  const auto [sign, logarithm] = linalg::slogdet_on_host(call.enter(input));
  return call.leave(sign.is_complex()
                        ? log(sign) + logarithm
                        : where(sign < 0, std::numeric_limits<double>::quiet_NaN(), logarithm));
}

}  // namespace rushlight
