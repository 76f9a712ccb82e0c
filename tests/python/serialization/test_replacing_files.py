"""A save reaches everything that refers to the file, and a failed one loses nothing."""

import os
import signal

import pytest

import rushlight as torch
from rushlight import safetensors

pytestmark = pytest.mark.once

FORMATS = {
    "checkpoint": (torch.save, lambda path: torch.load(path, mmap=True)),
    "safetensors": (safetensors.save_file, safetensors.load_file),
}


@pytest.fixture(params=FORMATS)
def formats(request):
    save, load = FORMATS[request.param]
    return lambda n, path: save({"x": torch.full((2000,), n)}, path), lambda path: load(path)["x"]


def test_an_open_file_gets_the_contents(formats, tmp_path):
    save, _ = formats
    save(1, path := tmp_path / "file")
    with open(path, "rb") as file:
        save(2, path)
        assert file.read() == path.read_bytes()


def test_links_and_permissions_are_kept(formats, tmp_path):
    save, load = formats
    save(1, path := tmp_path / "file")
    path.chmod(0o640)
    (tmp_path / "soft").symlink_to(path)
    save(2, tmp_path / "soft")
    os.link(path, tmp_path / "hard")
    save(3, path)
    assert [load(tmp_path / name)[0] for name in ("hard", "soft")] == [3, 3]
    assert path.stat().st_mode & 0o777 == 0o640 and len(os.listdir(tmp_path)) == 3


def test_mapped_tensors_keep_their_values(formats, tmp_path):
    save, load = formats
    save(1, path := tmp_path / "file")
    mapped = load(path)
    mapped[0] = 5
    assert load(path)[0] == 1
    with open(path, "rb"):
        save(2, path)
    assert (mapped[-1], load(path)[-1]) == (1, 2)


def test_a_failed_save_leaves_an_open_file_whole(tmp_path):
    torch.save(1, path := tmp_path / "file")
    with open(path, "rb"), pytest.raises(TypeError, match="generator"):
        torch.save([torch.ones(9), (x for x in ())], path)
    assert torch.load(path) == 1 and os.listdir(tmp_path) == ["file"]


def test_a_killed_save_leaves_the_old_file_and_no_other(python, tmp_path):
    torch.save(1, tmp_path / "file")
    code = """
import resource, signal, rushlight as torch
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
torch.save(torch.ones(9999), "file")
"""
    python("-B", "-c", code, status=-signal.SIGXFSZ)
    assert torch.load(tmp_path / "file") == 1
    torch.save(2, tmp_path / "file")
    assert os.listdir(tmp_path) == ["file"]


def test_a_writable_file_in_a_read_only_folder(python):
    code = """
import os, tempfile, rushlight as torch
with tempfile.TemporaryDirectory() as folder:
    torch.save(1, path := folder + "/file")
    os.chmod(path, 0o666), os.chmod(folder, 0o555)
    os.seteuid((user := os.geteuid()) or 65534)  # root may write anywhere
    torch.save(2, path)
    os.seteuid(user)
    print(torch.load(path), os.stat(path).st_uid == user)
"""
    assert python("-c", code).stdout == "2 True\n"
