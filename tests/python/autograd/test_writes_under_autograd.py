"""Random programs of views and in-place writes: NumPy runs each too, and is differenced."""

import operator

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import rushlight as torch
from helpers import counting, sample
from layouts import dims_of, layouts, subscripts

pytestmark = pytest.mark.once

STEP = 1e-6


def is_array(x):
    return isinstance(x, np.ndarray)


def copy_of(x):
    return x.copy() if is_array(x) else x.clone()


def add_to_every_other(target, source):
    mask = counting(*target.shape) % 2 == 0
    target[mask] += source[mask]


# Each has the same effect on an array and on a tensor. The source has the shape of the target.
WRITES = {
    "add": operator.iadd,
    "subtract": operator.isub,
    "multiply": operator.imul,
    "divide": lambda target, source: operator.itruediv(target, source * source + 1),
    "assign": lambda target, source: operator.setitem(target, ..., source),
    "square": lambda target, _: operator.imul(target, target),
    "scale": lambda target, _: operator.imul(target, -0.5),
    "clear": lambda target, _: operator.setitem(target, ..., 0),
    "sine": lambda target, _: np.sin(target, target) if is_array(target) else target.sin_(),
    "shift": lambda target, _: operator.iadd(target[1:], target[:-1]),
    "reverse": lambda target, _: operator.setitem(target, ..., target[::-1]),
    "rows": lambda target, source: operator.setitem(target, [len(target) - 1], source[:1]),
    "mask": add_to_every_other,
}


@st.composite
def views_of(draw, array):
    """A function that takes the same view of an array or a tensor that is laid out like this."""
    i, j = draw(dims_of(array)), draw(dims_of(array))
    subscript = draw(subscripts(array.shape, advanced=False))
    ending = () if ... in subscript else (...,)  # keeps NumPy from returning a number
    choices = [lambda x: x[(*subscript, *ending)]] * 3
    choices += [lambda x: x.swapaxes(i, j), lambda x: x.T, lambda x: x[None], lambda x: x[::-1]]
    if np.shares_memory(array.reshape(-1), array):
        choices.append(lambda x: x.reshape(-1))
    return draw(st.sampled_from(choices))


@st.composite
def programs(draw):
    """A layout for the base, and steps: ("view", parent, function) or (write, target, source)."""
    layout = draw(layouts(min_dims=1))
    views, steps = [layout.of(counting(*layout.shape))], []
    for _ in range(draw(st.integers(2, 8))):
        chosen = draw(st.integers(0, len(views) - 1))
        if draw(st.booleans()):
            source = draw(st.sampled_from(["weight", "constant", *range(len(views))]))
            steps.append((draw(st.sampled_from(list(WRITES))), chosen, source))
        elif (view := (take := draw(views_of(views[chosen])))(views[chosen])).size and view.ndim:
            views.append(view)
            steps.append(("view", chosen, take))
    return layout, steps


def run(program, start, weight, lift):
    """The base, and a loss that reads it and every view, both on the way and at the end."""
    layout, steps = program
    base = copy_of(start)
    views, loss = [layout.of(base)], weight.sum()

    def noise(x, seed):
        return lift(sample(tuple(x.shape), torch.float64, (-1, 1), seed))

    for number, (name, chosen, argument) in enumerate(steps):
        target = views[chosen]
        if name == "view":
            views.append(argument(target))
            continue
        factor = {"weight": weight, "constant": 1}.get(argument)
        source = noise(target, number) * (views[argument].mean() if factor is None else factor)
        WRITES[name](target, source)
        loss = loss + (target * noise(target, 20 + number)).sum()
    for number, view in enumerate([base, *views]):
        loss = loss + (view * view * noise(view, 40 + number)).sum()
    return base, loss


def slope(function, point, direction):
    """The derivative along `direction`, by central differences."""
    ahead, behind = (
        function(*(x + distance * d for x, d in zip(point, direction, strict=True)))
        for distance in (STEP, -STEP)
    )
    return (ahead - behind) / (2 * STEP)


def some_point(program, seed):
    return [sample(shape, torch.float64, (-1, 1), seed) for shape in (program[0].shape, (1,))]


def gradients(program, point, needs_grad=(True, True), **options):
    """The base, the leaves, and their gradients."""
    inputs = [torch.tensor(x, requires_grad=g) for x, g in zip(point, needs_grad, strict=True)]
    base, loss = run(program, *inputs, torch.tensor)
    leaves = [x for x in inputs if x.requires_grad]
    return base, leaves, torch.autograd.grad(loss, leaves, **options)


def along(values, direction):
    return sum((value * torch.tensor(d)).sum() for value, d in zip(values, direction, strict=True))


@pytest.mark.parametrize("start_needs_grad", [True, False])
@given(program=programs())
def test_values_and_gradients(start_needs_grad, program):
    """A base that starts without gradients gains them from a write, and so do its older views."""
    point, direction = some_point(program, 60), some_point(program, 61)
    direction[0] *= start_needs_grad
    base, _, found = gradients(program, point, (start_needs_grad, True))
    expected = run(program, *point, np.asarray)[0]
    np.testing.assert_allclose(base.detach().numpy(), expected, rtol=1e-12, atol=1e-12)
    measured = slope(lambda *x: run(program, *x, np.asarray)[1], point, direction)
    claimed = along(found, direction[-len(found) :]).item()
    np.testing.assert_allclose(claimed, measured, rtol=1e-6, atol=1e-6)


@settings(max_examples=settings().max_examples // 2)
@given(program=programs())
def test_second_derivatives(program):
    point, first, second = (some_point(program, seed) for seed in (60, 61, 62))
    _, leaves, found = gradients(program, point, create_graph=True)
    curvature = torch.autograd.grad(along(found, first), leaves, materialize_grads=True)
    measured = slope(lambda *x: along(gradients(program, x)[2], first).item(), point, second)
    np.testing.assert_allclose(along(curvature, second).item(), measured, rtol=1e-6, atol=1e-6)


@given(layout=layouts(min_dims=1), write=st.sampled_from(list(WRITES)), data=st.data())
def test_a_write_through_any_view_is_noticed_by_what_saved_the_old_values(layout, write, data):
    base = torch.ones(layout.shape, requires_grad=True).clone()
    read = layout.of(base)
    loss = read.sin().sum()
    target = data.draw(views_of(layout.of(counting(*layout.shape))))(read)
    assume(target.ndim and target.numel() and len(target) > 1)
    target = data.draw(st.sampled_from([target, target.detach()]))
    WRITES[write](target, torch.ones(target.shape))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
