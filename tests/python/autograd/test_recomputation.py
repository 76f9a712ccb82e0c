"""`utils.checkpoint`: the gradients are those of the plain call, and the memory is not."""

import gc
import weakref

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn
from rushlight.utils.checkpoint import checkpoint, checkpoint_sequential

pytestmark = pytest.mark.once


def recomputed(function, *args, **keywords):
    return checkpoint(function, *args, use_reentrant=False, **keywords)


def gradients(call, device="cpu"):
    torch.manual_seed(0)
    layers = nn.Linear(4, 6), nn.Dropout(), nn.Tanh(), nn.Linear(6, 2), nn.Dropout()
    model = nn.Sequential(*layers).to(device)
    x = torch.randn(3, 4, device=device, requires_grad=True)
    loss = (call(model, x).float() * torch.rand(2, device=device)).square().sum()
    loss.backward()
    grads = [x.grad, *(p.grad for p in model.parameters())]
    return [tensor.tolist() for tensor in (loss, *grads, torch.rand(2, device=device))]


@pytest.mark.parametrize(
    "call",
    [
        lambda model, x: checkpoint(model, x, use_reentrant=True),
        lambda model, x: checkpoint_sequential(model, 2, x, use_reentrant=True),
        lambda model, x: checkpoint_sequential(model, 5, x, use_reentrant=False),
        lambda model, x: recomputed(lambda x: model[3:](recomputed(model[:3], x)), x),
        lambda model, x: recomputed(lambda *, v: {"y": [model(v[0])]}, v=[x])["y"][0],
        lambda model, x: recomputed(lambda: model(x)),
        lambda model, x: checkpoint(use_reentrant=False)(model)(x),
    ],
)
def test_gradients_and_the_random_stream_are_unchanged(call):
    assert gradients(call) == gradients(nn.Module.__call__)


def test_a_devices_random_stream_is_preserved(device):
    def slope(call):
        torch.manual_seed(0)
        x = torch.ones(8, device=device, requires_grad=True)
        return torch.autograd.grad(call(lambda x: x * torch.rand_like(x), x).sum(), x)[0].tolist()

    assert slope(recomputed) == slope(lambda function, x: function(x))


def test_the_second_run_has_the_first_runs_autocast():
    mixed = torch.autocast("cpu")
    assert gradients(mixed(recomputed)) == gradients(mixed(nn.Module.__call__))


def test_intermediate_values_are_freed_until_backward_needs_them():
    arrays = []

    def function(x):
        factor = np.full(3, 2, np.float32)
        arrays.append(weakref.ref(factor))
        return (x * torch.from_numpy(factor)).sin()

    x = torch.ones(3, requires_grad=True)
    y = recomputed(function, x).sum()
    assert [array() for array in arrays] == [None]
    y.backward()
    gc.collect()
    assert [array() for array in arrays] == [None, None]
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_higher_derivatives_inner_passes_and_writes():
    def function(x):
        (slope,) = torch.autograd.grad(x.sin().exp().sum(), x, create_graph=True)
        return (slope * x)[1:].tanh_()

    x = torch.tensor([0.3, -0.5, 0.9], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: recomputed(function, x).mul_(2), x)
    assert torch.autograd.gradgradcheck(lambda x: recomputed(function, x), x)


def test_hooks_run_once_and_side_results_have_gradients():
    w, side = torch.ones(2, requires_grad=True), []
    w.register_hook(lambda grad: grad * 10)
    recomputed(lambda x: side.append((x * w).square()), torch.full((2,), 3.0))
    side[0].sum().backward()
    assert w.grad.tolist() == [180, 180]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda x: x[:1].sin().sin(), "different metadata"),
        (torch.sin, "different number"),
        (lambda x: x.view(7), "invalid"),
    ],
)
def test_a_different_second_run_is_an_error(second, message):
    runs, x = iter([lambda x: x.sin().sin(), second]), torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match=message):
        recomputed(lambda x: next(runs)(x), x).sum().backward()
    x.exp().sum().backward()


def test_misuse():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        recomputed(lambda x: x.relu_().sin(), x * 1).sum().backward()
    with pytest.raises(ZeroDivisionError):
        recomputed(lambda: 1 / 0)
    with pytest.raises(ValueError, match="dim"):
        checkpoint(torch.sum, x, dim=0, use_reentrant=True)
    with pytest.warns(UserWarning, match="None of the inputs"):
        assert not checkpoint(x.mul, 2, use_reentrant=True).requires_grad
    x.exp().sum().backward()


def test_an_overwritten_input_names_both_lines():
    x = torch.ones(3, requires_grad=True) * 1
    y = checkpoint(torch.sin, x, use_reentrant=False)
    x += 1
    with pytest.raises(RuntimeError, match=r"saved at .*y = checkpoint.*\n.*written at .*x \+= 1"):
        y.sum().backward()


@pytest.mark.parametrize(("use_reentrant", "modes"), [(False, [True]), (True, [False, True])])
def test_what_records_and_what_runs_again(use_reentrant, modes):
    layer, seen = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda *_: seen.append(torch.is_grad_enabled()))
    checkpoint(
        layer, torch.ones(2, requires_grad=True), use_reentrant=use_reentrant
    ).sum().backward()
    assert seen == modes


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_cache_may_change_between_the_runs(use_reentrant):
    def block(x, cache):
        cache["keys"].copy_(x.detach())
        return x * x

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    checkpoint(block, x, {"keys": torch.zeros(2)}, use_reentrant=use_reentrant).sum().backward()
    assert x.grad.tolist() == [2, 4]


def test_a_reentrant_run_may_save_other_tensors():
    def attend(x):
        keys.append(x)
        return (torch.stack(keys) * x).mean(0)

    keys, x = [], torch.tensor([1.0, 2.0], requires_grad=True)
    checkpoint(attend, x, use_reentrant=True).sum().backward()
    assert x.grad.tolist() == [2, 4]


def test_a_second_run_that_stops_early_leaves_a_norms_statistics_consistent():
    norm = nn.BatchNorm1d(1, momentum=None)
    for value in (1.0, 3.0):
        checkpoint(norm, torch.full((4, 1), value), use_reentrant=False).sum().backward()
    assert (norm.running_mean.item(), norm.num_batches_tracked.item()) == (pytest.approx(2), 4)
