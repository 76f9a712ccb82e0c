"""`quantize_dynamic`, against what PyTorch computed and saved."""

import copy
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight as torch
from dynamic_sample import CASES, build
from helpers import TESTS
from rushlight import nn
from rushlight.ao.quantization import quantize_dynamic


@pytest.fixture(scope="module")
def stored():
    return torch.load(TESTS / "fixtures/pytorch_dynamic.pt", weights_only=False)


@pytest.mark.parametrize("case", CASES)
def test_the_same_as_pytorch(case, stored):
    (model, x), (theirs, state, expected, printed) = build(torch, case), stored[case]
    assert repr(model) == printed
    assert list(model.state_dict()) == list(state)
    other, _ = build(torch, case, seed=1)
    other.load_state_dict(state)
    for same in (model, other, theirs):
        torch.testing.assert_close(same(x), expected)


@pytest.mark.parametrize("case", CASES)
def test_saving_and_copying(case):
    (model, x), (other, _), file = build(torch, case), build(torch, case, seed=1), io.BytesIO()
    torch.save((model, model.state_dict()), file)
    file.seek(0)
    whole, state = torch.load(file, weights_only=False)
    other.load_state_dict(state)
    for same in (whole, other, copy.deepcopy(model)):
        torch.testing.assert_close(same(x), model(x), atol=0, rtol=0)


@settings(max_examples=60)
@given(
    rows=st.sampled_from([1, 2, 5, 7, 100]),
    inputs=st.sampled_from([2, 7, 64, 1001]),
    outputs=st.sampled_from([1, 17, 64, 150]),
    zero_point=st.sampled_from([0, 40, 127]),
)
def test_sums_of_the_largest_codes_are_exact(rows, inputs, outputs, zero_point):
    torch.manual_seed(0)
    x = torch.randint(2, (rows, inputs)) * 127.0 - zero_point
    x[0, :2] = torch.tensor([0, 127]) - zero_point
    weight = torch.randint(2, (outputs, inputs)) * 255.0 - 128
    layer = torch.ao.nn.quantized.dynamic.Linear(inputs, outputs)
    layer.set_weight_bias(torch.quantize_per_tensor(weight, 1, 0, torch.qint8), None)
    assert layer(x).equal((x.double() @ weight.double().T).float())


def test_which_modules_are_replaced():
    model = nn.ModuleDict({"a": nn.Linear(2, 2), "b": nn.Sequential(nn.Linear(2, 2), nn.ReLU())})
    chosen = quantize_dynamic(model, {"b"})
    assert [type(x) is nn.Linear for x in (chosen.a, chosen.b[0], model.b[0])] == [
        True,
        False,
        True,
    ]
    assert quantize_dynamic(model, inplace=True) is model
    assert not list(model.parameters())


def test_packed_sequences_are_near_the_float_layer():
    torch.manual_seed(0)
    lstm = nn.LSTM(6, 5, bidirectional=True)
    packed = nn.utils.rnn.pack_sequence([torch.randn(n, 6) for n in (2, 5, 3)], False)
    (output, state), (expected, final) = quantize_dynamic(nn.Sequential(lstm))(packed), lstm(packed)
    torch.testing.assert_close((output.data, state), (expected.data, final), atol=0.03, rtol=0)


def test_errors():
    model, x = build(torch, "Linear")
    with pytest.raises(RuntimeError, match=r"must be \(\.\.\., 13\)"):
        model(x[..., 1:])
    with pytest.raises(RuntimeError, match="NaN or an infinity"):
        model(x / 0)
    with pytest.raises(RuntimeError, match="cannot be trained"):
        model(x.requires_grad_()).sum().backward()
    with pytest.raises(RuntimeError, match="size mismatch"):
        quantize_dynamic(nn.Sequential(nn.Linear(2, 2))).load_state_dict(model.state_dict())
