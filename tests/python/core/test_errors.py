"""Mistakes raise PyTorch's exception type, with a message that names the op and the values."""

import numpy as np
import pytest

import rushlight as torch
from helpers import assert_equal, counting


def leaf(*size):
    return torch.ones(size, requires_grad=True)


# A mistake made with a 2 by 3 float tensor, the exception, and words from its message.
MISTAKES = [
    (lambda x: x + torch.ones(4), RuntimeError, "add", "[2, 3]", "[4]"),
    (lambda x: x[0].add_(x), RuntimeError, "add", "[3]", "[2, 3]"),
    (lambda x: x.long().mul_(0.5), RuntimeError, "mul", "float32", "int64"),
    (lambda x: x[:1].expand(2, 3).add_(1), RuntimeError, "clone"),
    (lambda x: x + "1", TypeError, "str"),
    (lambda x: x & x, NotImplementedError, "bitwise_and", "float32"),
    (lambda x: x.bool() - x.bool(), NotImplementedError, "sub", "bool"),
    (lambda x: x.long() // 0, RuntimeError, "ZeroDivisionError"),
    (lambda x: x.long() % x.long().zero_(), RuntimeError, "ZeroDivisionError"),
    (lambda x: x.long() ** -1, RuntimeError, "pow", "negative"),
    (lambda x: x.div(2, rounding_mode="up"), RuntimeError, "rounding_mode", "up"),
    (lambda x: x.clamp(), RuntimeError, "clamp", "None"),
    (lambda x: torch.where(x, x, x), RuntimeError, "where", "boolean"),
    (lambda x: x.view(4), RuntimeError, "view", "[4]", "6"),
    (lambda x: x.reshape(-1, -1), RuntimeError, "reshape", "-1"),
    (lambda x: x.T.view(6), RuntimeError, "view", "reshape"),
    (lambda x: x.expand(4, 3), RuntimeError, "expand", "[4, 3]"),
    (lambda x: x.permute(0, 0), RuntimeError, "permute"),
    (lambda x: x.transpose(0, 2), IndexError, "transpose", "Dimension out of range"),
    (lambda x: x.unsqueeze(3), IndexError, "unsqueeze", "3"),
    (lambda x: x.size(2), IndexError, "size", "2"),
    (lambda x: x[None].t(), RuntimeError, "transpose"),
    (lambda x: x.as_strided((7,), (1,)), RuntimeError, "as_strided", "out of bounds"),
    (lambda x: x[2], IndexError, "out of bounds", "2"),
    (lambda x: x[:, [0, -4]], IndexError, "out of bounds", "-4"),
    (lambda x: x[0, 0, 0], IndexError, "too many indices"),
    (lambda x: x[::0], ValueError, "step"),
    (lambda x: x[0.5], IndexError, "float"),
    (lambda x: x[x], IndexError, "float32"),
    (lambda x: x[x[0] > 0], IndexError, "mask", "[3]"),
    (lambda x: x[[0, 1], [0, 1, 2]], IndexError, "broadcast", "[2]", "[3]"),
    (lambda x: x.__setitem__(0, torch.ones(2)), RuntimeError, "[2]", "[3]"),
    (lambda x: x.sum(2), IndexError, "sum", "Dimension out of range"),
    (lambda x: x.sum((0, -2)), RuntimeError, "sum", "0"),
    (lambda x: x.long().mean(), RuntimeError, "mean", "int64"),
    (lambda x: x[:0].max(), RuntimeError, "max"),
    (lambda x: x[:0].argmin(0), IndexError, "argmin"),
    (lambda x: x @ x, RuntimeError, "cannot be multiplied", "[2, 3]"),
    (lambda x: x @ x.T.double(), RuntimeError, "float32", "float64"),
    (lambda x: x.mm(x[0]), RuntimeError, "mm", "[3]"),
    (lambda x: x[0].dot(x[:, 0]), RuntimeError, "dot", "3", "2"),
    (lambda x: torch.cat([]), ValueError, "cat"),
    (lambda x: torch.cat([x, x.T]), RuntimeError, "cat", "[3, 2]"),
    (lambda x: torch.cat([x, 1]), TypeError, "cat"),
    (lambda x: torch.stack([x, x[0]]), RuntimeError, "stack", "[3]"),
    (lambda x: x.split([1, 2]), RuntimeError, "split", "[1, 2]"),
    (lambda x: x.chunk(0), RuntimeError, "chunk", "0"),
    (lambda x: x.repeat(2), RuntimeError, "repeat"),
    (lambda x: x.item(), RuntimeError, "6"),
    (lambda x: bool(x), RuntimeError, "ambiguous"),
    (lambda x: float(x), ValueError, "one element"),
    (lambda x: len(x.sum()), TypeError, "0-d"),
    (lambda x: iter(x.sum()), TypeError, "0-d"),
    (lambda x: range(x.sum()), TypeError, "integer"),
    (lambda x: x.sum(dimension=0), TypeError, "sum", "dimension"),
    (lambda x: x.transpose(0), TypeError, "transpose", "dim1"),
    (lambda x: x.type("torch.Float"), ValueError, "torch.Float"),
    (lambda x: x.to("abacus"), RuntimeError, "abacus"),
    (lambda x: x.bfloat16().numpy(), TypeError, "bfloat16"),
    (lambda x: x.byte().fill_(256), RuntimeError, "256", "uint8", "overflow"),
    (lambda _: torch.tensor([[1, 2], [3]]), ValueError, "length", "2", "1"),
    (lambda _: torch.tensor([1, None]), RuntimeError, "NoneType"),
    (lambda _: torch.tensor("12"), TypeError, "str"),
    (lambda _: torch.tensor(2**64), ValueError, "Overflow"),
    (lambda _: torch.from_numpy([1]), TypeError, "list"),
    (lambda _: torch.from_numpy(np.array(["a"])), TypeError, "convert"),
    (lambda _: torch.zeros(2, -1), RuntimeError, "zeros", "-1"),
    (lambda _: torch.zeros(2.0), TypeError, "zeros", "float"),
    (lambda _: torch.empty(2**40, 2**40), RuntimeError, "overflow"),
    (lambda _: torch.empty(2**58), RuntimeError, "allocate", str(2**60)),
    (lambda _: torch.arange(0, 1, 0), RuntimeError, "arange", "step"),
    (lambda _: torch.arange(3, 0), RuntimeError, "arange", "step"),
    (lambda _: torch.linspace(0, 1, -1), RuntimeError, "linspace", "-1"),
    (lambda _: torch.randint(3, 3, (1,)), RuntimeError, "randint", "3"),
    (lambda _: torch.rand(1, dtype=torch.int32), NotImplementedError, "rand", "int32"),
    (lambda _: torch.set_default_dtype(torch.int32), TypeError, "int32"),
    (lambda _: torch.set_num_threads(0), RuntimeError, "set_num_threads", "0"),
    (lambda x: x.long().requires_grad_(), RuntimeError, "floating", "int64"),
    (lambda x: x.sum().backward(), RuntimeError, "does not require grad"),
    (lambda x: leaf(2).backward(), RuntimeError, "scalar outputs"),
    (lambda x: leaf(2).backward(x), RuntimeError, "[2]", "[2, 3]"),
    (lambda x: (leaf(2) * 2).requires_grad_(False), RuntimeError, "leaf", "detach"),
    (lambda x: torch.exp(leaf(2, 3), out=x), RuntimeError, "exp", "out"),
    (lambda x: setattr(leaf(2), "grad", x), RuntimeError, "[2]", "[2, 3]"),
    (lambda x: setattr(leaf(2), "data", x.long()), RuntimeError, "int64"),
    (lambda x: (leaf(2) * 2).split(1)[0].add_(1), RuntimeError, "view"),
]


@pytest.mark.parametrize("case", MISTAKES, ids=lambda case: case[2])
def test_type_and_message(case):
    mistake, kind, *words = case
    with pytest.raises(kind) as caught:
        mistake(torch.ones(2, 3))
    assert [word for word in words if word not in str(caught.value)] == []


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda x: x.__setitem__([0, 5], -1), IndexError, "index 5 is out of bounds"),
        (lambda x: x.__setitem__(0, [7, 8, "nine"]), ValueError, "dtype of str"),
        (lambda x: x.__ifloordiv__(x[0][::-1].clone()), RuntimeError, "ZeroDivisionError"),
        (lambda x: x.add_(0.5), RuntimeError, "float32 can't be cast"),
        (lambda x: torch.add(x[0], x[:, 0], out=x), RuntimeError, "do not broadcast"),
        (lambda x: torch.exp(x[0], out=x), RuntimeError, "float32 can't be cast"),
        (lambda x: torch.cat([x, x.T], out=x), RuntimeError, "Sizes of tensors must match"),
    ],
)
def test_an_op_that_raises_changes_nothing(mistake, kind, words, device):
    x = torch.tensor(counting(2, 3), device=device)
    with pytest.raises(kind, match=words):
        mistake(x)
    assert_equal(x, counting(2, 3))
    assert x._version == 0


def test_an_overwritten_value_says_when_there_were_several_writes():
    y = torch.ones(3, requires_grad=True).exp()
    y.add_(1).mul_(2)
    with pytest.raises(RuntimeError, match="one of several writes"):
        y.sum().backward()
