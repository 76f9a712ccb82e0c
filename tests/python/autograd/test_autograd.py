"""The rules of autograd: what is recorded, where gradients go, and what is refused."""

import threading

import pytest

import rushlight as torch
from helpers import assert_equal, shares_memory


@pytest.fixture
def x(device):
    return torch.tensor([1.0, 2.0, 3.0], device=device, requires_grad=True)


def test_leaves_and_results(x):
    y = x * 2
    assert (x.is_leaf, x.grad_fn, x.grad) == (True, None, None)
    assert (y.is_leaf, y.requires_grad, y.grad_fn.name()) == (False, True, "MulBackward0")
    for constant in (x.detach(), x.data, x > 1, x.long(), x.argmax(), x.max(0).indices):
        assert (constant.is_leaf, constant.requires_grad) == (True, False)


def test_gradients_accumulate_in_the_same_tensor(x):
    (x * x).sum().backward()
    first = x.grad
    x.sum().backward()
    assert x.grad is first
    assert_equal(first, [3, 5, 7])
    x.grad = None
    x.sum().backward()
    assert_equal(x.grad, [1, 1, 1])


def test_gradients_share_memory_with_nothing_else(x):
    y, seed = torch.ones_like(x, requires_grad=True), torch.ones_like(x)
    for _ in range(2):
        (x + y).backward(seed)
    assert_equal(x.grad, [2, 2, 2])
    assert_equal(y.grad, [2, 2, 2])
    assert_equal(seed, [1, 1, 1])


def test_a_gradient_is_laid_out_like_its_leaf(device):
    leaf = torch.ones(2, 3, device=device).T.requires_grad_()
    leaf.sum().backward()
    assert leaf.grad.stride() == (1, 3)


def test_shared_steps_run_once_with_the_sum_of_their_gradients(x):
    y = x
    for _ in range(60):
        y = y + y
    y.sum().backward()
    assert_equal(x.grad, [2.0**60] * 3)


def test_retain_grad(x):
    y = x * 2
    y.retain_grad()
    (y * y).sum().backward()
    assert_equal(y.grad, [4, 8, 12])


def test_a_second_pass_needs_retain_graph(x):
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert_equal(x.grad, [4, 8, 12])
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_backward_from_several_outputs_into_chosen_inputs(x):
    other = torch.ones_like(x, requires_grad=True)
    torch.autograd.backward([(x * other).sum(), x * 3], [None, x.detach()], inputs=[x])
    assert_equal(x.grad, [4, 7, 10])
    assert other.grad is None


def test_grad_returns_gradients_without_storing_them(x):
    y = x * 2
    by_y, by_x = torch.autograd.grad((y * y).sum(), [y, x])
    assert_equal(by_y, [4, 8, 12])
    assert_equal(by_x, [8, 16, 24])
    assert x.grad is None
    assert not by_x.requires_grad


def test_grad_of_an_unused_input(x):
    unused = torch.ones_like(x, requires_grad=True)
    with pytest.raises(RuntimeError, match="allow_unused"):
        torch.autograd.grad(x.sum(), unused)
    assert torch.autograd.grad(x.sum(), unused, allow_unused=True) == (None,)
    assert_equal(torch.autograd.grad(x.sum(), unused, materialize_grads=True)[0], [0, 0, 0])


def test_create_graph_gives_every_order(x):
    y = x**4
    for expected in ([4, 32, 108], [12, 48, 108], [24, 48, 72], [24, 24, 24]):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        assert_equal(y, expected)


def test_backward_with_create_graph_stores_a_differentiable_gradient(x):
    (x**3).sum().backward(create_graph=True)
    assert_equal(torch.autograd.grad(x.grad.sum(), x)[0], [6, 12, 18])


def test_grad_modes_nest_and_are_restored(x):
    with torch.no_grad():
        assert not (x * 2).requires_grad
        with torch.enable_grad():
            assert (x * 2).requires_grad
        assert not torch.is_grad_enabled()
    with pytest.raises(KeyError), torch.set_grad_enabled(False):
        assert not torch.is_grad_enabled()
        raise KeyError
    assert torch.is_grad_enabled()


def test_no_grad_decorates_functions_and_generators():
    @torch.no_grad()
    def modes():
        yield torch.is_grad_enabled()
        yield torch.is_grad_enabled()

    assert [(inside, torch.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2
    assert torch.no_grad(lambda: torch.is_grad_enabled())() is False


def test_grad_mode_is_per_thread():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(torch.is_grad_enabled()))
    with torch.no_grad():
        thread.start()
        thread.join()
    assert seen == [True]


def test_a_leaf_is_written_only_under_no_grad(x):
    for target in (x, x[1:]):
        with pytest.raises(RuntimeError, match="leaf"):
            target.add_(1)
    with torch.no_grad():
        x -= 1
        x[0] = 5
    assert x.is_leaf
    assert x.requires_grad
    assert_equal(x, [5, 1, 2])


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y.add_(1),
        lambda y: y[1:].zero_(),
        lambda y: y.detach().mul_(2),
        lambda y: y.__setitem__([0], 1.0),
        lambda y: y.copy_(torch.ones_like(y)),
        lambda y: torch.ones(3, out=y.detach()),
        lambda y: torch.neg(y.detach(), out=y.detach()),
    ],
)
def test_writing_to_a_saved_tensor_is_noticed(write, x):
    saved_input, saved_output = x.clone(), x.exp()
    for saved, result in ((saved_input, saved_input.sin()), (saved_output, saved_output * 2)):
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.sum().backward()


def test_writing_to_a_tensor_that_was_not_saved_is_fine(x):
    y = x.clone()
    loss = (y * 3 + y * torch.ones_like(y)).sum()
    y.zero_()
    loss.backward()
    assert_equal(x.grad, [4, 4, 4])


def test_writes_through_data_are_not_noticed(x):
    loss = (x * x).sum()
    x.data.mul_(10)
    loss.backward()
    assert_equal(x.grad, [20, 40, 60])


def test_assigning_data_keeps_the_tensor_and_earlier_graphs(x):
    loss, replacement = (x * x).sum(), torch.zeros_like(x)
    x.data = replacement
    assert x.is_leaf
    assert x.requires_grad
    assert shares_memory(x, replacement)
    loss.backward()
    assert_equal(x.grad, [2, 4, 6])


def test_assigning_data_may_change_shape_and_dtype(x):
    x.data = torch.ones(2, 2, dtype=torch.float64, device=x.device)
    (x * 3).sum().backward()
    assert_equal(x.grad, [[3, 3], [3, 3]], torch.float64)


def test_a_write_gives_history_to_the_base_and_its_other_views(x):
    base = torch.zeros(2, 3, device=x.device)
    column = base[:, 1]
    base[0] = x
    assert base.grad_fn.name().endswith("CopySlices")
    assert column.requires_grad
    column.sum().backward()
    assert_equal(x.grad, [0, 1, 0])


def test_a_frozen_leaf_gets_no_gradient(x):
    frozen = torch.ones_like(x, requires_grad=True)
    frozen.requires_grad = False
    (x * frozen).sum().backward()
    assert frozen.grad is None
    assert_equal(x.grad, [1, 1, 1])


def test_gradient_descent_fits_a_line(device):
    inputs = torch.linspace(-1, 1, 20, device=device)
    weights = torch.zeros(2, device=device, requires_grad=True)
    for _ in range(60):
        ((weights[0] * inputs + weights[1] - (3 * inputs - 2)) ** 2).mean().backward()
        with torch.no_grad():
            weights -= 0.5 * weights.grad
        weights.grad.zero_()
    assert weights.tolist() == pytest.approx([3, -2], abs=1e-4)


def test_a_view_may_come_to_require_grad_through_an_assignment(x):
    view = torch.full_like(x, 2).unsqueeze(0)
    view[:] *= x
    view.sum().backward()
    assert_equal(x.grad, [2, 2, 2])


def test_a_write_to_a_leaf_is_reported_before_a_wrong_dtype(x):
    with pytest.raises(RuntimeError, match="leaf Variable"):
        x[-1].sub_(True)


class ExpInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.exp_())
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]


@pytest.mark.parametrize("write", [torch.relu_, torch.exp_, torch.tanh_, ExpInPlace.apply])
def test_second_derivatives_through_a_saved_result_that_overwrote_a_view(write):
    def second_derivatives(in_place):
        x = torch.tensor([0.5, -1.0, 2.0], dtype=torch.float64, requires_grad=True)
        base = x * 1
        if in_place:
            write(base[1:])
        else:
            base = torch.cat([base[:1], write(base[1:].clone())])
        (grad,) = torch.autograd.grad(base.sin().sum(), x, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), x)

    torch.testing.assert_close(second_derivatives(True), second_derivatives(False))


def test_a_tensor_can_be_its_own_data():
    x = torch.ones(2, requires_grad=True)
    x.data = x
    assert (x * 2).tolist() == [2, 2]
