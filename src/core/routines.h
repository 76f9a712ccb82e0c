// What only a library computes: linear algebra, Fourier transforms, and the incomplete gamma and
// Bessel functions.
#pragma once

#include <rushlight/tensor.h>

#include "core/backend.h"

namespace rushlight {
namespace lapack {

inline constexpr int32_t kNotFinite = -1;

struct Triangle {
  bool upper;
  bool left = true;
  bool unit = false;
  char operation = 'N';  ///< Or T or C, to solve with the transpose or the adjoint.
};

enum class Driver : uint8_t { Gels, Gelsy, Gelsd, Gelss };

// LAPACK's routines on stacks of matrices.
//
// Matrices are column-major and dense, in float32, float64 or their complex forms.
// Vectors are contiguous, and pivots are int32 and count from 1. Operands that are only read may
// broadcast over the batch; those that are written must be the caller's own. Each routine that can
// fail returns an int32 per matrix: zero, LAPACK's positive code, or kNotFinite.
struct Routines {
  /// Throws unless LAPACK can index a matrix of this size.
  void (*check_size)(int64_t rows, int64_t columns);
  /// The same for the workspaces of `singular_values` and `hermitian_eigenvalues`, whose callers
  /// check.
  void (*check_svd_size)(int64_t rows, int64_t columns, DType dtype, bool vectors);
  void (*check_eigh_size)(int64_t n, bool vectors);

  Tensor (*factor_lu)(const Tensor& a, const Tensor& pivots);
  /// Overwrites `b` with A^-1 b, or with A^-H b.
  void (*solve_lu)(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool adjoint);
  /// For each row of L U, the row of A that it is. `order` is int64.
  void (*order_rows)(const Tensor& order, const Tensor& pivots);

  /// Also clears the other triangle.
  Tensor (*factor_cholesky)(const Tensor& a, bool upper);

  void (*solve_triangular)(const Tensor& a, const Tensor& b, Triangle triangle);

  Tensor (*factor_ldl)(const Tensor& a, const Tensor& pivots, bool hermitian);
  /// Throws for pivots that `factor_ldl` could not have given.
  void (*solve_ldl)(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian);

  /// Leaves R in the upper triangle, and the reflectors below it.
  void (*factor_qr)(const Tensor& a, const Tensor& tau);
  /// Overwrites the reflectors in the first columns of `q` with their product.
  void (*form_q)(const Tensor& q, const Tensor& tau);

  // These iterate, so they are kept from numbers that are not finite. They destroy `a`.

  /// `u` and `vh` may both be undefined. An infinite element makes every result NaN.
  Tensor (*singular_values)(const Tensor& a, const Tensor& u, const Tensor& s, const Tensor& vh);
  /// The eigenvectors, if wanted, replace `a`. An infinite element makes every result NaN.
  Tensor (*hermitian_eigenvalues)(const Tensor& a, const Tensor& values, bool upper, bool vectors);
  /// Both results are complex, and `vectors` may be undefined.
  Tensor (*eigenvalues)(const Tensor& a, const Tensor& values, const Tensor& vectors);

  /// `b` has max(m, n) rows, of which the first n become the solution. Only the drivers that find
  /// them write the int32 `rank` and the singular values `s`.
  Tensor (*least_squares)(Driver driver, const Tensor& a, const Tensor& b, double rcond,
                          const Tensor& rank, const Tensor& s);
};

}  // namespace lapack

/// Each takes contiguous float64 tensors of one shape.
struct GammaRoutines {
  /// The regularised incomplete gamma function, or its complement.
  void (*tail)(const Tensor& out, const Tensor& a, const Tensor& x, bool upper);
  /// How a gamma draw x moves with its shape. `psi` is digamma(a + 1).
  void (*gamma_slope)(const Tensor& out, const Tensor& a, const Tensor& x, const Tensor& psi);
  /// The same for a beta draw, with `psi` as digamma(a + 1) - digamma(a + b).
  void (*beta_slope)(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& x,
                     const Tensor& psi);
};

/// Those of kind K are times exp(x).
enum class Bessel : uint8_t { J0, J1, Y0, Y1, ScaledK0, ScaledK1, AiryAi };

struct Routines {
  lapack::Routines linalg;
  /// Both tensors are in single or double precision. If one is real, the other holds the first
  /// n / 2 + 1 terms of its spectrum. `forward` puts a minus sign in the exponent.
  void (*fourier_transform)(const Tensor& out, const Tensor& input, int64_t dim, bool forward,
                            double scale);
  GammaRoutines gamma;
  /// For contiguous float64 tensors of one shape.
  void (*bessel)(Bessel function, const Tensor& out, const Tensor& x);
};

/// Those of the tensor's device, or else the CPU's.
inline const Routines& routines_for(const Tensor& tensor) {
  const Routines* own = backend_of(tensor).routines();
  return own != nullptr ? *own : *cpu_backend().routines();
}

}  // namespace rushlight
