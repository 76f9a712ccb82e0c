"""Linear algebra, against NumPy, the equations that define each result, and finite differences."""

import math

import numpy as np
import pytest

import rushlight as torch
from differences import assert_derivatives
from helpers import name_of, sample, to_numpy
from rushlight import linalg

pytestmark = pytest.mark.once

SQUARE, TALL, WIDE = (2, 3, 3), (2, 4, 3), (2, 3, 4)
FIELDS = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=name_of)
PRECISIONS = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.complex64, torch.complex128], ids=name_of
)


def matrices(shape, dtype=torch.float64, seed=0):
    return torch.tensor(sample(shape, dtype, (-1, 1), seed), dtype=dtype)


def positive(a):
    return a @ a.mH + torch.eye(a.shape[-2], dtype=a.dtype, device=a.device)


def assert_near(actual, expected):
    expected = to_numpy(expected) if isinstance(expected, torch.Tensor) else np.asarray(expected)
    tolerance = 1e-10 if actual.dtype in (torch.float64, torch.complex128) else 2e-4
    assert actual.shape == expected.shape
    np.testing.assert_allclose(to_numpy(actual), expected, rtol=tolerance, atol=tolerance)


@PRECISIONS
@pytest.mark.parametrize("name", ["inv", "det", "pinv", "cond", "matrix_rank", "eigvalsh", "norm"])
def test_agrees_with_numpy(name, dtype):
    a = matrices(SQUARE, dtype)
    assert_near(getattr(linalg, name)(a), getattr(np.linalg, name)(a.numpy()))


@pytest.mark.parametrize("order", ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf])
def test_matrix_norms(order):
    a = matrices(WIDE)
    expected = np.linalg.norm(a.numpy(), order, (2, 0), keepdims=True)
    assert_near(linalg.matrix_norm(a, order, (2, 0), True), expected)
    assert_near(linalg.cond(a[..., :3], order), np.linalg.cond(a.numpy()[..., :3], order))


@PRECISIONS
@pytest.mark.parametrize("shape", [SQUARE, TALL, WIDE, (0, 3, 3), (3, 0), (0, 3), (40, 30)])
def test_factors_multiply_back(shape, dtype):
    a = matrices(shape, dtype)
    p, lower, upper = linalg.lu(a)
    assert_near(p @ lower @ upper, a)
    for mode in ("reduced", "complete"):
        q, r = linalg.qr(a, mode)
        assert_near(q @ r.triu(), a)
        assert_near(q.mH @ q, torch.eye(q.shape[-1]).expand(*shape[:-2], -1, -1))
    packed, tau = torch.geqrf(a)
    assert_near(torch.ormqr(packed, tau, packed.triu()), a)
    u, s, vh = linalg.svd(a)
    k = min(shape[-2:])
    assert_near(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a)
    assert_near(linalg.svdvals(a), s)


@PRECISIONS
@pytest.mark.parametrize("shape", [SQUARE, (0, 2, 2), (0, 0), (1, 1), (30, 30)])
def test_square_factors_multiply_back(shape, dtype):
    a = matrices(shape, dtype)
    h = positive(a)
    values, vectors = linalg.eig(a)
    assert_near(vectors * values[..., None, :], a.to(values.dtype) @ vectors)
    values, vectors = linalg.eigh(h.triu(), "U")
    assert_near(vectors * values[..., None, :], h @ vectors)
    lower = linalg.cholesky(h.tril())
    assert_near(lower @ lower.mH, h)
    assert_near(linalg.cholesky(h, upper=True), lower.mH)
    assert_near(h @ torch.cholesky_solve(a, lower), a)
    assert_near(h @ linalg.ldl_solve(*linalg.ldl_factor(h, hermitian=True), a, hermitian=True), a)
    assert_near(linalg.matrix_power(linalg.matrix_sqrth(h), 2), h)
    assert_near(torch.matmul(*linalg.polar(a)), a)


@FIELDS
def test_solvers_broadcast_and_take_either_side(dtype):
    a, b = matrices((2, 1, 3, 3), dtype), matrices((4, 3, 3), dtype, 1)
    whole = b.expand(2, 4, 3, 3)
    assert_near(a @ linalg.solve(a, b), whole)
    assert_near(linalg.solve(a, b, left=False) @ a, whole)
    assert_near(linalg.solve(a, b[0, 0]), np.linalg.inv(a.numpy()) @ b[0, 0].numpy())
    assert_near(linalg.lu_solve(*linalg.lu_factor(a), b, left=False, adjoint=True) @ a.mH, whole)
    for layout in (a, a.mT, a[..., ::-1]):
        assert_near(layout.triu() @ linalg.solve_triangular(layout, b, upper=True), whole)


@PRECISIONS
@pytest.mark.parametrize("driver", ["gels", "gelsy", "gelsd", "gelss"])
@pytest.mark.parametrize(("m", "n", "sides"), [(60, 40, 2), (3, 5, 2), (4, 2, 0), (4, 0, 2)])
def test_least_squares(m, n, sides, driver, dtype):
    a, b = matrices((m, n), dtype), matrices((2, m, sides), dtype, 1)
    result = linalg.lstsq(a, b, driver=driver)
    assert_near(result.solution, linalg.pinv(a) @ b)
    assert driver == "gels" or result.rank.item() == min(m, n)


@pytest.mark.parametrize("angle", [0, 1e-9, 1, 100])
def test_the_exponential_of_a_generator_is_a_rotation(angle):
    generators = torch.tensor([[[0, -t], [t, 0]] for t in (angle, 2)], dtype=torch.float64)
    rotations = [[[math.cos(t), -math.sin(t)], [math.sin(t), math.cos(t)]] for t in (angle, 2)]
    assert_near(linalg.matrix_exp(generators), rotations)


def test_a_chain_of_products_may_start_and_end_with_vectors():
    chain = [matrices(shape) for shape in [(4,), (4, 9), (9, 2), (2, 5), (5,)]]
    assert_near(linalg.multi_dot(chain), np.linalg.multi_dot([x.numpy() for x in chain]))


def projectors(vectors):
    """Unlike the vectors, these do not depend on a choice of phase."""
    return vectors[..., None, :] * vectors[..., None, :, :].conj()


def svd_terms(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return (u[..., None] * vh[..., None, :, :]), s


def eigen_terms(decompose, a):
    values, vectors = decompose(a)
    return values, projectors(vectors)


PIVOTS = torch.tensor([[3, 2, 3], [2, 3, 3]], dtype=torch.int32)
DIFFERENTIABLE = {
    "solve": (linalg.solve, SQUARE, (3, 2)),
    "solve right": (lambda a, b: linalg.solve(a, b, left=False), SQUARE, (4, 3)),
    "triangular": (lambda a, b: linalg.solve_triangular(a, b, upper=True), SQUARE, WIDE),
    "lu_solve": (lambda a, b: linalg.lu_solve(a, PIVOTS, b, adjoint=True), SQUARE, WIDE),
    "cholesky_solve": (lambda a, b: torch.cholesky_solve(b, a.tril()), SQUARE, WIDE),
    "inv": (linalg.inv, SQUARE),
    "det": (linalg.det, SQUARE),
    "slogdet": (linalg.slogdet, SQUARE),
    "cholesky": (lambda a: linalg.cholesky(positive(a), upper=True), SQUARE),
    "eigh": (lambda a: eigen_terms(linalg.eigh, a + a.mH), SQUARE),
    "eig": (lambda a: eigen_terms(linalg.eig, a), SQUARE),
    "matrix_exp": (lambda a: linalg.matrix_exp(3 * a), SQUARE),
    "matrix_sqrth": (lambda a: linalg.matrix_sqrth(positive(a)), SQUARE),
    "polar": (linalg.polar, TALL),
    "householder_product": (linalg.householder_product, TALL, (2, 2)),
    "lstsq": (lambda a, b: linalg.lstsq(a, b, driver="gelsd")[:2], TALL, (4, 2)),
}
for shape in (SQUARE, TALL, WIDE):
    DIFFERENTIABLE[f"lu {shape}"] = (lambda a: linalg.lu(a)[1:], shape)
    DIFFERENTIABLE[f"qr {shape}"] = (linalg.qr, shape)
    DIFFERENTIABLE[f"svd {shape}"] = (svd_terms, shape)
    DIFFERENTIABLE[f"pinv {shape}"] = (linalg.pinv, shape)


@FIELDS
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives(name, dtype):
    op, *shapes = DIFFERENTIABLE[name]
    assert_derivatives(op, *(matrices(shape, dtype, seed) for seed, shape in enumerate(shapes)))


@FIELDS
def test_derivatives_where_the_usual_formulas_divide_by_zero(dtype):
    singular = matrices(SQUARE, dtype)
    singular[0, 1] = 0
    assert_derivatives(linalg.det, singular)
    singular[0, 2] = 0
    assert_derivatives(linalg.det, singular)
    assert_derivatives(linalg.det, torch.zeros(2, 2, dtype=dtype))
    identity = torch.eye(3, dtype=dtype)
    for op in (linalg.pinv, linalg.polar, lambda a: linalg.matrix_sqrth(positive(a))):
        assert_derivatives(op, identity)


def test_a_loss_that_depends_on_the_phase_of_a_vector_is_refused():
    a = matrices((3, 3), torch.complex128).requires_grad_()
    with pytest.raises(RuntimeError, match="ill-defined"):
        linalg.svd(a).U.real.sum().backward()


def test_singular_matrices():
    a = torch.stack([torch.eye(2), torch.ones(2, 2)])
    assert issubclass(linalg.LinAlgError, RuntimeError)
    for op in (linalg.inv, linalg.cholesky, linalg.lu_factor, lambda a: linalg.solve(a, a)):
        with pytest.raises(linalg.LinAlgError, match="batch element 1"):
            op(a)
    assert linalg.inv_ex(a).info.tolist() == linalg.cholesky_ex(a).info.tolist() == [0, 2]
    assert linalg.slogdet(a).logabsdet.tolist() == [0, -math.inf]
    assert linalg.matrix_rank(a).tolist() == [2, 1]


@pytest.mark.parametrize("size", [1, 3, 70])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_values_that_are_not_finite_give_an_error_or_spread(bad, size, capfd):
    a = positive(matrices((size, size)))
    a[-1, 0] = bad
    for op in (linalg.eigvals, lambda a: linalg.lstsq(a, a), linalg.ldl_factor):
        with pytest.raises(linalg.LinAlgError, match="non-finite"):
            op(a)
    for op in (linalg.svdvals, linalg.eigvalsh, linalg.pinv):
        if math.isnan(bad):
            with pytest.raises(linalg.LinAlgError, match="non-finite"):
                op(a)
        else:
            assert op(a).isnan().all()
    for op in (linalg.det, linalg.matrix_exp, lambda a: linalg.qr(a).R):
        assert not op(a).isfinite().all()
    if math.isnan(bad):
        assert linalg.cholesky_ex(a).info.item() == size
    assert capfd.readouterr() == ("", "")


def test_bad_arguments():
    a, pivots = torch.eye(2), torch.tensor([1, 3], dtype=torch.int32)
    for call, phrase in [
        (lambda: linalg.inv(a[0]), "at least 2 dimensions"),
        (lambda: linalg.det(a[:1]), "square"),
        (lambda: linalg.inv(a.long()), "floating point"),
        (lambda: linalg.solve(a, a.double()), "same dtype"),
        (lambda: linalg.solve(a, torch.ones(3, 2)), "incompatible shapes"),
        (lambda: linalg.lu_solve(a, pivots, a), "pivots"),
        (lambda: linalg.ldl_solve(a, -pivots, a), "pivots"),
        (lambda: linalg.lu(a, pivot=False), "without pivoting"),
        (lambda: linalg.svd(a, driver="gesvdj"), "driver"),
        (lambda: linalg.qr(torch.ones(1).expand(2**31, 1)), "too large"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            call()


def test_half_types_compute_in_float32():
    a = positive(matrices(SQUARE, torch.bfloat16))
    assert torch.equal(linalg.inv(a), linalg.inv(a.float()).bfloat16())
    assert linalg.eigvals(a.half()).dtype is torch.complex32


@pytest.mark.filterwarnings("ignore:.*no kernel")
def test_results_and_gradients_return_to_the_device(device):
    a = positive(matrices(SQUARE, torch.float32))
    moved = a.clone().to(device).requires_grad_()
    lower, info = linalg.cholesky_ex(moved)
    lower.sum().backward()
    assert lower.device == info.device == moved.grad.device == moved.device
    assert_near(lower, np.linalg.cholesky(a.numpy()))


def test_lapack_loads_on_first_use_and_survives_threads_and_fork(python):
    python(
        "-c",
        """if True:
        import os, threading, warnings, rushlight as torch
        assert "openblas" not in open("/proc/self/maps").read()
        torch.set_num_threads(2)
        large, many = torch.eye(256) * 2, torch.eye(8).expand(500, 8, 8) * 2
        def work():
            for a in (large, many) * 3:
                assert torch.equal(torch.linalg.inv(a), a / 4)
        work()
        other = threading.Thread(target=work)
        other.start()
        warnings.simplefilter("ignore")
        if os.fork() == 0:
            work()
            os._exit(0)
        other.join()
        assert os.wait()[1] == 0
        """,
    )


def test_no_out_tensor_is_written_if_a_later_one_is_refused():
    first, second = torch.zeros(3, 2), torch.zeros(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="automatic differentiation"):
        torch.geqrf(torch.ones(3, 2), out=(first, second))
    assert not first.any()


def test_a_low_rank_matrix_has_the_gradient_of_its_leading_vectors():
    a = torch.diag(torch.tensor([3.0, 0, 0])).requires_grad_()
    (u, s, vh), (values, vectors) = linalg.svd(a), linalg.eigh(a)
    for best in (s[0] * u[:, :1] @ vh[:1], values[2] * vectors[:, 2].outer(vectors[:, 2])):
        assert torch.autograd.grad(best.sum(), a)[0].tolist() == [[1, 1, 1], [1, 0, 0], [1, 0, 0]]
