"""Reading and writing by index tensors and masks, against NumPy."""

import numpy as np
import pytest

import rushlight as torch
from helpers import DTYPES, assert_close, assert_equal, counting, name_of, sample
from rushlight.nn import functional as F

UFUNCS = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}
INDEX = [[0, 2, 2], [3, 3, 3]]
MASK = [True, False, True, True]


def positions(shape, size):
    return np.random.default_rng(1).integers(0, size, shape)


def coordinates(index, dim):
    grid = list(np.indices(index.shape))
    grid[dim] = index
    return tuple(grid)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_gather_and_scatter_undo_a_permutation(dtype, dim, device):
    values = sample((3, 4, 5), dtype)
    order = sample((3, 4, 5), seed=1).argsort(dim)
    x = torch.tensor(values, dtype=dtype, device=device).mT.contiguous().mT
    index = torch.tensor(order, device=device)
    picked = x.gather(dim, index)
    assert_equal(picked, np.take_along_axis(values, order, dim), dtype)
    assert_equal(torch.zeros_like(x)[::-1].scatter_(dim, index, picked), values, dtype)


@pytest.mark.parametrize("reduce", UFUNCS)
@pytest.mark.parametrize("dim", [0, 1])
def test_repeated_indices_all_count(reduce, dim, device):
    expected, src = sample((4, 5)), sample((6, 6), seed=2)
    index = positions((4, 5), 3)
    x = torch.tensor(expected, dtype=torch.float32, device=device)
    arguments = torch.tensor(index, device=device), x.new_tensor(src)
    UFUNCS[reduce].at(expected, coordinates(index, dim), src[:4, :5])
    assert_close(x.scatter_reduce(dim, *arguments, reduce), expected, scale=20)


def test_the_targets_own_value_can_be_left_out(device):
    x, index = torch.tensor([9, -9, 9], device=device), torch.tensor([0, 0, 1], device=device)
    src = torch.tensor([-1, -2, 5], device=device)
    expected = {"sum": -3, "prod": 2, "mean": -2, "amax": -1, "amin": -2}
    for reduce, first in expected.items():
        assert_equal(x.scatter_reduce(0, index, src, reduce, include_self=False), [first, 5, 9])


@pytest.mark.parametrize("dim", [0, 1])
def test_a_large_scatter_has_the_same_bits_on_any_number_of_threads(dim, set_threads):
    src, index = sample((300, 700)).astype(np.float32), positions((300, 700), 7)
    added, written = np.zeros_like(src), np.zeros_like(src)
    np.add.at(added, coordinates(index, dim), src)
    written[coordinates(index, dim)] = src
    arguments = dim, torch.tensor(index), torch.tensor(src)
    for threads in (1, 3):
        set_threads(threads)
        assert_equal(torch.zeros(300, 700).scatter_add_(*arguments), added)
        assert_equal(torch.zeros(300, 700).scatter_(*arguments), written)


def test_whole_entries(device):
    values = counting(3, 4)
    x, index = torch.tensor(values, device=device), torch.tensor([3, 0, 3], device=device)
    assert_equal(x.index_select(1, index), values[:, [3, 0, 3]])
    assert_equal(x.index_fill(1, index - 4, 7), np.where([1, 0, 0, 1], 7, values))
    assert_equal(x.index_copy(1, index[:2], x[:, :2]), values[:, [1, 1, 2, 0]])
    added = values.copy()
    np.add.at(added, (slice(None), [3, 0, 3]), 2 * values[:, :3])
    assert_equal(x.index_add(1, index, x[:, :3], alpha=2), added)


def test_flat_positions_and_masks(device):
    values = counting(3, 4).T
    x, index = torch.tensor(values.T, device=device).T, torch.tensor([-1, 1], device=device)
    assert_equal(x.take(index), [11, 4])
    assert_equal(x.masked_select(x > 6), values[values > 6])
    assert_equal(x.masked_fill(x[0] > 6, -1), np.where(values[0] > 6, -1, values))
    assert_equal(
        x.masked_scatter(x > 9, index), np.select([values == 10, values == 11], [-1, 1], values)
    )
    assert_equal((x % 3).nonzero(), np.argwhere(values % 3))
    assert_equal(torch.stack(torch.unravel_index(x[0], (3, 4))), [[0, 1, 2], [0, 0, 0]])
    assert_equal(x.put_(index, index, accumulate=True).take(index), [10, 5])


def writes(x, index, src):
    return {
        "scatter_": lambda: x.scatter_(0, index, src),
        "scatter_add_": lambda: x.scatter_add_(0, index, src),
        "scatter_reduce_": lambda: x.scatter_reduce_(0, index, src, "mean", include_self=False),
        "index_add_": lambda: x.index_add_(0, index, src),
        "index_copy_": lambda: x.index_copy_(0, index, src),
        "index_put_": lambda: x.index_put_((index,), src),
        "put_": lambda: x.put_(index, src),
    }


@pytest.mark.parametrize("name", writes(None, None, None))
def test_a_bad_index_leaves_the_target_alone(name, device):
    x = torch.arange(3, device=device)
    for bad in (3, -4):
        with pytest.raises((IndexError, RuntimeError), match=f"index {bad} is out of bounds"):
            writes(x, x.new_tensor([0, bad]), x.new_tensor([5, 5]))[name]()
    assert (x.tolist(), x._version) == ([0, 1, 2], 0)


@pytest.mark.parametrize("name", writes(None, None, None))
def test_a_write_reads_its_operands_first(name, device):
    x, expected = (torch.tensor([1, 2, 0], device=device) for _ in range(2))
    writes(expected, x, x)[name]()
    assert writes(x, x, x)[name]() is x
    assert torch.equal(x, expected)


def test_gather_does_not_count_from_the_end(device):
    x = torch.arange(3, device=device)
    with pytest.raises(RuntimeError, match="index -1 is out of bounds"):
        x.gather(0, x - 1)
    assert_equal(x.take_along_dim(x - 1, 0), [2, 0, 1])


def reducer(reduce, include_self):
    return lambda x, y: x.scatter_reduce(
        1, torch.tensor(INDEX), y, reduce, include_self=include_self
    )


DIFFERENTIABLE = {
    "gather": lambda x, y: x.gather(1, torch.tensor(INDEX)) * y[:, :3],
    "scatter": lambda x, y: x.scatter(1, torch.tensor([[0, 2], [3, 1]]), y),
    "scatter_ into a view": lambda x, y: x.clone()[:, 1:].scatter_add_(
        0, torch.tensor([[1, 1]]), y
    ),
    "scatter itself": lambda x, y: (z := x * y).scatter_reduce_(1, torch.tensor(INDEX), z, "prod"),
    "index_add": lambda x, y: x.index_add(1, torch.tensor([1, 1, 0, 3]), y, alpha=2),
    "index_fill": lambda x, y: x.index_fill(1, torch.tensor([1, 1]), y[0, 0]),
    "masked_fill": lambda x, y: x.clone().masked_fill_(torch.tensor(MASK), y[0, 0]),
    "masked_scatter": lambda x, y: x.masked_scatter(torch.tensor(MASK), y),
    "put": lambda x, y: x.T.clone().put_(torch.tensor([0, 5, 5, -1]), y[0], True),
    **{
        f"{reduce} {include_self}": reducer(reduce, include_self)
        for reduce in (*UFUNCS, "mean")
        for include_self in (True, False)
    },
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients(name):
    dtype = torch.float64 if name.startswith("am") else torch.complex128
    inputs = [torch.tensor(sample((2, 4), dtype, seed=i), requires_grad=True) for i in range(2)]
    assert torch.autograd.gradcheck(DIFFERENTIABLE[name], inputs)
    assert torch.autograd.gradgradcheck(DIFFERENTIABLE[name], inputs)


def test_gradients_of_products_with_zeros():
    x = torch.tensor([[0.0, 2, 3, 4], [1, 2, 3, 4]], dtype=torch.float64, requires_grad=True)
    y = torch.tensor([[5.0, 0, 2], [0, 0, 3]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(reducer("prod", True), (x, y))
    assert torch.autograd.gradgradcheck(reducer("prod", True), (x, y))


def test_a_value_that_is_left_out_takes_no_share_of_a_tie():
    x, y = torch.ones(1, requires_grad=True), torch.ones(2, requires_grad=True)
    x.scatter_reduce(0, torch.tensor([0, 0]), y, "amax", include_self=False).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([0], [0.5, 0.5])


def slope(x, spread):
    source = x[:1].clone().requires_grad_()
    return torch.autograd.grad(spread(source).sum(), source)[0]


GROUP_SUMS = {
    "scatter_add": lambda x, i: (x[:1] * 0).scatter_add(0, i[:, None].expand_as(x), x),
    "index_add": lambda x, i: (x[:1] * 0).index_add(0, i, x),
    "a row of many": lambda x, i: x.new_zeros(20_000, 2).index_add_(0, i, x)[:1],
    "index_put": lambda x, i: (x[:1] * 0).index_put((i,), x, accumulate=True),
    "an element of many": lambda x, i: x.new_zeros(20_000).put_(i, x[:, 0], accumulate=True)[:1],
    "mean": lambda x, i: (x[:1] * 0).index_reduce(0, i, x * len(x), "mean", include_self=False),
    "gather": lambda x, i: slope(x, lambda s: s.gather(0, i[:, None].expand_as(x))),
    "subscript": lambda x, i: slope(x, lambda s: s[i]),
    "embedding": lambda x, i: slope(x, lambda s: F.embedding(i, s)),
    "embedding_bag": lambda x, i: slope(x, lambda s: F.embedding_bag(i[:, None], s, mode="max")),
    "repeat_interleave": lambda x, i: slope(x, lambda s: s.repeat_interleave(i[:1] + len(i), 0)),
    "pad": lambda x, i: slope(x, lambda s: F.pad(s.T, (len(i) - 1, 0), "replicate")),
    "interpolate": lambda x, i: slope(x, lambda s: F.interpolate(s.T[None], len(i))),
}


@pytest.mark.once
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name_of)
@pytest.mark.parametrize("name", GROUP_SUMS)
def test_half_types_add_up_a_large_group(device, dtype, name):
    x = torch.ones(3072, 2, dtype=dtype, device=device)
    total = GROUP_SUMS[name](x, torch.zeros(3072, dtype=torch.int64, device=device))
    assert total.dtype is dtype and set(total.flatten().tolist()) == {3072}


def test_deterministic_mode(device):
    index = torch.zeros(999, dtype=torch.int64, device=device)
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(2, device=device).isnan().all()
        assert torch.ones(1, dtype=torch.int8, device=device).resize_(2).tolist() == [1, 127]
        target = torch.zeros(3, device=device)
        target[1:][index] = torch.arange(999.0, device=device)
        assert target.tolist() == [0, 998, 0]
    finally:
        torch.use_deterministic_algorithms(False)
