// Functions of matrices: powers, the exponential, the square root and the polar decomposition.
#include "ops/linalg/common.h"

namespace rushlight::linalg {
namespace {

// The Taylor series of exp is cut after kBlocks blocks of kBlock terms. It is then exact to the
// last digit for matrices whose norm is within the radius.
constexpr int kBlock = 4;
constexpr int kBlocks = 5;
constexpr double kDoubleRadius = 1.25;
constexpr double kSingleRadius = 2;

// Horner's rule in A^kBlock, which takes 7 products for 20 terms.
Tensor exp_series(const Tensor& A) {
  std::array<double, size_t{kBlock} * kBlocks> coefficients{1};
  for (size_t k = 1; k < coefficients.size(); ++k)
    coefficients[k] = coefficients[k - 1] / static_cast<double>(k);
  std::array<Tensor, kBlock + 1> powers{identity_like(A), A};
  for (int k = 2; k <= kBlock; ++k) powers[k] = matmul(powers[k - 1], A);
  Tensor total;
  for (int block = kBlocks - 1; block >= 0; --block) {
    if (total.defined()) total = matmul(total, powers[kBlock]);
    for (int k = kBlock - 1; k >= 0; --k) {
      const double coefficient = coefficients[(block * kBlock) + k];
      total = total.defined() ? add(total, powers[k], coefficient) : powers[k] * coefficient;
    }
  }
  return total;
}

// Solves H Y + Y H = C, where H = V diag(values) V^H. The eigenpairs have no history: H receives
// the gradient, which stays finite where eigenvalues repeat.
Tensor solve_sylvester(const Tensor& H, const Eigenpairs& basis, const Tensor& C) {
  const auto& [values, V] = basis;
  Tensor Y =
      matmul(V, matmul(V.mH(), C.detach(), V) / (per_row(values) + per_column(values)), V.mH());
  record("SylvesterBackward0", {{H, C}, {Y}, {H, values, V, Y}}, [](Backward& pass) {
    const Tensor grad = solve_sylvester(pass.saved(0), {pass.saved(1), pass.saved(2)}, pass.grad());
    const Tensor Yh = pass.saved(3).mH();
    if (pass.needs(0)) pass.give(0, -(matmul(grad, Yh) + matmul(Yh, grad)));
    pass.give(1, grad);
  });
  return Y;
}

// Exactly Hermitian.
Tensor from_eigenpairs(const Tensor& values, const Tensor& V) {
  return plus_adjoint(matmul(V * per_column(values / 2), V.mH()));
}

void polar_backward(Backward& pass) {
  const Tensor U = pass.saved(0);
  const Tensor H = pass.saved(1);
  const Eigenpairs basis{pass.saved(2), pass.saved(3)};
  const Tensor grad_u = grad_or_zeros(pass, 0);
  const Tensor within = matmul(U.mH(), grad_u);
  Tensor grad = matmul(
      U, solve_sylvester(H, basis,
                         minus_adjoint(within) + matmul(H, plus_adjoint(grad_or_zeros(pass, 1)))));
  if (U.size(-2) > U.size(-1)) grad = grad + solve(H, grad_u - matmul(U, within), false);
  pass.give(0, grad);
}

Casts cast_for_power(const Arg* args) {
  const int64_t n = args[1].integer;
  const bool multiplies = n < -1 || n > 1;
  return multiplies ? Casts::among(kLowerResult) : Casts{float_if(n < 0)};
}

}  // namespace

Tensor matrix_power(const Tensor& A, int64_t n) {
  check_square("linalg.matrix_power", A);
  if (n == 0) {
    return derive(expand(identity_like(A), A.shape()).clone(contiguous_format), A, "CopyBackwards",
                  [](const Tensor& g) { return zeros_like(g); });
  }
  if (n == 1) return A.clone(contiguous_format);
  Tensor power = n < 0 ? inv(A) : A;
  Tensor result;
  for (uint64_t bits = n < 0 ? -static_cast<uint64_t>(n) : n; bits != 0; bits /= 2) {
    if (bits % 2 != 0) result = result.defined() ? matmul(result, power) : power;
    if (bits > 1) power = matmul(power, power);
  }
  return result;
}

// exp(A) is exp(A / 2^s) squared s times. Each matrix has its own s.
Tensor matrix_exp(const Tensor& A) {
  check_square("linalg.matrix_exp", A);
  check_inexact("linalg.matrix_exp", A);
  if (A.numel() == 0 || A.size(-1) == 1) return exp(A);
  const Tensor a = A.to(compute_dtype(A.dtype()));
  const double radius = real_dtype(a.dtype()) == float64 ? kDoubleRadius : kSingleRadius;
  const Tensor norms = matrix_norm(a.detach(), 1, {-2, -1}, true);
  const Tensor squarings = nan_to_num(ceil(log2(norms / radius)), 0, 0, 0).clamp(0);
  Tensor result = exp_series(a * exp2(-squarings));
  const auto fewest = static_cast<int64_t>(-peek_most(-squarings, 0).real());
  const auto most = static_cast<int64_t>(peek_most(squarings, 0).real());
  for (int64_t done = 0; done < most; ++done) {
    const Tensor squared = matmul(result, result);
    result = done < fewest ? squared : where(squarings > done, squared, result);
  }
  return result.to(A.dtype());
}

Tensor matrix_sqrth(const Tensor& A) {
  check_square("linalg.matrix_sqrth", A);
  const HostCall call("linalg.matrix_sqrth", A);
  const Tensor a = call.enter(A);
  const auto [values, V] = eigh(a.detach());
  const Tensor roots = sqrt(values.clamp(0));
  const Tensor root = from_eigenpairs(roots, V);
  record("LinalgMatrixSqrthBackward0", {{a}, {root}, {root, roots, V}}, [](Backward& pass) {
    pass.give(0, solve_sylvester(pass.saved(0), {pass.saved(1), pass.saved(2)},
                                 plus_adjoint(pass.grad()) / 2));
  });
  return call.leave(root);
}

Polar polar(const Tensor& A) {
  check_matrices("linalg.polar", A);
  if (A.size(-2) < A.size(-1))
    fail("linalg.polar: the input cannot be wider than it is tall, but its shape is ", A.shape());
  const HostCall call("linalg.polar", A);
  const Tensor a = call.enter(A);
  const auto [W, S, Vh] = linalg::svd(a.detach(), false);
  const Tensor V = Vh.mH();
  const Tensor U = matmul(W, Vh);
  const Tensor H = from_eigenpairs(S, V);
  record("LinalgPolarBackward0", {{a}, {U, H}, {U, H, S, V}}, polar_backward);
  return {call.leave(U), call.leave(H)};
}

void register_functions(OpTable& table) {
  table
      .add("matrix_power(input, n)", matrix_power, kEverywhere,
           "The product of n copies of each matrix, or of its inverse if n is negative.")
      .choose_casts = cast_for_power;
  table.add("matrix_exp(input)", matrix_exp, kBoth, "The exponential of each matrix.");
  table.add(
      "linalg_matrix_sqrth(input)", matrix_sqrth, kFunction | kFloatOnCpu,
      "The square root of the positive-definite matrix with the lower triangle of the input.");
  table.add("linalg_polar(A) -> (U, H)", polar, kFactory,
            "A = U @ H, where U has orthonormal columns and H is positive-semidefinite.");
}

}  // namespace rushlight::linalg
