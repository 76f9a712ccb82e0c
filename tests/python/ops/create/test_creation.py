"""Making tensors, and reading them back as Python values."""

import operator

import numpy as np
import pytest

import rushlight as torch
from helpers import DTYPES, REALS, assert_close, assert_equal, name_of, shares_memory


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (True, torch.bool),
        (3, torch.int64),
        (2.5, torch.float32),
        (1j, torch.complex64),
        ([], torch.float32),
        ([[], []], torch.float32),
        ([True, 2], torch.int64),
        ([[1, 2], (3, 4.5)], torch.float32),
        ([1, 2.5, 1j], torch.complex64),
        ([2**63 - 1, -(2**63)], torch.int64),
        (range(2, 9, 3), torch.int64),
        ([range(2), range(2)], torch.int64),
        (np.float64(0.1), torch.float64),
        ([np.int16(1), np.int16(2)], torch.int16),
        ([np.ones(2, np.float16), np.zeros(2, np.float16)], torch.float16),
    ],
)
def test_tensor_infers_shape_and_dtype(data, dtype, device):
    assert_equal(torch.tensor(data, device=device), np.array(data), dtype)


def test_tensor_from_tensors():
    source = torch.ones(2, dtype=torch.float64, requires_grad=True)
    copy = torch.tensor(source)
    assert_equal(copy, [1, 1], torch.float64)
    assert not copy.requires_grad
    assert not shares_memory(copy, source)
    assert_equal(torch.tensor([torch.tensor(1), torch.tensor(2.5)]), [1, 2.5], torch.float32)
    assert torch.as_tensor(source) is source
    assert torch.as_tensor(source, dtype=torch.float32).grad_fn is not None


def test_a_python_float_is_rounded_only_to_the_dtype_asked_for():
    assert torch.tensor([0.1], dtype=torch.float64).item() == 0.1
    assert torch.full((), 0.1, dtype=torch.float64).item() == 0.1


def test_class_constructors_take_data_or_sizes():
    assert_equal(torch.Tensor([[1, 2]]), [[1, 2]], torch.float32)
    assert_equal(torch.IntTensor([1, 2]), [1, 2], torch.int32)
    assert_equal(torch.DoubleTensor(np.arange(2)), [0, 1], torch.float64)
    assert torch.Tensor().shape == (0,)
    assert torch.Tensor(2, 3).shape == torch.LongTensor(torch.Size([2, 3])).shape == (2, 3)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_fills(dtype, device):
    options = {"dtype": dtype, "device": device}
    assert_equal(torch.zeros(3, 23, **options), np.zeros((3, 23)), dtype)
    assert_equal(torch.ones([3, 23], **options), np.ones((3, 23)), dtype)
    assert_equal(torch.full((), 1, **options), 1, dtype)
    assert_equal(torch.eye(3, 5, **options), np.eye(3, 5), dtype)
    x = torch.empty(70_001, **options).fill_(1)
    x[::2].zero_()
    assert_equal(x, np.arange(70_001) % 2, dtype)


def test_full_follows_the_kind_of_its_value():
    found = [torch.full((1,), value).dtype for value in (True, 1, 1.0, 1j)]
    assert found == [torch.bool, torch.int64, torch.float32, torch.complex64]


@pytest.mark.parametrize(
    "like",
    [
        torch.empty_like,
        torch.zeros_like,
        torch.ones_like,
        torch.rand_like,
        torch.randn_like,
        lambda x, **options: torch.full_like(x, 2, **options),
    ],
)
def test_like_copies_shape_dtype_and_layout(like, device):
    x = torch.ones(3, 4, dtype=torch.float64, device=device, requires_grad=True)
    made = like(x.T)
    assert (made.shape, made.dtype, made.device) == ((4, 3), x.dtype, x.device)
    assert not made.requires_grad
    assert made.stride() == (1, 4)
    assert like(x.T, memory_format=torch.contiguous_format).stride() == (3, 1)
    assert like(x[::-1, ::2]).stride() == (2, 1)
    assert like(x, dtype=torch.float16).dtype is torch.float16
    assert like(x, requires_grad=True).requires_grad


def test_like_values(device):
    x = torch.tensor([5, 6], device=device)
    assert_equal(torch.zeros_like(x), [0, 0])
    assert_equal(torch.ones_like(x), [1, 1])
    assert_equal(torch.full_like(x, 2.5), [2, 2], torch.int64)


@pytest.mark.parametrize(
    "arguments",
    [(0,), (5,), (2, 9), (9, 2, -3), (70_001,), (2**60, 2**60 + 3), (2.5,), (0, 1, 0.1)],
    ids=str,
)
def test_arange(arguments, device):
    expected = np.arange(*arguments)
    dtype = torch.int64 if expected.dtype.kind == "i" else torch.float32
    assert_close(torch.arange(*arguments, device=device), expected, dtype)


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
def test_ranges_in_every_real_dtype(dtype, device):
    expected = np.arange(3, 100, 2)
    assert_equal(torch.arange(3, 100, 2, dtype=dtype, device=device), expected, dtype)
    assert_equal(torch.linspace(3, 99, 49, dtype=dtype, device=device), expected, dtype)


@pytest.mark.parametrize("steps", [0, 1, 2, 7, 70_001])
def test_linspace(steps, device):
    x = torch.linspace(-1, 2.3, steps, device=device)
    assert_close(x, np.linspace(-1, 2.3, steps), torch.float32, scale=1)
    assert steps < 2 or x[[0, -1]].tolist() == [-1, np.float32(2.3)]


def test_factories_write_to_out(device):
    out = torch.empty(0, device=device)
    assert torch.ones(2, 2, out=out) is out
    assert_equal(out, np.ones((2, 2)))
    assert_equal(torch.eye(2, out=out), np.eye(2))


def test_shape_is_a_size():
    x = torch.empty(2, 3, 4)
    assert isinstance(x.shape, torch.Size)
    assert x.shape == x.size() == (2, 3, 4)
    assert hash(x.shape) == hash((2, 3, 4))
    assert (x.size(-1), x.dim(), x.ndim, x.numel(), len(x)) == (4, 3, 3, 24, 2)
    assert x.shape[1:].numel() == 12
    assert isinstance(x.shape + x.shape, torch.Size)


def test_sizes_may_be_any_kind_of_integer():
    assert torch.zeros(np.int32(2), torch.tensor(3)).shape == (2, 3)
    assert torch.zeros(size=(2, 3)).shape == (2, 3)


def test_device():
    assert torch.ones(1).device == torch.device("cpu")
    assert (torch.device("cpu").type, torch.device("cpu").index) == ("cpu", None)
    assert torch.ones(1, device=torch.device("cpu")).device.type == "cpu"


def test_python_protocols(device):
    x = torch.tensor([[1, 0], [3, 4]], device=device)
    assert x.T.tolist() == [[1, 3], [0, 4]]
    assert [row.tolist() for row in x] == x.tolist()
    assert (int(x[1, 0] / 2), float(x[1, 1]), operator.index(x[0, 0])) == (1, 4.0, 1)
    assert (bool(x[0, 0]), bool(x[:1, 1])) == (True, False)
    assert len({x, x, x.clone()}) == 2
    assert torch.is_tensor(x)
    assert not torch.is_tensor(x.tolist())


@pytest.mark.parametrize(
    ("name", "ends"), [("arange", (1, 5)), ("linspace", (1, 4, 4)), ("logspace", (0, 3, 4))]
)
def test_a_range_fills_a_view_of_its_length(device, name, ends):
    grid = torch.zeros(2, 4, device=device)
    getattr(torch, name)(*ends, out=grid[:, :2])
    assert (
        not grid[:, 2:].any()
        and grid[:, :2].flatten().tolist() == getattr(torch, name)(*ends).tolist()
    )


def test_resizing_out_spares_the_neighbours_of_a_view():
    grid = torch.zeros(2, 4)
    with pytest.warns(UserWarning, match="resized"):
        torch.ones(2, 1, out=grid[:, 0])
        assert torch.full((4,), 7.0, out=grid[0, :2]).tolist() == [7] * 4
    with pytest.raises(RuntimeError, match="overwrite the elements around it"):
        torch.full((4,), 7.0, out=grid[:, :2])
    assert grid.tolist() == [[1, 0, 0, 0]] * 2


def test_rarer_arguments(set_default_dtype):
    assert torch.ones(np.array(3), 2).shape == (3, 2)
    storage = torch.tensor([1.5, 2.0]).untyped_storage()
    assert torch.tensor(storage, dtype=torch.float32).tolist() == [1.5, 2]
    assert torch.range(0, 2, out=torch.empty(0)).tolist() == [0, 1, 2]
    set_default_dtype(torch.float16)
    assert torch.full((1,), 1j).dtype is torch.complex64


def test_linspace_in_float32_has_pytorchs_last_bits_and_does_not_overflow():
    assert torch.linspace(-1.2, 1.2, 7, device="cpu")[1:4].tolist() == [
        -0.8000000715255737,
        -0.40000003576278687,
        2.9802322387695312e-08,
    ]
    assert torch.equal(
        torch.linspace(-3e38, 3e38, 3, device="cpu").sign(), torch.arange(-1.0, 2).cpu()
    )
