"""Sorting, ranks, searching and counting, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as torch
from helpers import REALS, assert_close, assert_equal, name_of, sample
from layouts import dims_of, layouts


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
def test_sorts_are_stable_at_every_length(dtype, device):
    for length in (1, 2, 63, 64, 65, 1000):
        array = sample((3, length), dtype, (-100, 100))
        x = torch.tensor(array, dtype=dtype, device=device)
        assert_equal(x.sort().values, np.sort(array), dtype)
        assert_equal(x.argsort(), array.argsort(kind="stable"))
        descending = (-array.astype(float)).argsort(kind="stable")
        assert_equal(x.argsort(descending=True), descending)
        for k in (0, 1, min(20, length)):
            assert_equal(x.topk(k).indices, descending[:, :k])


@pytest.mark.parametrize("repeats", [1, 50])
def test_nan_is_last_and_zeros_are_equal(repeats, device):
    array = np.tile([np.nan, 0.0, -np.inf, -0.0, -np.nan, np.inf, -1], repeats).astype(np.float32)
    x = torch.tensor(array, device=device)
    assert_equal(x.argsort(), array.argsort(kind="stable"))
    assert x.topk(1).indices.item() == 0
    assert x.median().isnan()
    assert x.nanmedian().item() == 0


@given(layout=layouts(min_dims=1), data=st.data())
def test_ranks_in_any_layout(layout, data, device):
    x, array = layout.views(device, lambda *shape: sample(shape, torch.int64))
    dim = data.draw(dims_of(array))
    ordered = np.sort(array, dim)
    assert_equal(x.sort(dim).values, ordered)
    assert_equal(x.median(dim).values, ordered.take((array.shape[dim] - 1) // 2, dim))
    assert_equal(x.kthvalue(1, dim).values, array.min(dim))
    commonest = np.apply_along_axis(lambda row: np.bincount(row + 4).argmax() - 4, dim, array)
    assert_equal(x.mode(dim).values, commonest)


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles(method):
    array, q = sample((4, 9), torch.float64), np.array([0, 0.3, 0.5, 1])
    array[1, 2] = np.nan
    for name in ("quantile", "nanquantile"):
        for dim in (None, 0, 1):
            actual = getattr(torch, name)(
                torch.tensor(array), torch.tensor(q), dim, interpolation=method
            )
            assert_close(actual, getattr(np, name)(array, q, dim, method=method), scale=4)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x.sort(0).values,
        lambda x: x.topk(2).values,
        lambda x: x.median(),
        lambda x: x.median(1).values,
        lambda x: x.quantile(0.3, 1),
    ],
)
def test_derivatives(op):
    x = torch.tensor(sample((3, 5), torch.float64), requires_grad=True)
    assert torch.autograd.gradcheck(op, [x])
    assert torch.autograd.gradgradcheck(op, [x])


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(side, device):
    for length in (0, 1, 2, 7, 100):
        rows, values = (
            np.sort(sample((3, length), torch.int64)),
            sample((3, 20), torch.int64, (-6, 6)),
        )
        x, v = (torch.tensor(array, device=device) for array in (rows, values))
        expected = [
            np.searchsorted(row, each, side) for row, each in zip(rows, values, strict=True)
        ]
        assert_equal(torch.searchsorted(x, v, side=side), expected)
        assert_equal(
            torch.bucketize(v, x[0], right=side == "right"), rows[0].searchsorted(values, side)
        )
        assert_equal(torch.isin(v, x), np.isin(values, rows))


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_unique(dim, device):
    array = sample((12, 3), torch.int64, (0, 1))
    found = torch.tensor(array, device=device).unique(
        return_inverse=True, return_counts=True, dim=dim
    )
    expected = np.unique(array, return_inverse=True, return_counts=True, axis=dim)
    for ours, theirs in zip(found, expected, strict=True):
        assert_equal(ours.flatten(), theirs.ravel())


def test_unique_consecutive(device):
    x = torch.tensor([1, 1, 2, 1, 3, 3], device=device)
    values, counts = torch.unique_consecutive(x, return_counts=True)
    assert (values.tolist(), counts.tolist()) == ([1, 2, 1, 3], [2, 1, 1, 2])
    assert x[:0].unique().shape == (0,)


def test_counting_in_bins(device):
    integers, values = sample(200, torch.int64, (0, 9)), sample(200).astype(np.float32)
    i, x = (torch.tensor(array, device=device) for array in (integers, values))
    assert_equal(i.bincount(minlength=12), np.bincount(integers, minlength=12))
    assert_close(i.bincount(x), np.bincount(integers, values), scale=100)
    assert_equal(x.histc(5, -2, 3), np.histogram(values, 5, (-2, 3))[0])
    assert_equal(x.histogram(7).hist, np.histogram(values, 7)[0])
    with pytest.raises(RuntimeError, match="non-negative"):
        (i - 1).bincount()


def test_slices_are_ordered_by_their_remaining_dimensions_in_turn():
    array = sample((3, 3, 6), torch.int64, (0, 1))
    assert_equal(torch.tensor(array).unique(dim=2), np.unique(array, axis=2))


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("k", [1, 5, 9, 30])
def test_a_few_from_long_rows_agree_with_sorting(k, largest):
    array = sample((7, 1001))
    array[0], array[1], array[2] = np.sort(array[0]), 1, np.nan
    array[3, ::16], array[4, 3:], array[5, -1] = np.nan, np.nan, np.inf
    array[6, :-2] = -np.inf if largest else np.inf
    x = torch.tensor(array, dtype=torch.float32)
    order = x.argsort(descending=largest, stable=True)
    assert torch.equal(x.topk(k, largest=largest).indices, order[:, :k])
