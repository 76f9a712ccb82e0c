// Singular values, eigenvalues and least squares.
#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/lapack/stack.h"

namespace rushlight::cpu::lapack {
namespace {

// The real workspace, which only the complex routines take.
class RealScratch {
 public:
  RealScratch(int64_t count, DType dtype) {
    if (is_complex(dtype)) scratch_.emplace(count, real_dtype(dtype));
  }
  [[nodiscard]] std::optional<void*> data() const {
    return scratch_ ? std::optional<void*>(scratch_->data()) : std::nullopt;
  }

 private:
  std::optional<Scratch> scratch_;
};

// Says whether a matrix is finite. If not, it fills the results with NaN, or reports the NaN in it.
bool screen(const Stack& a, int64_t i, int32_t* info, std::initializer_list<const Stack*> results) {
  const double largest = largest_part(a, i);
  if (std::isfinite(largest)) return true;
  if (std::isnan(largest)) *info = kNotFinite;
  for (const Stack* result : results) {
    std::fill_n(result->at(i), result->rows * result->columns * element_size(result->dtype),
                std::byte{0xFF});
  }
  return false;
}

// For a real matrix, LAPACK gives the real and then the imaginary parts of the eigenvalues, and
// keeps a conjugate pair of eigenvectors as two real columns.
template <class T>
void unpack_eigenpairs(int64_t n, const T* parts, const T* columns, std::complex<T>* values,
                       std::complex<T>* vectors) {
  for (int64_t j = 0; j < n; ++j) {
    const T imag = parts[n + j];
    values[j] = {parts[j], imag};
    if (vectors == nullptr) continue;
    const T* first = columns + ((imag < 0 ? j - 1 : j) * n);
    const T sign = imag < 0 ? -1 : 1;
    for (int64_t k = 0; k < n; ++k)
      vectors[(j * n) + k] = {first[k], imag > 0 || imag < 0 ? sign * first[n + k] : 0};
  }
}

// The real workspaces of gesdd and heevd. LAPACK would overflow while it works out such sizes.

int64_t gesdd_reals(int64_t rows, int64_t columns, bool vectors) {
  const auto [k, longer] = std::minmax(rows, columns);
  return vectors ? k * std::max((5 * k) + 7, (2 * (longer + k)) + 1) : 7 * k;
}

int64_t heevd_reals(int64_t n, bool vectors) { return vectors ? 1 + (6 * n) + (2 * n * n) : n; }

}  // namespace

void check_svd_size(int64_t rows, int64_t columns, DType dtype, bool vectors) {
  check_size(rows, columns);
  const auto [k, longer] = std::minmax(rows, columns);
  checked_count(vectors && !is_complex(dtype) ? (k * ((4 * k) + 7)) + longer
                                              : gesdd_reals(rows, columns, vectors));
}

void check_eigh_size(int64_t n, bool vectors) {
  check_size(n, n);
  checked_count(heevd_reals(n, vectors));
}

Tensor singular_values(const Tensor& a, const Tensor& u, const Tensor& s, const Tensor& vh) {
  const Stack m(a);
  const Stack left(u, 2, m.batch());
  const Stack values(s, 1, m.batch());
  const Stack right(vh, 2, m.batch());
  const int64_t k = values.rows;
  const char shape = left.columns > k || right.rows > k ? 'A' : 'S';
  const char job = u.defined() ? shape : 'N';
  const int64_t real_size = gesdd_reals(m.rows, m.columns, u.defined());
  const Routine gesdd(m.dtype, "gesdd");
  return collect_codes(m, 10 * m.operations(), [&](int64_t i, int32_t* info) {
    if (!screen(m, i, info, {&left, &values, &right})) return;
    const RealScratch reals(real_size, m.dtype);
    const Scratch integers(8 * k, int32);
    with_workspace(m.dtype, [&](void* work, int64_t size) {
      gesdd({job, m.rows, m.columns, m.at(i), m.lead(), values.at(i), left.at(i), left.lead(),
             right.at(i), right.lead(), work, size, reals.data(), integers.data(), info});
    });
  });
}

Tensor hermitian_eigenvalues(const Tensor& a, const Tensor& values, bool upper, bool vectors) {
  const Stack m(a);
  const Stack w(values, 1, m.batch());
  const int64_t n = m.rows;
  int32_t real_size = checked_count(heevd_reals(n, vectors));
  const int64_t integer_size = 3 + (5 * n);
  const auto real_size_if_complex =
      is_complex(m.dtype) ? std::optional<void*>(&real_size) : std::nullopt;
  const Routine syevd(m.dtype, "syevd", "heevd");
  return collect_codes(m, 4 * m.operations(), [&](int64_t i, int32_t* info) {
    keep_triangle(m, i, upper);
    if (!screen(m, i, info, {&m, &w})) return;
    const RealScratch reals(real_size, m.dtype);
    const Scratch integers(integer_size, int32);
    with_workspace(m.dtype, [&](void* work, int64_t size) {
      syevd({vectors ? 'V' : 'N', triangle_letter(upper), n, m.at(i), m.lead(), w.at(i), work, size,
             reals.data(), real_size_if_complex, integers.data(), integer_size, info});
    });
  });
}

Tensor eigenvalues(const Tensor& a, const Tensor& values, const Tensor& vectors) {
  const Stack m(a);
  const Stack w(values, 1, m.batch());
  const Stack v(vectors, 2, m.batch());
  const int64_t n = m.rows;
  const char job = vectors.defined() ? 'V' : 'N';
  const Routine geev(m.dtype, "geev");
  return collect_codes(m, 25 * m.operations(), [&](int64_t i, int32_t* info) {
    if (!std::isfinite(largest_part(m, i))) {
      *info = kNotFinite;
      return;
    }
    const Scratch parts(2 * n, real_dtype(m.dtype));
    if (is_complex(m.dtype)) {
      return with_workspace(m.dtype, [&](void* work, int64_t size) {
        geev({'N', job, n, m.at(i), n, w.at(i), work, n, v.at(i), n, work, size, parts.data(),
              info});
      });
    }
    const Scratch columns(v.rows * v.columns, m.dtype);
    with_workspace(m.dtype, [&](void* work, int64_t size) {
      geev({'N', job, n, m.at(i), n, parts.data(), parts.data() + (n * element_size(m.dtype)), work,
            n, columns.data(), n, work, size, info});
    });
    if (*info != 0) return;
    visit_parts(m.dtype, [&]<class T> {
      unpack_eigenpairs(n, parts.data<T>(), columns.data<T>(), w.at<std::complex<T>>(i),
                        v.at<std::complex<T>>(i));
    });
  });
}

Tensor least_squares(Driver driver, const Tensor& a, const Tensor& b, double rcond,
                     const Tensor& rank, const Tensor& s) {
  const Stack m(a);
  const Stack x(b);
  const Stack ranks(rank, 0, m.batch());
  const Stack values(s, 1, m.batch());
  double threshold = 0;
  Scalar(rcond).store(&threshold, real_dtype(m.dtype));
  const Routine routine(m.dtype,
                        std::array{"gels", "gelsy", "gelsd", "gelss"}[static_cast<size_t>(driver)]);
  // Bounds on what any of the drivers needs. gelsd divides the problem until blocks have 25 rows.
  const int64_t levels = std::bit_width(static_cast<uint64_t>(values.rows));
  const int64_t integer_size = m.columns + (values.rows * (11 + (3 * levels)));
  const int64_t real_size =
      (values.rows * (60 + (8 * levels))) + ((m.columns + 77) * (x.columns + 9));
  return collect_codes(m, 4 * m.operations(), [&](int64_t i, int32_t* info) {
    if (driver != Driver::Gels &&
        !(std::isfinite(largest_part(m, i)) && std::isfinite(largest_part(x, i)))) {
      *info = kNotFinite;
      return;
    }
    const RealScratch reals(real_size, m.dtype);
    const Scratch integers(integer_size, int32);
    std::fill_n(integers.data<int32_t>(), m.columns, 0);  // lets gelsy move every column
    void* second = driver == Driver::Gelsy ? integers.data() : values.at(i);
    const auto last =
        driver == Driver::Gelsd ? std::optional<void*>(integers.data()) : std::nullopt;
    with_workspace(m.dtype, [&](void* work, int64_t size) {
      if (driver == Driver::Gels) {
        routine({'N', m.rows, m.columns, x.columns, m.at(i), m.lead(), x.at(i), x.lead(), work,
                 size, info});
      } else {
        routine({m.rows, m.columns, x.columns, m.at(i), m.lead(), x.at(i), x.lead(), second,
                 &threshold, ranks.at(i), work, size, reals.data(), last, info});
      }
    });
  });
}

}  // namespace rushlight::cpu::lapack
