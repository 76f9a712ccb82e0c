// LAPACK's routines on stacks of matrices.
//
// Matrices are on the CPU, column-major and dense, in float32, float64 or their complex forms.
// Vectors are contiguous, and pivots are int32 and count from 1. Operands that are only read may
// broadcast over the batch; those that are written must be the caller's own. Each routine that can
// fail returns an int32 per matrix: zero, LAPACK's positive code, or kNotFinite.
#pragma once

#include <rushlight/tensor.h>

namespace rushlight::cpu::lapack {

inline constexpr int32_t kNotFinite = -1;

/// Throws unless LAPACK can index a matrix of this size.
void check_size(int64_t rows, int64_t columns);
/// The same for the workspaces of `singular_values` and `hermitian_eigenvalues`, whose callers
/// check.
void check_svd_size(int64_t rows, int64_t columns, DType dtype, bool vectors);
void check_eigh_size(int64_t n, bool vectors);

Tensor factor_lu(const Tensor& a, const Tensor& pivots);
/// Overwrites `b` with A^-1 b, or with A^-H b.
void solve_lu(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool adjoint);
/// For each row of L U, the row of A that it is. `order` is int64.
void order_rows(const Tensor& order, const Tensor& pivots);

/// Also clears the other triangle.
Tensor factor_cholesky(const Tensor& a, bool upper);

struct Triangle {
  bool upper;
  bool left = true;
  bool unit = false;
  char operation = 'N';  ///< Or T or C, to solve with the transpose or the adjoint.
};
void solve_triangular(const Tensor& a, const Tensor& b, Triangle triangle);

Tensor factor_ldl(const Tensor& a, const Tensor& pivots, bool hermitian);
/// Throws for pivots that `factor_ldl` could not have given.
void solve_ldl(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian);

/// Leaves R in the upper triangle, and the reflectors below it.
void factor_qr(const Tensor& a, const Tensor& tau);
/// Overwrites the reflectors in the first columns of `q` with their product.
void form_q(const Tensor& q, const Tensor& tau);

// These iterate, so they are kept from numbers that are not finite. They destroy `a`.

/// `u` and `vh` may both be undefined. An infinite element makes every result NaN.
Tensor singular_values(const Tensor& a, const Tensor& u, const Tensor& s, const Tensor& vh);
/// The eigenvectors, if wanted, replace `a`. An infinite element makes every result NaN.
Tensor hermitian_eigenvalues(const Tensor& a, const Tensor& values, bool upper, bool vectors);
/// Both results are complex, and `vectors` may be undefined.
Tensor eigenvalues(const Tensor& a, const Tensor& values, const Tensor& vectors);

enum class Driver : uint8_t { Gels, Gelsy, Gelsd, Gelss };
/// `b` has max(m, n) rows, of which the first n become the solution. Only the drivers that find
/// them write the int32 `rank` and the singular values `s`.
Tensor least_squares(Driver driver, const Tensor& a, const Tensor& b, double rcond,
                     const Tensor& rank, const Tensor& s);

}  // namespace rushlight::cpu::lapack
