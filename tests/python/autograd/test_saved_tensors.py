"""`autograd.graph`: hooks on saved tensors, on several gradients and on new nodes, and edges."""

import gc
import weakref

import pytest

import rushlight as torch
from helpers import assert_equal
from rushlight import nn
from rushlight.autograd import graph
from rushlight.utils.checkpoint import checkpoint


def leaf(*values):
    return torch.tensor(values, requires_grad=True)


def identity(x):
    return x


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


def test_hooks_get_the_operands_and_unpack_once_in_each_pass():
    x, w = leaf(1.0, 2.0), nn.Parameter(torch.tensor([3.0, 4.0]))
    packed, unpacked = [], []
    with graph.saved_tensors_hooks(
        lambda t: packed.append(t) or t.tolist(), lambda v: unpacked.append(v) or torch.tensor(v)
    ):
        y = (x * w).sum()
    assert {id(t) for t in packed} == {id(x), id(w)}
    y.backward(retain_graph=True)
    y.backward()
    assert len(unpacked) == 4
    assert_equal(x.grad, [6, 8])


def scrambled(x):
    """The same values, with another dtype and other strides."""
    backward = tuple(reversed(range(x.ndim)))
    return (
        x.to(torch.float64 if x.is_floating_point() else x.dtype)
        .permute(backward)
        .contiguous()
        .permute(backward)
    )


LAYERS = {
    "convolution": (
        lambda: nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.MaxPool2d(2)),
        (2, 2, 6, 6),
    ),
    "attention": (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0), (5, 2, 8)),
    "recurrent": (lambda: nn.LSTM(4, 5), (3, 2, 4)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_kernels_get_their_saved_tensors_back_in_the_form_that_they_had(name, device):
    torch.manual_seed(0)
    build, shape = LAYERS[name]
    model, x = build().to(device), torch.randn(shape).to(device)
    expected = torch.autograd.grad(model(x)[0].sin().sum(), list(model.parameters()))
    for hooks in (
        graph.saved_tensors_hooks(lambda t: scrambled(t.cpu()), identity),
        graph.save_on_cpu(),
    ):
        with hooks:
            loss = model(x)[0].sin().sum()
        torch.testing.assert_close(torch.autograd.grad(loss, list(model.parameters())), expected)


@pytest.mark.parametrize("cube", [lambda x: x**3, Cube.apply])
def test_what_is_packed_is_freed_and_still_has_higher_derivatives(cube):
    x = leaf(2.0)
    with graph.saved_tensors_hooks(torch.Tensor.tolist, torch.tensor):
        middle = x + 1
        y = cube(middle)
    watcher = weakref.ref(middle)
    del middle
    assert watcher() is None
    (first,) = torch.autograd.grad(y, x, create_graph=True)
    assert (first.item(), torch.autograd.grad(first, x)[0].item()) == (27, 18)


def test_only_the_innermost_hooks_apply_and_a_checkpoint_is_one():
    outer, inner = [], []
    x = leaf(1.0)
    with graph.saved_tensors_hooks(lambda t: outer.append(t) or t, identity):
        with graph.saved_tensors_hooks(lambda t: inner.append(t) or t, identity):
            x.sin()
        y = checkpoint(lambda t: t.exp().exp().log(), x, use_reentrant=False)
    assert len(inner) == len(outer) == 1
    y.backward()
    torch.testing.assert_close(x.grad, x.detach().exp())


def test_a_cycle_through_a_packed_object_is_collected():
    class Box:
        pass

    box = Box()
    with graph.saved_tensors_hooks(lambda t, box=box: (box, t), lambda pair: pair[1]):
        box.result = leaf(1.0).exp()
    watcher = weakref.ref(box)
    del box
    gc.collect()
    assert watcher() is None


@pytest.mark.parametrize(
    ("pack", "unpack", "error", "words"),
    [
        (identity, lambda t: "text", TypeError, "must return a Tensor"),
        (identity, lambda t: t[:1], RuntimeError, r"shape \[1\].*shape \[2\]"),
        (lambda t: t.mul_(2), identity, RuntimeError, "in place"),
        (lambda t: 1 / 0, identity, ZeroDivisionError, "division"),
    ],
)
def test_faulty_hooks(pack, unpack, error, words):
    with pytest.raises(error, match=words), graph.saved_tensors_hooks(pack, unpack):
        (leaf(1.0, 2.0) + 1).sin().sum().backward()
    assert not torch._C._is_packing()


def test_a_write_to_a_saved_tensor():
    def gradient(context):
        x = leaf(3.0)
        with context:
            middle = x + 0
            y = middle**2
            middle.zero_()
            y.backward()
        return x.grad.item()

    assert gradient(graph.allow_mutation_on_saved_tensors()) == 6
    assert gradient(graph.save_on_cpu(pin_memory=True)) == 6
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        gradient(graph.save_on_cpu())


def test_hooks_can_be_forbidden():
    forbid = graph.disable_saved_tensors_hooks
    with pytest.raises(RuntimeError, match="not here"), forbid("not here"), graph.save_on_cpu():
        pass
    with pytest.raises(RuntimeError, match="not here"), graph.save_on_cpu(), forbid("not here"):
        pass


def test_increment_version():
    x = leaf(1.0)
    y = x.sin()
    graph.increment_version([x])
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.backward()


def test_an_edge_stands_for_its_tensor():
    x = leaf(1.0, 2.0)
    parts = (x * 3).split(1)
    y = parts[1] ** 2
    middle, root = graph.get_gradient_edge(parts[1]), graph.get_gradient_edge(y)
    assert middle.output_nr == parts[1].output_nr
    assert_equal(torch.autograd.grad(y, middle, retain_graph=True)[0], [12])
    torch.autograd.backward(root, torch.ones(1), inputs=[graph.get_gradient_edge(x)])
    assert_equal(x.grad, [0, 36])


def test_a_hook_on_several_gradients():
    a, b = leaf(2.0), leaf(3.0)
    c, unused = a * b, a + b
    calls, firsts = [], []
    handle = graph.register_multi_grad_hook(
        [a, b, c, unused], lambda grads: calls.append([g if g is None else g.item() for g in grads])
    )
    graph.register_multi_grad_hook([a, c], firsts.append, mode="any")
    c.backward(retain_graph=True)
    c.backward(inputs=[a], retain_graph=True)
    handle.remove()
    c.backward()
    assert calls == [[3, 2, 1, None], [3, None, 1, None]]
    assert [grad.item() for grad in firsts] == [1, 1, 1]


def test_a_hook_on_new_nodes():
    x, names = leaf(2.0), []
    x.sin()
    with graph.node_creation_hook(
        lambda node: names.append((node.name(), len(node.next_functions)))
    ):
        y = Cube.apply(x * x)
    y.exp()
    assert names == [("MulBackward0", 2), ("CubeBackward", 1)]
    with (
        pytest.raises(RuntimeError, match="may not record"),
        graph.node_creation_hook(lambda node: x * 2),
    ):
        x.cos()
