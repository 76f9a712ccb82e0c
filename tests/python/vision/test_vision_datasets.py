"""The datasets of `rushlight.vision`. Downloads come from a server that the test starts."""

import gzip
import hashlib
import http.server
import io
import pickle
import struct
import tarfile
import threading
import urllib.error
import zipfile

import numpy as np
import pytest
from PIL import Image

import rushlight as torch
from rushlight.vision import datasets, transforms

pytestmark = pytest.mark.once

PIXELS = np.arange(3 * 4 * 5, dtype="uint8").reshape(3, 4, 5)
IMAGES = struct.pack(">4I", 0x803, *PIXELS.shape) + PIXELS.tobytes()
LABELS = struct.pack(">2I", 0x801, 3) + bytes([7, 0, 2])
IDX_FILES = {
    name: gzip.compress(IMAGES if "images" in name else LABELS)
    for name, _ in datasets.MNIST.resources
}


def md5(data):
    return hashlib.md5(data).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `server.files` under /whole/, and spoils them under /cut/ and /wrong/."""

    def do_GET(self):
        _, manner, name = self.path.split("/")
        self.server.requests.append(name)
        self.server.agent = self.headers["User-Agent"]
        if manner == "absent":
            return self.send_error(404)
        data = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write({"whole": data, "cut": data[:9], "wrong": data[::-1]}[manner])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.requests = dict(IDX_FILES), []
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.shutdown()


def local_mnist(server, *manners):
    class Local(datasets.MNIST):
        mirrors = tuple(f"{server.url}/{manner}/" for manner in manners)
        resources = tuple((name, md5(data)) for name, data in IDX_FILES.items())

    return Local


def test_mnist_downloads_once_from_the_first_mirror_that_works(server, tmp_path):
    local = local_mnist(server, "absent", "wrong", "whole")
    data = local(tmp_path, download=True, transform=transforms.ToTensor(), target_transform=str)
    image, label = data[0]
    assert (len(data), label, data.targets.dtype) == (3, "7", torch.int64)
    assert torch.equal(image, torch.tensor(PIXELS[:1]) / 255)
    assert (tmp_path / "Local/raw/t10k-images-idx3-ubyte").read_bytes() == IMAGES
    server.requests.clear()
    assert local(tmp_path, train=False, download=True)[2][0].mode == "L"
    assert not server.requests


@pytest.mark.parametrize(
    ("manner", "words"), [("absent", "404"), ("cut", "bytes to go"), ("wrong", "checksum")]
)
def test_a_failed_download_leaves_no_file(manner, words, server, tmp_path):
    with pytest.raises(RuntimeError, match=words):
        local_mnist(server, manner)(tmp_path, download=True)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "spoilt",
    [b"", b"<html>", IMAGES[:-1], IMAGES + b"x", LABELS, gzip.compress(IMAGES, mtime=0)[:-9]],
)
def test_a_bad_idx_file_is_named(spoilt, tmp_path):
    with pytest.raises(RuntimeError, match="download=True"):
        datasets.MNIST(tmp_path)
    for name, data in IDX_FILES.items():
        (tmp_path / name).write_bytes(data)
    assert len(datasets.MNIST(tmp_path)) == 3
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(spoilt)
    with pytest.raises(RuntimeError, match="train-images"):
        datasets.MNIST(tmp_path)


def local_cifar(server, batch):
    files = {"batch": pickle.dumps(batch, 4), "meta": pickle.dumps({"names": ["cat", "dog"]})}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, data in {**files, "../../stray": b"x"}.items():
            member = tarfile.TarInfo(f"{datasets.CIFAR10.base_folder}/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    server.files["cifar"] = packed.getvalue()

    class Local(datasets.CIFAR10):
        url, tgz_md5 = f"{server.url}/whole/cifar", md5(packed.getvalue())
        train_list = test_list = (("batch", md5(files["batch"])),)
        meta = {"filename": "meta", "key": "names", "md5": md5(files["meta"])}  # noqa: RUF012

    return Local


def test_cifar(server, tmp_path):
    rows = np.random.default_rng(0).integers(0, 256, (2, 3072), dtype="uint8")
    local, root = local_cifar(server, {"data": rows, "labels": [1, 0]}), tmp_path / "root"
    data = local(root, download=True, transform=transforms.PILToTensor())
    assert data[1][0].flatten().tolist() == rows[1].tolist()
    assert (data[1][1], data.class_to_idx["dog"]) == (0, 1)
    assert list(tmp_path.iterdir()) == [root]
    (root / local.base_folder / "batch").write_bytes(b"spoilt")
    with pytest.raises(RuntimeError, match="corrupted"):
        local(root)
    assert len(local(root, download=True)) == 2
    assert server.requests == ["cifar"]


def test_cifar_runs_no_code(server, tmp_path):
    with pytest.raises(pickle.UnpicklingError, match="print"):
        local_cifar(server, {"data": print})(tmp_path, download=True)


def test_image_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="class folder"):
        datasets.ImageFolder(tmp_path)
    for name in ("dog/b.PNG", "dog/a.jpg", "cat/deep/c.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[1]).save(tmp_path / name)
    (tmp_path / "dog/notes.txt").touch()
    data = datasets.ImageFolder(tmp_path)
    assert [(path[-5:], target) for path, target in data.imgs] == [
        ("c.png", 0),
        ("a.jpg", 1),
        ("b.PNG", 1),
    ]
    assert data[2][0].getpixel((1, 0)) == (21, 21, 21)
    cut = tmp_path / "dog/b.PNG"
    cut.write_bytes(cut.read_bytes()[:50])
    with pytest.raises(OSError, match=r"b\.PNG"):
        data[2]
    (tmp_path / "eel").mkdir()
    with pytest.raises(FileNotFoundError, match="eel"):
        datasets.ImageFolder(tmp_path)
    assert len(datasets.ImageFolder(tmp_path, allow_empty=True).classes) == 3


def test_fake_data_leaves_the_random_stream_alone():
    state = torch.get_rng_state()
    items = list(datasets.FakeData(2, (3, 4, 4)))
    assert (items[1][0].size, items[1][1]) == ((4, 4), 1)
    assert torch.equal(state, torch.get_rng_state())


def test_the_launcher_offers_it_as_torchvision(python, tmp_path):
    (tmp_path / "train.py").write_text("""
import torchvision.transforms.functional
from torchvision import datasets, transforms
from torch.utils.data import DataLoader

if __name__ == "__main__":
    data = datasets.FakeData(2, (1, 3, 3), transform=transforms.ToTensor())
    [(images, _)] = DataLoader(data, 2, num_workers=1, multiprocessing_context="spawn")
    print(torchvision.__name__, images.shape)
""")
    assert (
        python("-m", "rushlight", "train.py").stdout
        == "rushlight.vision torch.Size([2, 1, 3, 3])\n"
    )


def test_published_weights_are_checked_and_fetched_once(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    file = io.BytesIO()
    torch.save({"weight": torch.ones(2)}, file)
    name = f"net-{hashlib.sha256(file.getvalue()).hexdigest()[:8]}.pt"
    server.files[name] = file.getvalue()
    with pytest.raises(RuntimeError, match="SHA256"):
        torch.hub.load_state_dict_from_url(f"{server.url}/wrong/{name}", check_hash=True)
    for _ in range(2):
        state = torch.utils.model_zoo.load_url(f"{server.url}/whole/{name}", check_hash=True)
        assert state["weight"].tolist() == [1, 1]
    assert len(server.requests) == 2
    assert [path.name for path in (tmp_path / "hub/checkpoints").iterdir()] == [name]


def test_weights_that_were_zipped_by_hand_or_are_absent(server, tmp_path):
    torch.save({"a": 1}, weights := io.BytesIO())
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("net.pt", weights.getvalue())
    server.files["net.zip"] = file.getvalue()
    with pytest.raises(urllib.error.URLError):
        torch.hub.load_state_dict_from_url(f"{server.url}/absent/net.zip", tmp_path)
    assert torch.hub.load_state_dict_from_url(f"{server.url}/whole/net.zip", tmp_path) == {"a": 1}
    assert not server.agent.startswith("Python-urllib")
