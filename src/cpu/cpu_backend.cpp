#include "cpu/cpu_backend.h"

#include "core/host_memory.h"
#include "cpu/bessel.h"
#include "cpu/fourier.h"
#include "cpu/gamma.h"
#include "cpu/lapack/routines.h"

namespace rushlight {

Backend& cpu_backend() {
  static auto* const backend = new cpu::CpuBackend;  // never destroyed: tensors may outlive main
  return *backend;
}

Ref<Storage> cpu::CpuBackend::allocate(int64_t nbytes, DType /*dtype*/) {
  return allocate_host(*this, nbytes);
}

const Routines* cpu::CpuBackend::routines() const {
  static const Routines all{.linalg =
                                {
                                    .check_size = lapack::check_size,
                                    .check_svd_size = lapack::check_svd_size,
                                    .check_eigh_size = lapack::check_eigh_size,
                                    .factor_lu = lapack::factor_lu,
                                    .solve_lu = lapack::solve_lu,
                                    .order_rows = lapack::order_rows,
                                    .factor_cholesky = lapack::factor_cholesky,
                                    .solve_triangular = lapack::solve_triangular,
                                    .factor_ldl = lapack::factor_ldl,
                                    .solve_ldl = lapack::solve_ldl,
                                    .factor_qr = lapack::factor_qr,
                                    .form_q = lapack::form_q,
                                    .singular_values = lapack::singular_values,
                                    .hermitian_eigenvalues = lapack::hermitian_eigenvalues,
                                    .eigenvalues = lapack::eigenvalues,
                                    .least_squares = lapack::least_squares,
                                },
                            .fourier_transform = fourier_transform,
                            .gamma = gamma_routines(),
                            .bessel = bessel};
  return &all;
}

}  // namespace rushlight
