"""Operators that few programs use, and edge values of others. PyTorch 2.14.1 agrees with each."""

import math
from math import inf, nan

import numpy as np
import pytest
from scipy import spatial, special

import rushlight as torch
from helpers import assert_equal, sample


def gradients(function, *values):
    inputs = [torch.tensor(x, requires_grad=True) for x in values]
    return torch.stack(torch.autograd.grad(function(*inputs).sum(), inputs))


def test_cholesky_refuses_infinite_pivots():
    with pytest.raises(torch.linalg.LinAlgError):
        torch.linalg.cholesky(torch.tensor([[inf, inf], [inf, 1.0]]))
    for upper in (False, True):
        assert torch.linalg.cholesky_ex(torch.full((3, 3), inf), upper=upper).info == 2
    assert torch.linalg.cholesky_ex(torch.full((1, 1), inf)).info == 0


def test_fmax_and_fmin_share_the_gradient_of_a_tie():
    assert_equal(gradients(torch.fmax, [1.0, 2.0], [1.0, 1.0]), [[0.5, 1], [0.5, 0]])
    assert_equal(gradients(torch.fmin, [1.0, 2.0], [1.0, 1.0]), [[0.5, 0], [0.5, 1]])


def test_the_gradient_of_logit_at_and_beyond_its_ends():
    values = [0.0, 1.0, 2.0, 0.5]
    assert_equal(gradients(torch.logit, values), [[inf, inf, nan, 4]])
    assert_equal(gradients(lambda x: x.logit(0.1), values), [[0, 0, 0, 4]])


@pytest.mark.parametrize("name", ["log2", "log10"])
def test_complex_logarithms_keep_the_angle_beside_infinity(name):
    z = torch.tensor([0j, complex(inf, 1)])
    for result in (getattr(z, name)(), getattr(z.clone(), f"{name}_")()):
        assert_equal(torch.view_as_real(result), [[-inf, 0], [inf, 0]])


def test_complex_logcumsumexp_keeps_nan():
    totals = torch.logcumsumexp(torch.tensor([complex(inf, 1), complex(0, nan), 1]), 0)
    assert_equal(torch.view_as_real(totals), [[inf, 1], [nan, nan], [nan, nan]])


def test_heaviside_names_its_values():
    v = torch.tensor([0.0, -1.0, 2.0])
    assert_equal(torch.heaviside(v, values=v + 5), [5, 0, 1])
    assert_equal(v.heaviside_(values=v + 5), [5, 0, 1])


@pytest.mark.parametrize("norm", [torch.norm, torch.linalg.vector_norm, torch.linalg.matrix_norm])
def test_every_norm_refuses_a_dtype_of_another_kind(norm):
    with pytest.raises(RuntimeError, match="not of that kind"):
        norm(torch.ones(2, 2, dtype=torch.complex64), dtype=torch.float64)


@pytest.mark.parametrize("a", [1e-3, 0.5, 1, 7, 29, 31, 800, 9e4, 2e5])
def test_incomplete_gamma(a):
    x = np.abs(np.concatenate([a + math.sqrt(a) * np.linspace(-4, 8, 25), [0, 1e-9, 1e300, inf]]))
    arguments = torch.tensor(a, dtype=torch.float64), torch.tensor(x)
    np.testing.assert_allclose(torch.igamma(*arguments), special.gammainc(a, x), 1e-10, 1e-300)
    np.testing.assert_allclose(torch.igammac(*arguments), special.gammaincc(a, x), 1e-10, 1e-300)


def test_incomplete_gamma_at_its_edges_and_backward():
    a, x = torch.tensor([[0, 0, -1, 1, inf, inf, nan], [0, 1, 1, -1, 1, inf, 1]])
    assert_equal(torch.special.gammainc(a, x), [nan, 1, nan, nan, 0, nan, nan])
    a = torch.tensor([[0.5], [3.0]], dtype=torch.float64)
    x = torch.tensor([0.4, 2.0, 5.0], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: (a.igamma(x), a.igammac(x)), [x])
    with pytest.raises(NotImplementedError, match="detach"):
        torch.igamma(x, a).sum().backward()


def test_pdist():
    points = sample((5, 3), torch.float64)
    x = torch.tensor(points, requires_grad=True)
    np.testing.assert_allclose(
        torch.pdist(x.detach(), 3), spatial.distance.pdist(points, "minkowski", p=3)
    )
    assert torch.autograd.gradcheck(torch.pdist, [x])
    assert torch.pdist(x[:1]).shape == torch.pdist(x[:0]).shape == (0,)


@pytest.mark.parametrize("columns", [None, 0, 1, 4])
def test_vander(columns):
    for increasing in (False, True):
        result = torch.vander(torch.tensor([1, 2, 3]), columns, increasing)
        assert_equal(result, np.vander([1, 2, 3], columns, increasing))


def test_histogramdd():
    points, weights = sample((200, 2), torch.float64), sample(200, torch.float64, (0, 1), seed=1)
    x = torch.tensor(points)
    counts, edges = np.histogramdd(points, [3, 4])
    assert_equal(torch.histogramdd(x, [3, 4]).hist, counts)
    assert_equal(torch.histogramdd(x, [torch.tensor(e) for e in edges]).hist, counts)
    density = torch.histogramdd(x, 2, [-1, 3, 0, 4], torch.tensor(weights), density=True).hist
    np.testing.assert_allclose(
        density, np.histogramdd(points, 2, [(-1, 3), (0, 4)], True, weights)[0]
    )


@pytest.mark.parametrize("shape", [(9, 5), (2, 5, 9)])
def test_lowrank_recovers_a_matrix_of_that_rank(shape):
    torch.manual_seed(0)
    a = torch.randn(*shape[:-1], 2).double() @ torch.randn(2, shape[-1]).double()
    centred = a - a.mean(-2, keepdim=True)
    for (U, S, V), expected in [(torch.svd_lowrank(a, 2), a), (torch.pca_lowrank(a), centred)]:
        np.testing.assert_allclose(U * S.unsqueeze(-2) @ V.mT, expected, atol=1e-10)
