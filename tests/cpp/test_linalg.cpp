// Linear algebra and Fourier transforms, as C++ spells them.
#include "harness.h"

using namespace rushlight;

TEST(solving_and_factoring) {
  const Tensor a = tensor({{4.0, 2.0}, {2.0, 5.0}});
  CHECK_VALUES(linalg::solve(a, tensor({8.0, 12.0})), {1, 2});
  CHECK_VALUES(linalg::cholesky(a), {{2, 0}, {1, 2}});
  CHECK_VALUES(linalg::matrix_norm(a, 1), 7);
  const auto [Q, R] = linalg::qr(a);
  CHECK(allclose(matmul(Q, R), a));
  CHECK_THROWS(linalg::LinAlgError, "singular", linalg::inv(ones({2, 2})));
}

TEST(the_gradient_of_a_determinant_is_the_cofactors) {
  const Tensor a = tensor({{4.0, 2.0}, {2.0, 5.0}}, {.requires_grad = true});
  det(a).backward();
  CHECK_VALUES(a.grad(), {{5, -2}, {-2, 4}});
}

// The copies alone would take terabytes.
TEST(a_workspace_beyond_lapack_is_refused_before_anything_is_allocated) {
  const Tensor matrices = zeros({}).expand({4096, 40000, 40000});
  CHECK_THROWS(Error, "too large", linalg::svd(matrices));
  CHECK_THROWS(Error, "too large", linalg::eigh(matrices));
}

TEST(fourier_transforms) {
  const Tensor x = tensor({1.0, 2.0, 3.0, 2.0});
  CHECK_VALUES(real(fft::rfft(x)), {8, -2, 0});
  CHECK(allclose(fft::irfft(fft::rfft(x)), x));
  const Framing framing{.n_fft = 4, .window = hann_window(4)};
  CHECK(allclose(istft(stft(x, framing), framing), x));
}
