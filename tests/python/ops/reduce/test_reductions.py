"""Reductions against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as torch
from helpers import DTYPES, INEXACT, REALS, assert_close, assert_equal, name_of, sample, to_numpy
from layouts import dims_of, layouts

# Short and long rows and columns, on each side of the tile sizes.
SHAPES = [(1, 1), (3, 17), (65, 33), (2, 17_000), (17_000, 3), (130, 300)]
ORDERED = (torch.bool, *REALS)


def with_ties(*shape):
    return sample(shape, torch.int64, (-2, 2))


@given(layout=layouts(min_dims=1, min_side=0), keepdim=st.booleans(), data=st.data())
def test_any_dimensions_of_any_layout(layout, keepdim, data, device):
    tensor, array = layout.views(device, with_ties)
    unique = st.lists(dims_of(array), min_size=1, unique_by=lambda dim: dim % array.ndim)
    dims = data.draw(st.none() | unique.map(tuple))
    for name in ("sum", "all", "any"):
        expected = getattr(array, name)(dims, keepdims=keepdim)
        assert_equal(getattr(tensor, name)(dims, keepdim), expected)
    if array.size:
        assert_close(tensor.float().mean(dims, keepdim), array.mean(dims, keepdims=keepdim))


@given(layout=layouts(min_dims=1), keepdim=st.booleans(), data=st.data())
def test_extremes_of_any_layout_choose_the_first_tie(layout, keepdim, data, device):
    tensor, array = layout.views(device, with_ties)
    dim = data.draw(dims_of(array))
    for name in ("max", "min"):
        positions = getattr(array, "arg" + name)(dim, keepdims=keepdim)
        values, indices = getattr(tensor, name)(dim, keepdim)
        assert_equal(values, getattr(array, name)(dim, keepdims=keepdim))
        assert_equal(indices, positions, torch.int64)
        assert_equal(getattr(tensor, "arg" + name)(dim, keepdim), positions)
        assert_equal(getattr(tensor, "arg" + name)(), getattr(array, "arg" + name)())


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_sum_and_mean(dtype, device):
    for shape in SHAPES:
        array = sample(shape, dtype, (0, 1) if dtype in INEXACT else (-100, 100))
        if dtype in (torch.float64, torch.complex128):
            array = np.round(array * 2**30) / 2**30  # so that NumPy's own sums are exact
        x = torch.tensor(array, dtype=dtype, device=device)
        for dim in (None, 0, 1):
            assert_close(
                x.sum(dim),
                array.sum(dim),
                dtype if dtype in INEXACT else torch.int64,
                scale=dtype.is_complex,
            )
            if dtype in INEXACT:
                assert_close(x.mean(dim), array.mean(dim), dtype, scale=dtype.is_complex)


@pytest.mark.parametrize("dtype", ORDERED, ids=name_of)
def test_extremes(dtype, device):
    for shape in SHAPES:
        array = sample(shape, dtype, (-100, 100))
        x = torch.tensor(array, dtype=dtype, device=device)
        assert_equal(x.max(), array.max(), dtype)
        assert_equal(x.min(), array.min(), dtype)
        assert_equal(x.argmax(), array.argmax())
        for dim in (0, 1):
            assert_equal(x.max(dim).values, array.max(dim), dtype)
            assert_equal(x.min(dim).indices, array.argmin(dim))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_all_and_any_notice_a_single_element(dtype, device):
    result = torch.uint8 if dtype is torch.uint8 else torch.bool
    for position in (0, 63, 40_000):
        lone = np.arange(40_001) == position
        assert_equal(torch.tensor(lone, dtype=dtype, device=device).any(), True, result)
        assert_equal(torch.tensor(~lone, dtype=dtype, device=device).all(), False, result)
    assert torch.ones(40_001, dtype=dtype, device=device).all()
    assert not torch.zeros(40_001, dtype=dtype, device=device).any()


@pytest.mark.parametrize("position", [0, 5, 16, 66, 39_999])
def test_the_first_nan_is_both_extremes(position, device):
    x = torch.arange(40_001.0, device=device)
    x[[position, -1]] = np.nan
    assert np.isnan([x.max().item(), x.min().item(), x.sum().item()]).all()
    assert x.argmax().item() == x.argmin().item() == position
    assert_equal(torch.stack([x, x], 1).max(0).indices, [position] * 2)


def test_infinities(device):
    x = torch.full((3, 40), -np.inf, device=device)
    assert x.max().item() == x.sum().item() == -np.inf
    assert_equal(x.argmax(1), [0, 0, 0])
    assert_equal((-x).argmin(0), [0] * 40)


def test_empty_and_zero_dim_inputs(device):
    empty, one = torch.zeros(0, 3, device=device), torch.tensor(2.0, device=device)
    assert_equal(empty.sum(0), [0, 0, 0])
    assert_equal(empty.mean(), np.nan)
    assert empty.max(1).values.shape == (0,)
    assert_equal(one.sum(0), 2)
    assert [part.item() for part in one.max(-1)] == [2, 0]


def test_keywords(device):
    x = torch.tensor([[200, 100]], dtype=torch.uint8, device=device)
    assert_equal(x.sum(axis=1, keepdims=True), [[300]], torch.int64)
    assert_equal(x.sum(dtype=torch.uint8), 44, torch.uint8)
    assert_equal(x.mean(dtype=torch.float64), 150, torch.float64)
    out = (x[0, :0].clone(), torch.empty(0, dtype=torch.int64, device=device))
    assert torch.min(x, 1, out=out).indices is out[1]
    assert [part.tolist() for part in out] == [[100], [1]]
    assert_equal(torch.max(x, x.T), [[200, 200], [200, 100]])


def test_long_sums_stay_accurate(device):
    tenth = torch.full((1, 1), 0.1, device=device)
    exact = tenth.item() * 2**20
    assert_close(tenth.repeat(2**20, 1).sum(), exact)
    assert_close(tenth.repeat(2**20, 2).sum(0), [exact] * 2)
    assert_close(tenth.expand(2**20, 1).sum(), exact)
    assert_equal(torch.ones(70_000, dtype=torch.float16, device=device).mean(), 1)
    assert_close(torch.full((4,), 3e38, device=device).mean(), 3e38)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
def test_same_bits_on_any_thread_count(dtype, set_threads):
    x = torch.tensor(sample(240_000, dtype), dtype=dtype)

    def results(count):
        set_threads(count)
        found = [x.sum(), x.mean(), x[::-3].sum(), x.view(40, 60, 100).sum((0, 2))]
        found += [x.view(rows, -1).sum(dim) for rows in (2, 400, 80_000) for dim in (0, 1)]
        return [to_numpy(tensor).tobytes() for tensor in found]

    assert results(1) == results(2) == results(5)


def test_more_than_64_dimensions_can_be_held_but_not_reduced():
    x = torch.ones([1] * 70 + [2])
    assert (x + x).squeeze().tolist() == [2, 2]
    for reduction in (x.sum, x.amax, lambda: x.argmax(70)):
        with pytest.raises(RuntimeError, match="up to 64 dims"):
            reduction()


def test_a_sum_survives_partial_sums_that_overflow_float32():
    x = torch.tensor([3e38] * 200 + [-3e38] * 199)
    assert x.sum().item() == x[0].item()


def test_an_extreme_is_found_at_every_place_of_every_length():
    for length in range(1, 70):
        for value in (1.0, float("nan")):
            x = torch.zeros(length, length).fill_diagonal_(value)
            assert x.argmax(1).tolist() == (-x).argmin(1).tolist() == list(range(length))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32], ids=name_of)
@pytest.mark.parametrize("rows", [1, 3, 4, 70])
def test_extremes_of_columns(dtype, rows):
    array = sample((rows, 203), dtype, (-1000, 1000))
    if dtype.is_floating_point:
        array[-1, 5] = array[0, -1] = np.nan
    x = torch.tensor(array, dtype=dtype)
    assert_equal(x.amax(0), array.max(0), dtype)
    assert_equal(x.amin(0), array.min(0), dtype)
