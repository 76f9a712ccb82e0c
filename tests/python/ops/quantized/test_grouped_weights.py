"""`quantize`: its products, its rounding, and the models that it is given."""

import copy
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight as torch
from helpers import TESTS
from rushlight import nn
from rushlight.nn import functional

each_width = pytest.mark.parametrize("bits", [8, 4])


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix, self.head = nn.Embedding(50, 40), nn.Linear(40, 40), nn.Linear(40, 50)
        self.head.weight = self.words.weight

    def forward(self, tokens):
        return self.head(self.mix(self.words(tokens)).tanh())


def tied(seed=0):
    torch.manual_seed(seed)
    return Tied().eval()


def relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@settings(max_examples=80)
@given(
    rows=st.sampled_from([1, 2, 3, 6, 7, 13, 100]),
    inputs=st.sampled_from([1, 31, 32, 70, 300]),
    outputs=st.sampled_from([1, 15, 16, 65, 200]),
    bits=st.sampled_from([8, 4]),
    group_size=st.sampled_from([32, 64, 96]),
)
def test_the_product_is_that_of_the_rounded_weight(rows, inputs, outputs, bits, group_size):
    torch.manual_seed(0)
    layer = torch.quantize(nn.Linear(inputs, outputs), bits, group_size=group_size)
    x = torch.randint(-127, 128, (rows, inputs)).float()
    x[:, ::group_size] = 127  # so that rounding the input loses nothing
    x /= layer.weight.input_scales.view(torch.float32)
    expected = functional.linear(
        x.double(), layer.weight.dequantize().double(), layer.bias.double()
    )
    torch.testing.assert_close(
        layer(x), expected.float(), atol=1e-6 * expected.abs().max(), rtol=1e-5
    )


@pytest.mark.parametrize(("bits", "limit"), [(8, 0.006), (4, 0.085)])
def test_how_much_of_a_normal_weight_is_lost(bits, limit):
    torch.manual_seed(0)
    layer = nn.Linear(256, 64)
    weight = nn.init.normal_(layer.weight).detach().clone()
    assert relative_error(torch.quantize(layer, bits).weight.dequantize(), weight) < limit
    assert layer.weight.codes.nbytes + layer.weight.scales.nbytes == 256 * 64 * (bits + 0.5) / 8


@each_width
def test_each_row_of_the_input_has_scales_of_its_own(bits):
    torch.manual_seed(0)
    layer = torch.quantize(nn.Linear(64, 20, bias=False), bits)
    x = torch.randn(5, 64) * torch.tensor([1, 1e20, 1e-20, 0, 1])[:, None]
    x[4, 3] = torch.nan
    result = layer(x)
    assert all(result[i].equal(layer(x[i])) for i in range(4))
    assert result[:4].isfinite().all() and not result[3].any() and result[4].isnan().all()


@each_width
def test_a_tied_table_stays_one_weight(bits):
    tokens, model = torch.arange(50), torch.quantize(tied(), bits)
    assert model.head.weight is model.words.weight
    assert model.words(tokens).equal(model.words.weight.dequantize())
    assert relative_error(model(tokens), tied()(tokens)) < (0.02 if bits == 8 else 0.12)
    assert not any(key.startswith("head.weight") for key in model.state_dict())
    with pytest.raises(IndexError):
        model(torch.tensor([50]))


@each_width
@pytest.mark.parametrize(("rows", "group_size"), [(1, 32), (9, 32), (9, 1024)])
def test_a_large_input_does_not_cost_the_others_their_digits(rows, group_size, bits):
    torch.manual_seed(0)
    layer = torch.quantize(nn.Linear(256, 70, bias=False), bits, group_size=group_size)
    x = torch.randn(rows, 256)
    x[0, 40] = 500
    result = layer(x)
    assert (result - x @ layer.weight.dequantize().T).abs().max() < 0.02
    assert result[-1].equal(layer(x[-1]))


def test_words_keep_8_bits():
    model = nn.Sequential(nn.Embedding(4096, 32), nn.Linear(32, 32), nn.Linear(32, 4096))
    printed = [repr(layer.weight) for layer in torch.quantize(model, 4)]
    assert ["bits=8" in line for line in printed] == [True, False, True]


def test_a_large_column_does_not_cost_the_others_their_digits():
    torch.manual_seed(0)
    layer = nn.Linear(64, 64)
    layer.weight.data[:, 5] *= 1000
    layer.weight.data[:, 6] = 0
    weight = layer.weight.detach().clone()
    rounded = torch.quantize(layer, 4).weight.dequantize()
    assert relative_error(rounded[:, 6:32], weight[:, 6:32]) < 0.1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_the_model_keeps_its_dtype(dtype):
    tokens = torch.arange(9)
    for model in (torch.quantize(tied().to(dtype)), torch.quantize(tied()).to(dtype)):
        assert model(tokens).dtype is model.mix.weight.dtype is dtype
        assert relative_error(model(tokens).float(), tied()(tokens)) < 0.03


def test_layers_that_read_their_weights_themselves(device):
    torch.manual_seed(0)
    layer, x = nn.TransformerEncoderLayer(32, 4, 64).eval(), torch.randn(5, 2, 32)
    expected = layer(x)
    assert relative_error(torch.quantize(layer).to(device)(x.to(device)).cpu(), expected) < 0.01


def test_a_layer_whose_weight_is_transposed():
    class Turned(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.bias = nn.Parameter(torch.randn(40, 9)), nn.Parameter(torch.randn(9))

        def forward(self, x):
            return torch.addmm(self.bias, x, self.weight) + x @ self.weight

    torch.manual_seed(0)
    layer, x = Turned(), torch.randn(3, 40)
    expected = layer(x)
    assert torch.quantize(layer, transposed=[Turned]).weight.shape == (40, 9)
    assert relative_error(layer(x), expected) < 0.02


def test_excluded_modules_keep_their_weights():
    model = torch.quantize(tied(), exclude=["head"])
    assert type(model.words.weight) is nn.Parameter
    assert type(model.mix.weight) is torch.QuantizedWeight


@each_width
def test_saving_and_loading(bits, tmp_path):
    tokens, model, file = torch.arange(9), torch.quantize(tied(), bits), io.BytesIO()
    torch.save(model.state_dict(), tmp_path / "state.pt")
    torch.save(model, file)
    file.seek(0)
    with torch.device("meta"):
        shell = torch.quantize(Tied(), bits)
    shell.load_state_dict(torch.load(tmp_path / "state.pt", mmap=True), assign=True)
    shell.to("cpu")
    other = torch.quantize(tied(1), bits)
    other.load_state_dict(torch.load(tmp_path / "state.pt"))
    for same in (shell, other, torch.load(file, weights_only=False), copy.deepcopy(model)):
        assert same(tokens).equal(model(tokens))
        assert same.head.weight is same.words.weight
    with pytest.raises(RuntimeError, match="Quantize it as the saved one was"):
        torch.quantize(tied(), bits, group_size=64).load_state_dict(model.state_dict())


@each_width
def test_format_1_opens(bits):
    stored = torch.load(TESTS / "fixtures/quantized_weights_1.pt", weights_only=False)[bits]
    layer = torch.quantize(nn.Linear(40, 20), bits)
    layer.load_state_dict(stored["state"])
    for opened in (layer, stored["layer"]):
        assert opened.weight.dequantize().equal(stored["weight"])
        torch.testing.assert_close(opened(stored["input"]), stored["output"])


def test_training_is_refused():
    tokens, model = torch.arange(9), torch.quantize(tied())
    with pytest.raises(RuntimeError, match="cannot be trained"):
        model(tokens).sum().backward()
    with pytest.raises(RuntimeError, match="cannot be trained"):
        model.train()(tokens)


@pytest.mark.parametrize(
    "write",
    [
        "w.zero_()",
        "nn.init.normal_(w)",
        "w[0] = 1",
        "w.data += 1",
        "w.data[3].zero_()",
        "w[3][0] = 1",
        "nn.init.zeros_(w[:, 3])",
        "w.view(-1)[:4].zero_()",
        "w.chunk(2)[0].mul_(2)",
        "torch.neg(torch.ones(40), out=w[0])",
    ],
)
def test_no_write_is_lost(write):
    with pytest.raises(RuntimeError, match="cannot change a quantized weight"):
        exec(write, {"w": torch.quantize(tied()).mix.weight, "nn": nn, "torch": torch})


@pytest.mark.parametrize(
    "read",
    [
        *("w == 0", "w > 0", "abs(w)", "2 / w", "w[w.abs() > 0.1]", "w[3]", "w[1:, 2]", "w.T[0]"),
        *("w.double().sum(0)", "w.half() * 1"),
        "w.clone().zero_()",
        "torch.tensor([len(w), w.numel(), w.dim(), w.is_cuda])",
        "torch.tensor(np.asarray(w))",
    ],
)
def test_reading_a_weight_leaves_the_model_alone(read):
    model = torch.quantize(tied())
    weight, before = model.words.weight, model(torch.arange(9))
    actual, expected = (
        eval(read, {"w": w, "np": np, "torch": torch}) for w in (weight, weight.dequantize())
    )
    torch.testing.assert_close(actual.clone(), expected)
    assert weight.to("meta").is_meta
    torch.testing.assert_close(model.type(torch.float32)(torch.arange(9)), before, atol=0, rtol=0)


def test_a_large_entry_does_not_cost_other_rows_their_digits():
    torch.manual_seed(0)
    layer, x = nn.Linear(768, 64, bias=False), torch.randn(16, 768)
    expected = layer(x)
    layer.weight.data[0, ::32] = 100
    assert relative_error(torch.quantize(layer)(x)[:, 1:], expected[:, 1:]) < 0.01


def test_float_and_quantized_state_do_not_mix_even_loosely():
    with pytest.raises(RuntimeError, match=r"size mismatch for mix\.weight"):
        tied().load_state_dict(torch.quantize(tied()).state_dict(), strict=False)
    with pytest.raises(RuntimeError, match="load it before `quantize`"):
        torch.quantize(tied()).load_state_dict(tied().state_dict(), strict=False)


def test_autocast_lowers_the_result():
    with torch.autocast("cpu"):
        assert torch.quantize(tied())(torch.arange(3)).dtype is torch.bfloat16


def test_a_model_that_stays_mostly_floats_warns():
    with pytest.warns(UserWarning, match=r"0\.weight of a Conv1d"):
        torch.quantize(nn.Sequential(nn.Conv1d(8, 8, 3), nn.Linear(8, 8)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": 2}, "bits must be 8 or 4"),
        ({"group_size": 48}, "multiple of 32"),
        ({"exclude": ["tail"]}, "not in named_modules"),
        ({"exclude": [""]}, "no Linear layer"),
        ({}, "mix.weight has a NaN"),
    ],
)
def test_a_refusal_changes_nothing(options, message):
    model = tied()
    model.mix.weight.data[3, 3] = torch.nan
    with pytest.raises(ValueError, match=message):
        torch.quantize(model, **options)
    assert list(model.state_dict()) == list(tied().state_dict())


def test_damaged_codes_are_an_error():
    layer = torch.quantize(nn.Linear(64, 20))
    layer.weight.codes = layer.weight.codes[:1]
    with pytest.raises(RuntimeError, match="its codes must be"):
        layer(torch.ones(64))
