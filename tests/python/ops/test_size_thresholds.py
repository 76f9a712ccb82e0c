"""Ops that take another way once their inputs are large, or lie with the channels last."""

import numpy as np
import pytest
from scipy import spatial

import rushlight as torch
from helpers import assert_close, assert_equal, name_of, sample, to_numpy
from rushlight.nn import functional as F

each_float = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
each_layout = pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])


def given(shape, dtype=torch.float32, **options):
    array = sample(shape, dtype, **options)
    return torch.tensor(array, dtype=dtype), array


@pytest.mark.parametrize("domain", [(-300, 300), (2**62, 2**62 + 9), (-(2**63), 2**63 - 1)])
def test_many_integers_that_may_lie_close(domain):
    values = np.random.default_rng(0).integers(*domain, 3000)
    x, probes = torch.tensor(values), np.concatenate([values[:9] + 1, [-(2**63), 2**63 - 1, 0]])
    assert_equal(x.unique(), np.unique(values))
    assert_equal(torch.isin(torch.tensor(probes), x), np.isin(probes, values))


@each_float
@pytest.mark.parametrize("dim", [0, 1])
def test_running_extremes_take_the_last_tie_and_keep_nan(dtype, dim):
    values = sample((40, 700), torch.int64).astype(np.float64)
    values[20, 300] = np.nan
    x = torch.tensor(values, dtype=dtype)
    places = np.indices(values.shape)[dim]
    for (best, where), ufunc in ((x.cummax(dim), np.maximum), (x.cummin(dim), np.minimum)):
        expected = ufunc.accumulate(values, dim)
        is_best = (values == expected) | np.isnan(values)
        assert_equal(best, expected)
        assert_equal(where, np.maximum.accumulate(places * is_best, dim))


@each_float
def test_long_products_and_sums_without_nan(dtype):
    x, values = given((3, 333), dtype, domain=(0.9, 1.1))
    np.testing.assert_allclose(x.prod(1), values.prod(1), rtol=100 * torch.finfo(dtype).eps)
    x[:, ::7] = values[:, ::7] = np.nan
    for dim in (0, 1, None):
        assert_close(x.nansum(dim), np.nansum(values, dim))


@pytest.mark.parametrize("factors", [[1e200, 1e-200], [1e-200, 1e200, 1, 1], [1e-30, 1e10, 1e20]])
def test_a_product_whose_lanes_would_overflow_or_underflow(factors):
    assert torch.tensor(factors * 256, dtype=torch.float64).prod().item() == pytest.approx(1)


@each_float
def test_remainders_are_exact(dtype):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=5000) * 10 ** random.uniform(-n, n, 5000) for n in (12, 3))
    a[:6], b[:6] = [-0.0, 6, -6, np.inf, 1, 1], [2, 3, 3, 1, np.inf, 0]
    x, y = torch.tensor(a, dtype=dtype), torch.tensor(b, dtype=dtype)
    with np.errstate(invalid="ignore"):
        expected = np.fmod(x.numpy(), y.numpy())
        assert_equal(x % y, x.numpy() % y.numpy())
    assert_equal(x.fmod(y), expected)
    assert_equal(x.fmod(y).signbit()[:3], np.signbit(expected[:3]))


@pytest.mark.parametrize(
    ("p", "metric"), [(1, "cityblock"), (2, "euclidean"), (np.inf, "chebyshev")]
)
def test_distances_between_many_points(p, metric):
    (x, a), (y, b) = given((45, 7)), given((19, 7), seed=1)
    assert_close(F.pdist(x, p), spatial.distance.pdist(a, metric))
    assert_close(torch.cdist(x[:20], y, p), spatial.distance.cdist(a[:20], b, metric))
    x[0, 3] = np.nan
    assert torch.cdist(x[:2], y, p).isnan().all(1).tolist() == [True, False]


@each_layout
@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_by_copies(mode, layout):
    x, values = given((2, 3, 5, 6))
    name = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    expected = np.pad(values, ((0, 0), (0, 0), (0, 4), (2, 1)), name)
    assert_equal(F.pad(x.contiguous(memory_format=layout), (2, 1, 0, 4), mode), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.group_norm(x + 100, 4, x[0, :, 0, 0], x[1, :, 0, 0]),
        lambda x: F.interpolate(x, (53, 31), mode="bilinear"),
        lambda x: F.interpolate(x, (17, 60), mode="bicubic", antialias=True),
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        lambda x: F.pixel_shuffle(x, 2),
    ],
)
def test_images_stay_channels_last(function):
    x = given((2, 20, 41, 43))[0]
    result = function(x.contiguous(memory_format=torch.channels_last))
    assert result.is_contiguous(memory_format=torch.channels_last)
    np.testing.assert_allclose(result, to_numpy(function(x.double())), atol=1e-4)


def test_large_tensors_are_equal_only_if_every_element_is():
    x = torch.zeros(40_000)
    assert x.equal(x.clone())
    assert not any(x.equal(x.index_fill(0, torch.tensor(at), 1)) for at in (0, 39_999))
