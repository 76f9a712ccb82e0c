"""Checkpointed and functional calls, parametrizations, hooks and PyTorch's special cases."""

import copy
import itertools
from collections.abc import Callable
from functools import partial, wraps

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.modules import module as every_module
from torch.nn.utils import parametrizations, parametrize
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
from torch.utils.data import DataLoader, StackDataset

CASES: dict[str, Callable[[], object]] = {}


def case(function):
    @wraps(function)
    def seeded(*args):
        torch.manual_seed(0)
        return function(*args)

    return seeded


def outcome(function, *args, **keywords):
    try:
        return function(*args, **keywords)
    except Exception as error:
        return type(error).__name__


@case
def checkpointed(reentrant, sequential):
    model = nn.Sequential(
        nn.Linear(4, 6), nn.Dropout(), nn.GELU(), nn.LayerNorm(6), nn.Dropout(), nn.Linear(6, 2)
    )
    x = torch.randn(3, 4, requires_grad=True)
    if sequential:
        y = checkpoint_sequential(model, 3, x, use_reentrant=reentrant)
    else:
        y = checkpoint(model, x, use_reentrant=reentrant)
    (y * torch.rand(2)).sum().backward()
    return [y.detach(), x.grad, [p.grad for p in model.parameters()], torch.rand(2)]


@case
def functional_calls():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
    model[2].weight = model[0].weight
    x, weight, mean = torch.randn(3, 2), torch.randn(2, 2, requires_grad=True), torch.zeros(2)
    call = partial(outcome, torch.func.functional_call, model, args=x)
    results = [
        call([{"0.weight": weight}, {"1.running_mean": mean}]),
        call({"0.weight": weight}, tie_weights=False),
        call({"0.weight": weight, "2.weight": weight + 1}),
        call({"0.weight": weight}, strict=True),
        call({"0.extra": weight}),
        call({"9.weight": weight}),
        call({"0.weight": 1}),
    ]
    return [results, mean, torch.autograd.grad(results[0][0, 0], weight), model.state_dict()]


class Symmetric(nn.Module):
    def forward(self, x):
        return x.triu() + x.triu(1).T

    def right_inverse(self, x):
        return x.triu()


@case
def parametrized():
    layer = parametrize.register_parametrization(nn.Linear(3, 3), "weight", Symmetric())
    layer.weight = torch.randn(3, 3)
    record = [copy.deepcopy(layer.state_dict()), layer.weight]
    parametrize.register_parametrization(layer, "weight", nn.Tanh())
    parametrizations.weight_norm(layer, "bias")
    record += [repr(layer), layer(torch.ones(3)), outcome(setattr, layer, "weight", torch.eye(3))]
    record += [outcome(parametrize.register_parametrization, layer, "weight", nn.Flatten(0))]
    record += [outcome(parametrize.remove_parametrizations, layer, "bias", False)]
    for name in ("bias", "weight"):
        parametrize.remove_parametrizations(layer, name)
    return [*record, repr(layer), list(layer.state_dict().items())]


@case
def hooked():
    log = []

    def logger(label):
        return lambda module, *values: log.append([label, type(module).__name__, len(values)])

    kinds = "forward_pre forward full_backward_pre full_backward parameter_registration"
    kinds += " buffer_registration module_registration"
    handles = [getattr(every_module, f"register_module_{k}_hook")(logger(k)) for k in kinds.split()]
    try:
        model = nn.Sequential(nn.Linear(2, 2, False), nn.BatchNorm1d(2))
        model[0].register_forward_hook(logger("own"), prepend=True)
        model(torch.randn(3, 2, requires_grad=True)).sum().backward()
    finally:
        for handle in handles:
            handle.remove()
    relu, x = nn.ReLU(), torch.randn(5, requires_grad=True)
    relu.register_backward_hook(lambda _, inputs, outputs: (inputs[0].clamp(min=0) + outputs[0],))
    relu(x).backward(torch.randn(5))
    return [log, x.grad, outcome(relu.register_full_backward_hook, print)]


@case
def padded_inference(settings, mask):
    layer = nn.TransformerEncoderLayer(4, **{"nhead": 2, "batch_first": True, **settings})
    encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(4)).eval()
    x, padding = torch.randn(2, 3, 4), torch.tensor(mask).bool()
    with torch.no_grad():
        inferred = encoder(x, src_key_padding_mask=padding)
    return [inferred, encoder(x, src_key_padding_mask=padding)]


@case
def resized(mode, shape, factor, antialias=False, layout=torch.contiguous_format):
    """With these factors, PyTorch's gradient is not that of its result, so it is left out."""
    x = torch.randn(shape).contiguous(memory_format=layout)
    return F.interpolate(x, scale_factor=factor, mode=mode, antialias=antialias)


@case
def second_derivative_through_a_view(op):
    x = torch.rand(2, 3, requires_grad=True)
    base = x * 1
    y = getattr(base[:, 1:], op)()
    (grad,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
    return torch.autograd.grad(grad.square().sum(), [x, base])


@case
def top_level():
    x, y, z, signs = *torch.randn(3, 3, 4), torch.tensor([1, -1, 1])
    return [
        torch.embedding(x, torch.tensor([2, 0])),
        torch.max_pool1d_with_indices(x, 2),
        torch.adaptive_max_pool1d(x, 3),
        F.max_pool2d_with_indices(x[None], 2),
        F.adaptive_max_pool2d_with_indices(x[None], 2),
        outcome(torch.binary_cross_entropy_with_logits, x, y.sigmoid(), None, z.abs(), 2),
        torch.cosine_embedding_loss(x, y, signs),
        torch.hinge_embedding_loss(x, y.sign()),
        torch.kl_div(x, y.abs()),
        torch.margin_ranking_loss(x, y, z.sign()),
        torch.poisson_nll_loss(x, y.abs(), True, False, 1e-8, 0),
        torch.triplet_margin_loss(x, y, z),
        list(DataLoader(StackDataset(a=x, b=range(3)), 2)),
        StackDataset(x, y)[1],
    ]


def refusals():
    lazy, x = nn.UninitializedParameter(), torch.ones(1, 2)
    return [
        outcome(nn.GRUCell(2, 2), x, x[None]),
        outcome(nn.LSTMCell(2, 2), x, (x, x[None])),
        outcome(nn.RNNCell(2, 2), x, x[0]),
        *[outcome(op, lazy) for op in (torch.sin, x.add, x.__mul__, partial(F.linear, x))],
        *[outcome(op) for op in (lazy.sum, lazy.detach, lazy.size, lazy.is_floating_point)],
    ]


for function in (functional_calls, parametrized, hooked, top_level, refusals):
    CASES[function.__name__] = function
for function, table in {
    checkpointed: itertools.product([False, True], repeat=2),
    padded_inference: [
        ({}, [[0, 0, 0], [0, 1, 1]]),
        ({}, [[0, 0, 1], [1, 1, 1]]),
        ({}, [[0, 0, 0], [1, 0, 1]]),
        ({"activation": "gelu"}, [[0, 0, 1], [0, 1, 1]]),
        ({"nhead": 1}, [[0, 0, 0], [0, 1, 1]]),
        ({"norm_first": True}, [[0, 0, 0], [0, 1, 1]]),
    ],
    resized: [
        *itertools.product(
            ["nearest", "nearest-exact"], [(1, 1, 4), (1, 1, 4, 3), (1, 1, 4, 2, 2)], [1.2, 2.2]
        ),
        *itertools.product(
            ["bilinear", "bicubic"], [(1, 1, 4, 4)], [1.2, (2, 1.2), (1.2, 0.6)], [False, True]
        ),
        ("nearest", (1, 1, 4, 125), (1.2, 1.001)),
        ("nearest", (1, 4, 4, 2, 2), 1.2, False, torch.channels_last_3d),
    ],
    second_derivative_through_a_view: [("relu_",), ("exp_",), ("tanh_",)],
}.items():
    for arguments in table:
        CASES[f"{function.__name__}{arguments}"] = partial(function, *arguments)
