// Systems of equations, and inverses.
#include "ops/linalg/common.h"

namespace rushlight {
namespace linalg {
namespace {

// Returns the batch of the solution.
Dims check_system(const char* op, const Tensor& A, const Tensor& B, bool left) {
  check_square(op, A);
  check_matrices(op, B);
  if (B.size(left ? -2 : -1) != A.size(-1)) {
    fail(op, ": incompatible shapes ", A.shape(), " and ", B.shape(), " for the equation ",
         left ? "AX = B; B needs as many rows as A" : "XA = B; B needs as many columns as A");
  }
  return common_batch(op, A, B);
}

// LU factors with their pivots, or a lower Cholesky factor without. They have no history.
struct Factors {
  Tensor matrix;
  Tensor pivots{};

  [[nodiscard]] Tensor solve(const Tensor& B, bool adjoint) const {
    if (!pivots.defined())
      return solve_triangular(matrix.mH(), solve_triangular(matrix, B.detach(), false), true);
    Tensor X = column_major_copy(B, common_batch("linalg.solve", matrix, B));
    lapack_for(matrix).solve_lu(matrix, pivots, X, adjoint);
    return X;
  }
};

// A^-1 B or A^-H B. The factors do the work, for derivatives of every order too, and A is here only
// to receive its gradient.
Tensor solve_factored(const char* node, const Tensor& A, const Factors& factors, const Tensor& B,
                      bool adjoint) {
  Tensor result = factors.solve(B, adjoint);
  const Tensor solution = A.requires_grad() ? result : Tensor();
  record(node, {{A, B}, {result}, {A, factors.matrix, factors.pivots, solution}},
         [=](Backward& pass) {
           const Tensor grad = solve_factored(node, pass.saved(0), {pass.saved(1), pass.saved(2)},
                                              pass.grad(), !adjoint);
           pass.give(1, grad);
           if (!pass.needs(0)) return;
           const Tensor X = pass.saved(3);
           pass.give(0, -(adjoint ? matmul(X, grad.mH()) : matmul(grad, X.mH())));
         });
  return result;
}

Checked solve_as(const char* op, const Tensor& A, const Tensor& B, bool left, bool check_errors) {
  check_square(op, A);
  const bool vectors = holds_vectors(A, B);
  const Tensor columns = vectors ? unsqueeze(B, -1) : B;
  check_system(op, A, columns, left);
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const Tensor b = call.enter(columns);
  const auto [LU, pivots, info] = factor_lu(a);
  if (check_errors) check_invertible(op, info);
  Tensor X = solve_factored("LinalgSolveExBackward0", a, {LU, pivots}, left ? b : b.mH(), !left);
  if (!left) X = X.mH();
  if (vectors) X = squeeze(X, -1);
  // PyTorch lays a stack of vectors out by columns, as if it were a matrix.
  if (vectors && X.dim() > 1) X = X.mT().contiguous().mT();
  return {call.leave(X), call.leave(info)};
}

Checked inv_as(const char* op, const Tensor& A, bool check_errors) {
  check_square(op, A);
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const auto [LU, pivots, info] = factor_lu(a);
  if (check_errors) check_invertible(op, info);
  const Tensor inverse = Factors{LU, pivots}.solve(identity_like(a).mT(), false);
  record("LinalgInvExBackward0", {{a}, {inverse}, {inverse}}, [](Backward& pass) {
    const Tensor outer = pass.saved(0).mH();
    pass.give(0, -matmul(outer, pass.grad(), outer));
  });
  return {call.leave(inverse), call.leave(info)};
}

Tensor solve_cholesky(const char* node, const Tensor& factor, const Tensor& B, bool upper) {
  const Tensor L = upper ? factor.mH() : factor;
  return solve_factored(node, should_record(L) ? matmul(L, L.mH()) : L, {L.detach()}, B, false);
}

std::pair<Tensor, Tensor> triangular_solve(const Tensor& B, const Tensor& A, bool upper,
                                           bool transpose, bool unitriangular) {
  const Dims batch = check_system("triangular_solve", A, B, true);
  return {solve_triangular(transpose ? A.mT() : A, B, upper != transpose, true, unitriangular),
          expand(A, joined(batch, {A.size(-1), A.size(-1)})).clone()};
}

}  // namespace

Checked solve_ex(const Tensor& A, const Tensor& B, bool left, bool check_errors) {
  return solve_as("linalg.solve_ex", A, B, left, check_errors);
}

Tensor solve(const Tensor& A, const Tensor& B, bool left) {
  return solve_as("linalg.solve", A, B, left, true).result;
}

Checked inv_ex(const Tensor& A, bool check_errors) {
  return inv_as("linalg.inv_ex", A, check_errors);
}
Tensor inv(const Tensor& A) { return inv_as("linalg.inv", A, true).result; }

Tensor solve_triangular(const Tensor& A, const Tensor& B, bool upper, bool left,
                        bool unitriangular) {
  constexpr const char* op = "linalg.solve_triangular";
  const Dims batch = check_system(op, A, B, left);
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const Tensor b = call.enter(B);
  const Tensor result = column_major_copy(b, batch);
  const bool flips = !is_column_major(a);
  lapack_for(a).solve_triangular(column_major(flips ? a.detach().mT() : a), result,
                                 {upper != flips, left, unitriangular, flips ? 'T' : 'N'});
  const Tensor solution = a.requires_grad() ? result : Tensor();
  record("LinalgSolveTriangularBackward0", {{a, b}, {result}, {a, solution}}, [=](Backward& pass) {
    const Tensor grad =
        solve_triangular(pass.saved(0).mH(), pass.grad(), !upper, left, unitriangular);
    pass.give(1, grad);
    if (!pass.needs(0)) return;
    const Tensor whole =
        -(left ? matmul(grad, pass.saved(1).mH()) : matmul(pass.saved(1).mH(), grad));
    const int64_t skipped = unitriangular ? 1 : 0;
    pass.give(0, upper ? triu(whole, skipped) : tril(whole, -skipped));
  });
  return call.leave(result);
}

Tensor lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B, bool left, bool adjoint) {
  constexpr const char* op = "linalg.lu_solve";
  check_system(op, LU, B, left);
  const HostCall call(op, LU);
  Tensor a = call.enter(LU);
  const Tensor b = call.enter(B);
  const Factors factors{column_major(a), enter_lu_pivots(op, call, LU, pivots)};
  if (should_record(a)) {
    const auto [P, L, U] = lu_unpack(a, factors.pivots);
    a = matmul(P, L, U);
  }
  const Tensor X =
      solve_factored("LinalgLuSolveBackward0", a, factors, left ? b : b.mH(), adjoint == left);
  return call.leave(left ? X : X.mH());
}

Tensor ldl_solve(const Tensor& LD, const Tensor& pivots, const Tensor& B, bool hermitian) {
  constexpr const char* op = "linalg.ldl_solve";
  const Dims batch = check_system(op, LD, B, true);
  const HostCall call(op, LD);
  const Tensor factors = call.enter(LD);
  const Tensor b = call.enter(B);
  const Tensor X = column_major_copy(b, batch);
  const Tensor swaps =
      pivots.dtype() == int64 ? pivots.clamp(INT32_MIN, INT32_MAX).to(int32) : pivots;
  lapack_for(factors).solve_ldl(column_major(factors), enter_pivots(op, call, LD, swaps), X,
                                hermitian);
  record_without_derivative(op, {{factors, b}, {X}});
  return call.leave(X);
}

Tensor tensorinv(const Tensor& A, int64_t ind) {
  if (ind < 1 || ind > A.dim())
    fail("linalg.tensorinv: ind must be strictly positive and at most ", A.dim(), ", not ", ind);
  const IntList rows = A.shape().first(ind);
  const IntList columns = A.shape().after(ind);
  if (rows.numel() != columns.numel())
    fail("linalg.tensorinv: the sizes ", rows, " and ", columns,
         " must have the same product; check ind");
  return reshape(inv_as("linalg.tensorinv", reshape(A, {rows.numel(), rows.numel()}), true).result,
                 joined(columns, rows));
}

Tensor tensorsolve(const Tensor& A, const Tensor& B, DimList dims) {
  constexpr const char* op = "linalg.tensorsolve";
  const DimSet moved = DimSet::of(op, dims.dims(), A.dim());
  Dims order;
  for (int64_t d = 0; d < A.dim(); ++d) {
    if (!moved.has(d)) order.push_back(d);
  }
  const Tensor a = permute(A, joined(order, dims.dims()));
  const IntList unknowns = a.shape().after(std::min(B.dim(), a.dim()));
  const int64_t n = unknowns.numel();
  if (B.numel() != n || a.shape().first(a.dim() - unknowns.rank()).numel() != n) {
    fail(op, ": shapes ", a.shape(), " and ", B.shape(),
         " must give as many equations as unknowns; check dims");
  }
  return reshape(solve_as(op, reshape(a, {n, n}), reshape(B, n), true, true).result, unknowns);
}

void register_solving(OpTable& table) {
  table.add("linalg_solve(A, B, *, left=True)", solve, kFactory | kFloatOnCpu,
            "The X with A @ X = B, or X @ A = B.");
  table.add("linalg_solve_ex(A, B, *, left=True, check_errors=False) -> (result, info)", solve_ex,
            kFactory, "solve, with an info that is not zero for a singular matrix.");
  table.add("linalg_solve_triangular(input, B, *, upper, left=True, unitriangular=False)",
            solve_triangular, kFactory, "solve, reading only one triangle of the input.");
  table.add(
      "triangular_solve(input, A, upper=True, transpose=False, unitriangular=False) -> "
      "(solution, cloned_coefficient)",
      triangular_solve, kEverywhere | kFloatOnCpu, "The older form of linalg.solve_triangular.");
  table.add("linalg_inv(A)", inv, kFactory | kFloatOnCpu, "The inverse of each matrix.");
  table.add("inverse(input)", inv, kEverywhere | kFloatOnCpu, "The inverse of each matrix.");
  table.add("linalg_inv_ex(A, *, check_errors=False) -> (inverse, info)", inv_ex,
            kFactory | kFloatOnCpu, "inv, with an info that is not zero for a singular matrix.");
  table.add("linalg_lu_solve(LU, pivots, B, *, left=True, adjoint=False)", lu_solve, kFactory,
            "solve, from the result of lu_factor.");
  table.add(
      "lu_solve(input, LU_data, LU_pivots)",
      [](const Tensor& B, const Tensor& LU, const Tensor& pivots) {
        return lu_solve(LU, pivots, B);
      },
      kEverywhere | kFloatOnCpu, "The older form of linalg.lu_solve.");
  table.add("linalg_ldl_solve(LD, pivots, B, *, hermitian=False)", ldl_solve, kFactory,
            "solve, from the result of ldl_factor.");
  table.add("cholesky_solve(input, input2, upper=False)", cholesky_solve, kEverywhere | kFloatOnCpu,
            "The X with A @ X = input, where input2 is the Cholesky factor of A.");
  table.add("cholesky_inverse(input, upper=False)", cholesky_inverse, kEverywhere | kFloatOnCpu,
            "The inverse of the matrix with this Cholesky factor.");
  table.add("linalg_tensorinv(input, ind=2)", tensorinv, kFactory | kFloatOnCpu,
            "The inverse of the matrix whose rows are the first ind dimensions.");
  table.add(
      "linalg_tensorsolve(input, other, dims=None)", tensorsolve, kFactory | kFloatOnCpu,
      "The X with tensordot(input, X, X.ndim) = other, once dims have been moved to the end.");
}

}  // namespace linalg

Tensor cholesky_solve(const Tensor& B, const Tensor& factor, bool upper) {
  linalg::check_system("cholesky_solve", factor, B, true);
  const HostCall call("cholesky_solve", factor);
  return call.leave(
      linalg::solve_cholesky("CholeskySolveBackward0", call.enter(factor), call.enter(B), upper));
}

Tensor cholesky_inverse(const Tensor& factor, bool upper) {
  linalg::check_square("cholesky_inverse", factor);
  const HostCall call("cholesky_inverse", factor);
  const Tensor triangle = call.enter(factor);
  refuse_any(linalg::diagonal_of(triangle) == 0, [] {
    fail<linalg::LinAlgError>(
        "cholesky_inverse: the matrix is singular: a diagonal element of its factor is zero");
  });
  return call.leave(linalg::solve_cholesky("CholeskyInverseBackward0", triangle,
                                           linalg::identity_like(triangle), upper));
}

}  // namespace rushlight
