"""Sharing memory with NumPy, and keeping it alive."""

import weakref

import numpy as np
import pytest
from hypothesis import given

import rushlight as torch
from helpers import DTYPES, assert_equal, counting, name_of, numpy_dtype, sample
from layouts import layouts

SHARED_DTYPES = [dtype for dtype in DTYPES if numpy_dtype(dtype).name == name_of(dtype)]


@pytest.mark.parametrize("dtype", SHARED_DTYPES, ids=name_of)
def test_round_trip_without_a_copy(dtype):
    array = sample((2, 3), dtype).astype(numpy_dtype(dtype))
    tensor = torch.from_numpy(array)
    assert tensor.dtype is dtype
    assert tensor.tolist() == array.tolist()
    assert tensor.numpy().__array_interface__ == array.__array_interface__


@given(layout=layouts())
def test_any_layout_is_shared_in_both_directions(layout):
    array = layout.of(counting(*layout.shape))
    tensor = torch.from_numpy(array)
    assert tensor.tolist() == array.tolist()
    assert tensor.data_ptr() == array.ctypes.data
    tensor.neg_()
    assert array.tolist() == (-layout.of(counting(*layout.shape))).tolist()

    view = layout.of(torch.tensor(counting(*layout.shape)))
    view.numpy()[...] = array
    assert view.tolist() == array.tolist()


def test_which_conversions_copy():
    array = np.zeros(2)
    shared = [torch.as_tensor(array), torch.as_tensor(array, dtype=torch.float64)]
    copied = [torch.tensor(array), torch.as_tensor(array, dtype=torch.float32)]
    array[0] = 1
    assert [tensor[0].item() for tensor in shared + copied] == [1, 1, 0, 0]
    assert np.shares_memory(np.asarray(shared[0]), array)
    assert not np.shares_memory(np.array(shared[0]), array)
    assert np.asarray(shared[0], dtype=np.int8).tolist() == [1, 0]


def test_a_tensor_keeps_its_array_alive_and_no_longer():
    array = np.arange(5.0)
    watcher = weakref.ref(array)
    view = torch.from_numpy(array)[3:]
    del array
    assert watcher() is not None
    assert view.tolist() == [3, 4]
    del view
    assert watcher() is None


@pytest.mark.parametrize("size", [3, 5000])
def test_an_array_keeps_its_memory_alive(size):
    tensor = torch.ones(size)
    array = tensor.numpy()[1:]
    tensor.data = torch.zeros(1)
    del tensor
    others = [torch.zeros(size) for _ in range(4)]
    assert (array == 1).all()
    assert not any(np.shares_memory(array, other.numpy()) for other in others)


def test_a_graph_keeps_a_saved_array_alive():
    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    loss = (x * torch.from_numpy(np.arange(3.0))).sum()
    np.full(3, 9.0)
    loss.backward()
    assert_equal(x.grad, [0, 1, 2])


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda x: x.add_(1), [1, 1, 1]),
        (lambda x: x[1:].exp_(), [0, 1, 1]),
        (lambda x: x.__setitem__([0], 1), [1, 0, 0]),
        (lambda x: torch.ones(3, dtype=x.dtype, out=x), [1, 1, 1]),
    ],
)
def test_a_write_moves_a_tensor_off_a_read_only_array(write, expected):
    array = np.zeros(3)
    array.flags.writeable = False
    tensor = torch.from_numpy(array)
    view = tensor[:]
    assert tensor.data_ptr() == array.ctypes.data
    write(tensor)
    assert (tensor.tolist(), view.tolist(), array.tolist()) == (expected, expected, [0, 0, 0])


def test_a_read_only_array_is_warned_of_once(python):
    code = (
        "import numpy, rushlight\nfor _ in 1, 2: rushlight.from_numpy(numpy.frombuffer(bytes(8)))"
    )
    assert python("-W", "always", "-c", code).stderr.count("is not writable") == 1


@pytest.mark.parametrize(
    "array",
    [
        np.array([1, 2], np.dtype(np.float32).newbyteorder()),
        np.array([(0, 1), (0, 2)], dtype="i1, f8")["f1"],
        np.array([1, 2], np.uint16),
        np.array([1, 2], np.longdouble),
    ],
    ids=["swapped", "unaligned", "uint16", "longdouble"],
)
def test_tensor_copies_arrays_that_cannot_be_shared(array):
    assert_equal(torch.tensor(array), [1, 2])
    assert_equal(torch.as_tensor(array), [1, 2])


def test_empty_and_zero_dim_arrays():
    assert torch.from_numpy(np.zeros((0, 3))).numpy().shape == (0, 3)
    assert torch.from_numpy(np.array(2.5)).numpy().shape == ()


def test_arrays_and_numpy_scalars_as_operands():
    x = torch.tensor([1.0, 2.0])
    assert_equal(x + np.array([1, 2], np.float32), [2, 4], torch.float32)
    assert_equal(np.float64(2) * x, [2, 4], torch.float32)


def test_numpy_refuses_history_unless_forced():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="detach"):
        x.numpy()
    assert x.numpy(force=True).tolist() == [1, 1]


def test_misaligned_memory_is_shared_and_computed_on():
    for dtype in (np.int16, np.float32, np.float64, np.complex64):
        values = np.frombuffer(bytearray(1 + 200 * np.dtype(dtype).itemsize), dtype, offset=1)
        x = torch.from_numpy(values).copy_(torch.arange(200) % 5).mul_(2).view(10, 20)
        assert values[:3].tolist() == [0, 2, 4]
        for op in (
            torch.sum,
            torch.t_copy,
            lambda x: x @ x.T,
            lambda x: x.cumsum(0),
            lambda x: x[[3, 1]],
        ):
            assert op(x).equal(op(x.clone()))


def test_a_tensor_cannot_grow_away_from_an_array():
    x = torch.zeros(2)
    array = x.numpy()
    with pytest.raises(RuntimeError, match="not resizable"):
        x.resize_(9)
    del array
    assert x.resize_(9).shape == (9,)


def test_too_many_dimensions_for_numpy():
    with pytest.raises(ValueError, match="at most 64"):
        torch.zeros([1] * 65).numpy()
