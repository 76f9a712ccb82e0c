"""Tensors that share elements or identity with state, with arrays, or only at some sizes."""

import copy

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn
from rushlight.export import Dim, export
from rushlight.onnx.errors import OnnxExporterError
from rushlight.testing import assert_close
from traced import Calling

pytestmark = pytest.mark.once

ROWS = {"x": {0: Dim("rows")}}


class Holding(nn.Module):
    def __init__(self, step, first=None, second=None):
        super().__init__()
        self.step = step
        self.register_buffer("first", torch.zeros(2) if first is None else first)
        self.second = torch.ones(2) if second is None else second

    def forward(self, x):
        return self.step(self, x)


def delaying(view):
    def step(self, x):
        old, self.first = self.first, x.sum(0)
        return view(old, x)

    return step


def shifting(self, x):
    old, self.first, self.second = self.first, self.second, x.sum(0)
    return old


def swapping(self, x):
    self.first, self.second = self.second, self.first
    return x + self.first, self.second


def updating_then_replacing(self, x):
    old = self.first.add_(1)
    self.first = old.flip(0) + x[0]
    return old


def keeping_unread(self, x):
    self.second, self.first = self.first, x[0] * 2
    return x


@pytest.mark.parametrize(
    "step",
    [
        delaying(lambda old, x: old),
        delaying(lambda old, x: old[None, 1:].detach()),
        delaying(lambda old, x: old.expand_as(x).contiguous()),  # a view only for one row
        shifting,
        swapping,
        updating_then_replacing,
        keeping_unread,
    ],
)
def test_old_state_keeps_its_elements(step):
    model, example = Holding(step), torch.rand(3, 2)
    inputs = [torch.rand(rows, 2) for rows in (3, 1, 1, 4)]
    for program in (
        torch.jit.trace(copy.deepcopy(model), example, check_trace=False),
        export(copy.deepcopy(model), (example,), dynamic_shapes=ROWS).module(),
    ):
        eager = copy.deepcopy(model)
        wanted = [copy.deepcopy(eager(x)) for x in inputs]
        assert_close([program(x) for x in inputs], wanted)
        assert_close(program.first, eager.first)


def test_backward_sees_the_old_state():
    program = export(Holding(delaying(torch.mul), torch.ones(2)), (torch.rand(1, 2),)).module()
    x = torch.full((1, 2), 5.0, requires_grad=True)
    assert torch.autograd.grad(program(x).sum(), x)[0].tolist() == [[1, 1]]


def test_state_that_shares_its_elements_is_refused():
    def joining(self, x):
        self.first += x[0]
        old, self.second = self.second, self.first
        return old

    def reading_both(self, x):
        self.first = self.first + self.second
        return x

    start, x = torch.zeros(4), torch.ones(1, 2)
    for second in (start[:2], start[1:3]):
        model = Holding(reading_both, start[:2], second)
        with pytest.raises(RuntimeError, match=r"replaces first, which shares .* with second"):
            export(model, (x,))
        assert model.first.data_ptr() == start.data_ptr()
    export(Holding(reading_both, start[:2], start[2:]), (x,))
    with pytest.raises(RuntimeError, match="leaves second sharing its elements with first"):
        export(Holding(joining), (x,))


@pytest.mark.parametrize("share", [torch.from_numpy, torch.from_dlpack])
def test_state_over_one_array_is_refused_too(share):
    def reading_both(self, x):
        self.first = self.first + self.second
        return x

    array, x = np.ones(4, np.float32), torch.ones(1, 2)
    with pytest.raises(RuntimeError, match=r"replaces first, which shares .* with second"):
        export(Holding(reading_both, share(array[:2]), share(array[1:3])), (x,))
    export(Holding(reading_both, share(array[:2]), share(array[2:])), (x,)).module()(x)
    assert array[2:].tolist() == [1, 1]


def lent(share):
    y = torch.zeros(3)
    return y, share(y)


def borrowed(share):
    array = np.zeros(3, np.float32)
    return share(array), array


PAIRS = [
    lambda: lent(torch.Tensor.numpy),
    lambda: lent(np.asarray),
    lambda: lent(lambda y: y[:2].detach().numpy()),
    lambda: borrowed(torch.from_numpy),
    lambda: borrowed(torch.as_tensor),
    lambda: borrowed(torch.asarray),
    lambda: borrowed(torch.from_dlpack),
    lambda: borrowed(lambda array: torch.frombuffer(array, dtype=torch.float32)),
]


@pytest.mark.parametrize("pair", PAIRS)
def test_memory_that_an_array_shares(pair):
    def writing_the_tensor(x):
        y, array = pair()
        y += x
        return x * float(array[0])

    def writing_the_array(x):
        y, array = pair()
        array[0] = 5
        return x + y

    def writing_a_constant(x):
        y, array = pair()
        y += 2
        return x * float(array[0]) + y

    x = torch.ones(3)
    with pytest.raises(RuntimeError, match=r"(?s)since test_aliasing.py.*this write.*y \+= x"):
        export(Calling(writing_the_tensor), (x,))
    with pytest.raises(RuntimeError, match=r"(?s)did not see a write.*return x \+ y"):
        export(Calling(writing_the_array), (x,))
    assert export(Calling(writing_a_constant), (x,)).module()(x * 3).tolist() == [8, 8, 8]


def stored(convert):
    def function(x):
        y = convert(x)
        return x + (y is not x)

    return function


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + (x.contiguous() is x),
        lambda x: x + (x is x.contiguous()),
        lambda x: x + (x.to(torch.float32, memory_format=torch.contiguous_format) is x),
        stored(torch.Tensor.contiguous),
        stored(lambda x: x.contiguous()),
    ],
)
def test_an_identity_that_strides_decide_is_refused(function):
    for example in (torch.ones(2, 2), torch.ones(2, 2).T):
        with pytest.raises(RuntimeError, match=r"(?s)`is` asks.*test_aliasing.py"):
            export(Calling(function), (example,))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + (x.float() is x),
        lambda x: x + (x.double() is x),
        lambda x: x + (x.contiguous() is NotImplemented),
        lambda x: x + (x.contiguous().dtype is x.dtype),
        stored(lambda x: x.to("cpu")),
        stored(nn.Dropout().eval()),
        stored(lambda x: x.contiguous() * 1),
    ],
)
def test_other_identities_are_eager_s(function):
    x = torch.rand(2, 2)
    assert_close(export(Calling(function), (x,)).module()(x), function(x))


def test_an_operand_that_the_example_needed_no_broadcast_for_keeps_its_shape():
    def function(x):
        return *torch.broadcast_tensors(x, torch.ones(3)), x * 2

    traced = torch.jit.trace(function, torch.ones(3))
    assert_close(traced(torch.ones(1)), function(torch.ones(1)))


def writing(derive, side):
    def function(x):
        both = [x * 2]
        both.append(derive(both[0]))
        both[side][...] += 1
        return both[1 - side]

    return function


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    "derive",
    [
        lambda y: y.T.contiguous(),
        lambda y: y.T.reshape(-1)[1:],
        lambda y: y[:, :2].flatten(),
        lambda y: y[::2].contiguous(),
        lambda y: y[1:].T.ravel(),
    ],
)
def test_onnx_refuses_a_write_that_only_some_sizes_share(derive, side, rows):
    pytest.importorskip("onnx")
    model = Calling(writing(derive, side))
    with pytest.raises(OnnxExporterError, match=r"(?s)a view at some sizes.*lambda y"):
        torch.onnx.export(model, (torch.ones(rows, 3),), dynamic_shapes=ROWS)


def test_onnx_refuses_a_slice_that_is_whole_only_up_to_a_size():
    pytest.importorskip("onnx")
    model = Calling(writing(lambda y: y[:, :100].contiguous(), 1))
    with pytest.raises(OnnxExporterError, match="a view at some sizes"):
        torch.onnx.export(model, (torch.ones(2, 3),), dynamic_shapes=[{1: Dim("columns")}])


@pytest.mark.parametrize(
    ("function", "least"),
    [
        (writing(lambda y: y.reshape(-1), 1), 1),
        (writing(lambda y: y.T.clone(), 1), 1),
        (writing(lambda y: y.T.contiguous(), 1), 2),
        (lambda x: (x * 2).T.contiguous().add_(1) * x.size(0), 1),
        (lambda x: (x * 2).T.contiguous().add_(1).T + x, 1),
    ],
)
def test_onnx_takes_writes_that_every_size_treats_alike(function, least):
    pytest.importorskip("onnxruntime")
    shapes = [{0: Dim("rows", min=least)}]
    program = torch.onnx.export(Calling(function), (torch.ones(3, 3),), dynamic_shapes=shapes)
    for x in (torch.rand(least, 3), torch.rand(5, 3)):
        assert_close(program(x)[0], function(x))
