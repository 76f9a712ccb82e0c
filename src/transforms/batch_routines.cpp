// LAPACK, Fourier transforms and special functions inside `vmap`. They already take stacks.
#include "transforms/batch.h"

namespace rushlight::batch {
namespace {

using Lapack = lapack::Routines;

// Runs a routine that writes each tensor it is given, and returns a code for each matrix.
template <auto kRoutine, class Codes, class... Arguments>
Codes factor(Arguments... arguments) {
  const auto as_tensor = []<class T>(const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return argument;
    } else {
      return Tensor();
    }
  };
  const std::array written{as_tensor(arguments)...};
  const Call call(written, {}, Writes::Some);
  const auto unfolded = [&call]<class T>(const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return call(argument);
    } else {
      return argument;
    }
  };
  const auto routine =
      routines_for(call(*std::ranges::find_if(written, &Tensor::defined))).linalg.*kRoutine;
  if constexpr (std::is_void_v<Codes>) {
    routine(unfolded(arguments)...);
  } else {
    return call.fold(routine(unfolded(arguments)...));
  }
}

// Runs a routine that overwrites `b`, given a factorization that broadcasts to it.
template <auto kRoutine>
void solve(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool option) {
  const Call call({b}, {factors, pivots}, Writes::Some);
  (routines_for(call(b)).linalg.*kRoutine)(call.aligned(factors, b.dim()),
                                           call.aligned(pivots, b.dim() - 1), call(b), option);
}

void solve_triangular(const Tensor& a, const Tensor& b, lapack::Triangle triangle) {
  const Call call({b}, {a}, Writes::Some);
  routines_for(call(b)).linalg.solve_triangular(call.aligned(a, b.dim()), call(b), triangle);
}

void order_rows(const Tensor& order, const Tensor& pivots) {
  const Call call({order}, {pivots});
  routines_for(call(order)).linalg.order_rows(call(order), call.aligned(pivots, order.dim()));
}

void form_q(const Tensor& q, const Tensor& tau) {
  const Call call({q}, {tau}, Writes::Some);
  routines_for(call(q)).linalg.form_q(call(q), call.aligned(tau, q.dim() - 1));
}

void fourier_transform(const Tensor& out, const Tensor& input, int64_t dim, bool forward,
                       double scale) {
  const Call call({out}, {input});
  routines_for(call(out)).fourier_transform(call(out), call(input), dim + call.depth(), forward,
                                            scale);
}

// Calls `compute(routines, out, inputs...)` on contiguous tensors.
template <class Compute, class... Tensors>
void each_element(const Compute& compute, const Tensor& out, const Tensors&... inputs) {
  const Call call({out}, {inputs...});
  call.fill(out, [&](const Tensor& all) {
    compute(routines_for(all), all, contiguous_as(call(inputs), inputs.dtype())...);
  });
}

void tail(const Tensor& out, const Tensor& a, const Tensor& x, bool upper) {
  each_element(
      [upper](const Routines& below, const auto&... all) { below.gamma.tail(all..., upper); }, out,
      a, x);
}

template <auto kRoutine, class... Tensors>
void slope(const Tensor& out, const Tensors&... inputs) {
  each_element([](const Routines& below, const auto&... all) { (below.gamma.*kRoutine)(all...); },
               out, inputs...);
}

void bessel(Bessel function, const Tensor& out, const Tensor& x) {
  each_element(
      [function](const Routines& below, const auto&... all) { below.bessel(function, all...); },
      out, x);
}

}  // namespace

const Routines& routines() {
  static const Lapack& host = cpu_backend().routines()->linalg;
  static const Routines all{
      .linalg =
          {
              .check_size = host.check_size,
              .check_svd_size = host.check_svd_size,
              .check_eigh_size = host.check_eigh_size,
              .factor_lu = factor<&Lapack::factor_lu>,
              .solve_lu = solve<&Lapack::solve_lu>,
              .order_rows = order_rows,
              .factor_cholesky = factor<&Lapack::factor_cholesky>,
              .solve_triangular = solve_triangular,
              .factor_ldl = factor<&Lapack::factor_ldl>,
              .solve_ldl = solve<&Lapack::solve_ldl>,
              .factor_qr = factor<&Lapack::factor_qr>,
              .form_q = form_q,
              .singular_values = factor<&Lapack::singular_values>,
              .hermitian_eigenvalues = factor<&Lapack::hermitian_eigenvalues>,
              .eigenvalues = factor<&Lapack::eigenvalues>,
              .least_squares = factor<&Lapack::least_squares>,
          },
      .fourier_transform = fourier_transform,
      .gamma = {tail, slope<&GammaRoutines::gamma_slope>, slope<&GammaRoutines::beta_slope>},
      .bessel = bessel};
  return all;
}

}  // namespace rushlight::batch
