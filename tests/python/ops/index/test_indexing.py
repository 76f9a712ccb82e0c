"""Subscripts against NumPy: reading, writing and gradients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as torch
from helpers import DTYPES, assert_equal, counting, name_of, sample, shares_memory
from layouts import layouts, subscripts


def on(device, subscript):
    return tuple(
        torch.tensor(item, device=device) if isinstance(item, np.ndarray) else item
        for item in subscript
    )


basic_and_advanced = pytest.mark.parametrize("advanced", [False, True], ids=["basic", "advanced"])


@basic_and_advanced
@given(layout=layouts(), data=st.data())
def test_read(advanced, layout, data, device):
    tensor, array = layout.views(device)
    subscript = data.draw(subscripts(array.shape, advanced))
    result = tensor[on(device, subscript)]
    assert_equal(result, array[subscript])
    copies = any(isinstance(item, np.ndarray) for item in subscript)
    assert shares_memory(result, tensor) != copies


@basic_and_advanced
@given(layout=layouts(), data=st.data())
def test_write(advanced, layout, data, device):
    array = counting(*layout.shape)
    tensor = torch.tensor(array, device=device)
    subscript = data.draw(subscripts(layout.of(array).shape, advanced))
    # A position that is named twice gets the same value both times, so the order cannot matter.
    for value in (np.array(-layout.of(array)[subscript]), np.array(77), 99):
        layout.of(array)[subscript] = value
        layout.of(tensor)[on(device, subscript)] = on(device, [value])[0]
        assert_equal(tensor, array)


@basic_and_advanced
@given(layout=layouts(), data=st.data())
def test_gradient_of_a_read_adds_up_at_each_position(advanced, layout, data, device):
    positions = layout.of(counting(*layout.shape))
    subscript = data.draw(subscripts(positions.shape, advanced))
    chosen = np.asarray(positions[subscript])
    weights = np.asarray(counting(*chosen.shape) + 1, np.float32)
    leaf = torch.zeros(layout.shape, device=device, requires_grad=True)
    layout.of(leaf)[on(device, subscript)].backward(torch.tensor(weights, device=device))
    expected = np.bincount(chosen.ravel(), weights.ravel(), leaf.numel())
    assert_equal(leaf.grad, expected.reshape(layout.shape))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_every_dtype(dtype, device):
    array = sample((5, 7), dtype)
    x = torch.tensor(array, dtype=dtype, device=device)
    assert_equal(x[[4, 0, 4]], array[[4, 0, 4]], dtype)
    assert_equal(x[[1, 2], [6, -1]], array[[1, 2], [6, -1]], dtype)
    x[:, [0, 3]] = x[:, [3, 0]]
    array[:, [0, 3]] = array[:, [3, 0]]
    assert_equal(x, array)


def test_large_gather_and_scatter(device, set_threads):
    set_threads(3)
    array = counting(20_000, 5)
    rows, mask = np.random.default_rng(0).permutation(20_000), array % 3 == 0
    x = torch.tensor(array, device=device)
    assert_equal(x[on(device, [rows])], array[rows])
    assert_equal(x[on(device, [mask])], array[mask])
    x[on(device, [rows])] = x.clone()
    assert_equal(x, array[np.argsort(rows)])


@pytest.mark.parametrize(
    "subscript",
    [
        np.s_[[]],
        np.s_[[1, 0], :, [[2], [3]]],
        np.s_[[True, False]],
        np.s_[np.array([1, 0], np.int32)],
        np.s_[np.int64(1), np.int8(-1) :],
        np.s_[:, range(2)],
        np.s_[:, (0, 2)],
        np.s_[1, [0, 2], 3],
        np.s_[True],
        np.s_[False],
        np.s_[()],
        np.s_[-(10**30) : 10**30],
    ],
    ids=str,
)
def test_python_and_numpy_values_as_indices(subscript, device):
    array = counting(2, 3, 4)
    assert_equal(torch.tensor(array, device=device)[subscript], array[subscript])


def test_integers_are_applied_before_index_lists(device):
    array = counting(2, 3, 4)
    assert_equal(torch.tensor(array, device=device)[1, :, [0, 2]], array[1][:, [0, 2]])


def test_a_zero_dim_tensor_indexes_like_an_integer(device):
    x = torch.arange(6, device=device).view(3, 2)
    assert_equal(x[torch.tensor(1)], [2, 3])
    assert_equal(x[torch.tensor(1) :, 0], [2, 4])


def test_assignment_casts_and_broadcasts(device):
    x = torch.zeros(4, 2, dtype=torch.int32, device=device)
    x[0] = 2.7
    x[1] = [3, 4]
    x[2] = np.array([5.5, 6.5])
    x[3] = torch.tensor([[[7, 8]]], device=device)
    assert_equal(x, [[2, 2], [3, 4], [5, 6], [7, 8]], torch.int32)
    x[[0, 1]] = torch.tensor([0.5, 1.5], device=device)
    assert_equal(x[:2], [[0, 1], [0, 1]])


def test_augmented_assignment_applies_once_per_position(device):
    x = torch.zeros(4, device=device)
    x[[0, 0, 2]] += 1
    x[2:] -= 3
    assert_equal(x, [1, 0, -2, -3])


def test_overlapping_assignment_reads_first(device):
    x = torch.arange(5, device=device)
    x[1:] = x[:-1]
    assert_equal(x, [0, 0, 1, 2, 3])
    x[[4, 3, 2, 1, 0]] = x
    assert_equal(x, [3, 2, 1, 0, 0])
    order = torch.tensor([1, 2, 0], device=device)
    order[order] = torch.tensor([7, 8, 9], device=device)
    assert_equal(order, [9, 7, 8])


def test_assigning_one_element_checks_and_counts_as_any_write():
    x = torch.zeros(3, 4, dtype=torch.int8).t()[::-1]
    x[-1, 2] = 7.9
    assert (x[3, 2].item(), x.sum().item(), x._version) == (7, 7, 1)
    with pytest.raises(IndexError, match="out of bounds"):
        x[4, 0] = 1
    with pytest.raises(RuntimeError, match="without overflow"):
        x[0, 0] = 300
    with pytest.raises(RuntimeError, match="leaf"):
        torch.zeros(2, requires_grad=True)[0] = 1


def test_the_stride_of_a_single_entry_orders_the_result_as_in_pytorch(device):
    x = torch.zeros(1, 3, 3, device=device).permute(1, 2, 0)
    assert x[:, torch.tensor([True, False, True], device=device)].stride() == (1, 3, 6)
