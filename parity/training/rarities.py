"""The less common parts of the API: layers, windows, Sobol points, trees, attention and float8."""

import collections
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import bias
from torch.nn.attention import flex_attention as flex
from torch.utils import _pytree as pytree
from torch.utils.flop_counter import FlopCounterMode

Pair = collections.namedtuple("Pair", "left right")
LAYERS = {
    "FractionalMaxPool2d": (lambda: nn.FractionalMaxPool2d(3, (4, 5), None, True), (2, 3, 9, 11)),
    "FractionalMaxPool3d": (lambda: nn.FractionalMaxPool3d(2, None, 0.6, True), (3, 7, 8, 9)),
    "LazyConvTranspose2d": (lambda: nn.LazyConvTranspose2d(4, 3, 2, groups=2), (2, 6, 3, 3)),
    "LazyInstanceNorm1d": (nn.LazyInstanceNorm1d, (2, 3, 5)),
}


def layer(make, shape):
    torch.manual_seed(0)
    module, x = make(), torch.randn(shape, requires_grad=True)
    result = module(x)
    pytree.tree_leaves(result)[0].sin().sum().backward()
    return result, x.grad, module.state_dict(), repr(module)


def orthogonal(shape, kind, trivial):
    torch.manual_seed(0)
    module = nn.utils.parametrizations.orthogonal(
        nn.Linear(*shape), orthogonal_map=kind, use_trivialization=trivial
    )
    optimizer = torch.optim.SGD(module.parameters(), 0.3)
    for _ in range(2):
        optimizer.zero_grad()
        module(torch.randn(4, shape[0])).sin().sum().backward()
        optimizer.step()
    return module.weight, module.state_dict()


def windows():
    options = {"general_cosine": {"a": [0.4, 0.3, 0.3]}, "kaiser": {"beta": 5.0}}
    return [
        getattr(torch.signal.windows, name)(size, sym=sym, **options.get(name, {}))
        for name in sorted(torch.signal.windows.__all__)
        for size in (0, 1, 6, 7)
        for sym in (True, False)
    ]


def sobol():
    torch.manual_seed(0)
    found = []
    for engine in (
        torch.quasirandom.SobolEngine(300),
        torch.quasirandom.SobolEngine(7, scramble=True, seed=3),
        torch.quasirandom.SobolEngine(4, scramble=True),
    ):
        found += [engine.draw_base2(2), engine.fast_forward(70_000).draw(3, dtype=torch.float64)]
        found += [engine.reset().draw(2), repr(engine)]
    return found


def bessel():
    x = torch.tensor([-9.5, -3, -0.4, 0, 1e-3, 0.7, 1.9, 2.1, 6, 30], dtype=torch.float64)
    names = ["airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1"]
    names += [f"{scaled}modified_bessel_k{order}" for scaled in ("", "scaled_") for order in (0, 1)]
    return [getattr(torch.special, name)(x) for name in names]


def float8():
    torch.manual_seed(0)
    wide = torch.randn(500) * torch.logspace(-7, 6, 500)
    found = []
    for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"):
        dtype = getattr(torch, f"float8_{name}")
        values = torch.arange(256, dtype=torch.uint8).view(dtype).float()
        ties = (values[1:] + values[:-1]).nan_to_num(0) / 2
        found += [
            values,
            torch.cat([wide, ties]).to(dtype).view(torch.uint8),
            repr(torch.finfo(dtype)),
        ]
        found += [repr(torch.cat([wide[250:253].to(dtype)] * 2)[1:5])]
    return found


def trees():
    tree = {"a": [1, (2, None)], "b": Pair(3, collections.deque([4])), "c": torch.ones(2).max(0)}
    leaves, form = pytree.tree_flatten(tree)
    paths = [pytree.keystr(path) for path, _ in pytree.tree_leaves_with_path(tree)]
    plain = pytree.tree_structure({"a": [1, (2,)]})
    doubled = pytree.tree_map_only(int, lambda x: 2 * x, tree)
    spread = pytree._broadcast_to_and_flatten({"a": [7, 8]}, plain)
    return (
        leaves,
        form.num_nodes,
        paths,
        repr(plain),
        pytree.treespec_dumps(plain),
        repr(doubled),
        spread,
    )


def attention():
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, heads, size, 8) for heads, size in ((4, 5), (2, 7), (2, 7)))
    slopes, table = torch.rand(4), torch.randn(5, 7)
    mask = flex.create_block_mask(
        lambda b, h, q, k: (q > k) & (q - k < 3), None, None, 5, 7, "cpu", 2
    )
    found = [mask.to_dense(), mask.sparsity()]
    for change in (
        None,
        lambda score, b, h, q, k: score + slopes[h] * (k - q),
        lambda score, b, h, q, k: (score + table[q][k]).tanh(),
    ):
        found += [flex.flex_attention(query, key, value, change, mask, enable_gqa=True)]
    for make in (bias.causal_lower_right, bias.causal_upper_left):
        found += [F.scaled_dot_product_attention(query[:, :2], key, value, make(5, 7))]
    return found


def flops():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ConvTranspose2d(4, 3, 2), nn.Linear(5, 6))
    with FlopCounterMode(display=False) as counter:
        y = model(torch.randn(2, 2, 6, 6))
        torch.einsum("bcij,bckj->bik", y, y).sum().backward()
    return {
        name: sum(counts.values()) for name, counts in sorted(counter.get_flop_counts().items())
    }


def made_tensors():
    torch.manual_seed(0)
    make = partial(torch.testing.make_tensor, 2, 3, device="cpu")
    return [
        make(dtype=x) for x in (torch.bool, torch.uint8, torch.int64, torch.float, torch.cfloat)
    ]


def small_ops():
    torch.manual_seed(0)
    x, weight = torch.randn(2, 3, 5, 4), torch.randn(2, 3, 2, 2)
    square = x[0, 0] @ x[0, 0].T
    return [
        x.permute(0, 2, 3, 1).dim_order(),
        x.contiguous(memory_format=torch.channels_last).dim_order(),
        torch.norm_except_dim(x, 2, 1),
        torch.convolution(x, weight, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1),
        nn.grad.conv2d_input(x.shape, weight, torch.ones(2, 2, 4, 3)),
        nn.grad.conv2d_weight(x, weight.shape, torch.ones(2, 2, 4, 3)),
        torch.lobpcg(square.double(), 1, tol=1e-12)[0],
    ]


CASES = {
    **{name: partial(layer, *case) for name, case in LAYERS.items()},
    **{
        f"orthogonal {case}": partial(orthogonal, *case)
        for case in [
            ((3, 3), None, True),
            ((5, 3), None, True),
            ((3, 5), "cayley", True),
            ((3, 4), None, False),
        ]
    },
    **{
        case.__name__: case
        for case in (
            windows,
            sobol,
            bessel,
            float8,
            trees,
            attention,
            flops,
            made_tensors,
            small_ops,
        )
    },
}
