// Matrices of any shape and rank: the pseudoinverse, the rank, and least squares.
#include <cfloat>

#include "ops/linalg/common.h"

namespace rushlight::linalg {
namespace {

using Tolerance = std::optional<Operand>;

constexpr int64_t kSmallMatrix = 256;  // in elements

double default_rtol(const Tensor& A) {
  const double epsilon = real_dtype(A.dtype()) == float64 ? DBL_EPSILON : FLT_EPSILON;
  return epsilon * static_cast<double>(std::max(A.size(-2), A.size(-1)));
}

// Which of the singular values or eigenvalues of A do not count as zero.
Tensor significant(const char* op, const HostCall& call, const Tensor& A, const Tensor& values,
                   const Tolerance& atol, const Tolerance& rtol) {
  const auto read = [&](const Operand& given) {
    if ((given.is_tensor() ? kind_of(given.tensor().dtype()) : given.scalar().kind()) ==
        Kind::Complex)
      fail(op, ": a tolerance of complex type is not supported; pass a real one");
    return per_row(given.is_tensor() ? call.fetch(given.tensor().detach()).to(float64)
                                     : full({}, given.scalar(), {float64, A.device()}));
  };
  const Tensor absolute = read(atol.value_or(0));
  const Tensor relative = rtol ? read(*rtol) : where(absolute > 0, 0, read(default_rtol(A)));
  const Tensor sizes = abs(values).to(float64);
  const Tensor largest = sizes.size(-1) > 0 ? amax(sizes, -1, true) : sizes;
  return sizes > maximum(absolute, relative * largest);
}

// The gradient of A, from that of its pseudoinverse P. Every product has the shorter side of A.
Tensor pinv_grad(const Tensor& A, const Tensor& P, const Tensor& grad) {
  if (A.size(-2) < A.size(-1)) return pinv_grad(A.mH(), P.mH(), grad.mH()).mH();
  const Tensor Ph = P.mH();
  const Tensor outside_range = matmul(grad.mH(), matmul(P, Ph));
  const Tensor core = matmul(P, grad.mH());
  return outside_range - matmul(A, matmul(P, outside_range)) +
         matmul(Ph, core - matmul(core, matmul(P, A)) - matmul(grad, Ph));
}

lapack::Driver parse_driver(std::string_view name) {
  if (name == "gels") return lapack::Driver::Gels;
  if (name == "gelsy") return lapack::Driver::Gelsy;
  if (name == "gelsd") return lapack::Driver::Gelsd;
  if (name != "gelss")
    fail("linalg.lstsq: driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', not '", name, "'");
  return lapack::Driver::Gelss;
}

// Drops the repeats that broadcasting A over `batch` has left in a result about A alone.
Tensor once_per_matrix(Tensor result, const Tensor& A, IntList batch) {
  const int64_t added = batch.rank() - batch_of(A).rank();
  const Dims shape = joined(batch_of(A), result.shape().after(batch.size()));
  if (batch.numel() == 0) return zeros(shape, result.options());
  for (int64_t d = 0; d < batch.rank(); ++d)
    result = narrow(result, d, 0, d < added ? 1 : A.size(d - added));
  return reshape(result, shape);
}

// Leaves the residuals to the caller.
LeastSquares run_driver(lapack::Driver driver, const Tensor& A, const Tensor& B, double rcond) {
  constexpr const char* op = "linalg.lstsq";
  const Dims batch = common_batch(op, A, B);
  const int64_t m = A.size(-2);
  const int64_t n = A.size(-1);
  const int64_t sides = B.size(-1);
  const auto corner = [sides](const Tensor& X, int64_t rows) {
    return narrow(narrow(X, -2, 0, rows), -1, 0, sides);
  };
  // Some drivers refuse to work without a right side.
  const Tensor both =
      new_matrices(A, batch, std::max(m, n), std::max<int64_t>(sides, 1), A.dtype()).zero_();
  corner(both, m).copy_(B.detach());
  const Tensor rank = zeros(batch, {int32, A.device()});
  const Tensor S = new_vectors(A, batch, std::min(m, n), real_dtype(A.dtype()));
  const Tensor info =
      lapack_for(A).least_squares(driver, column_major_copy(A, batch), both, rcond, rank, S);
  const auto refuse = [&](const Failure& failure) {
    fail<LinAlgError>(op, ": ", failure.matrix,
                      " does not have full rank; use a driver other than 'gels'");
  };
  if (driver == lapack::Driver::Gels) refuse_failure(info, refuse);
  check_converged(op, info);

  const Tensor X = corner(both, n).detach();
  record("LinalgLstsqBackward0", {{A, B}, {X}, {A, B}}, [](Backward& pass) {
    const Tensor P = pinv(pass.saved(0));
    if (pass.needs(0))
      pass.give(0, pinv_grad(pass.saved(0), P, matmul(pass.grad(), pass.saved(1).mH())));
    if (pass.needs(1)) pass.give(1, matmul(P.mH(), pass.grad()));
  });
  return {X,
          {},
          driver == lapack::Driver::Gels ? empty(0, {int64, A.device()})
                                         : once_per_matrix(rank, A, batch).to(int64),
          driver < lapack::Driver::Gelsd ? empty(0, S.options()) : once_per_matrix(S, A, batch)};
}

}  // namespace

Tensor pinv(const Tensor& A, const Tolerance& atol, const Tolerance& rtol, bool hermitian) {
  constexpr const char* op = "linalg.pinv";
  (hermitian ? check_square : check_matrices)(op, A);
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const auto inverted = [&](const Tensor& values) {
    const Tensor kept = significant(op, call, a, values, atol, rtol) | isnan(values);
    return per_column(where(kept, reciprocal(values), 0));
  };
  // Inverting magnifies the errors of small values, and on a small matrix more digits cost nothing.
  const bool is_small = a.size(-2) * a.size(-1) <= kSmallMatrix;
  const Tensor wide = a.detach().to(is_small ? promote_types(a.dtype(), float64) : a.dtype());
  Tensor P;
  if (hermitian) {
    const auto [values, V] = eigh(wide);
    P = matmul(V * inverted(values), V.mH());
  } else {
    const auto [U, S, Vh] = linalg::svd(wide, false);
    P = matmul(Vh.mH() * inverted(S), U.mH());
  }
  P = P.to(a.dtype());
  record("LinalgPinvBackward0", {{a}, {P}, {a, P}}, [](Backward& pass) {
    pass.give(0, pinv_grad(pass.saved(0), pass.saved(1), pass.grad()));
  });
  return call.leave(P);
}

Tensor matrix_rank(const Tensor& A, const Tolerance& atol, const Tolerance& rtol, bool hermitian) {
  constexpr const char* op = "linalg.matrix_rank";
  (hermitian ? check_square : check_matrices)(op, A);
  const HostCall call(op, A);
  const Tensor a = call.enter(A.detach());
  return call.leave(
      sum(significant(op, call, a, hermitian ? eigvalsh(a) : svdvals(a), atol, rtol), -1));
}

LeastSquares lstsq(const Tensor& A, const Tensor& B, std::optional<double> rcond,
                   std::optional<std::string_view> driver) {
  constexpr const char* op = "linalg.lstsq";
  check_matrices(op, A);
  const bool vectors = holds_vectors(A, B);
  const Tensor columns = vectors ? unsqueeze(B, -1) : B;
  if (columns.dim() < 2 || columns.size(-2) != A.size(-2))
    fail(op, ": incompatible shapes ", A.shape(), " and ", B.shape(),
         "; the second needs as many rows as the first");
  const lapack::Driver method = parse_driver(driver.value_or("gelsy"));
  const HostCall call(op, A);
  const Tensor a = call.enter(A);
  const Tensor b = call.enter(columns);
  auto [X, residuals, rank, S] = run_driver(method, a, b, rcond.value_or(default_rtol(a)));
  if (method != lapack::Driver::Gelsy && a.size(-2) > a.size(-1) && all(rank == a.size(-1))) {
    const Tensor errors = matmul(a, X) - b;
    residuals = sum(real(errors * conj(errors)), -2);
  } else {
    residuals = empty(0, S.options());
    record("LinalgLstsqBackward0", {{a, b}, {residuals}}, [](Backward& /*pass*/) {});
  }
  return {call.leave(vectors ? squeeze(X, -1) : X), call.leave(residuals), call.leave(rank),
          call.leave(S)};
}

void register_least_squares(OpTable& table) {
  const auto pinv_by_rcond = [](const Tensor& A, const Operand& rcond, bool hermitian) {
    return pinv(A, 0, rcond, hermitian);
  };
  table.add(
      "linalg_pinv(input, *, atol=None, rtol=None, hermitian=False)", pinv, kFactory | kLowerResult,
      "The pseudoinverse. Singular values up to max(atol, rtol * the largest) count as zero.");
  table.add("linalg_pinv(input, rcond, hermitian=False)", pinv_by_rcond, kFactory | kLowerResult,
            "");
  table.add(
      "pinverse(input, rcond=1e-15)",
      [](const Tensor& A, double rcond) { return pinv(A, 0, rcond); }, kBoth | kFloatOnCpu,
      "The older form of linalg.pinv.");
  table.add("linalg_matrix_rank(input, *, atol=None, rtol=None, hermitian=False)", matrix_rank,
            kFactory | kFloatOnCpu,
            "How many singular values are above max(atol, rtol * the largest).");
  table.add(
      "linalg_matrix_rank(input, tol, hermitian=False)",
      [](const Tensor& A, const Operand& tol, bool hermitian) {
        return matrix_rank(A, tol, 0, hermitian);
      },
      kFactory | kFloatOnCpu, "");
  table.add(
      "linalg_lstsq(input, b, rcond=None, *, driver=None) -> (solution, residuals, rank, "
      "singular_values)",
      lstsq, kFactory | kFloatOnCpu, "The X that minimises the norm of input @ X - b.");
}

}  // namespace rushlight::linalg
