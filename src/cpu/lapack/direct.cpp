// The factorisations that take a fixed number of steps, and their solvers.
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/fail.h"
#include "cpu/lapack/stack.h"

namespace rushlight::cpu::lapack {
namespace {

// A 2x2 block of D shows as two equal negative pivots.
bool are_ldl_pivots(const int32_t* pivots, int64_t n) {
  for (int64_t k = 0; k < n; k += pivots[k] < 0 ? 2 : 1) {
    if (pivots[k] == 0 || std::abs(int64_t{pivots[k]}) > n) return false;
    if (pivots[k] < 0 && (k + 1 == n || pivots[k + 1] != pivots[k])) return false;
  }
  return true;
}

// geqrf and orgqr take their last 128 columns one at a time, however long those are.
constexpr int64_t kReflectorBlock = 32;
bool repays_blocks(int64_t rows, int64_t reflectors) { return rows >= 256 && reflectors >= 16; }

// The element of a matrix at a place on its diagonal.
std::byte* corner(std::byte* matrix, const Stack& shape, int64_t place) {
  return matrix + (place * (shape.rows + 1) * element_size(shape.dtype));
}

void factor_qr_in_blocks(const Stack& m, const Stack& tau) {
  const Routine geqrt(m.dtype, "geqrt");
  const int64_t size = element_size(m.dtype);
  const int64_t block = std::min(kReflectorBlock, tau.rows);
  collect_codes(m, 2 * m.operations(), [&](int64_t i, auto* info) {
    const Scratch triangles(block * tau.rows, m.dtype);
    const Scratch work(block * m.columns, m.dtype);
    geqrt(
        {m.rows, m.columns, block, m.at(i), m.lead(), triangles.data(), block, work.data(), info});
    for (int64_t k = 0; k < tau.rows; ++k)
      std::memcpy(tau.at(i) + (k * size), triangles.data() + (((k * block) + (k % block)) * size),
                  size);
  });
}

// Applies the blocks of reflectors to the identity, the last one first.
void form_q_in_blocks(const Stack& m, const Stack& tau) {
  const Routine larft(m.dtype, "larft");
  const Routine larfb(m.dtype, "larfb");
  const int64_t size = element_size(m.dtype);
  collect_codes(m, 2 * m.operations(), [&](int64_t i, int32_t* /*info*/) {
    const Scratch vectors(m.rows * kReflectorBlock, m.dtype);
    const Scratch triangle(kReflectorBlock * kReflectorBlock, m.dtype);
    const Scratch work(m.columns * kReflectorBlock, m.dtype);
    const auto column = [&](int64_t j) { return m.at(i) + (j * m.rows * size); };
    int64_t ready = m.columns;
    for (int64_t j = (tau.rows - 1) / kReflectorBlock * kReflectorBlock; j >= 0;
         j -= kReflectorBlock) {
      const int64_t count = std::min(kReflectorBlock, tau.rows - j);
      std::copy(column(j), column(j + count), vectors.data());
      std::fill(column(j), column(ready), std::byte{0});
      for (; ready > j; --ready) Scalar(1).store(corner(m.at(i), m, ready - 1), m.dtype);
      std::byte* v = vectors.data() + (j * size);
      larft({'F', 'C', m.rows - j, count, v, m.lead(), tau.at(i) + (j * size), triangle.data(),
             kReflectorBlock});
      larfb({'L', 'N', 'F', 'C', m.rows - j, m.columns - j, count, v, m.lead(), triangle.data(),
             kReflectorBlock, corner(m.at(i), m, j), m.lead(), work.data(), m.columns});
    }
  });
}

}  // namespace

Tensor factor_lu(const Tensor& a, const Tensor& pivots) {
  const Stack m(a);
  const Stack p(pivots, 1, m.batch());
  const Routine getrf(m.dtype, "getrf");
  return collect_codes(m, m.operations(), [&](int64_t i, auto* info) {
    getrf({m.rows, m.columns, m.at(i), m.lead(), p.at(i), info});
  });
}

void solve_lu(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool adjoint) {
  const Stack x(b);
  const Stack m(lu, 2, x.batch());
  const Stack p(pivots, 1, x.batch());
  const Routine getrs(x.dtype, "getrs");
  const double operations =
      2.0 * static_cast<double>(m.rows * m.rows) * static_cast<double>(x.columns);
  collect_codes(x, operations, [&](int64_t i, auto* info) {
    getrs({adjoint ? 'C' : 'N', x.rows, x.columns, m.at(i), m.lead(), p.at(i), x.at(i), x.lead(),
           info});
  });
}

void order_rows(const Tensor& order, const Tensor& pivots) {
  const Stack orders(order, 1, order.shape().first(order.dim() - 1));
  const Stack p(pivots, 1, orders.batch());
  for (int64_t i = 0; orders.rows > 0 && i < orders.count(); ++i) {
    auto* rows = orders.at<int64_t>(i);
    const auto* swaps = p.at<int32_t>(i);
    std::iota(rows, rows + orders.rows, 0);
    for (int64_t k = 0; k < p.rows; ++k) std::swap(rows[k], rows[swaps[k] - 1]);
  }
}

Tensor factor_cholesky(const Tensor& a, bool upper) {
  const Stack m(a);
  const Routine potrf(m.dtype, "potrf");
  const int64_t diagonal_step = (m.rows + 1) * element_size(m.dtype);
  return collect_codes(m, m.operations() / 3, [&](int64_t i, int32_t* info) {
    std::byte* matrix = m.at(i);
    potrf({triangle_letter(upper), m.rows, matrix, m.lead(), info});
    keep_triangle(m, i, upper);
    // OpenBLAS lets NaN pass for a positive number, and an infinite pivot zero the column below it.
    for (int32_t k = 0; *info == 0 && k < m.rows; ++k) {
      const double pivot = Scalar::load(matrix + (k * diagonal_step), m.dtype).real();
      if (std::isnan(pivot)) *info = k + 1;
      if (std::isinf(pivot) && k + 1 < m.rows) *info = k + 2;
    }
  });
}

void solve_triangular(const Tensor& a, const Tensor& b, Triangle triangle) {
  const Stack x(b);
  const Stack m(a, 2, x.batch());
  const Routine trsm(x.dtype, "trsm");
  std::complex<double> one;
  Scalar(1).store(&one, x.dtype);
  const double operations = static_cast<double>(x.rows * x.columns) * static_cast<double>(m.rows);
  collect_codes(x, operations, [&](int64_t i, int32_t* /*info*/) {
    trsm({triangle.left ? 'L' : 'R', triangle_letter(triangle.upper), triangle.operation,
          triangle.unit ? 'U' : 'N', x.rows, x.columns, &one, m.at(i), m.lead(), x.at(i),
          x.lead()});
  });
}

Tensor factor_ldl(const Tensor& a, const Tensor& pivots, bool hermitian) {
  const Stack m(a);
  const Stack p(pivots, 1, m.batch());
  const Routine sytrf(m.dtype, "sytrf", hermitian ? "hetrf" : "sytrf");
  return collect_codes(m, m.operations() / 3, [&](int64_t i, int32_t* info) {
    keep_triangle(m, i, false);
    if (!std::isfinite(largest_part(m, i))) {
      std::iota(p.at<int32_t>(i), p.at<int32_t>(i) + m.rows, 1);
      *info = kNotFinite;
      return;
    }
    with_workspace(m.dtype, [&](void* work, int64_t size) {
      sytrf({'L', m.rows, m.at(i), m.lead(), p.at(i), work, size, info});
    });
  });
}

void solve_ldl(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian) {
  const Stack x(b);
  const Stack m(ld, 2, x.batch());
  const Stack p(pivots, 1, x.batch());
  const Routine sytrs(x.dtype, "sytrs", hermitian ? "hetrs" : "sytrs");
  const double operations =
      2.0 * static_cast<double>(m.rows * m.rows) * static_cast<double>(x.columns);
  collect_codes(x, operations, [&](int64_t i, auto* info) {
    if (!are_ldl_pivots(p.at<int32_t>(i), p.rows))
      fail("linalg.ldl_solve: the pivots are not valid; pass those that ldl_factor returned");
    sytrs({'L', x.rows, x.columns, m.at(i), m.lead(), p.at(i), x.at(i), x.lead(), info});
  });
}

void factor_qr(const Tensor& a, const Tensor& tau) {
  const Stack m(a);
  const Stack t(tau, 1, m.batch());
  if (repays_blocks(m.rows, t.rows)) return factor_qr_in_blocks(m, t);
  const Routine geqrf(m.dtype, "geqrf");
  collect_codes(m, 2 * m.operations(), [&](int64_t i, auto* info) {
    with_workspace(m.dtype, [&](void* work, int64_t size) {
      geqrf({m.rows, m.columns, m.at(i), m.lead(), t.at(i), work, size, info});
    });
  });
}

void form_q(const Tensor& q, const Tensor& tau) {
  const Stack m(q);
  const Stack t(tau, 1, m.batch());
  if (repays_blocks(m.rows, t.rows)) return form_q_in_blocks(m, t);
  const Routine orgqr(m.dtype, "orgqr", "ungqr");
  collect_codes(m, 2 * m.operations(), [&](int64_t i, auto* info) {
    with_workspace(m.dtype, [&](void* work, int64_t size) {
      orgqr({m.rows, m.columns, t.rows, m.at(i), m.lead(), t.at(i), work, size, info});
    });
  });
}

}  // namespace rushlight::cpu::lapack
