"""The fused linear layer, softmax and attention, against their definitions in double precision."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight as torch
from rushlight.nn import functional


def assert_same_with_gradients(fused, definition, *inputs, device="cpu"):
    results = []
    for function, where in ((fused, (device, torch.float32)), (definition, ("cpu", torch.float64))):
        leaves = [x.to(*where).detach().requires_grad_() for x in inputs]
        torch.manual_seed(1)
        y = function(*leaves)
        torch.manual_seed(2)
        grads = torch.autograd.grad(y, leaves, torch.randn(y.shape).to(*where))
        results.append([x.cpu().double() for x in (y, *grads)])
    torch.testing.assert_close(*results, atol=2e-5, rtol=2e-5)


def softmax(x):
    terms = (x - x.detach().amax(-1, keepdim=True)).exp()
    return terms / terms.sum(-1, keepdim=True)


def attend(query, key, value, allowed, p=0.0):
    scores = query @ key.mT / query.shape[-1] ** 0.5
    blind = ~allowed.any(-1, keepdim=True)
    weights = softmax(scores.masked_fill(~(allowed | blind), -torch.inf)) * ~blind
    return functional.dropout(weights, p) @ value


@settings(max_examples=60)
@given(
    batch=st.sampled_from([(), (2,), (2, 3), (2, 1, 2)]),
    sizes=st.tuples(*[st.integers(1, most) for most in (110, 300, 20, 20)]),
    mask=st.sampled_from(["none", "causal", "bool", "rows"]),
    p=st.sampled_from([0.0, 0.3]),
)
def test_attention(batch, sizes, mask, p):
    queries, keys, key_width, value_width = sizes
    torch.manual_seed(0)
    query = torch.randn(queries, *batch, key_width).movedim(0, -2)
    key, value = torch.randn(*batch, key_width, keys).mT, torch.randn(*batch, keys, value_width)
    everything = torch.ones(queries, keys, dtype=torch.bool)
    given_mask = {
        "bool": torch.rand(queries, keys) < 0.5,
        "rows": torch.rand(queries, 1) < 0.5,
    }.get(mask)
    allowed = everything.tril() if mask == "causal" else everything
    allowed = allowed if given_mask is None else allowed & given_mask
    assert_same_with_gradients(
        lambda *x: functional.scaled_dot_product_attention(*x, given_mask, p, mask == "causal"),
        lambda *x: attend(*x, allowed, p),
        query,
        key,
        value,
    )


@settings(max_examples=80)
@given(
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 3), st.sampled_from([1, 1, 2, 5, 40])),
    keys=st.sampled_from([1, 17, 130, 1100, 2500]),
    width=st.sampled_from([5, 64, 80]),
    dtype=st.sampled_from([torch.float32, torch.bfloat16, torch.float16]),
    mask=st.sampled_from(["none", "bool", "sum", "late"]),
)
def test_a_few_queries_over_a_cache(sizes, keys, width, dtype, mask):
    shared, group, queries = sizes
    torch.manual_seed(0)
    query = torch.randn(2, queries, shared * group, width, dtype=dtype).transpose(1, 2)
    cache = torch.full((2, 2, shared, keys + 9, width), torch.nan, dtype=dtype)
    key, value = cache[..., :keys, :].normal_()
    allowed = torch.rand(2, 1, queries, keys) < (1 if mask == "none" else 0.7)
    if mask == "late":
        allowed[..., : keys * 9 // 10] = False
    addend = torch.zeros(allowed.shape, dtype=dtype).masked_fill(~allowed, -torch.inf)
    result = functional.scaled_dot_product_attention(
        query, key, value, {"none": None, "sum": addend}.get(mask, allowed), enable_gqa=True
    )
    repeated = (x.double().repeat_interleave(group, 1) for x in (key, value))
    expected = attend(query.double(), *repeated, allowed)
    torch.testing.assert_close(result, expected.to(dtype))


def test_attention_on_every_device(device):
    torch.manual_seed(0)
    assert_same_with_gradients(
        lambda x: functional.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: attend(x, x, x, torch.ones(5, 5, dtype=torch.bool).tril()),
        torch.randn(2, 5, 4),
        device=device,
    )


def test_attention_has_second_derivatives_and_a_gradient_for_its_mask():
    torch.manual_seed(0)
    x, mask = (torch.randn(shape).double().requires_grad_() for shape in [(2, 3, 2), (3, 3)])
    attention = functional.scaled_dot_product_attention
    assert torch.autograd.gradgradcheck(lambda x: attention(x, x, x, is_causal=True), [x])
    assert torch.autograd.gradcheck(lambda x, mask: attention(x, x, x, mask), [x, mask])


def test_heads_join_again_without_a_copy():
    heads = torch.ones(2, 5, 72)[..., :24].view(2, 5, 3, 8).transpose(1, 2)
    result = functional.scaled_dot_product_attention(heads, heads, heads)
    assert result.transpose(1, 2).is_contiguous()


@pytest.mark.parametrize("shape", [(70, 3), (3, 37), (2, 1500)])
def test_softmax(shape, device):
    torch.manual_seed(0)
    x = torch.randn(shape)
    assert_same_with_gradients(lambda x: x.softmax(-1), softmax, x, device=device)
    assert_same_with_gradients(
        lambda x: x.log_softmax(-1), lambda x: softmax(x).log(), x, device=device
    )


@given(
    batch=st.sampled_from([(), (1,), (7,), (3, 5)]),
    inputs=st.sampled_from([1, 5, 300]),
    outputs=st.sampled_from([1, 9, 70]),
    transposed=st.booleans(),
)
def test_linear(batch, inputs, outputs, transposed):
    torch.manual_seed(0)
    x, weight = torch.randn(*batch, inputs) / inputs**0.5, torch.randn(outputs, inputs)
    if transposed:
        x, weight = x.transpose(0, -1).contiguous().transpose(0, -1), weight.T.contiguous().T
    assert_same_with_gradients(
        functional.linear, lambda x, w, b: x @ w.T + b, x, weight, torch.randn(2 * outputs)[::2]
    )


def test_linear_has_second_derivatives():
    torch.manual_seed(0)
    inputs = [torch.randn(shape).double().requires_grad_() for shape in [(2, 2, 3), (4, 3), (4,)]]
    assert torch.autograd.gradgradcheck(functional.linear, inputs)


@pytest.mark.parametrize("create_graph", [False, True])
def test_groups_of_heads_share_their_keys(device, create_graph):
    torch.manual_seed(0)
    inputs = [torch.rand(2, heads, 5, 3).to(device).requires_grad_() for heads in (6, 2, 2)]
    q, k, v = inputs
    mask = (torch.rand(6, 5, 5) > 0.3).to(device)
    shared = functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
    repeated = functional.scaled_dot_product_attention(
        q, *(x.repeat_interleave(3, 1) for x in (k, v)), mask
    )
    ours, expected = (
        (y, *torch.autograd.grad(y.square().sum(), inputs, create_graph=create_graph))
        for y in (shared, repeated)
    )
    torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize("keys", [(), (1, 1), (2, 1), (3,), (1, 3)])
@pytest.mark.parametrize("values", [(), (1, 1), (2, 3)])
def test_keys_and_values_that_broadcast(device, keys, values):
    torch.manual_seed(0)
    assert_same_with_gradients(
        functional.scaled_dot_product_attention,
        lambda q, k, v: softmax(q @ k.mT / 2) @ v,
        *(torch.randn(*batch, 6, 4) for batch in [(2, 3), keys, values]),
        device=device,
    )
