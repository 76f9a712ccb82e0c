// Linear algebra on matrices, or on stacks of them whose leading dimensions broadcast.
//
// Factorisations and solvers run on the CPU, and compute half types in float32. A function that
// ends in `_ex` does not throw for a matrix that it cannot handle: its `info` is then not zero.
#pragma once

#include <rushlight/error.h>
#include <rushlight/matmul.h>

#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {
namespace linalg {

/// A matrix is singular or not positive-definite, or an iteration did not converge.
struct LinAlgError : Error {
  using Error::Error;
};

struct Checked {
  Tensor result;
  Tensor info;
};

// Solving. Without `left`, the equation is X A = B.

/// X with A X = B, where B holds matrices or vectors.
Tensor solve(const Tensor& A, const Tensor& B, bool left = true);
Checked solve_ex(const Tensor& A, const Tensor& B, bool left = true, bool check_errors = false);
/// Reads only one triangle of A, and takes its diagonal for ones if `unitriangular`.
Tensor solve_triangular(const Tensor& A, const Tensor& B, bool upper, bool left = true,
                        bool unitriangular = false);
Tensor inv(const Tensor& A);
Checked inv_ex(const Tensor& A, bool check_errors = false);
/// The inverse of the matrix whose rows are the first `ind` dimensions.
Tensor tensorinv(const Tensor& A, int64_t ind = 2);
/// X with tensordot(A, X, X.dim()) = B, once `dims` have been moved to the end of A.
Tensor tensorsolve(const Tensor& A, const Tensor& B, DimList dims = {});

struct LeastSquares {
  Tensor solution;
  Tensor residuals;        ///< Empty for gelsy, and unless A is tall and of full rank.
  Tensor rank;             ///< Empty for gels.
  Tensor singular_values;  ///< Empty for gels and gelsy.
};
/// The X that minimises |A X - B|. `driver` is gels, gelsy (the default), gelsd or gelss.
LeastSquares lstsq(const Tensor& A, const Tensor& B, std::optional<double> rcond = {},
                   std::optional<std::string_view> driver = {});

// Singular values up to max(atol, rtol * the largest) count as zero. With neither, rtol is the
// dtype's epsilon times the longer side.
Tensor pinv(const Tensor& A, const std::optional<Operand>& atol = {},
            const std::optional<Operand>& rtol = {}, bool hermitian = false);
Tensor matrix_rank(const Tensor& A, const std::optional<Operand>& atol = {},
                   const std::optional<Operand>& rtol = {}, bool hermitian = false);

Tensor det(const Tensor& A);
struct SignedLog {
  Tensor sign;
  Tensor logabsdet;
};
SignedLog slogdet(const Tensor& A);

// Factorisations

/// The lower triangular L with A = L L^H, or its adjoint.
Tensor cholesky(const Tensor& A, bool upper = false);
Checked cholesky_ex(const Tensor& A, bool upper = false, bool check_errors = false);

/// Both factors in one matrix, and LAPACK's int32 pivots.
struct Packed {
  Tensor factors;
  Tensor pivots;
};
struct CheckedPacked {
  Tensor factors;
  Tensor pivots;
  Tensor info;
};
Packed lu_factor(const Tensor& A);
CheckedPacked lu_factor_ex(const Tensor& A, bool check_errors = false);
Tensor lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B, bool left = true,
                bool adjoint = false);
struct PLU {
  Tensor P;
  Tensor L;
  Tensor U;
};
PLU lu(const Tensor& A);

/// L D L^T of a symmetric matrix, or L D L^H of a Hermitian one. These have no derivatives.
Packed ldl_factor(const Tensor& A, bool hermitian = false);
CheckedPacked ldl_factor_ex(const Tensor& A, bool hermitian = false, bool check_errors = false);
Tensor ldl_solve(const Tensor& LD, const Tensor& pivots, const Tensor& B, bool hermitian = false);

struct QR {
  Tensor Q;
  Tensor R;
};
/// `mode` is reduced, complete, or r for an empty Q.
QR qr(const Tensor& A, std::string_view mode = "reduced");
/// The first columns of the product of the reflectors that `geqrf` gives.
Tensor householder_product(const Tensor& A, const Tensor& tau);

struct SVD {
  Tensor U;
  Tensor S;
  Tensor Vh;
};
SVD svd(const Tensor& A, bool full_matrices = true);
/// In descending order.
Tensor svdvals(const Tensor& A);

struct Eigenpairs {
  Tensor eigenvalues;
  Tensor eigenvectors;
};
/// The results are always complex.
Eigenpairs eig(const Tensor& A);
Tensor eigvals(const Tensor& A);
/// For the Hermitian matrix with the lower (L) or upper (U) triangle of A, in ascending order.
Eigenpairs eigh(const Tensor& A, std::string_view UPLO = "L");
Tensor eigvalsh(const Tensor& A, std::string_view UPLO = "L");

struct Polar {
  Tensor U;
  Tensor H;
};
/// A = U H, where U has orthonormal columns and H is positive-semidefinite.
Polar polar(const Tensor& A);

// Functions of matrices

Tensor matrix_exp(const Tensor& A);
Tensor matrix_power(const Tensor& A, int64_t n);
/// The square root of the positive-definite matrix with the lower triangle of A.
Tensor matrix_sqrth(const Tensor& A);

// Norms. The order of a matrix norm is "fro", "nuc", or plus or minus 1, 2 or infinity.

Tensor vector_norm(const Tensor& x, double ord = 2, DimList dim = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});
Tensor matrix_norm(const Tensor& A, double ord, IntList dim = {-2, -1}, bool keepdim = false,
                   std::optional<DType> dtype = {});
Tensor matrix_norm(const Tensor& A, std::string_view ord = "fro", IntList dim = {-2, -1},
                   bool keepdim = false, std::optional<DType> dtype = {});
/// A vector norm over one dimension, or a matrix norm over two. Without `ord`, the 2-norm of the
/// elements.
Tensor norm(const Tensor& A, std::optional<double> ord = {}, DimList dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
Tensor norm(const Tensor& A, std::string_view ord, DimList dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
/// The norm of A times that of its inverse.
Tensor cond(const Tensor& A, double p = 2);
Tensor cond(const Tensor& A, std::string_view p);

// Products

using rushlight::matmul;
/// A chain of matrix products, in the cheapest order. The first and the last may be vectors.
Tensor multi_dot(TensorList tensors);
/// The sum of conj(x) * y along `dim`.
Tensor vecdot(const Tensor& x, const Tensor& y, int64_t dim = -1);
Tensor cross(const Tensor& input, const Tensor& other, int64_t dim = -1);
Tensor diagonal(const Tensor& A, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);
/// The powers 0 to N - 1 of each element, along a new last dimension.
Tensor vander(const Tensor& x, std::optional<int64_t> N = {});

}  // namespace linalg

using linalg::det;
using linalg::matrix_exp;
using linalg::matrix_power;
using linalg::slogdet;
inline Tensor inverse(const Tensor& input) { return linalg::inv(input); }
/// NaN where the determinant of a real matrix is negative.
Tensor logdet(const Tensor& input);

/// A^-1 B and A^-1, from the Cholesky factor of A.
Tensor cholesky_solve(const Tensor& B, const Tensor& factor, bool upper = false);
Tensor cholesky_inverse(const Tensor& factor, bool upper = false);

/// The matrices that `lu_factor` packs. Those not asked for are empty.
linalg::PLU lu_unpack(const Tensor& LU, const Tensor& pivots, bool unpack_data = true,
                      bool unpack_pivots = true);

struct Reflectors {
  Tensor a;  ///< R, with a reflector below the diagonal of each column.
  Tensor tau;
};
/// The QR factorisation as LAPACK keeps it. It has no derivative.
Reflectors geqrf(const Tensor& input);
/// `other` times Q or its adjoint, with Q on the left or the right.
Tensor ormqr(const Tensor& a, const Tensor& tau, const Tensor& other, bool left = true,
             bool transpose = false);

struct USV {
  Tensor U;
  Tensor S;
  Tensor V;
};
/// The older form of `linalg::svd`. Without `compute_uv`, U and V are zero.
USV svd(const Tensor& input, bool some = true, bool compute_uv = true);

}  // namespace rushlight
#pragma GCC visibility pop
