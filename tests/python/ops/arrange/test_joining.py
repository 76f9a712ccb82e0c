"""cat, stack, split, chunk and repeat."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as torch
from helpers import DTYPES, assert_equal, counting, name_of, sample, shares_memory
from layouts import dims_of, layouts


@given(layout=layouts(min_dims=1, min_side=0), data=st.data())
def test_cat_and_stack(layout, data, device):
    tensor, array = layout.views(device)
    dim = data.draw(dims_of(array))
    ours, theirs = [tensor, -tensor.contiguous(), tensor], [array, -array, array]
    assert_equal(torch.cat(ours, dim), np.concatenate(theirs, dim))
    assert_equal(torch.stack(ours, dim), np.stack(theirs, dim))


@given(layout=layouts(min_dims=1), size=st.integers(1, 4), data=st.data())
def test_split_gives_views(layout, size, data, device):
    tensor, array = layout.views(device)
    dim = data.draw(dims_of(array))
    expected = np.split(array, range(size, array.shape[dim], size), dim)
    for piece, values in zip(tensor.split(size, dim), expected, strict=True):
        assert_equal(piece, values)
        assert shares_memory(piece, tensor)


@given(layout=layouts(), data=st.data())
def test_repeat(layout, data, device):
    tensor, array = layout.views(device)
    counts = data.draw(st.lists(st.integers(0, 3), min_size=array.ndim, max_size=array.ndim + 1))
    assert_equal(tensor.repeat(counts), np.tile(array, counts))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_pieces_of_unequal_size(dtype, device):
    array = sample((300, 130), dtype)
    x = torch.tensor(array, dtype=dtype, device=device)
    assert_equal(torch.cat(x.split([1, 0, 299])), array, dtype)
    assert_equal(torch.cat(x.split([100, 29, 1], dim=1), dim=1), array, dtype)


def test_chunk_may_give_fewer_pieces(device):
    def sizes(length, chunks):
        return [len(piece) for piece in torch.zeros(length, device=device).chunk(chunks)]

    assert sizes(7, 3) == [3, 3, 1]
    assert sizes(6, 4) == [2, 2, 2]
    assert sizes(0, 2) == [0, 0]


def test_joining_promotes(device):
    pieces = (torch.tensor([1], device=device), torch.tensor([0.5], device=device))
    assert_equal(torch.cat(pieces), [1, 0.5], torch.float32)
    assert_equal(torch.stack(pieces), [[1], [0.5]], torch.float32)


def test_cat_skips_an_empty_vector_and_always_copies(device):
    x = torch.tensor(counting(2, 3), device=device)
    joined = torch.cat([x[0, :0], x], dim=1)
    assert_equal(joined, counting(2, 3))
    assert not shares_memory(joined, x)


def test_stack_of_zero_dim_tensors_into_out(device):
    out = torch.empty(0, dtype=torch.int64, device=device)
    assert torch.stack(list(torch.arange(3, device=device)), out=out) is out
    assert_equal(out, [0, 1, 2])


def test_cat_keeps_channels_last(device):
    x = torch.zeros(2, 3, 4, 5, device=device).contiguous(memory_format=torch.channels_last)
    assert torch.cat([x, x], 1).is_contiguous(memory_format=torch.channels_last)


def test_stack_is_laid_out_as_the_join_along_the_next_dimension(device):
    x = torch.zeros(4, 3, 2, device=device).permute(0, 2, 1)
    assert torch.stack([x] * 3, -2).stride() == (18, 9, 3, 1)
