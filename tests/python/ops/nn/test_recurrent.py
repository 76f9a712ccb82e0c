"""Recurrent layers and cells, against their equations one sequence at a time."""

import numpy as np
import pytest

import rushlight as torch
from differences import assert_derivatives
from helpers import sample, to_numpy

GATES = {"rnn_tanh": 1, "rnn_relu": 1, "gru": 3, "lstm": 4}
BATCH_SIZES = [3, 3, 2, 1, 1]


def advance(kind, x, h, c, w_ih, w_hh, b_ih=0, b_hh=0):
    a, b = w_ih @ x + b_ih, w_hh @ h + b_hh
    if kind == "lstm":
        i, f, g, o = (a + b).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c
    if kind == "gru":
        r, z, _ = (a + b).sigmoid().chunk(3)
        return z * h + (1 - z) * (a.chunk(3)[2] + r * b.chunk(3)[2]).tanh(), c
    return (a + b).tanh() if kind == "rnn_tanh" else (a + b).relu(), c


def by_equations(kind, data, h0, c0, *params):
    """One bidirectional layer over packed sequences."""
    firsts = np.cumsum([0, *BATCH_SIZES])
    outputs, states = [[None] * len(data) for _ in range(2)], []
    for way in range(2):
        for sequence in range(BATCH_SIZES[0]):
            h, c = h0[way, sequence], c0[way, sequence]
            rows = [firsts[t] + sequence for t, n in enumerate(BATCH_SIZES) if sequence < n]
            for row in reversed(rows) if way else rows:
                h, c = advance(kind, data[row], h, c, *params[4 * way : 4 * way + 4])
                outputs[way][row] = h
            states.append((h, c))
    finals = [torch.stack(part).view(h0.shape) for part in zip(*states, strict=True)]
    return torch.cat([torch.stack(rows) for rows in outputs], 1), *finals


def packed(kind, data, h0, c0, *params):
    hx, sizes = (h0, c0) if kind == "lstm" else h0, torch.tensor(BATCH_SIZES)
    results = getattr(torch, kind)(data, sizes, hx, params, True, 1, 0.0, False, True)
    return results if kind == "lstm" else (*results, c0 * 1)


def tensors(*shapes):
    return [
        torch.tensor(sample(shape, domain=(-0.5, 0.5), seed=i)) for i, shape in enumerate(shapes)
    ]


def operands_for(kind, hidden):
    gates, state = GATES[kind] * hidden, (2, 3, hidden)
    return tensors((10, 4), state, state, *[(gates, 4), (gates, hidden), gates, gates] * 2)


def with_gradients(op, kind, operands):
    operands = [x.detach().requires_grad_() for x in operands]
    results = op(kind, *operands)
    grads = [g.to(operands[0]) for g in tensors(*[tuple(y.shape) for y in results])]
    return *results, *torch.autograd.grad(results, operands, grads)


@pytest.mark.parametrize("kind", GATES)
def test_values_and_gradients(device, kind):
    operands = operands_for(kind, 19)
    found = with_gradients(packed, kind, [x.to(device, torch.float32) for x in operands])
    for actual, expected in zip(found, with_gradients(by_equations, kind, operands), strict=True):
        np.testing.assert_allclose(to_numpy(actual), to_numpy(expected), atol=1e-5)


@pytest.mark.parametrize("kind", GATES)
def test_second_derivatives(kind):
    assert_derivatives(lambda *operands: packed(kind, *operands), *operands_for(kind, 3))


@pytest.mark.parametrize("kind", GATES)
def test_a_cell_is_one_step(kind):
    x, h, c, *weights = tensors((2, 4), (2, 3), (2, 3), (GATES[kind] * 3, 4), (GATES[kind] * 3, 3))
    cell = getattr(torch, f"{kind}_cell")

    def step(x, h, *weights):
        return cell(x, (h, c), *weights)[0] if kind == "lstm" else cell(x, h, *weights)

    assert torch.allclose(step(x, h, *weights)[1], advance(kind, x[1], h[1], c[1], *weights)[0])
    assert_derivatives(step, x, h, *weights)


def test_a_projection_follows_each_step():
    x, h, c, *weights = tensors((2, 1, 4), (1, 1, 2), (1, 1, 3), (12, 4), (12, 2), (2, 3))
    output, _, c_n = torch.lstm(x, (h, c), weights, False, 1, 0.0, False, False, False)
    h, c = h[0, 0], c[0, 0]
    for row in x:
        h, c = advance("lstm", row[0], h, c, *weights[:2])
        h = weights[2] @ h
    assert torch.allclose(output[-1, 0], h)
    assert torch.allclose(c_n[0, 0], c)


def test_layers_are_stacked_with_dropout_between():
    x, h, *weights = tensors((3, 5, 4), (2, 3, 4), *[(12, 4)] * 4)
    torch.manual_seed(0)
    found = torch.gru(x, h, weights, False, 2, 0.5, True, False, True)[0]
    torch.manual_seed(0)
    settings = False, 1, 0.0, False, False, False
    middle = torch.nn.functional.dropout(
        torch.gru(x.transpose(0, 1), h[:1], weights[:2], *settings)[0]
    )
    assert torch.equal(found.transpose(0, 1), torch.gru(middle, h[1:], weights[2:], *settings)[0])


def test_half_types_and_empty_batches():
    layer = torch.nn.LSTM(2, 3).half()
    output, (h, c) = layer(torch.ones(4, 0, 2).half())
    assert (output.shape, h.shape, c.dtype) == ((4, 0, 3), (1, 0, 3), torch.float16)
    layer(torch.ones(4, 1, 2).half())[0].relu_().sum().backward()
    assert layer.weight_hh_l0.grad.dtype is torch.float16


def test_autocast_allows_an_input_of_lower_precision():
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.nn.LSTM(2, 3)(torch.ones(4, 1, 2).bfloat16())[0].dtype is torch.bfloat16


def test_the_two_biases_get_separate_gradients():
    layer = torch.nn.RNN(2, 3)
    layer(torch.ones(4, 1, 2))[0].sum().backward()
    layer.bias_ih_l0.grad.zero_()
    assert layer.bias_hh_l0.grad.any()


def test_errors():
    data, h, *weights = tensors((3, 4), (1, 2, 3), (3, 4), (3, 3))

    def run(sizes=(2, 1), h=h, weights=weights, layers=1):
        torch.rnn_tanh(data, torch.tensor(sizes), h, weights, False, layers, 0.0, False, False)

    run()
    for phrase, changes in [
        ("never grow", {"sizes": (1, 2)}),
        ("add up to", {"sizes": (2, 2)}),
        ("add up to 2", {"sizes": (2,)}),
        ("hidden state has shape", {"h": h[:, :1]}),
        ("same dtype", {"h": h.float()}),
        ("w_ih has shape", {"weights": weights[::-1]}),
        ("params must have", {"weights": weights[:1]}),
        ("2 layers", {"layers": 2}),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            run(**changes)
