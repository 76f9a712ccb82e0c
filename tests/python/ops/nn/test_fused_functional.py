"""The activations, losses, dropout and embeddings that have kernels or derivatives of their own."""

import itertools
import math
import pickle

import numpy as np
import pytest

import rushlight as torch
from rushlight.autograd import grad, gradcheck, gradgradcheck
from rushlight.nn import functional as F


def normal(*shape, dtype=torch.float64, seed=0):
    values = np.random.default_rng(seed).standard_normal(shape)
    return torch.tensor(values, dtype=dtype).requires_grad_()


def check_derivatives(function, *inputs):
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)
    # A recorded backward pass is composed, and a plain one is fused.
    fused = grad(function(*inputs).sum(), inputs)
    torch.testing.assert_close(grad(function(*inputs).sum(), inputs, create_graph=True), fused)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def tanh_gelu(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


ACTIVATIONS = {
    "gelu": (F.gelu, lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2),
    "tanh_gelu": (lambda x: F.gelu(x, approximate="tanh"), tanh_gelu),
    "silu": (F.silu, lambda x: x * logistic(x)),
    "elu": (lambda x: F.elu(x, 0.7), lambda x: np.where(x > 0, x, 0.7 * np.expm1(x))),
    "leaky_relu": (lambda x: F.leaky_relu(x, -0.2), lambda x: np.where(x > 0, x, -0.2 * x)),
    "softplus": (
        lambda x: F.softplus(x, 2, 5),
        lambda x: np.where(2 * x > 5, x, np.log1p(np.exp(2 * x)) / 2),
    ),
    "logsigmoid": (F.logsigmoid, lambda x: np.log(logistic(x))),
    "relu6": (F.relu6, lambda x: x.clip(0, 6)),
    "hardtanh": (F.hardtanh, lambda x: x.clip(-1, 1)),
    "hardswish": (F.hardswish, lambda x: x * (x + 3).clip(0, 6) / 6),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_values_and_derivatives(name):
    function, expected = ACTIVATIONS[name]
    points = np.linspace(-8.1, 8.2, 37)
    for dtype, tolerance in ((torch.float32, 1e-6), (torch.float64, 1e-14)):
        result = function(torch.tensor(points, dtype=dtype))
        np.testing.assert_allclose(result.numpy(), expected(points), tolerance, tolerance)
    check_derivatives(function, torch.tensor(points[::3]).requires_grad_())
    assert function(torch.tensor(math.nan)).isnan()


def test_gelu_of_floats_is_accurate_everywhere():
    x = torch.cat([torch.linspace(-7, 7, 20001), torch.tensor([-1e30, -1e-30, 1e-30, 1e30])])
    assert ((F.gelu(x) - F.gelu(x.double())).abs() <= 1.5e-7 * x.double().abs()).all()


@pytest.mark.parametrize("name", ["relu", "relu6", "leaky_relu", "elu", "silu", "hardswish"])
def test_inplace_is_any_true_value(name):
    function, x = getattr(F, name), normal(5)
    target = x.clone()
    assert function(target, inplace=128) is target
    assert function(x, inplace=None) is not x
    torch.testing.assert_close(grad(target.sum(), x), grad(function(x).sum(), x))
    assert function.__name__ == name
    assert pickle.loads(pickle.dumps(function)) is function


def test_slopes_that_are_tensors():
    check_derivatives(F.prelu, normal(2, 3, 2), normal(3))
    torch.manual_seed(0)
    drawn = F.rrelu(torch.tensor([0.0, -1, 1]), training=True)
    assert drawn.tolist() == pytest.approx([0, -0.2725, 1], abs=1e-4)  # as in PyTorch


def expected_cross_entropy(logits, classes, weight, reduction):
    kept = classes >= 0
    usable = classes * kept
    shares = weight[usable] * kept
    losses = -logits.log_softmax(1).gather(1, usable.unsqueeze(1)).squeeze(1) * shares
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / shares.sum()}[reduction]


@pytest.mark.parametrize("shape", [(7, 5), (3, 4, 5), (300, 131)])
def test_cross_entropy_and_nll_loss(device, shape):
    logits = normal(*shape, dtype=torch.float32)
    torch.manual_seed(0)
    classes = torch.randint(shape[1], shape[:1] + shape[2:])
    classes[1] = -100
    weights = (None, torch.rand(shape[1]))
    for weight, reduction in itertools.product(weights, ("none", "sum", "mean")):
        shares = torch.ones(shape[1]) if weight is None else weight
        expected = expected_cross_entropy(logits, classes, shares, reduction)
        seed = torch.rand_like(expected)
        wanted = expected, grad(expected, logits, seed)
        settings = classes.to(device), weight if weight is None else weight.to(device)
        for loss, x in ((F.cross_entropy, logits), (F.nll_loss, logits.log_softmax(1))):
            result = loss(x.to(device), *settings, reduction=reduction).cpu()
            torch.testing.assert_close((result, grad(result, logits, seed)), wanted)


@pytest.mark.parametrize("bad", [3, -1])
def test_a_class_out_of_range_is_named(device, bad):
    with pytest.raises(IndexError, match=f"Target {bad} is out of bounds"):
        F.nll_loss(torch.zeros(3, 3, device=device), torch.tensor([0, bad, 1], device=device))


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("weight", [None, [0.5, 2, 1]])
def test_cross_entropy_derivatives(smoothing, weight):
    classes = torch.tensor([2, 0, 1, 2])
    weight = weight and torch.tensor(weight, dtype=torch.float64)
    check_derivatives(
        lambda x: F.cross_entropy(x, classes, weight, ignore_index=0, label_smoothing=smoothing),
        normal(4, 3),
    )


@pytest.mark.parametrize("weight", [None, torch.ones(3)])
def test_the_mean_of_no_samples_is_nan_with_no_gradient(weight):
    for rows in (0, 2):
        x = normal(rows, 3, dtype=torch.float32)
        loss = F.cross_entropy(x, torch.full((rows,), -100), weight)
        assert loss.isnan()
        assert not grad(loss, x)[0].any()


def test_logits_may_change_after_cross_entropy():
    x, classes = normal(4, 3), torch.tensor([2, 0, 1, 2])
    logits = x.clone()
    loss = F.cross_entropy(logits, classes)
    logits.detach().zero_()
    assert loss.grad_fn.name() == "NllLossBackward0"
    torch.testing.assert_close(grad(loss, x), grad(F.cross_entropy(x, classes), x))


PAIR_LOSSES = {
    "mse_loss": ({}, lambda x, y: (x - y) ** 2),
    "huber_loss": (
        {"delta": 0.2},
        lambda x, y: np.where(abs(x - y) < 0.2, (x - y) ** 2 / 2, 0.2 * (abs(x - y) - 0.1)),
    ),
    "smooth_l1_loss": (
        {"beta": 0.2},
        lambda x, y: np.where(abs(x - y) < 0.2, (x - y) ** 2 / 0.4, abs(x - y) - 0.1),
    ),
    "binary_cross_entropy": ({}, lambda x, y: -y * np.log(x) - (1 - y) * np.log(1 - x)),
    "binary_cross_entropy_with_logits": ({}, lambda x, y: np.log1p(np.exp(x)) - x * y),
}


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("name", PAIR_LOSSES)
def test_losses_of_one_node(name, reduction):
    settings, expected = PAIR_LOSSES[name]
    arrays = np.random.default_rng(0).uniform(0.05, 0.95, (2, 2, 3))
    x, y = (torch.tensor(array).requires_grad_() for array in arrays)

    def loss(x, y):
        return getattr(F, name)(x, y, reduction=reduction, **settings)

    reduce = {"none": np.asarray, "sum": np.sum, "mean": np.mean}[reduction]
    np.testing.assert_allclose(loss(x, y).detach().numpy(), reduce(expected(*arrays)))
    assert [node.variable is x for node, _ in loss(x, y).grad_fn.next_functions] == [True, False]
    check_derivatives(loss, x, y)


def test_binary_cross_entropy_at_and_beyond_its_limits():
    assert F.binary_cross_entropy(torch.tensor([0.0, 1]), torch.tensor([1.0, 0])) == 100
    for bad in (-0.1, 1.1, math.nan):
        with pytest.raises(RuntimeError, match="between 0 and 1"):
            F.binary_cross_entropy(torch.tensor([0.5, bad]), torch.zeros(2))


def test_ctc_loss_sums_over_every_alignment():
    logits, labels = normal(4, 3), [1, 1]
    chances = logits.detach().softmax(1).numpy()
    total = sum(
        chances[range(4), path].prod()
        for path in itertools.product(range(3), repeat=4)
        if [label for label, _ in itertools.groupby(path) if label] == labels
    )

    def loss(x, steps=4, **settings):
        return F.ctc_loss(x.log_softmax(1), torch.tensor(labels), [steps], [2], **settings)

    assert loss(logits, reduction="sum").item() == pytest.approx(-math.log(total))
    assert gradcheck(loss, [logits])
    assert loss(logits, 2) == math.inf
    assert loss(logits, 2, zero_infinity=True) == 0


@pytest.mark.parametrize("p", [1e-12, 0.3, 0.5])
@pytest.mark.parametrize("skipped", [0, 1])
def test_dropout_draws_as_bernoulli_does(device, p, skipped):
    x = normal(37, 41, dtype=torch.float32).detach().to(device).T.requires_grad_()

    def seeded(draw):
        torch.manual_seed(3)
        torch.rand(skipped, device=device)  # on the CPU, draws then straddle the generator's rounds
        return draw(), torch.rand(1, device=device)

    noise, following = seeded(lambda: torch.empty_like(x).bernoulli_(1 - p) / (1 - p))
    result, after = seeded(lambda: F.dropout(x, p))
    assert after == following
    assert result.stride() == x.stride()
    torch.testing.assert_close(result, x * noise)
    torch.testing.assert_close(grad(result, x, torch.ones_like(x))[0], noise)


def test_embedding_gradients():
    weight, rows = normal(4, 2), torch.tensor([[1, 3], [1, 0], [1, 3]]).T
    check_derivatives(lambda w: F.embedding(rows, w).square(), weight)
    for settings, expected in (
        ({}, [1, 3, 0, 2]),
        ({"padding_idx": -1}, [1, 3, 0, 0]),
        ({"scale_grad_by_freq": True}, [1, 1, 0, 1]),
    ):
        result = F.embedding(rows, weight, **settings)
        assert result.grad_fn.name() == "EmbeddingBackward0"
        assert grad(result.sum(), weight)[0][:, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag(mode):
    weight, rows, offsets = normal(5, 2), torch.tensor([0, 1, 3, 1, 4, 4]), torch.tensor([0, 2, 2])
    pool = getattr(torch, "amax" if mode == "max" else mode)
    expected = torch.stack([weight[0], weight[0] * 0, pool(weight[[3, 4, 4]], 0)])
    result = F.embedding_bag(rows, weight, offsets, mode=mode, padding_idx=1)
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(grad(result.sum(), weight), grad(expected.sum(), weight))
    with pytest.raises(RuntimeError, match="never fall"):
        F.embedding_bag(rows, weight, torch.tensor([0, 3, 2]), mode=mode)
