"""First and second derivatives of every differentiable op, against finite differences."""

import numpy as np
import pytest

import rushlight as torch
from helpers import FLOATS, assert_close, name_of, sample, to_numpy

STEP = 1e-6
MATRIX, ROW, COLUMN, CUBE = (3, 4), (4,), (3, 1), (2, 3, 4)


def written(write):
    """An op that applies `write` to a copy of its first operand, and returns that copy."""

    def op(x, *others):
        copy = x.clone()
        write(copy, *others)
        return copy

    return op


def stale_view(x, y):
    base = x.clone()
    view = base.T[1:]
    base.mul_(y)
    return view


def two_views(x, y):
    base = x.clone()
    top, left = base[:2], base[:, :2]
    top.mul_(y)
    left.sin_()
    return top


def into_a_constant(x):
    canvas = torch.zeros(5, 4, dtype=x.dtype, device=x.device)
    canvas[1:4].add_(x)
    return canvas


def through_a_transposed_base(x, y):
    base = x.T.clone()
    base[:, 1].mul_(y)
    return base


def mask_for(x):
    return torch.tensor(sample(tuple(x.shape), torch.bool), device=x.device)


def unary(name):
    return (getattr(torch, name), MATRIX)


# An op and the shapes of its operands. Those in ANY_FIELD are checked on complex numbers too.
ANY_FIELD = {
    **{name: unary(name) for name in ("abs", "cos", "exp", "neg", "sgn", "sigmoid", "sin")},
    **{name: unary(name) for name in ("conj", "conj_physical", "square", "tanh", "clone", "t")},
    "log": (lambda x: (x + 3).log(), MATRIX),
    "sqrt": (lambda x: (x + 3).sqrt(), MATRIX),
    "add": (torch.add, COLUMN, ROW),
    "add alpha": (lambda x, y: x.add(y, alpha=-2.5), MATRIX, ()),
    "sub": (torch.sub, ROW, MATRIX),
    "sub alpha": (lambda x, y: x.sub(y, alpha=3), ROW, ROW),
    "mul": (torch.mul, COLUMN, ROW),
    "mul itself": (lambda x: x * x * x, ROW),
    "div": (lambda x, y: x / (y + 3), MATRIX, COLUMN),
    "numbers on the left": (lambda x: (2 - x) * (3 / (x + 3)), ROW),
    "pow": (lambda x, y: (x + 3) ** y, MATRIX, ROW),
    "pow of a number": (lambda x: 2.5**x, ROW),
    "pow to numbers": (lambda x: tuple((x + 3) ** y for y in (0, 1, 3, 0.5, -0.5, -1, 1.7)), ROW),
    "where": (lambda x, y: torch.where(mask_for(x), x, y), MATRIX, ROW),
    "sum": (lambda x: (x.sum(), x.sum(1), x.sum((0, -1), keepdim=True)), CUBE),
    "mean": (lambda x: (x.mean(), x.mean(-1, True), x.mean((0, 2))), CUBE),
    "dot": (torch.dot, ROW, ROW),
    "mm": (torch.mm, MATRIX, (4, 2)),
    "mm transposed": (lambda x, y: x.T @ y.T, MATRIX, (2, 3)),
    "matmul matrix vector": (torch.matmul, MATRIX, ROW),
    "matmul vector matrix": (torch.matmul, (3,), MATRIX),
    "matmul batch vector": (torch.matmul, CUBE, ROW),
    "matmul vector batch": (torch.matmul, (3,), CUBE),
    "matmul batch matrix": (torch.matmul, CUBE, (4, 2)),
    "matmul broadcast": (torch.matmul, (2, 1, 2, 3), CUBE),
    "cat": (lambda x, y: torch.cat([x, y, x], -1), MATRIX, COLUMN),
    "stack": (lambda x, y: torch.stack([x, y], 1), ROW, ROW),
    "index lists": (lambda x: x[[0, 1, 0], :, [3, 3, 3]], CUBE),
    "index mask": (lambda x: x[mask_for(x)], MATRIX),
    "mul_ on a view": (written(lambda x, y: x[1:].mul_(y)), MATRIX, ROW),
}
REAL_ONLY = {
    "relu": unary("relu"),
    "maximum": (torch.maximum, MATRIX, ROW),
    "minimum": (torch.minimum, COLUMN, ROW),
    "clamp": (lambda x: (x.clamp(-1, 1), x.clamp(min=0), x.clamp(max=0.5)), MATRIX),
    "clamp by tensors": (
        lambda x, y, z: (x.clamp(y, z), x.clamp(y), x.clamp(max=z)),
        CUBE,
        ROW,
        COLUMN,
    ),
    "remainder": (lambda x, y: (x % y, x % 0.7), MATRIX, ROW),
    "floor_divide": (lambda x, y: x * (x // y), MATRIX, ROW),
    "div truncated": (lambda x, y: x * x.div(y, rounding_mode="trunc"), MATRIX, ROW),
    "max": (lambda x: (x.max(), x.max(1).values, x.max(-1, True).values), CUBE),
    "min": (lambda x: (x.min(), x.min(0).values), MATRIX),
    "to": (lambda x: (x.to(torch.complex128) * (1 + 2j)).abs(), ROW),
    "view": (lambda x: x.view(2, 6), MATRIX),
    "view_as": (lambda x: x.view_as(x.T), MATRIX),
    "reshape": (lambda x: x.T.reshape(2, 6), MATRIX),
    "flatten": (lambda x: x.flatten(1), CUBE),
    "contiguous": (lambda x: x.T.contiguous(), MATRIX),
    "copy": (lambda x: x.copy(), ROW),
    "permute": (lambda x: x.permute(2, 0, 1), CUBE),
    "transpose": (lambda x: x.transpose(0, -1), CUBE),
    "squeeze": (lambda x: (x.squeeze(), x.squeeze(0), x.squeeze(1)), COLUMN),
    "unsqueeze": (lambda x: x.unsqueeze(-2), MATRIX),
    "expand": (lambda x: x.expand(2, 3, 4), COLUMN),
    "repeat": (lambda x: x.repeat(2, 1, 3), MATRIX),
    "as_strided overlapping": (lambda x: x.as_strided((3, 3), (2, 1), 1), MATRIX),
    "as_strided of a slice": (lambda x: x[1:].as_strided((2, 2), (1, 0)), MATRIX),
    "as_strided of an expansion": (lambda x: x.expand(3, 4).as_strided((2,), (2,)), ROW),
    "split": (lambda x: x.split([1, 2, 1], 1)[::2], MATRIX),
    "chunk": (lambda x: x.chunk(2), MATRIX),
    "iteration": (tuple, MATRIX),
    "index basic": (lambda x: (x[1, None, ::-2], x[..., 1:3], x[0, 0, 0]), CUBE),
    "assign slice": (written(lambda x, y: x.__setitem__(np.s_[::-2], y)), MATRIX, ROW),
    "assign list": (written(lambda x, y: x.__setitem__(np.s_[:, [3, 0]], y)), MATRIX, COLUMN),
    "assign mask": (written(lambda x, y: x.__setitem__(mask_for(x), y)), MATRIX, ()),
    "assign number": (written(lambda x: x.__setitem__([0, 2], 1.5)), MATRIX),
    "assign list in a view": (written(lambda x, y: x.T.__setitem__([1], y)), MATRIX, (3,)),
    "copy_": (written(lambda x, y: x[1:].copy_(y)), MATRIX, ROW),
    "copy_ overlapping": (written(lambda x: x[1:].copy_(x[:-1])), MATRIX),
    "fill_": (written(lambda x, y: x[:, 1].fill_(y)), MATRIX, ()),
    "zero_": (written(lambda x: x.view(-1)[::5].zero_()), MATRIX),
    "chain in place": (
        written(lambda x, y: x.mul_(y).add_(y).div_(y + 3).pow_(2).cos_()),
        ROW,
        ROW,
    ),
    "mul_ by itself": (written(lambda x: x.mul_(x)), ROW),
    "exp_ on a flipped view": (written(lambda x: x[::-1, ::-2].exp_()), MATRIX),
    "add_ between views": (written(lambda x: x[0].add_(x[2])), MATRIX),
    "stale view": (stale_view, MATRIX, ROW),
    "two views": (two_views, MATRIX, ROW),
    "into a constant": (into_a_constant, MATRIX),
    "through a transposed base": (through_a_transposed_base, MATRIX, ROW),
}


def random_like(tensors, seed):
    return [
        torch.tensor(sample(tuple(t.shape), t.dtype, (-2, 2), seed + i), device=t.device)
        for i, t in enumerate(tensors)
    ]


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


def inner(lefts, rights):
    return sum(np.vdot(to_numpy(a), to_numpy(b)).real for a, b in zip(lefts, rights, strict=True))


def pull_back(op, inputs, weights, create_graph=False):
    # The added terms tie every output to the graph, even one that is constant.
    outputs = [output + 0 * inputs[0].sum().abs() for output in as_tuple(op(*inputs))]
    return torch.autograd.grad(
        outputs, inputs, weights, create_graph=create_graph, materialize_grads=True
    )


def check_derivative(op, inputs):
    """For each input, compares weights . Jacobian . direction, with both vectors random."""
    weights = random_like(as_tuple(op(*inputs)), seed=10)
    grads = pull_back(op, inputs, weights)
    for i, direction in enumerate(random_like(inputs, seed=20)):
        assert (grads[i].shape, grads[i].dtype) == (inputs[i].shape, inputs[i].dtype)
        ends = []
        for step in (STEP, -STEP):
            moved = (inputs[i].detach() + step * direction).requires_grad_()
            ends.append(inner(weights, as_tuple(op(*inputs[:i], moved, *inputs[i + 1 :]))))
        slope = (ends[0] - ends[1]) / (2 * STEP)
        assert inner([grads[i]], [direction]) == pytest.approx(slope, rel=1e-5, abs=1e-6)


every_case = pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(case, dtype, id=f"{name}-{name_of(dtype)}")
        for dtype, table in ((torch.float64, ANY_FIELD | REAL_ONLY), (torch.complex128, ANY_FIELD))
        for name, case in table.items()
    ],
)


def leaves(shapes, dtype, device):
    blanks = [torch.empty(shape, dtype=dtype, device=device) for shape in shapes]
    return [tensor.requires_grad_() for tensor in random_like(blanks, seed=0)]


@every_case
def test_first_derivative(case, dtype, device):
    op, *shapes = case
    check_derivative(op, leaves(shapes, dtype, device))


@every_case
def test_second_derivative(case, dtype, device):
    op, *shapes = case
    inputs = leaves(shapes, dtype, device)
    weights = [w.requires_grad_() for w in random_like(as_tuple(op(*inputs)), seed=30)]

    def gradient(*tensors):
        return pull_back(op, tensors[: len(inputs)], tensors[len(inputs) :], create_graph=True)

    check_derivative(gradient, inputs + weights)


@pytest.mark.parametrize(
    ("op", "point", "slopes"),
    [
        (torch.abs, [0.0], [0]),
        (torch.relu, [0.0], [0]),
        (torch.sqrt, [0.0], [np.inf]),
        (lambda x: x**0, [0.0], [0]),
        (lambda x: 0**x, [0.0, 2.0], [0, 0]),
        (lambda x: x.clamp(0, 1), [0.0, 0.5, 1.0], [0, 1, 0]),
        (torch.max, [2.0, 1.0, 2.0], [0.5, 0, 0.5]),
        (lambda x: x.max(0).values, [2.0, 1.0, 2.0], [1, 0, 0]),
        (lambda x: torch.maximum(x[0], x[1]), [2.0, 2.0], [0.5, 0.5]),
        (torch.sigmoid, [-200.0, 200.0], [0, 0]),
    ],
)
def test_kinks_and_ties_follow_pytorch(op, point, slopes, device):
    x = torch.tensor(point, device=device, requires_grad=True)
    op(x).sum().backward()
    assert_close(x.grad, slopes)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_a_gradient_has_its_leafs_dtype(dtype, device):
    x = torch.tensor([1, 2], dtype=dtype, device=device, requires_grad=True)
    wide = torch.tensor([3, 4], dtype=torch.float64, device=device)
    (x * wide + x.float() ** 2 + torch.cat([x, wide])[:2]).sum().backward()
    assert_close(x.grad, [6, 9], dtype)
