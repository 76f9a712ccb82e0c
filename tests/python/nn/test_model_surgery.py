"""Pruning, fusing, and the layers and optimizers for large vocabularies."""

import copy

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.nn.utils import prune
from rushlight.testing import assert_close


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def linear(rows):
    layer = nn.Linear(len(rows[0]), len(rows), bias=False)
    layer.weight.data = torch.tensor(rows, dtype=torch.float32)
    return layer


def test_pruning_again_takes_from_what_remains():
    layer = linear([[1, -6], [5, 2], [-3, 4]])
    original = layer.weight
    prune.l1_unstructured(layer, "weight", 2)
    prune.l1_unstructured(layer, "weight", 0.25)
    assert layer.weight.tolist() == [[0, -6], [5, 0], [0, 4]]
    prune.ln_structured(layer, "weight", 1, n=2, dim=0)
    assert list(layer.state_dict()) == ["weight_orig", "weight_mask"] and prune.is_pruned(layer)
    layer(torch.ones(2)).sum().backward()
    assert original.grad.tolist() == [[0, 1], [1, 0], [0, 0]]
    with pytest.raises(ValueError, match="from 0 to 2"):
        prune.random_unstructured(layer, "weight", 3)
    prune.remove(layer, "weight")
    assert layer.weight is original and not prune.is_pruned(layer)
    assert layer(torch.ones(2)).tolist() == [-6, 5, 0]


def test_global_pruning_compares_across_layers():
    layers = linear([[1, 2]]), linear([[4, 3]])
    prune.global_unstructured([(x, "weight") for x in layers], prune.L1Unstructured, amount=3)
    assert [x.weight.tolist() for x in layers] == [[[0, 0]], [[4, 0]]]


@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d])
def test_a_fused_batch_norm_computes_the_same(kind):
    model, x = nn.Sequential(kind(2, 3, 2), nn.BatchNorm1d(3)), torch.randn(4, 2, 5)
    nn.init.normal_(model[1].weight)
    model(x)
    fused = nn.utils.fuse_conv_bn_eval(*model.eval(), transpose=kind is nn.ConvTranspose1d)
    assert_close(fused(x), model(x))


def test_skip_init_leaves_the_random_stream():
    state = torch.get_rng_state()
    assert nn.utils.skip_init(nn.Linear, 2, 3).weight.shape == (3, 2)
    assert torch.get_rng_state().equal(state)


def test_a_wrappers_prefix_can_be_stripped():
    state = nn.DataParallel(nn.Linear(1, 1)).state_dict()
    nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    assert list(state) == ["weight", "bias"]


def test_sparse_adam_is_adam_on_the_rows_in_use():
    table = nn.Embedding(3, 2, sparse=True)
    twin = copy.deepcopy(table)
    twin.sparse = False
    optimizers = (
        torch.optim.SparseAdam(table.parameters(), 0.1),
        torch.optim.Adam([twin.weight], 0.1),
    )
    for rows in ([0, 1], [0]):
        before = table.weight.clone()
        for model, optimizer in zip((table, twin), optimizers, strict=True):
            optimizer.zero_grad()
            model(torch.tensor(rows)).square().sum().backward()
            optimizer.step()
    assert_close(table.weight[0], twin.weight[0])
    assert table.weight[1:].equal(before[1:]) and not twin.weight[1].equal(before[1])


def test_adaptive_softmax_is_a_distribution():
    layer, x = nn.AdaptiveLogSoftmaxWithLoss(8, 10, [3, 6], div_value=2), torch.randn(4, 8)
    target, whole = torch.tensor([0, 3, 5, 9]), layer.log_prob(x)
    assert_close(whole.exp().sum(1), torch.ones(4))
    assert_close(layer(x, target).loss, F.nll_loss(whole, target))
    with pytest.raises(RuntimeError, match=r"\[0, 9\]"):
        layer(x, target + 1)


def test_functional_attention_is_the_layers():
    layer, x = nn.MultiheadAttention(4, 2), torch.randn(3, 2, 4)
    inner, outer = (layer.in_proj_weight, layer.in_proj_bias), layer.out_proj.parameters()
    found = F.multi_head_attention_forward(x[:1], x, x, 4, 2, *inner, None, None, False, 0, *outer)
    assert_close(found, layer(x[:1], x, x))
