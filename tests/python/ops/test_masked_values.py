"""What is masked, ignored or weighted by zero reaches neither a result nor a gradient."""

from math import inf, log, nan

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F


def value_and_slope(loss, x):
    x = x.detach().requires_grad_()
    value = loss(x)
    return value, torch.autograd.grad(value.sum(), x)[0]


def classes(x, *values):
    return torch.tensor(values, device=x.device)


# The second of two rows does not count.
ROW_LOSSES = {
    "cross_entropy": lambda x: F.cross_entropy(x, classes(x, 1, -100)),
    "smoothed": lambda x: F.cross_entropy(x, classes(x, 1, -100), label_smoothing=0.1),
    "class weight": lambda x: F.cross_entropy(x, classes(x, 1, 0), x.new_tensor([0, 1])),
    "positions": lambda x: F.cross_entropy(x.T[None], classes(x, [1, -100])),
    "nll_loss": lambda x: F.nll_loss(x.log_softmax(1), classes(x, 1, -100)),
    "softmax": lambda x: x.softmax(1)[0, 0],
    "softmax of columns": lambda x: x.T.softmax(0)[0, 0],
    "logsumexp": lambda x: x.logsumexp(1)[0],
    "multi_margin_loss": lambda x: F.multi_margin_loss(
        x, classes(x, 1, 0), weight=x.new_tensor([0, 1])
    ),
    "embedding_bag": lambda x: F.embedding_bag(
        classes(x, [0, 1]), x, mode="sum", per_sample_weights=x.new_tensor([[2, 0]])
    ),
    "padding_idx": lambda x: F.embedding_bag(classes(x, [0, 1]), x, padding_idx=1),
    "interpolate": lambda x: F.interpolate(x.T[None], 3, mode="linear", align_corners=True)[..., 0],
    "grid_sample": lambda x: F.grid_sample(
        x[None, None], x.new_tensor([[[[0, -1]]]]), align_corners=True
    ),
}


@pytest.mark.parametrize("filler", [-inf, nan])
@pytest.mark.parametrize("name", ROW_LOSSES)
def test_a_row_that_does_not_count(device, name, filler):
    spoilt, clean = (torch.tensor([[0.2, 0.7], [x, x]], device=device) for x in (filler, 0.5))
    torch.testing.assert_close(*(value_and_slope(ROW_LOSSES[name], x) for x in (spoilt, clean)))


@pytest.mark.parametrize("spoilt", ["input", "target"])
@pytest.mark.parametrize(
    "loss",
    [
        F.mse_loss,
        F.l1_loss,
        F.huber_loss,
        F.binary_cross_entropy,
        F.binary_cross_entropy_with_logits,
        F.multilabel_soft_margin_loss,
        lambda x, y, weight: F.binary_cross_entropy_with_logits(
            x, y, weight, pos_weight=weight + 2
        ),
    ],
)
def test_an_element_of_zero_weight(loss, spoilt):
    def outcome(filler):
        x, y = (
            torch.tensor([0.3, filler if name == spoilt else 0.5]) for name in ("input", "target")
        )
        return value_and_slope(lambda x: loss(x, 1 - y, weight=torch.tensor([1.0, 0.0])), x)

    torch.testing.assert_close(outcome(nan), outcome(0.1))


@pytest.mark.parametrize(
    ("loss", "value", "slope"),
    [
        (lambda x, y: F.cross_entropy(x, y), 0, [0, 0]),
        (lambda x, y: F.kl_div(x, y, reduction="sum"), 0, [-1, 0]),
        (lambda x, y: F.binary_cross_entropy_with_logits(x, y, reduction="sum"), log(2), [-0.5, 0]),
        (lambda x, y: F.poisson_nll_loss(x, y, full=True, reduction="sum"), 1, [0, 0]),
        (lambda x, y: x.flip(0).logcumsumexp(0)[1], 0, [1, 0]),
        (lambda x, y: x[0].logaddexp(x[1].logaddexp(x[1])), 0, [1, 0]),
    ],
)
def test_an_impossible_outcome_that_is_not_wanted(loss, value, slope):
    found = value_and_slope(lambda x: loss(x, torch.tensor([1.0, 0.0])), torch.tensor([0, -inf]))
    assert (found[0].item(), found[1].tolist()) == (pytest.approx(value), pytest.approx(slope))


@pytest.mark.parametrize("filler", [nan, inf])
@pytest.mark.parametrize("spoilt", [1, 2])
@pytest.mark.parametrize("is_causal", [False, True])
def test_a_hidden_key_or_value(device, filler, spoilt, is_causal):
    torch.manual_seed(0)
    clean = torch.rand(3, 1, 2, 3, 4).to(device)
    dirty = clean.clone()
    dirty[spoilt, ..., 2, :] = filler
    mask = None if is_causal else torch.ones(3, 3, dtype=torch.bool, device=device).tril()

    def attend(x):
        return F.scaled_dot_product_attention(*x, mask, is_causal=is_causal)

    torch.testing.assert_close(
        *(value_and_slope(lambda x: attend(x)[..., :2, :], x) for x in (dirty, clean))
    )
    assert not attend(dirty)[..., 2, :].isfinite().any()


@pytest.mark.parametrize("need_weights", [False, True])
def test_a_padded_position_in_multihead_attention(need_weights):
    torch.manual_seed(0)
    layer, x = nn.MultiheadAttention(4, 2), torch.randn(3, 4)
    masks = torch.tensor([True, False, False]), need_weights, torch.ones(3, 3).triu(1).bool()
    result = layer(x, x, x, *masks)[0][1:]
    result.sum().backward()
    assert layer.in_proj_weight.grad.isfinite().all()
    x[0] = nan
    torch.testing.assert_close(layer(x, x, x, *masks)[0][1:], result)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize(("padding", "expected"), [("zeros", 0), ("border", 2)])
def test_a_point_far_outside_an_image(mode, padding, expected):
    image, grid = torch.tensor([[[[1.0, 2], [1, 2]]]]), torch.tensor([[[[1e12, 0], [inf, 0]]]])
    assert F.grid_sample(image, grid, mode, padding, True).flatten().tolist() == [expected] * 2


def test_an_overflow_that_attention_sees_reaches_the_gradients(device):
    q = torch.ones(2, 2, device=device, requires_grad=True)
    v = torch.tensor([[1, inf], [2, 3]], device=device, requires_grad=True)
    F.scaled_dot_product_attention(q, q, v, is_causal=True)[:, 0].sum().backward()
    assert v.grad.tolist() == [[1.5, 0], [0.5, 0]] and not q.grad.isfinite().all()


def test_a_mask_that_lowers_a_whole_row_hides_nothing():
    q, v = torch.ones(1, 1), torch.tensor([[1], [nan]])
    assert F.scaled_dot_product_attention(q, torch.ones(2, 1), v, torch.full((2,), -1e4)).isnan()


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_nan_is_the_largest_in_its_bag(requires_grad):
    table = torch.tensor([[1], [nan], [3]], requires_grad=requires_grad)
    assert F.embedding_bag(torch.arange(3)[None], table, mode="max").isnan()
