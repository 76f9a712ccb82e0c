"""Hooks, and autograd's modes."""

import pytest

import rushlight as torch
from rushlight import nn

pytestmark = pytest.mark.once


def leaf():
    return torch.tensor([1.0, 2.0], requires_grad=True)


def test_hooks_run_in_order_on_the_whole_gradient():
    x = leaf()
    y = x * 1
    y.retain_grad()
    y.register_hook(lambda grad: grad + 1)
    with y.register_hook(lambda grad: grad * 100):
        pass
    y.register_hook(lambda grad: None)
    y.register_hook(lambda grad: grad * 2)
    (y + y).sum().backward()
    assert x.grad.tolist() == y.grad.tolist() == [6, 6]


def test_a_hook_on_a_row_and_on_a_leaf_under_grad():
    x = leaf()
    row = x[0]
    row.register_hook(lambda grad: grad * 2)
    x.register_hook(lambda grad: grad + 1)
    assert torch.autograd.grad(row, x)[0].tolist() == [3, 1]


def test_a_hook_outlives_its_tensor_and_may_remove_itself():
    seen = []
    x = leaf()
    handle = x.register_hook(lambda grad: (seen.append(1), handle.remove())[0])
    loss = (x + 1).sum()
    del x
    loss.backward()
    loss.backward()
    handle.remove()
    assert seen == [1]


def test_a_hook_follows_a_leaf_to_another_dtype():
    x = leaf()
    handle = x.register_hook(lambda grad: grad * 2)
    x.data = x.data.double()
    x.sum().backward()
    handle.remove()
    x.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_post_accumulate_hook():
    def step(x):
        x -= x.grad
        x.grad = None

    x = leaf()
    x.register_post_accumulate_grad_hook(step)
    torch.autograd.grad((x * x).sum(), x)
    (x * x).sum().backward()
    assert x.tolist() == [-1, -2] and x.grad is None


def test_node_hooks():
    x, w = leaf(), torch.tensor(3.0, requires_grad=True)
    y = x * w
    y.grad_fn.register_prehook(lambda outputs: (outputs[0] * 2,))
    y.grad_fn.register_hook(lambda inputs, outputs: (None, inputs[1] + outputs[0][0]))
    y.grad_fn.metadata["note"] = 1
    y.sum().backward()
    assert x.grad is None and w.grad.item() == 8
    assert y.grad_fn.metadata == {"note": 1}


def test_an_accumulators_hook_sees_the_new_grad():
    x, seen = leaf(), []
    y = x * 2
    y.grad_fn.next_functions[0][0].register_hook(lambda _, out: seen.extend([x.grad, *out]))
    y.sum().backward()
    assert [grad.tolist() for grad in seen] == [[2, 2], [2, 2]]


@pytest.mark.parametrize(
    ("hook", "error", "words"),
    [
        (lambda grad: grad[0], RuntimeError, "changed the size"),
        (lambda grad: grad.double(), RuntimeError, "changed the type"),
        (lambda grad: 1, TypeError, "Tensor or None"),
    ],
)
def test_a_hook_must_return_a_like_gradient(hook, error, words):
    x = leaf()
    x.register_hook(hook)
    with pytest.raises(error, match=words):
        x.sum().backward()
    assert x.grad is None


def test_tensors_that_cannot_have_hooks():
    with pytest.raises(RuntimeError, match="doesn't require gradient"):
        torch.ones(1).register_hook(print)
    with pytest.raises(RuntimeError, match="non-leaf"):
        (leaf() * 2).register_post_accumulate_grad_hook(print)


def test_inference_mode():
    x = leaf()
    with torch.inference_mode():
        assert torch.is_inference_mode_enabled()
        with torch.enable_grad():
            assert not (x * 2).requires_grad
        with torch.inference_mode(False):
            assert (x * 2).requires_grad
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    for decorate in (torch.inference_mode, torch.inference_mode()):
        assert not decorate(lambda: x * 2)().requires_grad


def test_anomaly_mode_names_the_node_and_its_line():
    x = torch.zeros(1, requires_grad=True)
    with torch.autograd.detect_anomaly():
        root = x.sqrt()
        with pytest.raises(RuntimeError, match=r"(?s)'SqrtBackward0' returned nan.*root = x.sqrt"):
            (root * 0).backward(retain_graph=True)
    with torch.autograd.set_detect_anomaly(True, check_nan=False):
        (root * 0).backward()
        with pytest.warns(UserWarning, match="root = x.sqrt"), pytest.raises(RuntimeError):
            root.backward()
    assert not torch.is_anomaly_enabled()


def test_detach_in_place():
    x = leaf()
    y = x * 2
    y.retain_grad()
    loss = y.sum()
    assert y.detach_() is y and y.is_leaf and not y.requires_grad
    loss.backward()
    assert x.grad.tolist() == [2, 2] and y.grad is None
    with pytest.raises(RuntimeError, match="detach views"):
        x[0].detach_()


def test_variable():
    data = torch.ones(2)
    x = torch.autograd.Variable(data, requires_grad=True)
    assert type(x) is torch.Tensor and x.requires_grad and not data.requires_grad
    assert x.data_ptr() == data.data_ptr() and isinstance(data, torch.autograd.Variable)


def test_each_gradient_is_written_once_it_is_complete():
    first, last, seen = leaf(), leaf(), []
    hidden = first.exp()
    hidden.register_hook(lambda _: seen.append(last.grad.clone()))
    last.register_post_accumulate_grad_hook(lambda _: seen.append(first.grad))
    (hidden * 1 * last + last).sum().backward()
    assert seen[0] is None and seen[1].equal(hidden + 1)


def test_a_module_hook_reads_the_gradient_of_a_later_layer():
    model, seen = nn.Sequential(nn.Linear(2, 1), nn.Linear(1, 1)), []
    model[0].register_full_backward_hook(lambda *_: seen.append(model[1].bias.grad.item()))
    model(torch.ones(2, requires_grad=True)).backward()
    assert seen == [1]


def test_a_weight_may_be_released_between_forward_and_backward():
    weight, seen = leaf(), []
    weight.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.sum().item()))
    loss, whole = (weight * 3).sum(), weight.data
    weight.data = torch.empty(0)
    loss.register_hook(lambda _: setattr(weight, "data", whole))
    loss.backward()
    assert seen == [3 * len(whole)]


def test_reading_the_grad_of_a_result_warns():
    with pytest.warns(UserWarning, match="not a leaf"):
        assert (leaf() * 2).grad is None


def test_a_table_of_hooks_replaces_a_leafs_own():
    x = leaf()
    x.register_hook(lambda grad: grad * 100)
    x._backward_hooks = {}
    x._backward_hooks["later"] = lambda grad: grad * 2
    x.sum().backward()
    assert (x.grad == 2).all()
