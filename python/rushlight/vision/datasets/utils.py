"""Fetching and checking the files of datasets."""

from __future__ import annotations

import hashlib
import os

from rushlight._core._download import CHUNK, download
from rushlight.vision.datasets.vision import PathLike

__all__ = ["calculate_md5", "check_integrity", "download_url"]


def calculate_md5(fpath: PathLike) -> str:
    """The MD5 digest of a file, in hexadecimal."""
    digest = hashlib.md5(usedforsecurity=False)
    with open(fpath, "rb") as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def check_integrity(fpath: PathLike, md5: str | None = None) -> bool:
    """Whether the file exists, and has this digest if one is given."""
    return os.path.isfile(fpath) and (md5 is None or calculate_md5(fpath) == md5)


def download_url(
    url: str, root: PathLike, filename: str | None = None, md5: str | None = None
) -> None:
    """Fetch `url` into the folder `root`, unless a copy with the digest `md5` is there."""
    path = os.path.join(os.path.expanduser(root), filename or os.path.basename(url))
    if not check_integrity(path, md5):
        download(url, path, "md5", md5, announce=True)
