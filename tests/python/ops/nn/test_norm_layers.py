"""The norms' fused kernels, against the same formulas in double precision."""

import numpy as np
import pytest

import rushlight as torch
from differences import assert_derivatives
from helpers import sample, to_numpy
from rushlight.nn import functional as F


def standardised(x, dims, eps=1e-5):
    deviation = x - x.mean(dims, keepdim=True)
    return deviation / (deviation.square().mean(dims, keepdim=True) + eps).sqrt()


def per_channel(y, weight, bias):
    return (y.transpose(1, -1) * weight + bias).transpose(1, -1)


def by_groups(x, groups):
    return standardised(x.reshape(len(x), groups, -1), 2).view(x.shape)


# Each has the dimension that its parameters follow, the op, and its formula.
NORMS = {
    "layer": (
        -1,
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        lambda x, w, b: standardised(x, -1) * w + b,
    ),
    "rms": (
        -1,
        lambda x, w, b: F.rms_norm(x, w.shape, w, 1e-5) + b,
        lambda x, w, b: x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * w + b,
    ),
    "batch": (
        1,
        lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
        lambda x, w, b: per_channel(standardised(x, [0, *range(2, x.ndim)]), w, b),
    ),
    "frozen": (
        1,
        lambda x, w, b: F.batch_norm(x, torch.ones_like(w), torch.full_like(w, 4), w, b, eps=0),
        lambda x, w, b: per_channel((x - 1) / 2, w, b),
    ),
    "group": (
        1,
        lambda x, w, b: F.group_norm(x, 2, w, b),
        lambda x, w, b: per_channel(by_groups(x, 2), w, b),
    ),
}


def operands_for(shape, dim):
    return [torch.tensor(sample(s, seed=i)) for i, s in enumerate([shape, shape[dim], shape[dim]])]


def with_gradients(op, operands):
    operands = [x.detach().requires_grad_() for x in operands]
    y = op(*operands)
    grad = torch.tensor(sample(tuple(y.shape), seed=9)).to(y.device, y.dtype)
    return y, *torch.autograd.grad(y, operands, grad)


def assert_matches_formula(name, operands, tolerance):
    _, op, formula = NORMS[name]
    expected = with_gradients(formula, [x.cpu().double() for x in operands])
    for found, wanted in zip(with_gradients(op, operands), expected, strict=True):
        assert found.dtype is operands[0].dtype
        wanted = to_numpy(wanted)
        np.testing.assert_allclose(to_numpy(found), wanted, atol=tolerance * np.abs(wanted).max())


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("shape", [(5, 6), (300, 270), (3, 4, 5, 37), (2, 2, 9001)])
def test_values_and_gradients(device, name, shape):
    operands = [x.to(device, torch.float32) for x in operands_for(shape, NORMS[name][0])]
    assert_matches_formula(name, operands, 1e-5)


@pytest.mark.parametrize("name", NORMS)
def test_other_dtypes_and_layouts(name):
    x, weight, bias = operands_for((3, 4, 5, 7), NORMS[name][0])
    x = x.contiguous(memory_format=torch.channels_last)
    assert_matches_formula(name, [x, weight, bias], 1e-12)
    assert_matches_formula(name, [x.half(), weight.half(), bias.half()], 2e-3)
    keeps_format = NORMS[name][1](x, weight, bias).is_contiguous(memory_format=torch.channels_last)
    assert keeps_format == (NORMS[name][0] == 1)


@pytest.mark.parametrize("name", NORMS)
def test_second_derivatives(name):
    assert_derivatives(NORMS[name][1], *operands_for((3, 4, 5), NORMS[name][0]))


def test_a_weight_may_come_from_the_input():
    assert_derivatives(lambda x: F.layer_norm(x, [4], x[0], x[1]), torch.tensor(sample((3, 4))))


def test_a_large_mean_costs_no_accuracy():
    x = torch.tensor(sample((40, 3, 50)) + 1e4).float()
    assert torch.allclose(F.layer_norm(x, [50]).double(), standardised(x.double(), -1), atol=2e-3)
    found = F.batch_norm(x, None, None, training=True)
    assert torch.allclose(found.double(), standardised(x.double(), (0, 2)), atol=2e-3)


@pytest.mark.parametrize("name", NORMS)
def test_threads_change_no_bit(name):
    operands = [x.float() for x in operands_for((301, 270), NORMS[name][0])]
    threads = torch.get_num_threads()
    try:
        results = []
        for count in (1, 3):
            torch.set_num_threads(count)
            results.append(with_gradients(NORMS[name][1], operands))
    finally:
        torch.set_num_threads(threads)
    assert all(map(torch.equal, *results))


def test_running_statistics():
    x = torch.tensor(sample((4, 3, 5)))
    for op, dims in ((F.batch_norm, (0, 2)), (F.instance_norm, 2)):
        mean, variance = x.new_zeros(3), x.new_ones(3)
        op(x, mean, variance, None, None, True, 0.25)
        assert torch.allclose(mean, x.mean((0, 2)) / 4)
        assert torch.allclose(variance, 0.75 + x.var(dims, keepdim=True).mean((0, 2)) / 4)


def test_backward_uses_the_statistics_that_forward_did():
    x, mean, variance = torch.ones(2, 1, requires_grad=True), torch.zeros(1), torch.full((1,), 4.0)
    y = F.batch_norm(x, mean, variance, eps=0)
    F.batch_norm(x.detach(), mean, variance, training=True)
    y.sum().backward()
    assert x.grad.tolist() == [[0.5], [0.5]]


def test_empty_batches():
    x, weight, mean = torch.ones(0, 2, requires_grad=True), torch.ones(2), torch.ones(2)
    y = F.batch_norm(x, mean, torch.ones(2), weight.requires_grad_(), training=True)
    (y + F.layer_norm(x, [2], weight) + F.group_norm(x, 1, weight)).sum().backward()
    assert (mean.tolist(), weight.grad.tolist()) == ([1, 1], [0, 0])


def test_errors():
    x = torch.ones(2, 3)
    for error, phrase, call in [
        (RuntimeError, "normalized_shape", lambda: F.layer_norm(x, [2])),
        (RuntimeError, "weight has shape", lambda: F.layer_norm(x, [3], torch.ones(2))),
        (RuntimeError, "mixed dtype", lambda: F.layer_norm(x, [3], x[0].double())),
        (NotImplementedError, "floating", lambda: F.rms_norm(x.long(), [3])),
        (RuntimeError, "evaluation mode", lambda: F.batch_norm(x, None, None)),
        (ValueError, "more than 1 value", lambda: F.batch_norm(x[:1], None, None, training=True)),
        (RuntimeError, "divisible", lambda: F.group_norm(x, 2)),
        (RuntimeError, "divisible", lambda: F.group_norm(x, 0)),
    ]:
        with pytest.raises(error, match=phrase):
            call()


@pytest.mark.parametrize("level", [1234.567, 7.654321e8])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_the_norms_of_constant_data_are_zero(device, level, layout):
    x = torch.full((3, 2, 7, 9), level, device=device).contiguous(memory_format=layout)
    batch = F.batch_norm(x, None, None, training=True)
    for result in (batch, F.instance_norm(x), F.group_norm(x, 2), F.layer_norm(x, x.shape[2:])):
        assert not result.any()
