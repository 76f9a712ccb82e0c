"""Safetensors files, against the format as `json` and `struct` write and read it."""

import json
import struct

import pytest

import rushlight as torch
from rushlight.safetensors import load_file, load_metadata, save_file

PAIR = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def encoded(header, data=bytes(8)):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def test_round_trip(path):
    base = torch.arange(6).view(2, 3)
    dtypes = (torch.bool, torch.uint8, torch.bfloat16, torch.float64, torch.complex64)
    tensors = {str(dtype): base.to(dtype) for dtype in dtypes}
    tensors |= {'"\\\n€': base.t()[::-1], "scalar": base[1, 1], "empty": base[:0]}
    save_file(tensors, path, {"format": "pt"})
    loaded = load_file(path)
    assert repr(loaded) == repr(dict(sorted(tensors.items())))
    assert load_metadata(path) == {"format": "pt"}
    content = path.read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    assert length % 8 == 0 and set(json.loads(content[8 : 8 + length])) == {
        *tensors,
        "__metadata__",
    }


@pytest.mark.parametrize("padding", range(4))
def test_escaped_names_and_unaligned_data(path, padding):
    name = "é€😀\t/"
    path.write_bytes(encoded(json.dumps({name: PAIR}) + " " * padding, struct.pack("<2f", 1, 2)))
    assert load_file(path)[name].tolist() == [1, 2]


def test_any_byte_but_zero_is_true(path):
    content = encoded({"x": {"dtype": "BOOL", "shape": [3], "data_offsets": [0, 3]}}, b"\0\1\xfe")
    path.write_bytes(content)
    assert load_file(path)["x"].view(torch.uint8).tolist() == [0, 1, 1]
    assert path.read_bytes() == content


def test_tensors_and_their_file_are_independent(path):
    save_file({"x": torch.ones(2)}, path)
    first = load_file(path)["x"].add_(1)
    second = load_file(path)["x"]
    save_file({}, path)
    assert first.tolist() == [2, 2] and second.tolist() == [1, 1] and load_file(path) == {}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not a safetensors file"),
        (encoded("null", b""), "expected {"),
        (encoded({"x": PAIR})[:-1], "cut short, inside x"),
        (encoded({"x": PAIR}) + b"!", "stray bytes"),
        (encoded({"x": PAIR, "y": PAIR}), "overlaps"),
        (encoded({"x": PAIR | {"shape": [3]}}), "needs 12 bytes"),
        (encoded({"x": PAIR | {"shape": [-2]}}), "expected a count"),
        (encoded({"x": PAIR | {"shape": [2**62, 2**62]}}), "overflows"),
        (encoded({"x": PAIR | {"dtype": "F6_E3M2"}}), "F6_E3M2"),
        (encoded('{"x\\u12'), "hexadecimal"),
        (encoded('{"\\ud83d \\ude00"'), "surrogate pair"),
        (encoded(json.dumps({"x": PAIR}).replace("[2]", "[02]")), "expected a count"),
        (encoded(json.dumps({"x": PAIR}).replace("[0,", "[-0,")), "expected a count"),
        *(
            (encoded({"name": PAIR}).replace(b"name", name), "UTF-8")
            for name in (
                b"a\x80aa",
                b"\xc0\x80aa",
                b"\xed\xa0\x80a",
                b"aaa\xc3",
                b"\xf4\x90\x80\x80",
            )
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_explained(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(RuntimeError, match=rf"model\.safetensors.*{cause}"):
        load_file(path)


def test_a_failed_save_keeps_the_earlier_file(path):
    save_file({"x": torch.ones(1)}, path)
    with pytest.raises(RuntimeError, match="complex128"):
        save_file({"x": torch.ones(1, dtype=torch.complex128)}, path)
    with pytest.raises(ValueError, match="must be a tensor"):
        save_file({"x": 1}, path)
    assert list(path.parent.iterdir()) == [path] and load_file(path)["x"].item() == 1
