"""Pooling's fused kernels, against a loop over the windows."""

import itertools
import math

import numpy as np
import pytest

import rushlight as torch
from differences import assert_derivatives
from helpers import sample, to_numpy
from rushlight.nn import functional as F


def sliding(size, kernel, stride, padding=0, dilation=1):
    """The places in each window, less any padding."""
    reach = dilation * (kernel - 1) + 1
    starts = range(-padding, size + padding - reach + 1, stride)
    return [[i for i in range(s, s + reach, dilation) if 0 <= i < size] for s in starts]


def adaptive(size, count):
    return [range(i * size // count, math.ceil((i + 1) * size / count)) for i in range(count)]


def pooled(x, axes, reduce):
    windows = [
        reduce(x.flatten(2)[..., np.ravel_multi_index(np.ix_(*places), x.shape[2:]).ravel()], -1)
        for places in itertools.product(*axes)
    ]
    return torch.stack(windows, -1).unflatten(-1, [len(axis) for axis in axes])


# An op, the shape of a plane, its windows along each axis, and what it takes from each.
CASES = {
    "max1d": (lambda x: F.max_pool1d(x, 3, 2, 1, 2), [37], [sliding(37, 3, 2, 1, 2)], torch.amax),
    "max2d": (
        lambda x: F.max_pool2d(x, 2),
        [9, 10],
        [sliding(9, 2, 2), sliding(10, 2, 2)],
        torch.amax,
    ),
    "max3d": (lambda x: F.max_pool3d(x, 2, 1), [3] * 3, [sliding(3, 2, 1)] * 3, torch.amax),
    "avg2d": (
        lambda x: F.avg_pool2d(x, (3, 2), (2, 1), 1, count_include_pad=False),
        [7, 6],
        [sliding(7, 3, 2, 1), sliding(6, 2, 1, 1)],
        torch.mean,
    ),
    "padded": (lambda x: 3 * F.avg_pool1d(x, 3, 1, 1), [20], [sliding(20, 3, 1, 1)], torch.sum),
    "sums": (
        lambda x: F.avg_pool3d(x, 2, divisor_override=1),
        [4] * 3,
        [sliding(4, 2, 2)] * 3,
        torch.sum,
    ),
    "adaptive_avg": (
        lambda x: F.adaptive_avg_pool2d(x, (3, 7)),
        [8, 5],
        [adaptive(8, 3), adaptive(5, 7)],
        torch.mean,
    ),
    "adaptive_max": (lambda x: F.adaptive_max_pool1d(x, 4), [11], [adaptive(11, 4)], torch.amax),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("channels_last", [False, True])
def test_values_and_gradients(device, name, channels_last):
    op, plane, axes, reduce = CASES[name]
    exact = torch.tensor(
        sample((5, 7, *plane)), requires_grad=True
    )  # whole vectors of planes, and 3
    x = exact.detach().to(device, torch.float32)
    x = (x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x).requires_grad_()
    expected, y = pooled(exact, axes, reduce), op(x)
    grad = torch.tensor(sample(tuple(y.shape), seed=1))
    expected.backward(grad)
    y.backward(grad.to(device, torch.float32))
    np.testing.assert_allclose(to_numpy(y), to_numpy(expected), atol=1e-5)
    np.testing.assert_allclose(to_numpy(x.grad), to_numpy(exact.grad), atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_second_derivatives(name):
    op, plane, *_ = CASES[name]
    assert_derivatives(op, torch.tensor(sample((2, 9, *plane))))


def test_indices_name_the_first_maximum_or_the_last_nan(device):
    row = [1, 1, math.nan, math.nan, -math.inf, -math.inf, math.nan, 5]
    x = torch.tensor([row] * 17, device=device)
    values, indices = F.max_pool1d(x, 2, return_indices=True)
    assert indices.tolist() == [[0, 3, 4, 6]] * 17
    np.testing.assert_array_equal(to_numpy(values), [[1, math.nan, -math.inf, math.nan]] * 17)


def test_a_window_of_only_padding_passes_no_gradient(device):
    x = torch.ones(17, 2, device=device, requires_grad=True)
    y = F.max_pool1d(x, 2, 1, 1, 3)
    y.sum().backward()
    assert y.tolist() == [[-math.inf]] * 17
    assert not x.grad.any()


def test_floats_agree_with_the_composition_that_integers_take():
    x = torch.tensor(sample((2, 9, 7, 8), torch.int64)).contiguous(
        memory_format=torch.channels_last
    )
    expected = F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
    values, indices = F.max_pool2d(x.half(), 3, 2, 1, ceil_mode=True, return_indices=True)
    assert values.is_contiguous(memory_format=torch.channels_last)
    assert (values.tolist(), indices.tolist()) == (expected[0].tolist(), expected[1].tolist())
    means = F.avg_pool2d(x.double() * 36, 3, 2, 1, ceil_mode=True)
    assert means.tolist() == F.avg_pool2d(x * 36, 3, 2, 1, ceil_mode=True).tolist()
