"""Biases and `flex_attention`, against attention with an explicit mask."""

import pytest

import rushlight as torch
from rushlight.nn.attention import bias
from rushlight.nn.attention.flex_attention import create_block_mask, flex_attention
from rushlight.nn.functional import scaled_dot_product_attention as attend
from rushlight.testing import assert_close

pytestmark = pytest.mark.once


@pytest.fixture
def operands():
    torch.manual_seed(0)
    return [torch.randn(2, 2, length, 4, requires_grad=True) for length in (3, 5, 5)]


@pytest.mark.parametrize(
    ("make", "diagonal"), [(bias.causal_upper_left, 0), (bias.causal_lower_right, 2)]
)
def test_a_causal_bias(operands, make, diagonal):
    mask = torch.ones(3, 5, dtype=torch.bool).tril(diagonal)
    assert_close(attend(*operands, make(3, 5)), attend(*operands, mask))


def test_flex_attention_changes_and_masks_scores(operands):
    slopes = torch.tensor([0.5, 2.0])
    mask = create_block_mask(lambda b, h, q, k: q + 1 >= k, None, None, 3, 5, device="cpu")
    got = flex_attention(*operands, lambda score, b, h, q, k: score + slopes[h] * (k - q), mask)
    distance = torch.arange(5) - torch.arange(3)[:, None]
    expected = attend(
        *operands, (slopes[:, None, None] * distance).masked_fill(distance > 1, -torch.inf)
    )
    assert_close(got, expected)
    assert_close(*(torch.autograd.grad(x.square().sum(), operands) for x in (got, expected)))
