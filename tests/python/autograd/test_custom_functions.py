"""Subclasses of autograd.Function."""

import gc
import weakref

import pytest

import rushlight as torch
from rushlight.autograd import Function, gradcheck, gradgradcheck
from rushlight.autograd.function import once_differentiable

pytestmark = pytest.mark.once


def leaf(*values):
    return torch.tensor(values or (1.0, 2.0), dtype=torch.float64, requires_grad=True)


def function(forward, backward=lambda ctx, grad: grad):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (Function,), members).apply


class Power(Function):
    @staticmethod
    def forward(x, exponent=3):
        return x**exponent

    @staticmethod
    def setup_context(ctx, inputs, output):
        x, ctx.exponent = inputs
        ctx.save_for_backward(x, None, output)

    @staticmethod
    def backward(ctx, grad):
        x, _, y = ctx.saved_tensors
        return grad * ctx.exponent * y / x, None


def test_every_order_through_saved_inputs_and_outputs():
    x = leaf()
    assert gradcheck(Power.apply, x)
    assert gradgradcheck(lambda x: Power.apply(x, exponent=2), x)


def test_ctx_is_the_node():
    x = leaf()
    y = Power.apply(x)
    assert repr(y).endswith("grad_fn=<PowerBackward>)")
    assert isinstance(y.grad_fn, torch.autograd.graph.Node)
    assert (y.grad_fn.exponent, y.grad_fn.needs_input_grad) == (3, (True, False))
    assert y.grad_fn.saved_tensors[0] is x
    assert y.grad_fn.next_functions[0][0].variable is x
    assert issubclass(Power, torch._C._FunctionBase)
    with torch.no_grad():
        assert not Power.apply(x).requires_grad


def test_saved_tensors_are_checked_and_freed():
    x = leaf()
    y = Power.apply(x)
    y.sum().backward()
    with pytest.raises(RuntimeError, match="a second time"):
        y.sum().backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        Power.apply(x).add_(1).sum().backward()


def test_a_saved_tensor_keeps_the_values_of_the_forward_pass():
    x = leaf()
    y = Power.apply(x)
    x.data = x.data * 10
    y.sum().backward()
    assert x.grad.tolist() == [3, 12]


def test_a_saved_output_makes_no_cycle():
    gc.disable()
    try:
        node = weakref.ref(Power.apply(leaf()).grad_fn)
        assert node() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("materialize", [True, False])
def test_several_outputs(materialize):
    seen = []

    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        constant = x + 1
        ctx.mark_non_differentiable(constant)
        return x * 2, "text", x * 3, constant, x.long()

    def backward(ctx, *grads):
        seen.extend(grads)
        return grads[2] * 3

    x = leaf()
    _, text, used, constant, whole = function(forward, backward)(x)
    assert text == "text" and not constant.requires_grad and not whole.requires_grad
    used.sum().backward()
    assert x.grad.tolist() == [3, 3]
    zeros = [0, 0] if materialize else None
    assert [g if g is None else g.tolist() for g in seen] == [zeros, None, [1, 1], zeros, zeros]


def test_an_input_returned_as_it_is():
    x = leaf()
    reverse = function(lambda ctx, x: x, lambda ctx, grad: -grad)
    y = reverse(x)
    assert y is not x and x.is_leaf and y.data_ptr() == x.data_ptr()
    y.sum().backward()
    assert x.grad.tolist() == [-1, -1]
    with pytest.raises(RuntimeError, match="inside a custom Function"):
        reverse(x * 1).add_(1)


def test_one_tensor_returned_twice():
    x = leaf()
    a, b = function(lambda ctx, x: (x * 1,) * 2, lambda ctx, g, h: g + 10 * h)(x)
    (a + 2 * b).sum().backward()
    assert a is b and x.grad.tolist() == [30, 30]


def test_a_view_of_a_temporary_can_be_written():
    x = leaf()
    y = function(lambda ctx, x: (x * 1)[None], lambda ctx, grad: 5 * grad[0])(x)
    y.mul_(2).sum().backward()
    assert x.grad.tolist() == [10, 10]


def exp_in_place(ctx, x):
    ctx.mark_dirty(x)
    ctx.save_for_backward(x)
    return x.exp_()


@pytest.mark.parametrize("part", [lambda y: y, lambda y: y[1:]])
def test_mark_dirty(part):
    exp_ = function(exp_in_place, lambda ctx, grad: grad * ctx.saved_tensors[0])

    def program(x):
        y = x * 1
        target = part(y)
        assert exp_(target) is target
        return y

    assert gradcheck(program, leaf()) and gradgradcheck(program, leaf())
    with pytest.raises(RuntimeError, match="leaf Variable"):
        exp_(leaf())


def test_a_function_behind_a_dropped_gradient_gets_zeros():
    x = leaf()
    y = function(lambda ctx, x: x * 1, lambda ctx, grad: grad + 7)(x)
    function(lambda ctx, y: y * 1, lambda ctx, grad: None)(y.exp()[0]).backward()
    assert x.grad.tolist() == [7, 7]


def test_backward_inside_backward():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    def backward(ctx, grad):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with torch.enable_grad():
            (x * x).backward(grad)
        return x.grad

    x = leaf()
    function(forward, backward)(x).sum().backward()
    assert x.grad.tolist() == [2, 4]


def test_once_differentiable():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    square = function(forward, once_differentiable(lambda ctx, g: 2 * g * ctx.saved_tensors[0]))
    x = leaf()
    (grad,) = torch.autograd.grad(square(x).sum(), x, create_graph=True)
    assert grad.tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="differentiate twice"):
        torch.autograd.grad((grad + x).sum(), x)


@pytest.mark.parametrize(
    ("backward", "error", "words"),
    [
        (lambda ctx, g: g, RuntimeError, "incorrect number of gradients"),
        (lambda ctx, g: (g, g), RuntimeError, "different than None at position 2"),
        (lambda ctx, g: (g[:1], None), RuntimeError, "invalid gradient at index 0"),
        (lambda ctx, g: (1.0, None), RuntimeError, "Tensors or None"),
    ],
)
def test_bad_gradients(backward, error, words):
    with pytest.raises(error, match=words):
        function(lambda ctx, x, k: x * k, backward)(leaf(), 2).sum().backward()


def test_misuse():
    with pytest.raises(TypeError, match="only tensors"):
        function(lambda ctx, x: ctx.save_for_backward(1))(leaf())
    with pytest.raises(RuntimeError, match="not returned"):
        function(lambda ctx, x: exp_in_place(ctx, x) * 1)(leaf() * 1)
    with pytest.raises(NotImplementedError):
        Function.apply(leaf())
    with pytest.raises(RuntimeError, match="apply"):
        Power()(leaf())
    with pytest.raises(RuntimeError, match="not part of a graph"):
        _ = Power().saved_tensors
