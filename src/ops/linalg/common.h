// What the files of linear algebra share.
//
// An op checks its operands, passes them through a HostCall, and hands column-major copies to
// LAPACK. Its derivative therefore sees only tensors in single or double precision.
#pragma once

#include <rushlight/linalg.h>
#include <rushlight/matrices.h>
#include <rushlight/shapes.h>

#include "ops/support/dims.h"
#include "ops/support/host_call.h"
#include "ops/table.h"

namespace rushlight::linalg {

inline const lapack::Routines& lapack_for(const Tensor& A) { return routines_for(A).linalg; }

void check_matrices(const char* op, const Tensor& A);
void check_square(const char* op, const Tensor& A);

inline IntList batch_of(const Tensor& matrices) {
  return matrices.shape().first(matrices.dim() - 2);
}
/// Throws if the two do not broadcast.
Dims common_batch(const char* op, const Tensor& A, const Tensor& B);
inline int64_t shorter_side(const Tensor& A) { return std::min(A.size(-2), A.size(-1)); }
/// Whether B, as the right side of A X = B, holds vectors and not matrices.
bool holds_vectors(const Tensor& A, const Tensor& B);

// These are for LAPACK: column-major, without history, and on the device of `like`.

Tensor new_matrices(const Tensor& like, IntList batch, int64_t rows, int64_t columns, DType dtype);
Tensor new_vectors(const Tensor& like, IntList batch, int64_t length, DType dtype);
Tensor column_major_copy(const Tensor& A, IntList batch);
inline Tensor column_major_copy(const Tensor& A) { return column_major_copy(A, batch_of(A)); }
bool is_column_major(const Tensor& A);
/// For reading only, since it copies only if it must.
inline Tensor column_major(const Tensor& A) {
  return is_column_major(A) ? A.detach() : column_major_copy(A);
}

/// The first matrix for which LAPACK gave a code other than zero.
struct Failure {
  int32_t code;
  std::string matrix;  ///< Words for it, as in "the matrix at batch element 3".
};
/// Calls `refuse`, which throws, if there is one.
void refuse_failure(const Tensor& info, const std::function<void(const Failure&)>& refuse);
/// Throws if an iteration failed, or was not tried.
void check_converged(const char* op, const Tensor& info);
void check_invertible(const char* op, const Tensor& info);

/// LU factors, without history.
CheckedPacked factor_lu(const Tensor& A);
/// Checks pivots from a user, and returns a contiguous copy.
Tensor enter_pivots(const char* op, const HostCall& call, const Tensor& factors,
                    const Tensor& pivots);
/// The same for an LU factorisation, whose pivots must be rows.
Tensor enter_lu_pivots(const char* op, const HostCall& call, const Tensor& LU,
                       const Tensor& pivots);

// Pieces of formulas

inline Tensor diagonal_of(const Tensor& A) { return rushlight::diagonal(A, 0, -2, -1); }
inline Tensor identity_like(const Tensor& A) { return eye(A.size(-2), A.size(-1), A.options()); }
/// Vectors that scale the columns, or the rows, of matrices; and numbers that scale whole matrices.
inline Tensor per_column(const Tensor& vectors) { return unsqueeze(vectors, -2); }
inline Tensor per_row(const Tensor& vectors) { return unsqueeze(vectors, -1); }
inline Tensor per_matrix(const Tensor& numbers) { return per_row(per_row(numbers)); }
inline Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& c) {
  return matmul(matmul(a, b), c);
}
inline Tensor plus_adjoint(const Tensor& A) { return A + A.mH(); }
inline Tensor minus_adjoint(const Tensor& A) { return A - A.mH(); }
/// The Hermitian matrix with the lower triangle of A.
Tensor mirror_lower(const Tensor& A);
/// The gradient of one output of a node, or zeros if none reached it.
Tensor grad_or_zeros(const Backward& pass, size_t output);

/// What a node is made of. A saved tensor may be one of the outputs.
struct Recording {
  TensorList inputs;
  TensorList outputs;
  TensorList saved{};

  /// Empty if the op need not be recorded.
  [[nodiscard]] Edges edges() const;
  void finish(const Ref<Node>& node) const;
};

template <class Derivative>
void record(const char* name, const Recording& recording, Derivative derivative) {
  if (Edges edges = recording.edges(); !edges.empty())
    recording.finish(make_node(name, std::move(edges), std::move(derivative)));
}

/// Makes a backward pass through the op throw.
void record_without_derivative(const char* op, const Recording& recording);

}  // namespace rushlight::linalg
