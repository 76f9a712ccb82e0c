"""`save` and `load`. Failing saves and foreign files are in stress/checkpoints.py."""

import argparse
import gzip
import io
import mmap
import pickle
import pickletools
import types
import zipfile

import pytest

import rushlight as torch
from checkpoint_sample import check, sample
from helpers import TESTS

FIXTURES = TESTS / "fixtures"


class Marked(torch.Tensor):
    pass


class Settings:
    def __init__(self):
        self.rate = 0.1


def saved(obj, **options):
    file = io.BytesIO()
    torch.save(obj, file, **options)
    file.seek(0)
    return file


def edited(file, name, edit):
    """The checkpoint with one record changed, under a correct CRC."""
    result = io.BytesIO()
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(result, "w") as new:
        for record in old.namelist():
            content = old.read(record)
            new.writestr(record, edit(content) if record.endswith(name) else content)
    result.seek(0)
    return result


def paths_in(file):
    with zipfile.ZipFile(file) as archive:
        pickled = archive.read("archive/data.pkl")
    return {path for op, path, _ in pickletools.genops(pickled) if op.name == "GLOBAL"}


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("weights_only", [True, False])
def test_round_trip(protocol, weights_only):
    file = saved(sample(torch), pickle_protocol=protocol)
    check(torch, torch.load(file, weights_only=weights_only))


@pytest.mark.parametrize("name", ["first_release.pt", "pytorch.pt"])
def test_earlier_files_still_load(name):
    check(torch, torch.load(FIXTURES / name))


def test_files_name_only_what_pytorch_names():
    ours = paths_in(saved(sample(torch)))
    assert ours == paths_in(FIXTURES / "first_release.pt")
    assert not any("rushlight" in path for path in ours)


def test_ops_are_saved_by_their_public_paths():
    ops = [torch.tanh, torch.linalg.norm, torch.einsum]
    assert paths_in(saved(ops)) == {"torch tanh", "torch.linalg norm", "torch einsum"}
    assert torch.load(saved(ops), weights_only=False) == ops


def test_records_are_aligned():
    content = saved([torch.full((n,), 65 + n, dtype=torch.uint8) for n in (5, 6, 7)]).getvalue()
    assert [content.index(bytes([65 + n] * n)) % 64 for n in (5, 6, 7)] == [0, 0, 0]


def test_storages_larger_than_a_chunk():
    x = torch.arange(600_001, dtype=torch.int32)
    assert torch.equal(torch.load(saved(x)), x)


def test_negative_strides_are_saved_positive():
    x = torch.arange(6).view(2, 3)[::-1, ::-1]
    loaded = torch.load(saved(x))
    assert loaded.stride() == (3, 1) and torch.equal(loaded, x)


def test_memory_shared_between_dtypes():
    x = torch.ones(2)
    floats, bits, storage = torch.load(saved([x, x.view(torch.int32), x.untyped_storage()]))
    bits.zero_()
    assert floats.tolist() == [0, 0] and storage.tolist() == [0] * 8


def test_loaded_tensors_are_ordinary_leaves():
    w = torch.ones(2, requires_grad=True)
    first, second, result = torch.load(saved([w, w, w * 2]))
    assert first is second and first._base is None
    assert result.requires_grad and result.is_leaf


def test_a_whole_model_needs_only_its_own_classes():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    assert "torch.nn.modules.linear Linear" in paths_in(saved(model))
    with torch.serialization.safe_globals([torch.nn.Sequential, torch.nn.Linear]):
        assert torch.equal(torch.load(saved(model))(torch.ones(2)), model(torch.ones(2)))


def test_generator():
    generator = torch.Generator().manual_seed(3)
    loaded = torch.load(saved(generator))
    assert torch.equal(torch.rand(2, generator=loaded), torch.rand(2, generator=generator))


def test_classes_need_permission():
    content = saved([Settings(), torch.ones(1).as_subclass(Marked)]).getvalue()
    with torch.serialization.safe_globals([Settings, Marked]):
        settings, marked = torch.load(io.BytesIO(content))
    assert settings.rate == 0.1 and type(marked) is Marked
    with pytest.raises(pickle.UnpicklingError, match=r"test_checkpoints\.Settings"):
        torch.load(io.BytesIO(content))
    assert torch.load(io.BytesIO(content), weights_only=False)[0].rate == 0.1


@pytest.mark.parametrize("target", [b"ctorch\nTensor\n", b"ctorch\nfloat32\n"])
def test_a_file_cannot_change_shared_objects(target):
    sets_name = b"\x80\x02" + target + b"N}X\x05\x00\x00\x00_nameK\x01s\x86b."
    with pytest.raises(pickle.UnpicklingError, match="sets the state"):
        torch.load(edited(saved(None), "data.pkl", lambda _: sets_name))


@pytest.mark.parametrize(
    ("record", "edit"),
    [
        ("data/0", lambda data: data[:-4]),
        ("data.pkl", lambda data: data.replace(b"K\x07\x85", b"K\x08\x85")),  # the size
        ("data.pkl", lambda data: data.replace(b"QK\x00", b"QK\x01")),  # the offset
        ("data.pkl", lambda data: data[:-5]),
        ("byteorder", lambda data: b"middle"),
    ],
)
def test_inconsistent_files_are_refused(record, edit):
    with pytest.raises(RuntimeError, match="cannot read the BytesIO file"):
        torch.load(edited(saved(torch.ones(7)), record, edit))


@pytest.mark.parametrize(
    "kind", [torch.int16, torch.float64, torch.complex64, torch.uint8], ids=str
)
def test_a_big_endian_file_is_converted(kind):
    x = torch.arange(5).to(kind)
    swapped = edited(saved(x), "data/0", lambda _: x.numpy().byteswap().tobytes())
    assert torch.load(edited(swapped, "byteorder", lambda _: b"big")).equal(x)


def test_no_flipped_bit_changes_the_values():
    content = saved(torch.arange(4)).getvalue()
    for at in range(len(content)):
        damaged = bytearray(content)
        damaged[at] ^= 1 << at % 8
        try:
            assert torch.load(io.BytesIO(damaged)).tolist() == [0, 1, 2, 3]
        except RuntimeError as error:
            assert "cannot read" in str(error)


def test_map_location():
    def on_gpu():
        rename = b"\x03\x00\x00\x00cpu", b"\x07\x00\x00\x00cuda:99"
        return edited(saved(torch.ones(2)), "data.pkl", lambda data: data.replace(*rename))

    for target in ("cpu", torch.device("cpu"), {"cuda:99": "cpu"}, lambda storage, _: storage):
        assert torch.load(on_gpu(), target).tolist() == [1, 1]
    for target in (None, {}, lambda storage, _: None):
        with pytest.raises(RuntimeError, match="map_location='cpu'"):
            torch.load(on_gpu(), target)


def test_devices_are_restored(device):
    x = torch.tensor([1.0, 2.0]).to(device)
    loaded = torch.load(saved(x))
    assert loaded.device == x.device and loaded.tolist() == [1, 2]
    assert torch.load(saved(x), "cpu").device.type == "cpu"


def test_other_kinds_of_file(tmp_path):
    with gzip.open(tmp_path / "x.gz", "wb") as file:
        file.write(b"header")
        torch.save(torch.ones(1), file)
    with gzip.open(tmp_path / "x.gz") as file:
        file.read(6)
        assert torch.load(file).item() == 1


def test_saving_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.pt", tmp_path / "latest.pt"
    real.touch(0o600)
    link.symlink_to(real)
    torch.save(5, link)
    assert link.is_symlink() and torch.load(real) == 5 and real.stat().st_mode & 0o777 == 0o600
    with pytest.raises(RuntimeError, match="Parent directory"):
        torch.save(5, tmp_path / "absent" / "x.pt")


def test_a_checkpoint_without_checksums():
    content = saved(torch.ones(3)).getvalue()
    for record in zipfile.ZipFile(io.BytesIO(content)).infolist():
        content = content.replace(record.CRC.to_bytes(4, "little"), bytes(4))
    assert torch.load(io.BytesIO(content)).tolist() == [1, 1, 1]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_site_can_forbid_or_allow_code(monkeypatch):
    with monkeypatch.context() as site:
        site.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
        with pytest.raises(pickle.UnpicklingError):
            torch.load(saved(range(3)), weights_only=False)
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert torch.load(saved(range(3))) == range(3)
    with pytest.raises(pickle.UnpicklingError):
        torch.load(saved(range(3)), weights_only=True)


def test_a_pickle_module_means_a_trusted_file():
    module = types.ModuleType("other_pickle")
    module.Unpickler, module.load = pickle.Unpickler, pickle.load
    assert torch.load(saved(argparse.Namespace(a=1)), pickle_module=module).a == 1


def test_a_file_object_needs_only_to_read_and_seek():
    file = saved(torch.ones(1))
    plain = types.SimpleNamespace(
        **{n: getattr(file, n) for n in ("read", "readline", "seek", "tell")}
    )
    assert torch.load(plain).tolist() == [1]


@pytest.mark.parametrize(("flags", "expected"), [(mmap.MAP_PRIVATE, 1), (mmap.MAP_SHARED, 2)])
def test_writes_reach_a_mapped_file_only_on_request(tmp_path, flags, expected):
    torch.save(torch.ones(()), path := tmp_path / "x.pt")
    with torch.serialization.set_default_mmap_options(flags):
        torch.load(path, mmap=True).add_(1)
    assert torch.load(path, mmap=True) == expected


def test_a_pickled_storage_keeps_its_values():
    assert pickle.loads(pickle.dumps(torch.arange(3.0).storage())).tolist() == [0, 1, 2]
