// Factorisations by elimination: LU, Cholesky and LDL.
#include "ops/linalg/common.h"

namespace rushlight {
namespace linalg {
namespace {

Tensor lower_factor(const Tensor& LU) {
  const Tensor part = narrow(LU, -1, 0, shorter_side(LU));
  return tril(part, -1) + identity_like(part);
}

Tensor upper_factor(const Tensor& LU) { return triu(narrow(LU, -2, 0, shorter_side(LU))); }

Tensor permutation(const Tensor& LU, const Tensor& pivots) {
  const int64_t rows = LU.size(-2);
  const Tensor order = new_vectors(LU, batch_of(LU), rows, int64);
  lapack_for(order).order_rows(order, pivots);
  return (per_row(arange(rows, order.options())) == per_column(order)).to(LU.dtype());
}

// The gradient of L U for the square factors that LU packs.
Tensor square_lu_grad(const Tensor& LU, const Tensor& grad_l, const Tensor& grad_u) {
  const Tensor inner =
      tril(matmul(lower_factor(LU).mH(), grad_l), -1) + triu(matmul(grad_u, triu(LU).mH()));
  return solve_triangular(LU.mH(), solve_triangular(LU.mH(), inner, true, true, true), false,
                          false);
}

// Beyond the square part, a wide matrix has U2 = L^-1 A2, and a tall one has L2 = A2 U^-1.
Tensor lu_grad(const Tensor& LU, const Tensor& grad) {
  if (LU.size(-2) == LU.size(-1)) return square_lu_grad(LU, grad, grad);
  const bool wide = LU.size(-1) > LU.size(-2);
  const int64_t dim = wide ? -1 : -2;
  const int64_t k = shorter_side(LU);
  const std::vector<Tensor> factors = split(LU, {k, LU.size(dim) - k}, dim);
  const std::vector<Tensor> grads = split(grad, {k, LU.size(dim) - k}, dim);
  const Tensor rest = solve_triangular(factors[0].mH(), grads[1], wide, wide, wide);
  const Tensor grad_l = wide ? grads[0] - matmul(rest, factors[1].mH()) : grads[0];
  const Tensor grad_u = wide ? grads[0] : grads[0] - matmul(factors[1].mH(), rest);
  return cat({square_lu_grad(factors[0], grad_l, grad_u), rest}, dim);
}

CheckedPacked recorded_lu(const Tensor& A) {
  CheckedPacked result = factor_lu(A);
  record("LinalgLuFactorExBackward0", {{A}, {result.factors}, {result.factors, result.pivots}},
         [](Backward& pass) {
           const Tensor LU = pass.saved(0);
           pass.give(0, matmul(permutation(LU, pass.saved(1)), lu_grad(LU, pass.grad())));
         });
  return result;
}

CheckedPacked lu_factor_as(const char* op, const Tensor& A, bool check_errors) {
  check_matrices(op, A);
  const HostCall call(op, A);
  const auto [LU, pivots, info] = recorded_lu(call.enter(A));
  if (check_errors) check_invertible(op, info);
  return {call.leave(LU), call.leave(pivots), call.leave(info)};
}

Checked cholesky_as(const char* op, const Tensor& A, bool upper, bool check_errors) {
  check_square(op, A);
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const Tensor factor = column_major_copy(a);
  const Tensor info = lapack_for(factor).factor_cholesky(factor, upper);
  const auto refuse = [op](const Failure& failure) {
    fail<LinAlgError>(op, ": ", failure.matrix,
                      " is not positive-definite (the leading minor of order ", failure.code,
                      " is not); adding a little to its diagonal may make it so");
  };
  if (check_errors) refuse_failure(info, refuse);
  record("LinalgCholeskyExBackward0", {{a}, {factor}, {factor}}, [upper](Backward& pass) {
    const Tensor L = upper ? pass.saved(0).mH() : pass.saved(0);
    const Tensor inner = mirror_lower(matmul(L.mH(), upper ? pass.grad().mH() : pass.grad())) / 2;
    pass.give(0, solve_triangular(L, solve_triangular(L.mH(), inner, true), false, false));
  });
  return {call.leave(factor), call.leave(info)};
}

CheckedPacked ldl_factor_as(const char* op, const Tensor& A, bool hermitian, bool check_errors) {
  check_square(op, A);
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const Tensor LD = column_major_copy(a);
  const Tensor pivots = new_vectors(a, batch_of(a), a.size(-1), int32);
  const Tensor info = lapack_for(LD).factor_ldl(LD, pivots, hermitian);
  if (check_errors) check_invertible(op, info);
  record_without_derivative(op, {{a}, {LD}});
  return {call.leave(LD), call.leave(pivots), call.leave(info)};
}

void check_pivoting(const char* op, bool pivot) {
  if (!pivot)
    fail<NotImplementedError>(op,
                              ": LU without pivoting is not implemented; leave out pivot=False");
}

}  // namespace

CheckedPacked factor_lu(const Tensor& A) {
  const Tensor LU = column_major_copy(A);
  const Tensor pivots = new_vectors(A, batch_of(A), shorter_side(A), int32);
  return {LU, pivots, lapack_for(LU).factor_lu(LU, pivots)};
}

Tensor enter_pivots(const char* op, const HostCall& call, const Tensor& factors,
                    const Tensor& pivots) {
  const Dims shape = joined(batch_of(factors), shorter_side(factors));
  if (pivots.dtype() != int32 || pivots.shape() != IntList(shape)) {
    fail(op, ": the pivots must be ", int32, " with shape ", shape, ", but they are ",
         pivots.dtype(), " with shape ", pivots.shape(), "; pass those that came with the factors");
  }
  return duplicate(call.fetch(pivots), int32, contiguous_format);
}

Tensor enter_lu_pivots(const char* op, const HostCall& call, const Tensor& LU,
                       const Tensor& pivots) {
  Tensor copy = enter_pivots(op, call, LU, pivots);
  refuse_any((copy < 1) | (copy > LU.size(-2)), [&] {
    fail(op, ": the pivots must all be from 1 to ", LU.size(-2),
         "; pass those that lu_factor returned");
  });
  return copy;
}

CheckedPacked lu_factor_ex(const Tensor& A, bool check_errors) {
  return lu_factor_as("linalg.lu_factor_ex", A, check_errors);
}

Packed lu_factor(const Tensor& A) {
  const CheckedPacked result = lu_factor_as("linalg.lu_factor", A, true);
  return {result.factors, result.pivots};
}

PLU lu(const Tensor& A) {
  check_matrices("linalg.lu", A);
  const HostCall call("linalg.lu", A);
  const auto [LU, pivots, info] = recorded_lu(call.enter(A));
  return {call.leave(permutation(LU, pivots)), call.leave(lower_factor(LU)),
          call.leave(upper_factor(LU))};
}

Checked cholesky_ex(const Tensor& A, bool upper, bool check_errors) {
  return cholesky_as("linalg.cholesky_ex", A, upper, check_errors);
}

Tensor cholesky(const Tensor& A, bool upper) {
  return cholesky_as("linalg.cholesky", A, upper, true).result;
}

CheckedPacked ldl_factor_ex(const Tensor& A, bool hermitian, bool check_errors) {
  return ldl_factor_as("linalg.ldl_factor_ex", A, hermitian, check_errors);
}

Packed ldl_factor(const Tensor& A, bool hermitian) {
  const CheckedPacked result = ldl_factor_as("linalg.ldl_factor", A, hermitian, true);
  return {result.factors, result.pivots};
}

void register_elimination(OpTable& table) {
  table.add(
      "linalg_lu_factor(A, *, pivot=True) -> (LU, pivots)",
      [](const Tensor& A, bool pivot) {
        check_pivoting("linalg.lu_factor", pivot);
        return lu_factor(A);
      },
      kFactory, "The LU factorisation, packed as lu_solve takes it.");
  table.add(
      "linalg_lu_factor_ex(A, *, pivot=True, check_errors=False) -> (LU, pivots, info)",
      [](const Tensor& A, bool pivot, bool check_errors) {
        check_pivoting("linalg.lu_factor_ex", pivot);
        return lu_factor_ex(A, check_errors);
      },
      kFactory | kFloatOnCpu, "lu_factor, with an info that is not zero for a singular matrix.");
  table.add(
      "linalg_lu(A, *, pivot=True) -> (P, L, U)",
      [](const Tensor& A, bool pivot) {
        check_pivoting("linalg.lu", pivot);
        return lu(A);
      },
      kFactory, "A permutation, a lower and an upper triangular matrix whose product is A.");
  table.add(
      "lu(input, pivot=True, get_infos=False)",
      [](const Tensor& input, bool pivot, bool get_infos) {
        check_pivoting("lu", pivot);
        const auto [LU, pivots, info] = lu_factor_as("lu", input, false);
        return get_infos ? std::vector{LU, pivots, info} : std::vector{LU, pivots};
      },
      kMethod, "The older form of linalg.lu_factor_ex.");
  table.add("lu_unpack(LU_data, LU_pivots, unpack_data=True, unpack_pivots=True) -> (P, L, U)",
            lu_unpack, kFactory,
            "The matrices that lu_factor packs. Those not asked for are empty.");
  table.add("linalg_cholesky(input, *, upper=False)", cholesky, kFactory | kFloatOnCpu,
            "The lower triangular L with input = L @ L.mH, or its adjoint.");
  table.add("linalg_cholesky_ex(input, *, upper=False, check_errors=False) -> (L, info)",
            cholesky_ex, kFactory | kFloatOnCpu,
            "cholesky, with an info that is not zero unless a matrix is positive-definite.");
  table.add(
      "linalg_ldl_factor(input, *, hermitian=False) -> (LD, pivots)", ldl_factor, kFactory,
      "The LDL factorisation of a symmetric or Hermitian matrix, packed as ldl_solve takes it.");
  table.add(
      "linalg_ldl_factor_ex(input, *, hermitian=False, check_errors=False) -> (LD, pivots, info)",
      ldl_factor_ex, kFactory, "ldl_factor, with an info that is not zero for a singular matrix.");
}

}  // namespace linalg

linalg::PLU lu_unpack(const Tensor& LU, const Tensor& pivots, bool unpack_data,
                      bool unpack_pivots) {
  linalg::check_matrices("lu_unpack", LU);
  const auto nothing = [&LU] { return empty(0, LU.options()); };
  linalg::PLU result{nothing(), unpack_data ? linalg::lower_factor(LU) : nothing(),
                     unpack_data ? linalg::upper_factor(LU) : nothing()};
  if (unpack_pivots) {
    const HostCall call("lu_unpack", LU);
    result.P =
        call.leave(linalg::permutation(LU, linalg::enter_lu_pivots("lu_unpack", call, LU, pivots)));
  }
  return result;
}

}  // namespace rushlight
