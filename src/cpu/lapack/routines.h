// LAPACK's routines on stacks of matrices, as core/routines.h describes them.
#pragma once

#include "core/routines.h"

namespace rushlight::cpu::lapack {

using rushlight::lapack::Driver;
using rushlight::lapack::kNotFinite;
using rushlight::lapack::Triangle;

void check_size(int64_t rows, int64_t columns);
void check_svd_size(int64_t rows, int64_t columns, DType dtype, bool vectors);
void check_eigh_size(int64_t n, bool vectors);
Tensor factor_lu(const Tensor& a, const Tensor& pivots);
void solve_lu(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool adjoint);
void order_rows(const Tensor& order, const Tensor& pivots);
Tensor factor_cholesky(const Tensor& a, bool upper);
void solve_triangular(const Tensor& a, const Tensor& b, Triangle triangle);
Tensor factor_ldl(const Tensor& a, const Tensor& pivots, bool hermitian);
void solve_ldl(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian);
void factor_qr(const Tensor& a, const Tensor& tau);
void form_q(const Tensor& q, const Tensor& tau);
Tensor singular_values(const Tensor& a, const Tensor& u, const Tensor& s, const Tensor& vh);
Tensor hermitian_eigenvalues(const Tensor& a, const Tensor& values, bool upper, bool vectors);
Tensor eigenvalues(const Tensor& a, const Tensor& values, const Tensor& vectors);
Tensor least_squares(Driver driver, const Tensor& a, const Tensor& b, double rcond,
                     const Tensor& rank, const Tensor& s);

}  // namespace rushlight::cpu::lapack
