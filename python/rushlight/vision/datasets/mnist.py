"""MNIST, and the datasets in its format."""

from __future__ import annotations

import gzip
import math
import os
import struct
import zlib
from collections.abc import Sequence
from operator import methodcaller
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight._core._download import write_whole
from rushlight.vision._pillow import pillow
from rushlight.vision.datasets.utils import download_url
from rushlight.vision.datasets.vision import PathLike, Transform, VisionDataset

_FILES = [
    f"{split}-{part}-ubyte"
    for split in ("train", "t10k")
    for part in ("images-idx3", "labels-idx1")
]
_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = 8


def _resources(*checksums: str) -> list[tuple[str, str]]:
    return [(f"{name}.gz", md5) for name, md5 in zip(_FILES, checksums, strict=True)]


def _contents(path: str) -> bytes:
    with open(path, "rb") as file:
        data = file.read()
    try:
        return gzip.decompress(data) if data.startswith(_GZIP_MAGIC) else data
    except (EOFError, OSError, zlib.error) as error:
        raise RuntimeError(f"{path} is damaged ({error}); delete it and download again") from None


def _read_idx(path: str, rank: int) -> Tensor:
    data, start = _contents(path), 4 + 4 * rank
    if len(data) < start or data[:4] != bytes([0, 0, _UNSIGNED_BYTES, rank]):
        raise RuntimeError(f"{path} is not an IDX file of bytes with {rank} dimensions")
    shape = struct.unpack_from(f">{rank}I", data, 4)
    if len(data) - start != math.prod(shape):
        raise RuntimeError(
            f"{path} has {len(data) - start} bytes of data, which does not fit its shape"
            f" {list(shape)}; delete it and download again"
        )
    return rushlight.frombuffer(bytearray(data), dtype=rushlight.uint8)[start:].view(shape)


class MNIST(VisionDataset):
    """Handwritten digits, as 28 by 28 grey images.

    The IDX files, gzipped or not, are read from `root/MNIST/raw`, or else from `root` itself.
    """

    mirrors: Sequence[str] = (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "http://yann.lecun.com/exdb/mnist/",
    )
    resources = _resources(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    classes = [  # noqa: RUF012
        "0 - zero", "1 - one", "2 - two", "3 - three", "4 - four",
        "5 - five", "6 - six", "7 - seven", "8 - eight", "9 - nine",
    ]  # fmt: skip

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        names = _FILES[:2] if train else _FILES[2:]
        images, labels = map(self._find, names)
        if images is None or labels is None:
            raise RuntimeError(
                f"Dataset not found: {self.raw_folder} needs {' and '.join(names)};"
                " pass download=True"
            )
        self.data, self.targets = _read_idx(images, 3), _read_idx(labels, 1).long()
        if len(self.data) != len(self.targets):
            raise RuntimeError(
                f"{images} has {len(self.data)} images, but {labels} has {len(self.targets)} labels"
            )

    @property
    def raw_folder(self) -> str:
        """Where downloads go."""
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The target that stands for each class."""
        return {name: target for target, name in enumerate(self.classes)}

    @property
    def train_data(self) -> Tensor:
        """An older name for `data`."""
        return self.data

    @property
    def train_labels(self) -> Tensor:
        """An older name for `targets`."""
        return self.targets

    test_data = train_data
    test_labels = train_labels

    def _find(self, name: str) -> str | None:
        folders = self.raw_folder, self.root
        paths = (os.path.join(folder, name + end) for folder in folders for end in ("", ".gz"))
        return next(filter(os.path.isfile, paths), None)

    def download(self) -> None:
        """Fetch and unpack the files that are missing, trying each mirror in turn."""
        for archive, md5 in self.resources:
            if self._find(name := archive.removesuffix(".gz")) is None:
                self._fetch(archive, md5)
                contents = _contents(os.path.join(self.raw_folder, archive))
                write_whole(os.path.join(self.raw_folder, name), methodcaller("write", contents))

    def _fetch(self, archive: str, md5: str) -> None:
        failures = []
        for mirror in self.mirrors:
            try:
                return download_url(mirror + archive, self.raw_folder, archive, md5)
            except (RuntimeError, OSError) as error:
                failures.append(str(error))
        raise RuntimeError("\n  ".join([f"Error downloading {archive}:", *failures]))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._item(pillow().fromarray(self.data[index].numpy()), int(self.targets[index]))

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, in MNIST's format."""

    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    resources = _resources(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    classes = [  # noqa: RUF012
        "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
        "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
    ]  # fmt: skip


class KMNIST(MNIST):
    """Cursive Japanese characters, in MNIST's format."""

    mirrors = ("http://codh.rois.ac.jp/kmnist/dataset/kmnist/",)
    resources = _resources(
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]  # noqa: RUF012
