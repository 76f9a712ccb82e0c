"""The layers and utilities of nn. parity/training/layers.py compares every one with PyTorch."""

import copy
import math
import pickle

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn.utils import rnn


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("make", "shape", "pytorch_loss", "pytorch_norm"),
    [
        (lambda: nn.Linear(4, 3), (2, 4), 0.74807, 8.73277),
        (lambda: nn.Conv2d(2, 4, 3, padding=1, groups=2), (1, 2, 4, 4), 1.49804, 15.90440),
        (lambda: nn.ConvTranspose1d(2, 3, 3, 2), (1, 2, 4), 0.06165, 9.88261),
        (lambda: nn.BatchNorm1d(4), (3, 4), -1.82409, 4.59989),
        (lambda: nn.GRU(4, 3, 2, dropout=0.5), (3, 2, 4), -0.41211, 3.14291),
        (lambda: nn.LSTM(4, 3, bidirectional=True, proj_size=2), (3, 2, 4), -0.65018, 2.47681),
        (lambda: nn.RNNCell(4, 3), (2, 4), -0.36901, 8.81495),
        (
            lambda: nn.TransformerEncoderLayer(4, 2, 6, batch_first=True),
            (2, 3, 4),
            2.24907,
            11.85529,
        ),
        (lambda: nn.utils.spectral_norm(nn.Linear(4, 3)), (2, 4), -0.04379, 23.60640),
        (lambda: nn.utils.weight_norm(nn.Linear(4, 3)), (2, 4), 0.74807, 8.73277),
    ],
)
def test_one_seed_gives_pytorchs_loss_and_gradient(make, shape, pytorch_loss, pytorch_norm):
    module = make()
    output = module(torch.randn(shape))
    output = output[0] if isinstance(output, tuple) else output
    loss = (output * torch.randn(output.shape)).sum()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(module.parameters(), 1)
    assert [loss.item(), norm.item()] == pytest.approx([pytorch_loss, pytorch_norm], abs=1e-4)
    clipped = nn.utils.get_total_norm(parameter.grad for parameter in module.parameters())
    assert clipped.item() == pytest.approx(min(pytorch_norm, 1), abs=1e-4)


def test_printed_form_and_keys():
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1, bias=False), nn.BatchNorm2d(2), nn.ReLU(True)
    )
    assert repr(model).splitlines()[1:-1] == [
        "  (0): Conv2d(1, 2, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), bias=False)",
        "  (1): BatchNorm2d(2, eps=1e-05, momentum=0.1, affine=True, bias=True,"
        " track_running_stats=True)",
        "  (2): ReLU(inplace=True)",
    ]
    state = dict(model.state_dict())
    assert " ".join(state) == (
        "0.weight 1.weight 1.bias 1.running_mean 1.running_var 1.num_batches_tracked"
    )
    del state["1.num_batches_tracked"]  # as in old checkpoints
    model.load_state_dict(state)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_lazy_modules_take_their_shapes_from_an_input_or_a_checkpoint(duplicate):
    lazy = nn.Sequential(nn.LazyConv2d(2, 2), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(3))
    model, twin, x = duplicate(lazy).double(), lazy.double(), torch.randn(2, 3, 4, 4).double()
    with pytest.raises(ValueError, match="uninitialized"):
        nn.init.normal_(model[0].weight)
    weight, output = model[0].weight, model(x)
    assert model[0].weight is weight and type(weight) is nn.Parameter
    assert type(model[3]) is nn.Linear and model[3].in_features == 18
    twin.load_state_dict(model.state_dict())
    assert torch.equal(twin(x), output) and repr(twin) == repr(model)


def test_packed_sequences_match_running_each_alone():
    lstm, rows = nn.LSTM(2, 3, 2, bidirectional=True), [torch.randn(n, 2) for n in (2, 4, 1)]
    outputs, (_, cells) = lstm(rnn.pack_sequence(rows, enforce_sorted=False))
    for i, output in enumerate(rnn.unpack_sequence(outputs)):
        alone, (_, cell) = lstm(rows[i])
        torch.testing.assert_close((output, cells[:, i]), (alone, cell))


def test_attention_ignores_masked_keys_with_or_without_weights():
    attention, x = nn.MultiheadAttention(4, 2, batch_first=True), torch.randn(1, 3, 4)
    padding = torch.tensor([[False, False, True]])
    output, weights = attention(x, x, x, padding)
    assert not weights[..., 2].any()
    torch.testing.assert_close(output, attention(x, x[:, :2], x[:, :2], need_weights=False)[0])


def test_embedding_bags():
    table = nn.EmbeddingBag.from_pretrained(torch.tensor([[1.0], [-2.0], [4.0]]), padding_idx=2)
    indices, offsets = torch.tensor([0, 1, 2, 1]), torch.tensor([0, 3, 3])
    assert table(indices, offsets).flatten().tolist() == [-0.5, 0, -2]
    table.mode = "max"
    assert table(indices, offsets).flatten().tolist() == [1, 0, -2]


def test_initialisers():
    values = nn.init.trunc_normal_(torch.empty(3, 7))
    assert values[2, 4].item() == pytest.approx(1.3253, abs=1e-4)  # PyTorch's, drawn a second time
    assert nn.init.trunc_normal_(values, a=1, b=3).min() >= 1
    rows = nn.init.orthogonal_(nn.Parameter(values), 2)
    torch.testing.assert_close(rows @ rows.T, 4 * torch.eye(3))
    assert nn.init.calculate_gain("leaky_relu", 0) == nn.init.calculate_gain("relu") == math.sqrt(2)


def test_parameters_as_a_vector():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(torch.arange(3.0), layer.parameters())
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (lambda: nn.Conv2d(3, 4, 1, groups=2), ValueError, "divisible by groups"),
        (lambda: nn.Conv1d(1, 1, 1, 2, "same"), ValueError, "strided"),
        (lambda: nn.ConvTranspose1d(1, 1, 1)(torch.ones(1, 2), [5]), ValueError, "output size"),
        (lambda: nn.BatchNorm2d(2)(torch.ones(2, 2)), ValueError, "expected 4D input"),
        (lambda: nn.Dropout(2), ValueError, "between 0 and 1"),
        (lambda: nn.GRU(2, 2)(torch.ones(1, 3)), RuntimeError, "input_size"),
        (lambda: nn.GRU(2, 2)(torch.ones(1, 3, 2), torch.ones(1, 1, 2)), RuntimeError, "hidden"),
        (lambda: nn.MultiheadAttention(3, 2), AssertionError, "divisible by num_heads"),
        (lambda: rnn.pack_padded_sequence(torch.ones(2, 2), [1, 2]), RuntimeError, "sorted"),
        (lambda: rnn.pack_padded_sequence(torch.ones(2, 2), [2, 0]), RuntimeError, "greater than"),
        (lambda: nn.init.xavier_normal_(torch.ones(2)), ValueError, "Fan in"),
    ],
)
def test_bad_input(call, error, phrase):
    with pytest.raises(error, match=phrase):
        call()
