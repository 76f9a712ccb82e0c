"""The float8 dtypes, whose 256 values can all be tried."""

import io

import pytest

import rushlight as torch
from rushlight import safetensors

LARGEST = {
    torch.float8_e4m3fn: 448,
    torch.float8_e4m3fnuz: 240,
    torch.float8_e5m2: 57344,
    torch.float8_e5m2fnuz: 57344,
    torch.float8_e8m0fnu: 2.0**127,
}
each_kind = pytest.mark.parametrize("kind", [*map(str, LARGEST)])


def finite_values(kind):
    codes = torch.arange(256).byte().view(getattr(torch, kind.rpartition(".")[2]))
    return codes[codes.float().isfinite()]


@each_kind
def test_every_value_survives_widening(kind, device):
    values = finite_values(kind)
    wide = values.to(device).float()
    assert wide.cpu().equal(values.float())
    assert wide.max().item() == LARGEST[values.dtype] == torch.finfo(values.dtype).max
    assert wide.to(values.dtype).cpu().view(torch.uint8).equal(values.view(torch.uint8))


@pytest.mark.parametrize("kind", [*map(str, LARGEST)][:4])
def test_rounding_is_to_the_nearest_and_ties_to_even(kind, device):
    values = finite_values(kind)
    steps = values.float().abs().unique()
    middles = (steps[:-1] + steps[1:]) / 2
    even = steps[(torch.arange(len(middles)) + 1) // 2 * 2]
    for given, expected in (
        (middles * 0.999, steps[:-1]),
        (middles * 1.001, steps[1:]),
        (middles, even),
    ):
        assert given.to(device).to(values.dtype).float().cpu().equal(expected)


@each_kind
def test_files_keep_the_bits(kind, tmp_path):
    values = finite_values(kind)
    torch.save(values, file := io.BytesIO())
    safetensors.save_file({"x": values}, tmp_path / "x")
    stored = safetensors.load_file(tmp_path / "x")["x"]
    for loaded in torch.load(io.BytesIO(file.getvalue())), stored:
        assert loaded.dtype is values.dtype
        assert loaded.view(torch.uint8).equal(values.view(torch.uint8))
