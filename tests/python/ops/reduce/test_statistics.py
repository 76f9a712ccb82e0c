"""Moments, norms, scans and softmax, against NumPy and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.spatial import distance

import rushlight as torch
from helpers import assert_close, assert_equal, name_of, sample
from layouts import dims_of, layouts

# Ours, and NumPy's or SciPy's, of an array and a dimension.
ALONG = {
    "prod": (torch.prod, np.prod),
    "amax": (torch.amax, np.max),
    "var": (lambda x, dim: x.var(dim, correction=0), np.var),
    "std": (lambda x, dim: x.std(dim, False), np.std),
    "nansum": (torch.nansum, np.nansum),
    "nanmean": (torch.nanmean, np.nanmean),
    "logsumexp": (torch.logsumexp, special.logsumexp),
    "softmax": (torch.softmax, special.softmax),
    "log_softmax": (torch.log_softmax, special.log_softmax),
    "cumsum": (torch.cumsum, np.cumsum),
    "cumprod": (torch.cumprod, np.cumprod),
    "cummax": (lambda x, dim: x.cummax(dim).values, np.maximum.accumulate),
    "logcumsumexp": (torch.logcumsumexp, np.logaddexp.accumulate),
    "diff": (lambda x, dim: x.diff(2, dim), lambda a, dim: np.diff(a, 2, dim)),
    **{
        f"norm {p}": (
            lambda x, dim, p=p: x.norm(p, dim),
            lambda a, dim, p=p: np.linalg.norm(a, p, dim),
        )
        for p in (1, 2, 3.5, -2, np.inf)
    },
}


@pytest.mark.parametrize("name", ALONG)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
def test_along_each_dimension(name, dtype, device):
    ours, theirs = ALONG[name]
    array = sample((5, 3, 70), dtype, (0.5, 1.5)) * np.sign(sample((5, 3, 70), seed=1))
    x = torch.tensor(array, dtype=dtype, device=device)
    for dim in range(3):
        expected = theirs(array, dim)
        assert_close(ours(x, dim), expected, dtype, scale=4 * abs(expected).max())


@pytest.mark.parametrize("name", ALONG)
def test_derivatives(name):
    x = torch.tensor(sample((3, 5), torch.float64), requires_grad=True)
    for dim in (0, -1):
        assert torch.autograd.gradcheck(lambda x, dim=dim: ALONG[name][0](x, dim), [x])
        assert torch.autograd.gradgradcheck(lambda x, dim=dim: ALONG[name][0](x, dim), [x])


@pytest.mark.parametrize("op", [torch.prod, torch.cumprod])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=name_of)
def test_products_are_differentiated_through_zeros(op, dtype):
    x = torch.tensor([[4, 0, 7, 2, 3], [0, 5, 0, 1, 2], [1, 2, 3, 4, 0]]).to(dtype)
    x = (x * (1 + 1j) if dtype.is_complex else x).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: op(x, 1), [x])
    assert torch.autograd.gradgradcheck(lambda x: op(x, 1), [x])


@given(layout=layouts(min_dims=1), data=st.data())
def test_scans_in_any_layout(layout, data, device):
    x, array = layout.views(device)
    dim = data.draw(dims_of(array))
    assert_equal(x.cumsum(dim), array.cumsum(dim))
    assert_equal((x % 5).cummin(dim).values, np.minimum.accumulate(array % 5, dim))


def test_a_long_running_sum_stays_accurate(device):
    totals = torch.full((1_000_000,), 0.1, device=device).cumsum(0)
    assert_close(totals[::9999], np.float64(np.float32(0.1)) * np.arange(1, 1_000_001)[::9999])


def test_running_extremes_take_the_last_of_equals_and_keep_nan(device):
    values, indices = torch.tensor([1, 3, 3, 2, np.nan, 9], device=device).cummax(0)
    assert_equal(values, [1, 3, 3, 3, np.nan, np.nan])
    assert_equal(indices, [0, 1, 2, 2, 4, 4])


@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 1e30), (torch.float64, 1e300)])
def test_norms_hold_over_the_whole_range(dtype, size, device):
    for scale in (size, 1 / size):
        x = torch.tensor([3, 4], dtype=dtype, device=device) * scale
        assert x.norm().item() / scale == pytest.approx(5, rel=1e-6)
        assert x.norm(3).item() / scale == pytest.approx(91 ** (1 / 3), rel=1e-6)


def test_variance_is_exact_far_from_zero(device):
    x = torch.tensor([2.0**24, 2.0**24 + 2], device=device)  # whose mean a float cannot hold
    assert (x.var().item(), x.var(unbiased=False).item()) == (2, 1)
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert x[:1].var().isnan()


def test_the_gradient_of_a_zero_norm_or_spread_is_zero():
    x = torch.zeros(3, requires_grad=True)
    (x.norm() + x.std() + x.norm(3)).backward()
    assert_equal(x.grad, [0, 0, 0])


@pytest.mark.parametrize("length", [1, 7, 8, 33, 5000])
def test_softmax_of_extreme_rows(length):
    rows = torch.zeros(4, length)
    rows[0, -1], rows[1, 0], rows[2], rows[3, -1] = 1000, -np.inf, -np.inf, np.nan
    with np.errstate(all="ignore"):
        assert_close(rows.softmax(1), special.softmax(rows.double().numpy(), 1))
    assert_equal(rows.logsumexp(1)[[0, 2, 3]], [1000, -np.inf, np.nan])


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("rows", [4, 30])
def test_cdist(p, rows):
    a, b = sample((rows, 3), torch.float64), sample((5, 3), torch.float64, seed=1)
    actual = torch.cdist(torch.tensor(a), torch.tensor(b), p)
    np.testing.assert_allclose(actual, distance.cdist(a, b, "minkowski", p=p), 1e-12)


def test_covariance_and_integrals():
    a, counts = sample((3, 6), torch.float64), np.arange(6)
    x = torch.tensor(a)
    np.testing.assert_allclose(x.cov(fweights=torch.tensor(counts)), np.cov(a, fweights=counts))
    np.testing.assert_allclose(x.cov(aweights=x[0].abs()), np.cov(a, aweights=abs(a[0])))
    np.testing.assert_allclose(x.corrcoef(), np.corrcoef(a))
    heights, points = torch.tensor([1, 3, 2]), torch.tensor([0, 1, 5])
    assert_equal(torch.cumulative_trapezoid(heights, points), [2, 12])
    assert torch.trapezoid(heights, dx=2).item() == 9


@pytest.mark.parametrize("length", [1, 7, 8, 33, 100])
def test_running_sums_of_many_rows_are_those_of_each_alone(length):
    x = torch.tensor(sample((37, length)), dtype=torch.float32)
    x[:, 0] = -0.0
    alone = torch.stack([row.cumsum(0) for row in x])
    assert torch.equal(x.cumsum(1).view(torch.int32), alone.view(torch.int32))
    assert torch.equal(x.cumsum_(1), alone)


def test_near_points_keep_their_distance(device):
    points = (sample((40, 16)) + 50).astype(np.float32)
    points[1] = points[0] + 2**-10
    found = torch.cdist(*[torch.tensor(points, device=device)] * 2)
    np.testing.assert_allclose(found.cpu(), distance.cdist(points, points), rtol=1e-4)


def test_a_variance_can_be_changed_in_place():
    x = torch.tensor([1.0, 3.0], requires_grad=True)
    (x.var().add_(1) + torch.var_mean(x)[0].add_(1)).backward()
    assert x.grad.tolist() == [-4, 4]


def test_a_complex_logcumsumexp_recovers_after_logs_of_zero():
    totals = torch.tensor([complex(-np.inf, 0), complex(-np.inf, 1), 2 + 1j]).logcumsumexp(0)
    assert (totals[1].real, totals[2]) == (-np.inf, 2 + 1j)


def test_gradient_takes_a_complex_spacing():
    assert torch.gradient(torch.tensor([0j, 2j]), spacing=[2j])[0].tolist() == [1, 1]
