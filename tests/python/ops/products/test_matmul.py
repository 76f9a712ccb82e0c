"""Matrix products against NumPy. Small whole numbers make the answers exact in any order."""

import itertools

import numpy as np
import pytest

import rushlight as torch
from helpers import FLOATS, INEXACT, NUMBERS, assert_close, assert_equal, name_of, rounded, sample
from rushlight.nn.functional import linear

tuned_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)


def operand(shape, dtype, device, seed=0):
    array = sample(shape, torch.int64, seed=seed).astype(np.float64)
    return torch.tensor(array, dtype=dtype, device=device), array


@tuned_dtypes
def test_every_edge_of_the_micro_kernel(dtype, device):
    (x, a), (y, b) = operand((13, 9), dtype, device), operand((9, 130), dtype, device, seed=1)
    expected = a @ b
    for m, n in itertools.product((1, 2, 3, 4, 5, 6, 7, 13), (*range(1, 67), 127, 128, 129)):
        assert_equal(x[:m] @ y[:, :n], expected[:m, :n], dtype)


@tuned_dtypes
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (1, 1, 1),
        (1, 5000, 1),
        (1, 70, 4500),
        (1, 2100, 7),
        (4500, 70, 1),
        (40, 1, 50),
        (7, 1100, 70),
        (13, 20, 2100),
        (500, 30, 10),
        (131, 270, 133),
    ],
)
def test_shapes_and_transposes(m, k, n, dtype, device, set_threads):
    (x, a), (y, b) = operand((m, k), dtype, device), operand((k, n), dtype, device, seed=1)
    expected = a @ b
    lefts, rights = (x, x.T.contiguous().T), (y, y.T.contiguous().T)
    for threads, left, right in itertools.product((1, 3), lefts, rights):
        set_threads(threads)
        assert_equal(left @ right, expected, dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("rows", [1, 2, 5, 7, 12, 13, 24, 25, 70, 130])
def test_a_layer_with_any_number_of_rows(rows, dtype, set_threads):
    """Each method of Note [Few rows] and its neighbours. Half types round once, at the end."""
    for inputs, outputs in ((3, 70), (257, 131), (192, 1090), (4500, 9)):
        (x, a), (w, b) = (operand((n, inputs), dtype, "cpu", n) for n in (rows, outputs))
        bias, c = operand(outputs, dtype, "cpu")
        for threads, weight in itertools.product((1, 3), (w, w.T.contiguous().T)):
            set_threads(threads)
            assert_equal(linear(x, weight, bias), rounded(a @ b.T + c, dtype), dtype)
        assert_equal(linear(x[:, 1:], w[:, 1:]), rounded(a[:, 1:] @ b[:, 1:].T, dtype), dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("rows", [1, 4, 40])
def test_a_weight_is_never_stale(rows, dtype):
    x, weight = torch.ones(rows, 160, dtype=dtype), torch.ones(200, 160, dtype=dtype)
    memory = weight.view(torch.uint8).numpy()
    assert linear(x, weight).eq(160).all()
    weight.data.mul_(2)
    assert linear(x, weight).eq(320).all()
    memory[:] = 0
    assert not linear(x, weight).any()


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("rows", [1, 4, 40])
def test_what_lies_past_a_row_stays_out_of_its_sum(rows, dtype):
    x, weight = (torch.full((n, 200), np.nan, dtype=dtype)[:, :161].fill_(1) for n in (rows, 170))
    assert linear(x, weight).eq(161).all()
    assert (x @ weight[:161]).eq(161).all()


@tuned_dtypes
def test_stepped_flipped_and_expanded_operands(dtype, device):
    (x, a), (y, b) = operand((20, 40), dtype, device), operand((40, 90), dtype, device, seed=1)
    for left, right in (
        (np.s_[::2, ::2], np.s_[::2, ::2]),
        (np.s_[::-1, ::-1], np.s_[::-1, ::-1]),
        (np.s_[3, ::-1], np.s_[::-1]),
        (np.s_[:, 1:], np.s_[1:, 5]),
        (np.s_[3, ::2], np.s_[::-2, 5]),
    ):
        assert_equal(x[left] @ y[right], a[left] @ b[right])
    assert_equal(x[0].expand(3, 40) @ y[:, :1].expand(40, 50), np.full((3, 50), a[0] @ b[:, 0]))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((4,), (4,)),
        ((4,), (2, 4, 5)),
        ((2, 3, 4), (4,)),
        ((2, 3, 4), (4, 5)),
        ((3, 4), (2, 4, 5)),
        ((2, 3, 4), (2, 4, 1)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((30, 20, 20), (30, 20, 20)),
        ((0, 4), (4, 5)),
        ((3, 0), (0, 5)),
        ((0, 3, 4), (4, 5)),
        ((0,), (0,)),
    ],
    ids=str,
)
def test_vectors_and_batches(left, right, device):
    for dtype in (torch.float32, torch.int32):
        (x, a), (y, b) = operand(left, dtype, device), operand(right, dtype, device, seed=1)
        assert_equal(torch.matmul(x, y), a @ b, dtype)


@pytest.mark.parametrize("dtype", NUMBERS, ids=name_of)
def test_every_dtype(dtype, device):
    domain = (0, 1) if dtype in INEXACT else (-100, 100)
    a, b = sample((2, 7, 19), dtype, domain), sample((19, 5), dtype, domain, seed=1)
    x, y = (torch.tensor(array, dtype=dtype, device=device) for array in (a, b))
    assert_close(x @ y, rounded(a @ b, dtype), dtype, scale=1)
    assert_close(x[0].mm(y), rounded(a[0] @ b, dtype), dtype, scale=1)
    assert_close(x[0, 0].dot(y[:, 0]), rounded(a[0, 0] @ b[:, 0], dtype), dtype, scale=1)


def test_int64_products_are_exact(device):
    x = torch.tensor([[2**31 + 1, 1]], device=device)
    assert (x @ x.T).item() == (2**31 + 1) ** 2 + 1


def test_nan_reaches_only_its_own_row(device):
    x = torch.zeros(7, 5, device=device)
    x[6, 4] = np.inf
    expected = np.zeros((7, 19))
    expected[6] = np.nan
    assert_equal(x @ torch.zeros(5, 19, device=device), expected)


def test_out_may_be_an_operand(device):
    x, a = operand((20, 20), torch.float32, device)
    assert torch.mm(x, x, out=x) is x
    assert_equal(x, a @ a)


@pytest.mark.parametrize(
    ("m", "k", "n"), [(70, 600, 150), (300, 600, 9), (1, 600, 333), (333, 600, 1)]
)
def test_same_bits_on_any_thread_count(m, k, n, set_threads):
    x, y = torch.tensor(sample((m, k))).float(), torch.tensor(sample((k, n), seed=1)).float()
    set_threads(1)
    expected = x @ y
    for count in (2, 5):
        set_threads(count)
        assert (x @ y).equal(expected)


def test_stacks_that_multiply_nothing_take_the_second_dtype(device):
    a, b = torch.ones(2, 3, 0, device=device), torch.ones(2, 0, 3, device=device).long()
    assert (a @ b).dtype is torch.int64


@pytest.mark.parametrize("size", [2**23, 2**25, 2**40])
def test_integer_products_are_exact_on_both_sides_of_what_doubles_hold(size, device):
    a, b = (sample((20, 20), torch.int64, (size - 99, size), seed) for seed in (0, 1))
    assert_equal(torch.tensor(a, device=device) @ torch.tensor(-b, device=device), a @ -b)


@pytest.mark.parametrize("weight_shape", [(2,), (2, 1)])
def test_a_stack_that_had_to_be_copied_may_be_overwritten_before_backward(weight_shape):
    stack = torch.arange(12.0).view(3, 2, 2).transpose(0, 1)
    weight = torch.ones(weight_shape, requires_grad=True)
    loss = (stack @ weight).sum()
    stack.zero_()
    loss.backward()
    assert weight.grad.flatten().tolist() == [30, 36]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 1, 6), (1, 6, 7)),
        ((2, 3, 1, 6), (2, 1, 6, 7)),
        ((3, 1, 7, 6), (2, 6, 1)),
        ((7, 6), (4, 6, 1)),
    ],
)
def test_gradients_of_a_broadcast_stack(device, left, right):
    a, b = (
        torch.tensor(sample(shape).round(), device=device).float().requires_grad_()
        for shape in (left, right)
    )
    ours, expected = (
        (y, *torch.autograd.grad(y.square().sum(), (a, b)))
        for y in (a @ b, (a[..., None] * b[..., None, :, :]).sum(-2))
    )
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)
