"""Ops that take another way once their inputs are large, or lie with the channels last."""

import operator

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


@each_float
@pytest.mark.parametrize("signals", [1, 2, 3, 7, 12, 37])
@pytest.mark.parametrize("length", [1, 2, 30, 199])
def test_fourier_transforms_of_any_number_of_signals(signals, length, dtype):
    x, values = given((2, signals, length), dtype)
    waves, numbers = torch.complex(x, x.flip(0)), values + 1j * values[::-1]
    tolerance = {"atol": 200 * torch.finfo(dtype).eps * max(length, signals) ** 0.5}
    for dim in (1, 2):
        n = x.size(dim)
        for name, ours, theirs in (
            *((name, x, values) for name in ("fft", "rfft", "ihfft")),
            *((name, waves, numbers) for name in ("fft", "ifft", "irfft", "hfft")),
        ):
            actual = getattr(torch.fft, name)(ours, n, dim)
            np.testing.assert_allclose(actual, getattr(np.fft, name)(theirs, n, dim), **tolerance)
    assert torch.fft.fft(waves)[1, -1].equal(torch.fft.fft(waves[1, -1]))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=name_of)
@pytest.mark.parametrize("shape", [(300, 16), (2, 300, 70), (256, 270)])
def test_large_factorisations(shape, dtype):
    x, values = given(shape, dtype)
    for mode in ("reduced", "complete"):
        for ours, theirs in zip(torch.linalg.qr(x, mode), np.linalg.qr(values, mode), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-10)
    for size in (1, 1e-300):
        u, s, vh = torch.linalg.svd(x * size, full_matrices=False)
        np.testing.assert_allclose(s / size, np.linalg.svd(values, compute_uv=False))
        np.testing.assert_allclose(u * (s / size)[..., None, :] @ vh, values, atol=1e-10)


def test_sums_of_columns_survive_an_overflow_on_the_way():
    x, values = given((43, 37))
    x[:4, 20] = torch.tensor([3e38, 3e38, -3e38, -3e38])
    x[4:, 20] = values[:, 20] = 0
    assert_close(x.sum(0), values.sum(0))


@each_float
def test_a_long_dot_product(dtype):
    (x, a), (y, b) = given((50_001,), dtype), given((50_001,), dtype, seed=1)
    np.testing.assert_allclose(x @ y, a @ b, rtol=100 * torch.finfo(dtype).eps)
    dots = torch.linalg.vecdot(x.expand(9, -1), y.expand(9, -1))
    np.testing.assert_allclose(dots, np.full(9, a @ b), rtol=100 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_one_number_for_each_row(op):
    x, column = given((200, 75))[0], given((200, 1), seed=1)[0]
    for a, b in ((x, column), (column, x), (column, x[0]), (x[:, :30], column[0])):
        assert_equal(op(a, b), op(a.numpy(), b.numpy()))


@pytest.mark.parametrize("turned", [False, True])
def test_many_rows_by_index(turned):
    x, y = (given((300, 300), seed=seed)[0] for seed in (0, 1))
    x, y = (x.T, y.T) if turned else (x, y)
    rows = np.random.default_rng(0).integers(0, 300, 300)
    assert_equal(x.index_select(0, torch.tensor(rows)), x.numpy()[rows])
    for index in (rows, rows - 300):
        written, added = x.numpy().copy(), x.numpy().copy()
        written[index] = y.numpy()
        np.add.at(added, index, y.numpy())
        assert_equal(x.index_put((torch.tensor(index),), y), written)
        assert_equal(x.index_put((torch.tensor(index),), y, True), added)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: F.batch_norm(x + 100, None, None, w[:, 0, 0, 0], w[:, 0, 0, 1], True),
        lambda x, w: F.conv2d(x, w, w[:, 0, 0, 0], padding=(1, 2), groups=20),
        lambda x, w: F.conv2d(x, w, stride=(2, 3), padding=7, dilation=2, groups=20),
        lambda x, w: F.conv2d(x[..., :2, :2] * 1, w, padding=2, groups=20),
    ],
)
def test_gradients_with_the_channels_last(function):
    found = []
    for dtype, layout in (
        (torch.float32, torch.channels_last),
        (torch.float64, torch.contiguous_format),
    ):
        x = given((2, 20, 41, 43))[0].to(dtype, memory_format=layout).requires_grad_()
        w = given((20, 1, 3, 5), seed=1)[0].to(dtype).requires_grad_()
        result = function(x, w)
        grad = given(result.shape, seed=2)[0].to(dtype, memory_format=layout)
        found.append([result.detach(), *torch.autograd.grad(result, (x, w), grad)])
    for actual, expected in zip(*found, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-5 * expected.abs().max().item())
