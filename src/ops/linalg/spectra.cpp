// Singular values and eigenvalues.
#include <rushlight/statistics.h>

#include "ops/linalg/common.h"

namespace rushlight {
namespace linalg {
namespace {

constexpr double kPhaseTolerance = 1e-2;

// gaps[i, j] = values[j] - values[i], with ones on the diagonal.
Tensor gaps(const Tensor& values) {
  const Tensor differences = per_column(values) - per_row(values);
  return differences + identity_like(differences);
}

// Equal or zero values leave their vectors undetermined, which is harmless if the loss does not
// depend on those: 0 / 0 is then 0.
Tensor over(const Tensor& top, const Tensor& bottom) {
  return top / where((top == 0) & (bottom == 0), 1, bottom);
}

// A complex vector of a decomposition could be turned by any angle, so the loss must not notice
// that. `turning` has, in its imaginary part, the gradient for that angle.
void check_ignores_phase(const char* op, const Tensor& turning) {
  if (!turning.is_complex()) return;
  refuse_any(abs(imag(turning.detach())) > kPhaseTolerance, [&] {
    fail(op,
         ": the loss depends on the phase of complex vectors that are specified only up to "
         "multiplication by e^{i phi}, so its gradient is ill-defined");
  });
}

void svd_backward(Backward& pass) {
  const Tensor S = pass.saved(1);
  const int64_t k = S.size(-1);
  // The vectors beyond the first k are arbitrary, and pass no gradient on.
  const Tensor U = narrow(pass.saved(0), -1, 0, k);
  const Tensor Vh = narrow(pass.saved(2), -2, 0, k);
  const Tensor grad_s = grad_or_zeros(pass, 1);
  const bool from_u = pass.output_grads[0].defined();
  const bool from_v = pass.output_grads[2].defined();
  if (!from_u && !from_v) return pass.give(0, matmul(U * per_column(grad_s), Vh));

  const Tensor grad_u = narrow(grad_or_zeros(pass, 0), -1, 0, k);
  const Tensor grad_vh = narrow(grad_or_zeros(pass, 2), -2, 0, k);
  const Tensor within_u = matmul(U.mH(), grad_u);
  const Tensor within_v = matmul(grad_vh, Vh.mH());
  const Tensor turn_u = minus_adjoint(within_u);
  const Tensor turn_v = minus_adjoint(within_v.mH());
  Tensor along = grad_s;
  if (U.is_complex()) {
    check_ignores_phase(
        "linalg.svd", (diagonal_of(turn_u) + diagonal_of(turn_v)) / (1 + abs(diagonal_of(turn_v))));
    along = along + over(diagonal_of(turn_u), 2 * S);
  }
  const Tensor across = over((turn_u * per_column(S)) + (per_row(S) * turn_v), gaps(square(S)));
  Tensor grad = matmul(U, triu(across, 1) + tril(across, -1) + diag_embed(along), Vh);
  if (from_u && U.size(-2) > k)
    grad = grad + matmul(over(grad_u - matmul(U, within_u), per_column(S)), Vh);
  if (from_v && Vh.size(-1) > k)
    grad = grad + matmul(U, over(grad_vh - matmul(within_v, Vh), per_row(S)));
  pass.give(0, grad);
}

void eigh_backward(Backward& pass) {
  const Tensor V = pass.saved(1);
  const Tensor grad_values = grad_or_zeros(pass, 0);
  if (!pass.output_grads[1].defined())
    return pass.give(0, matmul(V * per_column(grad_values), V.mH()));
  const Tensor turn = minus_adjoint(matmul(V.mH(), pass.output_grads[1])) / 2;
  check_ignores_phase("linalg.eigh", diagonal_of(turn));
  const Tensor across = plus_adjoint(tril(over(turn, gaps(pass.saved(0))), -1));
  pass.give(0, matmul(V, across + diag_embed(grad_values), V.mH()));
}

void eig_backward(Backward& pass) {
  const Tensor V = pass.saved(1);
  Tensor inner = diag_embed(grad_or_zeros(pass, 0));
  if (pass.output_grads[1].defined()) {
    const Tensor within = matmul(V.mH(), pass.output_grads[1]);
    check_ignores_phase("linalg.eig", diagonal_of(within));
    // The vectors keep their length, so the part of the gradient that would stretch them drops out.
    const Tensor stretch = matmul(V.mH(), V) * per_column(real(diagonal_of(within)));
    const Tensor across = over(within - stretch, conj(gaps(pass.saved(0))));
    inner = inner + triu(across, 1) + tril(across, -1);
  }
  const Tensor grad = solve(V.mH(), matmul(inner, V.mH()));
  const Edge& input = pass.node.edges[0];
  pass.give(0, is_complex(input.node->outputs[input.output].dtype) ? grad : real(grad));
}

enum class Vectors : uint8_t { None, Reduced, Full };

// LAPACK too would start a tall matrix with its QR factorisation, but by a slower method.
void decompose(const char* op, const Tensor& a, const Tensor& U, const Tensor& S,
               const Tensor& Vh) {
  const int64_t k = a.size(-1);
  const no_grad guard;
  if (a.size(-2) >= std::max<int64_t>(2 * k, 256) && k >= 16 && !(U.defined() && U.size(-1) > k)) {
    const auto [Q, R] = qr(a, U.defined() ? "reduced" : "r");
    // Otherwise the matrix needs LAPACK's scaling, or is not finite.
    if (const double largest = peek_or(norm(R, HUGE_VAL), 0).real();
        largest > 1e-15 && largest < 1e15) {
      const Tensor turn = U.defined() ? new_matrices(a, batch_of(a), k, k, a.dtype()) : Tensor();
      decompose(op, R, turn, S, Vh);
      if (U.defined()) U.copy_(matmul(turn.mT(), Q.mT()).mT());
      return;
    }
  }
  check_converged(op, lapack_for(a).singular_values(column_major_copy(a), U, S, Vh));
}

// The derivative needs the vectors, even where the caller does not.
SVD svd_as(const char* op, const Tensor& A, Vectors vectors) {
  check_matrices(op, A);
  const HostCall call(op, A);
  const bool needs_vectors = vectors != Vectors::None || should_record(A);
  lapack_for(A).check_svd_size(A.size(-2), A.size(-1), A.dtype(), needs_vectors);
  const Tensor a = call.enter(A);
  const int64_t k = shorter_side(a);
  const Tensor S = new_vectors(a, batch_of(a), k, real_dtype(a.dtype()));
  Tensor U;
  Tensor Vh;
  if (needs_vectors) {
    U = new_matrices(a, batch_of(a), a.size(-2), vectors == Vectors::Full ? a.size(-2) : k,
                     a.dtype());
    Vh = new_matrices(a, batch_of(a), vectors == Vectors::Full ? a.size(-1) : k, a.size(-1),
                      a.dtype());
    if (k == 0) {
      U.copy_(identity_like(U));
      Vh.copy_(identity_like(Vh));
    }
  }
  decompose(op, a, U, S, Vh);
  record("LinalgSvdBackward0", {{a}, {U, S, Vh}, {U, S, Vh}}, svd_backward);
  if (vectors == Vectors::None) return {{}, call.leave(S), {}};
  return {call.leave(U), call.leave(S), call.leave(Vh)};
}

Eigenpairs eigh_as(const char* op, const Tensor& A, std::string_view triangle, bool with_vectors) {
  check_square(op, A);
  const bool upper = triangle == "U" || triangle == "u";
  if (!upper && triangle != "L" && triangle != "l")
    fail(op, ": UPLO must be 'L' or 'U', not '", triangle, "'");
  const HostCall call(op, A);
  const bool needs_vectors = with_vectors || should_record(A);
  lapack_for(A).check_eigh_size(A.size(-1), needs_vectors);
  const Tensor a = call.enter(A);
  const Tensor V = column_major_copy(a);
  const Tensor values = new_vectors(a, batch_of(a), a.size(-1), real_dtype(a.dtype()));
  check_converged(op, lapack_for(V).hermitian_eigenvalues(V, values, upper, needs_vectors));
  record("LinalgEighBackward0", {{a}, {values, V}, {values, V}}, eigh_backward);
  return {call.leave(values), with_vectors ? call.leave(V) : Tensor()};
}

Eigenpairs eig_as(const char* op, const Tensor& A, bool with_vectors) {
  check_square(op, A);
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const int64_t n = a.size(-1);
  const DType dtype = complex_dtype(real_dtype(a.dtype()));
  const Tensor values = new_vectors(a, batch_of(a), n, dtype);
  const Tensor V =
      with_vectors || should_record(a) ? new_matrices(a, batch_of(a), n, n, dtype) : Tensor();
  check_converged(op, lapack_for(a).eigenvalues(column_major_copy(a), values, V));
  record("LinalgEigBackward0", {{a}, {values, V}, {values, V}}, eig_backward);
  return {call.leave(values), with_vectors ? call.leave(V) : Tensor()};
}

void check_no_driver(const char* op, std::optional<std::string_view> driver) {
  if (driver)
    fail(op, ": driver='", *driver,
         "' is only supported with cuSOLVER, which is not used; leave it out");
}

}  // namespace

SVD svd(const Tensor& A, bool full_matrices) {
  return svd_as("linalg.svd", A, full_matrices ? Vectors::Full : Vectors::Reduced);
}
Tensor svdvals(const Tensor& A) { return svd_as("linalg.svdvals", A, Vectors::None).S; }

Eigenpairs eigh(const Tensor& A, std::string_view UPLO) {
  return eigh_as("linalg.eigh", A, UPLO, true);
}
Tensor eigvalsh(const Tensor& A, std::string_view UPLO) {
  return eigh_as("linalg.eigvalsh", A, UPLO, false).eigenvalues;
}

Eigenpairs eig(const Tensor& A) { return eig_as("linalg.eig", A, true); }
Tensor eigvals(const Tensor& A) { return eig_as("linalg.eigvals", A, false).eigenvalues; }

void register_spectra(OpTable& table) {
  table.add(
      "linalg_svd(A, full_matrices=True, *, driver=None) -> (U, S, Vh)",
      [](const Tensor& A, bool full_matrices, std::optional<std::string_view> driver) {
        check_no_driver("linalg.svd", driver);
        return linalg::svd(A, full_matrices);
      },
      kFactory | kFloatOnCpu, "The singular value decomposition, A = U @ diag(S) @ Vh.");
  table.add(
      "linalg_svdvals(A, *, driver=None)",
      [](const Tensor& A, std::optional<std::string_view> driver) {
        check_no_driver("linalg.svdvals", driver);
        return svdvals(A);
      },
      kFactory | kFloatOnCpu, "The singular values, in descending order.");
  table.add("svd(input, some=True, compute_uv=True) -> (U, S, V)", rushlight::svd,
            kEverywhere | kFloatOnCpu,
            "The older form of linalg.svd, which gives V and not its adjoint.");
  table.add("linalg_eigh(input, UPLO='L') -> (eigenvalues, eigenvectors)", eigh,
            kFactory | kFloatOnCpu,
            "The ascending eigenvalues, and the eigenvectors, of the Hermitian matrix with one "
            "triangle of the input.");
  table.add("linalg_eigvalsh(input, UPLO='L')", eigvalsh, kFactory | kFloatOnCpu,
            "The eigenvalues that eigh gives.");
  table.add("linalg_eig(input) -> (eigenvalues, eigenvectors)", eig, kFactory | kFloatOnCpu,
            "The complex eigenvalues and eigenvectors of each square matrix.");
  table.add("linalg_eigvals(input)", eigvals, kFactory | kFloatOnCpu,
            "The eigenvalues that eig gives.");
}

}  // namespace linalg

USV svd(const Tensor& input, bool some, bool compute_uv) {
  if (compute_uv) {
    const auto [U, S, Vh] = linalg::svd(input, !some);
    return {U, S, Vh.mH()};
  }
  const Tensor S = linalg::svdvals(input);
  const auto blank = [&input](int64_t n) {
    return zeros(joined(linalg::batch_of(input), {n, n}), input.options());
  };
  return {blank(input.size(-2)), S, blank(input.size(-1))};
}

}  // namespace rushlight
