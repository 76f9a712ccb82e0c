// The QR factorisation, and products of Householder reflectors.
#include "ops/linalg/common.h"

namespace rushlight {
namespace linalg {
namespace {

Reflectors factor_qr(const Tensor& A) {
  Reflectors result{column_major_copy(A), new_vectors(A, batch_of(A), shorter_side(A), A.dtype())};
  lapack_for(result.a).factor_qr(result.a, result.tau);
  return result;
}

Tensor form_q(const Reflectors& packed, int64_t columns) {
  const int64_t k = packed.tau.size(-1);
  Tensor Q =
      new_matrices(packed.a, batch_of(packed.a), packed.a.size(-2), columns, packed.a.dtype());
  narrow(Q, -1, 0, k).copy_(narrow(packed.a, -1, 0, k));
  lapack_for(Q).form_q(Q, packed.tau);
  return Q;
}

// For a square R.
Tensor tall_qr_grad(const Tensor& Q, const Tensor& R, const Tensor& grad_q, const Tensor& grad_r) {
  const Tensor inner = mirror_lower(matmul(R, grad_r.mH()) - matmul(grad_q.mH(), Q));
  return solve_triangular(R.mH(), grad_q + matmul(Q, inner), false, false);
}

void qr_backward(Backward& pass) {
  const Tensor Q = pass.saved(0);
  const Tensor R = pass.saved(1);
  const Tensor grad_q = grad_or_zeros(pass, 0);
  const Tensor grad_r = grad_or_zeros(pass, 1);
  const int64_t k = R.size(-2);
  const int64_t extra = R.size(-1) - k;
  if (extra < 0) {
    fail(
        "linalg.qr is not differentiable when mode='complete' and there are more rows than "
        "columns; "
        "use mode='reduced'");
  }
  if (extra == 0) return pass.give(0, tall_qr_grad(Q, R, grad_q, grad_r));
  // The square part of a wide matrix settles Q, and the rest of R is Q^H times the rest of A.
  const std::vector<Tensor> parts = split(R, {k, extra}, -1);
  const std::vector<Tensor> grads = split(grad_r, {k, extra}, -1);
  const Tensor through_q = grad_q + matmul(Q, matmul(parts[1], grads[1].mH()));
  pass.give(0, cat({tall_qr_grad(Q, parts[0], through_q, grads[0]), matmul(Q, grads[1])}, -1));
}

// The product of the reflectors I - tau v v^H, written as I - V T V^H.
struct BlockReflector {
  BlockReflector(const Tensor& packed, const Tensor& tau) {
    const Tensor columns = narrow(packed, -1, 0, tau.size(-1));
    V = tril(columns, -1) + identity_like(columns);
    T = solve_triangular(per_row(tau) * matmul(V.mH(), V), diag_embed(tau), true, true, true);
  }

  Tensor V;
  Tensor T;
};

void check_reflectors(const char* op, const Tensor& A, const Tensor& tau) {
  check_matrices(op, A);
  if (tau.dim() != A.dim() - 1 || tau.shape().first(tau.dim() - 1) != batch_of(A) ||
      tau.size(-1) > shorter_side(A)) {
    fail(op, ": tau must have at most one number per column of each matrix, but the shapes are ",
         A.shape(), " and ", tau.shape(), "; pass the results of geqrf");
  }
}

}  // namespace

QR qr(const Tensor& A, std::string_view mode) {
  check_matrices("linalg.qr", A);
  if (mode != "reduced" && mode != "complete" && mode != "r")
    fail("linalg.qr: unrecognized mode '", mode, "'; use 'reduced', 'complete' or 'r'");
  const HostCall call("linalg.qr", A);
  const Tensor a = call.enter(A);
  const Reflectors packed = factor_qr(a);
  const int64_t inner = mode == "complete" ? a.size(-2) : shorter_side(a);
  const Tensor R = column_major(triu(narrow(packed.a, -2, 0, inner)));
  const Tensor Q = mode != "r" || should_record(a) ? form_q(packed, inner) : Tensor();
  record("LinalgQrBackward0", {{a}, {Q, R}, {Q, R}}, qr_backward);
  return {mode == "r" ? empty(0, A.options()) : call.leave(Q), call.leave(R)};
}

Tensor householder_product(const Tensor& A, const Tensor& tau) {
  constexpr const char* op = "linalg.householder_product";
  check_reflectors(op, A, tau);
  if (A.size(-2) < A.size(-1))
    fail(op, ": the input cannot be wider than it is tall, but its shape is ", A.shape());
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const auto [V, T] = BlockReflector(a, call.enter(tau));
  return call.leave(identity_like(a) - matmul(V, matmul(T, narrow(V, -2, 0, a.size(-1)).mH())));
}

void register_qr(OpTable& table) {
  constexpr const char* kProduct =
      "The first columns of the product of the reflectors that geqrf gives.";
  table.add("linalg_qr(A, mode='reduced') -> (Q, R)", qr, kFactory | kFloatOnCpu,
            "A = Q @ R, where Q has orthonormal columns and R is upper triangular.");
  table.add("geqrf(input) -> (a, tau)", geqrf, kEverywhere | kFloatOnCpu,
            "The QR factorisation, with Q as reflectors.");
  table.add("linalg_householder_product(input, tau)", householder_product, kFactory | kFloatOnCpu,
            kProduct);
  table.add("orgqr(input, input2)", householder_product, kEverywhere | kFloatOnCpu, kProduct);
  table.add("ormqr(input, input2, input3, left=True, transpose=False)", ormqr,
            kEverywhere | kFloatOnCpu,
            "input3 times the Q, or the adjoint of the Q, that geqrf gave as input and input2.");
}

}  // namespace linalg

Reflectors geqrf(const Tensor& input) {
  linalg::check_matrices("geqrf", input);
  const HostCall call("geqrf", input);
  const Tensor a = call.enter(input);
  const Reflectors packed = linalg::factor_qr(a);
  linalg::record_without_derivative("geqrf", {{a}, {packed.a, packed.tau}});
  return {call.leave(packed.a), call.leave(packed.tau)};
}

Tensor ormqr(const Tensor& a, const Tensor& tau, const Tensor& other, bool left, bool transpose) {
  linalg::check_reflectors("ormqr", a, tau);
  linalg::check_matrices("ormqr", other);
  if (other.size(left ? -2 : -1) != a.size(-2) || linalg::batch_of(other) != linalg::batch_of(a)) {
    fail("ormqr: the Q of reflectors with shape ", a.shape(), " cannot multiply shape ",
         other.shape(), left ? " from the left" : " from the right");
  }
  const HostCall call("ormqr", a);
  const auto [V, T] = linalg::BlockReflector(call.enter(a), call.enter(tau));
  const Tensor middle = transpose ? T.mH() : T;
  const Tensor C = call.enter(other);
  return call.leave(C - (left ? matmul(V, matmul(middle, matmul(V.mH(), C)))
                              : matmul(matmul(matmul(C, V), middle), V.mH())));
}

}  // namespace rushlight
