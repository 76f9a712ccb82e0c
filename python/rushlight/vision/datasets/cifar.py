"""CIFAR-10 and CIFAR-100."""

from __future__ import annotations

import os
import pickle
from collections.abc import Mapping, Sequence
from operator import methodcaller
from typing import Any

from rushlight._core._download import write_whole
from rushlight.vision._pillow import pillow
from rushlight.vision.datasets.utils import check_integrity, download_url
from rushlight.vision.datasets.vision import PathLike, Transform, VisionDataset

_Files = Sequence[tuple[str, str]]  # each name, with its MD5 checksum


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and plain data, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        is_numpy = module.partition(".")[0] == "numpy"
        if not is_numpy or name not in ("_reconstruct", "ndarray", "dtype"):
            raise pickle.UnpicklingError(f"a CIFAR file has no use for {module}.{name}")
        return super().find_class(module, name)


class CIFAR10(VisionDataset):
    """32 by 32 colour photographs, in 10 classes."""

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    train_list: _Files = (
        ("data_batch_1", "c99cafc152244af753f735de768cd75f"),
        ("data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"),
        ("data_batch_3", "54ebc095f3ab1f0389bbae665268c751"),
        ("data_batch_4", "634d18415352ddfa80567beed471001a"),
        ("data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"),
    )
    test_list: _Files = (("test_batch", "40351d587109b95175f43aff81a1287e"),)
    meta: Mapping[str, str] = {
        "filename": "batches.meta",
        "key": "label_names",
        "md5": "5ff9c542aee3614f3951f8cda6e48888",
    }

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        import numpy

        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        batches = [self._read(*file) for file in (self.train_list if train else self.test_list)]
        planes = numpy.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
        self.data = planes.transpose(0, 2, 3, 1)
        self.targets = [
            label for batch in batches for label in batch.get("labels") or batch["fine_labels"]
        ]
        self.classes = self._read(self.meta["filename"], self.meta["md5"])[self.meta["key"]]
        self.class_to_idx = {name: target for target, name in enumerate(self.classes)}

    def _path(self, name: str) -> str:
        return os.path.join(self.root, self.base_folder, name)

    def _read(self, name: str, md5: str) -> Any:
        if not check_integrity(self._path(name), md5):
            raise RuntimeError(
                f"Dataset not found or corrupted: {self._path(name)} is missing or has the wrong"
                " checksum; pass download=True"
            )
        with open(self._path(name), "rb") as file:
            return _ArrayUnpickler(file, encoding="latin1").load()

    def download(self) -> None:
        """Fetch the archive and unpack it, unless every file is there and intact."""
        import tarfile

        files = [*self.train_list, *self.test_list, (self.meta["filename"], self.meta["md5"])]
        needed = {
            f"{self.base_folder}/{name}": self._path(name)
            for name, md5 in files
            if not check_integrity(self._path(name), md5)
        }
        if not needed:
            return
        download_url(self.url, self.root, self.filename, self.tgz_md5)
        with tarfile.open(os.path.join(self.root, self.filename)) as archive:
            for member in archive:
                if member.name in needed and (source := archive.extractfile(member)):
                    write_whole(needed[member.name], methodcaller("write", source.read()))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._item(pillow().fromarray(self.data[index]), self.targets[index])

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


class CIFAR100(CIFAR10):
    """32 by 32 colour photographs, in 100 classes."""

    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list = (("train", "16019d7e3df5f24257cddd939b257f8d"),)
    test_list = (("test", "f0ef6b0ae62326f3e7ffdfab6717acfc"),)
    meta: Mapping[str, str] = {
        "filename": "meta",
        "key": "fine_label_names",
        "md5": "7973b15100ade9c7d40fb424638fde48",
    }
