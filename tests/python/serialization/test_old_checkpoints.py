"""Loading the format from before PyTorch 1.6."""

import io
import pickle

import pytest

import rushlight as torch
from checkpoint_sample import OLD_DTYPES, check
from helpers import TESTS

pytestmark = pytest.mark.once

WHOLE = (TESTS / "fixtures" / "pytorch_old_format.pt").read_bytes()
FLOATS = b"ctorch\nFloatStorage\n"


def old_file(body, count=4):
    """A checkpoint with this pickle, and a storage "0" that holds 0.0 to 3.0."""
    header = 0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}
    parts = [*(pickle.dumps(part, 2) for part in header), body, pickle.dumps(["0"], 2)]
    values = torch.arange(4.0).numpy().tobytes()
    return io.BytesIO(b"".join(parts) + count.to_bytes(8, "little") + values)


def vector(length, location=b"cpu", view=b"N"):
    """A tensor as PyTorch 0.3 wrote it."""
    storage = b"(Vstorage\n" + FLOATS + b"V0\nV" + location + b"\nI4\n" + view + b"tQ"
    return b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"I0\n(I%d\nt(I1\nttR." % length


@pytest.mark.parametrize("weights_only", [True, False])
def test_files_from_pytorch_load_one_after_another(weights_only):
    file = io.BytesIO(WHOLE * 2)
    for _ in range(2):
        check(torch, torch.load(file, weights_only=weights_only), OLD_DTYPES)
    assert not file.read()


def test_the_earliest_tensors_and_storage_views():
    assert torch.load(old_file(vector(3, b"cuda:7")), "cpu").tolist() == [0, 1, 2]
    assert torch.load(old_file(vector(2, view=b"(V1\nI1\nI2\nt"))).tolist() == [1, 2]


def test_damage_is_explained():
    cut = [io.BytesIO(WHOLE[:end]) for end in (20, 1000, len(WHOLE) - 1)]
    for file in (*cut, old_file(vector(4), 2**60), old_file(vector(4), 3), old_file(vector(5))):
        with pytest.raises(RuntimeError, match=r"cannot read the BytesIO file"):
            torch.load(file)


def test_no_code_runs(tmp_path):
    folder = tmp_path / "made"
    body = b"cos\nmkdir\n(V" + bytes(folder) + b"\ntR0" + vector(4)
    with pytest.raises(pickle.UnpicklingError, match=r"os\.mkdir"):
        torch.load(old_file(body))
    assert not folder.exists()


def test_several_saves_in_one_file():
    file = io.BytesIO()
    for step in range(3):
        torch.save(torch.tensor(step), file, _use_new_zipfile_serialization=False)
    file.seek(0)
    assert [torch.load(file).item() for _ in range(3)] == [0, 1, 2]
