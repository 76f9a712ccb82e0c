"""einops on tensors, held to einops on arrays. It passes under PyTorch too."""

import copy
import pickle

import numpy as np
import torch
from einops import asnumpy, einsum, pack, parse_shape, rearrange, reduce, repeat, unpack
from einops.layers.torch import EinMix, Rearrange, Reduce
from torch import nn


def assert_same(tensor, array):
    assert isinstance(tensor, torch.Tensor) and tensor.shape == array.shape
    np.testing.assert_allclose(asnumpy(tensor), array, rtol=1e-12)


def check_functions(tensor):
    calls = [
        lambda x: rearrange(x, "b c h w -> b (h w) c"),
        lambda x: rearrange(x, "b c (h p) (w q) -> b (c p q) h w", p=2, q=3),
        lambda x: rearrange(x, "b ... w -> w 1 (...) b"),
        lambda x: rearrange([x, x * 2], "n b c h w -> b (n c) h w"),
        lambda x: repeat(x, "b c h w -> b c (h 2) w n", n=3),
        lambda x: reduce(x, "... ->", "sum"),
        lambda x: reduce(x > 0.1, "b c h w -> b w", "all"),
        lambda x: reduce(x > 0.9, "b c h w -> c 1 h", "any"),
        lambda x: einsum(x, x, "batch c i d, batch c j d -> batch i j"),
        lambda x: einsum(x[..., :4], "... i i -> ..."),
        lambda x: pack([x, x[:, 0], x[:, 0, 0]], "b * w")[0],
        lambda x: unpack(*pack([x, x[:, 0]], "b * w"), "b * w")[1],
    ]
    for call in calls:
        assert_same(call(tensor), call(asnumpy(tensor)))
    for how in ("min", "max", "sum", "mean", "prod"):
        pooled = [reduce(x, "b c (h 2) w -> c b h", how) for x in (tensor, asnumpy(tensor))]
        assert_same(*pooled)
    assert parse_shape(tensor, "b _ h w") == {"b": 2, "h": 4, "w": 6}


def check_layers(x):
    mix = EinMix("b t (g c) -> b (g d) t", weight_shape="g c d", bias_shape="g d", g=2, c=6, d=5)
    patches = Rearrange("b c (h p) (w q) -> b (h w) (c p q)", p=2, q=2)
    model = nn.Sequential(patches, mix, Reduce("b d t -> b d", "mean")).double()
    tokens = asnumpy(patches(x)).reshape(2, 6, 2, 6)
    weight, bias = asnumpy(mix.weight), asnumpy(mix.bias)
    expected = np.einsum("btgc,gcd->bgd", tokens, weight) / 6 + bias.reshape(2, 5)
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same(twin(x), expected.reshape(2, 10))
    model(x).sum().backward()
    assert_same(mix.weight.grad, repeat(tokens.sum((0, 1)) / 6, "g c -> g c 5"))
    assert list(model.state_dict()) == ["1.weight", "1.bias"]


torch.manual_seed(0)
images = torch.rand(2, 3, 4, 6, dtype=torch.float64)
check_functions(images)
check_functions(nn.Parameter(images.mT.contiguous().mT))
check_layers(images)
print(torch.__spec__.name)
