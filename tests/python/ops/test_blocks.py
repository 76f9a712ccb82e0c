"""Large tensors are worked through in blocks, and give what their small parts give."""

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F

pytestmark = pytest.mark.once


def uniform(*shape):
    return torch.rand(shape, dtype=torch.float64)


def image(x):
    return x.view(len(x), 3, 10, 20)


def grid(x):
    return x.view(len(x), 15, 20, 2) * 2.4 - 1.2


def bags(x):
    return (x[:, :30].detach() * 50).long()


# Each takes rows of 600, and a table that all rows share. No row's result depends on another's.
BY_ROWS = {
    "sinc": lambda x, w: x.sinc(),
    "logit": lambda x, w: x.logit(0.1),
    "mish": lambda x, w: F.mish(x),
    "polar": lambda x, w: torch.view_as_real(torch.polar(x, x * 2)),
    "nextafter": lambda x, w: x.nextafter(1 - x.detach()),
    "var": lambda x, w: x.var(1),
    "std of columns": lambda x, w: x.T.contiguous().std(0),
    "nansum": lambda x, w: x.where(x > 0.1, np.nan).nansum(1),
    "norms": lambda x, w: x.norm(1, 1) + x.norm(3, 1) + x.norm(-1, 1),
    "median": lambda x, w: x.T.contiguous().median(0).values,
    "mode": lambda x, w: (x * 99).round().mode().indices,
    "quantile": lambda x, w: x.quantile(w.new_tensor([0.1, 0.7]), 1).T,
    "sort": lambda x, w: x.T.contiguous().sort(0).values.T,
    "logcumsumexp": lambda x, w: x.logcumsumexp(1),
    "half softmax": lambda x, w: x.bfloat16().softmax(1),
    "indices that broadcast": lambda x, w: x[torch.arange(len(x))[:, None], torch.arange(600) // 2],
    "multi_margin_loss": lambda x, w: F.multi_margin_loss(x, bags(x)[:, 0], reduction="none"),
    "multilabel_margin_loss": lambda x, w: F.multilabel_margin_loss(
        x[:, :30], bags(x) % 31 - 1, reduction="none"
    ),
    "unfold": lambda x, w: x.unfold(1, 5, 2),
    "frexp": lambda x, w: x.frexp().mantissa,
    "polygamma": lambda x, w: (x + 1).polygamma(2),
    "igamma": lambda x, w: torch.igamma(w[0].detach() + 1, x),
    "cdist": lambda x, w: torch.cdist(x, w[:9], 3),
    "cdist of stacks": lambda x, w: torch.cdist(x.view(len(x), 6, 100), w[:5, :100], 1),
    "bilinear": lambda x, w: F.bilinear(x[:, :20], x[:, 20:50], w.view(50, 20, 30)),
    "mean bags": lambda x, w: F.embedding_bag(bags(x), w, padding_idx=3),
    "max bags": lambda x, w: F.embedding_bag(bags(x), w, mode="max"),
    "weighted bags": lambda x, w: F.embedding_bag(
        bags(x), w, mode="sum", per_sample_weights=x[:, :30]
    ),
    "interpolate": lambda x, w: F.interpolate(image(x), (13, 27), mode="bicubic"),
    "grid_sample": lambda x, w: F.grid_sample(image(x), grid(x), align_corners=False),
    "one image": lambda x, w: (
        F.grid_sample(
            w.view(1, 2, 100, 150), grid(x).flatten(0, 1)[None], "bicubic", "border", True
        )
        .view(2, len(x), -1)
        .transpose(0, 1)
    ),
}


def with_gradients(result, inputs, create_graph):
    if not result.requires_grad:
        return [result]
    weights = torch.linspace(-1, 1, result.numel()).view(result.shape).to(result.dtype)
    options = {"allow_unused": True, "materialize_grads": True, "create_graph": create_graph}
    return [result, *torch.autograd.grad(result, inputs, weights, **options)]


@pytest.mark.parametrize("name", BY_ROWS)
def test_many_rows_give_what_a_few_at_a_time_do(name):
    torch.manual_seed(0)
    op, x, w = BY_ROWS[name], uniform(251, 600).requires_grad_(), uniform(50, 600).requires_grad_()
    expected = with_gradients(torch.cat([op(rows, w) for rows in x.split(6)]), (x, w), False)
    with torch.no_grad():
        torch.testing.assert_close(op(x, w), expected[0])
    for create_graph in (False, True):
        torch.testing.assert_close(with_gradients(op(x, w), (x, w), create_graph), expected)


def test_whole_reductions():
    torch.manual_seed(0)
    x = uniform(300_001)
    array = x.numpy()
    np.testing.assert_allclose(x.var(), array.var(ddof=1), rtol=1e-12)
    np.testing.assert_allclose(x.norm(3), np.linalg.norm(array, 3), rtol=1e-12)
    assert x.median() == np.median(array)
    assert x.kthvalue(777).values == np.sort(array)[776]
    assert x.histc(7, 0, 1).tolist() == np.histogram(array, 7, (0, 1))[0].tolist()
    whole = (x * 1000).long()
    assert whole.bincount().tolist() == np.bincount(whole).tolist()
    for ours, theirs in zip(
        whole.unique(True, True, True), np.unique(whole, False, True, True), strict=True
    ):
        assert np.array_equal(ours, theirs)
    np.testing.assert_allclose(
        torch.logspace(-2, 3, 300_001, dtype=x.dtype), np.logspace(-2, 3, 300_001)
    )


def test_pdist():
    torch.manual_seed(0)
    x = uniform(200, 3).requires_grad_()
    first, second = torch.triu_indices(200, 200, 1)
    expected = with_gradients((x[first] - x[second]).norm(dim=1), x, False)
    torch.testing.assert_close(with_gradients(F.pdist(x), x, False), expected)


@pytest.mark.parametrize(
    "draw", ["exponential_", "cauchy_", "log_normal_", "bernoulli_", "random_"]
)
def test_a_long_draw_continues_the_stream(draw):
    torch.manual_seed(0)
    whole = getattr(torch.empty(300, 500).T, draw)()
    torch.manual_seed(0)
    assert whole.T.equal(torch.cat([getattr(torch.empty(100, 500), draw)() for _ in range(3)]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int16])
@pytest.mark.parametrize(
    ("left", "right"), [((515, 9), (9, 520)), ((1, 2100), (2100, 300)), ((70, 64, 65), (65, 3))]
)
def test_narrow_products_are_widened_in_tiles(dtype, left, right):
    torch.manual_seed(0)
    a, b = torch.randint(-2, 3, left), torch.randint(-2, 3, right)
    assert (a.to(dtype) @ b.to(dtype)).equal((a.double() @ b.double()).to(dtype))


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_long_sequence_under_no_grad(device, layer):
    torch.manual_seed(0)
    model = layer(2, 3, bidirectional=True).to(device)
    steps = nn.utils.rnn.pack_sequence([torch.rand(n, 2).to(device) for n in (300, 250, 7)])
    recorded = model(steps)[0].data
    with torch.no_grad():
        torch.testing.assert_close(model(steps)[0].data, recorded)
