"""Views against NumPy, on tensors with every kind of stride."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as torch
from helpers import DTYPES, assert_equal, counting, name_of, sample, shares_memory
from layouts import dims_of, layouts


def assert_same_view(tensor, array):
    assert_equal(tensor, array)
    if array.size:
        for size, ours, theirs in zip(array.shape, tensor.stride(), array.strides, strict=True):
            assert size == 1 or ours * array.itemsize == theirs


@st.composite
def shapes_holding(draw, count):
    shape = []
    for _ in range(draw(st.integers(0, 3))):
        shape.append(draw(st.sampled_from([d for d in range(1, count + 1) if count % d == 0])))
        count //= shape[-1]
    return [*shape, draw(st.sampled_from([count, -1]))]


@given(layout=layouts(min_side=0))
def test_slicing_and_permuting(layout, device):
    tensor, array = layout.views(device)
    assert_same_view(tensor, array)
    assert tensor.is_contiguous() == array.flags.c_contiguous
    assert tensor.tolist() == array.tolist()


@given(layout=layouts(), data=st.data())
def test_view_refuses_only_what_strides_cannot_express(layout, data, device):
    tensor, array = layout.views(device)
    shape = data.draw(shapes_holding(array.size))
    expected = array.reshape(shape)
    possible = np.shares_memory(expected, array)
    assert_equal(tensor.reshape(shape), expected)
    assert shares_memory(tensor.reshape(shape), tensor) == possible
    if possible:
        assert_same_view(tensor.view(shape), expected)
    else:
        with pytest.raises(RuntimeError, match="reshape"):
            tensor.view(shape)


@given(layout=layouts(min_dims=1), data=st.data())
def test_moving_adding_and_dropping_dimensions(layout, data, device):
    tensor, array = layout.views(device)
    i, j = data.draw(dims_of(array)), data.draw(dims_of(array))
    for ours, expected in (
        (tensor.transpose(i, j), array.swapaxes(i, j)),
        (tensor.T, array.T),
        (tensor.unsqueeze(i), np.expand_dims(array, i)),
        (tensor.squeeze(), array.squeeze()),
        (tensor.squeeze(i), array.squeeze(i) if array.shape[i] == 1 else array),
        (tensor.expand(2, *[-1] * array.ndim), np.broadcast_to(array, (2, *array.shape))),
        (tensor.detach(), array),
    ):
        assert_same_view(ours, expected)
        assert ours.data_ptr() == tensor.data_ptr()


@given(layout=layouts())
def test_copies_are_separate_and_have_positive_strides(layout, device):
    tensor, array = layout.views(device)
    for copy in (tensor.clone(), tensor.copy(), tensor.double()):
        assert_equal(copy, array)
        assert not shares_memory(copy, tensor)
        assert all(stride > 0 for stride in copy.stride())
    assert_same_view(tensor.contiguous(), array.copy(order="C"))
    assert (tensor.contiguous() is tensor) == tensor.is_contiguous()


@given(layout=layouts(min_side=0))
def test_writes_reach_exactly_the_viewed_elements(layout, device):
    array = counting(*layout.shape)
    tensor = torch.tensor(array, device=device)
    source = -counting(*layout.of(array).shape)
    layout.of(tensor).copy_(torch.tensor(source, device=device)).mul_(3)
    layout.of(array)[...] = source * 3
    assert_equal(tensor, array)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_large_transposed_copy(dtype, device):
    array = sample((131, 259), dtype)
    assert_equal(torch.tensor(array, dtype=dtype, device=device).T.contiguous(), array.T)


def test_copy_broadcasts_and_casts(device):
    target = torch.zeros(2, 3, dtype=torch.int32, device=device)
    assert target.copy_(torch.tensor([1.5, 2.5, -3.5], device=device)) is target
    assert_equal(target, [[1, 2, -3]] * 2, torch.int32)


def test_flatten(device):
    x = torch.tensor(counting(2, 3, 4), device=device)
    assert_equal(x.flatten(1), counting(2, 12))
    assert_equal(torch.flatten(x, 0, -2), counting(6, 4))
    assert_equal(x[0, 0, 1].flatten(), [1])
    assert x.flatten(1, 1) is x


def test_shapes_are_given_spread_or_as_a_sequence(device):
    x = torch.zeros(6, device=device)
    assert x.view(2, 3).shape == x.view([2, -1]).shape == x.view(torch.Size([2, 3])).shape
    assert x.view_as(x.view(3, 2)).t().shape == (2, 3)
    assert x[:0].view(2, 0, 5).shape == (2, 0, 5)
    assert x[:1].view(()).shape == ()


def test_as_strided_counts_from_the_start_of_the_storage(device):
    tail = torch.arange(8, device=device)[2:]
    assert_equal(tail.as_strided((2, 3), (1, 1)), [[2, 3, 4], [3, 4, 5]])
    assert_equal(tail.as_strided((2,), (3,), 0), [0, 3])
    assert_equal(tail.as_strided((3,), (-2,), 7), [7, 5, 3])


def test_view_as_another_dtype(device):
    array = sample((2, 4)).astype(np.float32)
    x = torch.tensor(array, device=device)
    for dtype in (torch.int32, torch.uint8, torch.int64):
        assert_equal(x.view(dtype), array.view(name_of(dtype)), dtype)


def test_channels_last(device):
    array = counting(2, 3, 4, 5)
    x = torch.tensor(array, device=device).contiguous(memory_format=torch.channels_last)
    assert_equal(x, array)
    assert x.stride() == x.clone().stride() == (x + 1).stride() == (60, 1, 15, 3)
    assert x.is_contiguous(memory_format=torch.channels_last)
    assert not x.is_contiguous()


def test_storage_is_the_whole_memory(device):
    x = torch.arange(6, dtype=torch.int32, device=device)
    view = x.view(2, 3)[1, 1:]
    assert view.storage_offset() == 4
    assert view.data_ptr() == x.data_ptr() + 16
    assert view.storage().data_ptr() == view.untyped_storage().data_ptr() == x.data_ptr()
    assert view.storage().tolist() == [0, 1, 2, 3, 4, 5]
    assert view.untyped_storage().nbytes() == 24
    assert view._base is x


def test_a_view_outlives_its_base(device):
    view = torch.arange(5000, device=device)[-2:]
    torch.zeros(5000, dtype=torch.int64, device=device)
    assert_equal(view, [4998, 4999])
