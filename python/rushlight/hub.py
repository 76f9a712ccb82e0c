"""Published weights, kept in the folder where PyTorch keeps them. Code is never fetched."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from urllib.parse import urlparse

from rushlight import serialization
from rushlight._core import _download
from rushlight._imports import _lazy

_lazy.complete(__name__)

_Path = str | os.PathLike[str]
_folder: str | None = None


def get_dir() -> str:
    """What `set_dir` was given, or else `hub` in $TORCH_HOME, by default ~/.cache/torch."""
    cache = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(_folder or os.path.join(os.environ.get("TORCH_HOME", cache), "hub"))


def set_dir(d: _Path) -> None:
    """Sets the folder in which downloads are kept."""
    global _folder
    _folder = os.fspath(d)


def download_url_to_file(
    url: str, dst: _Path, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetch a file, whose SHA-256 digest must start with `hash_prefix` if that is given."""
    _download.download(url, os.path.expanduser(dst), "sha256", hash_prefix, progress)


@contextmanager
def _unzipped(path: str) -> Iterator[Any]:
    """Weights from before PyTorch 1.6 were often published as the only file in a zip."""
    with zipfile.ZipFile(path) if zipfile.is_zipfile(path) else nullcontext() as archive:
        if archive is None or len(archive.namelist()) != 1:
            yield path
            return
        with tempfile.TemporaryFile(dir=os.path.dirname(path)) as file:
            shutil.copyfileobj(archive.open(archive.namelist()[0]), file)
            file.seek(0)
            yield file


def load_state_dict_from_url(
    url: str,
    model_dir: _Path | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """`load` a file, fetched on first use. `check_hash` needs a name like `net-1a2b3c4d.pt`."""
    name = file_name or os.path.basename(urlparse(url).path)
    path = os.path.join(model_dir or os.path.join(get_dir(), "checkpoints"), name)
    if not os.path.exists(path):
        named_hash = re.search(r"-([0-9a-f]+)\.", name) if check_hash else None
        if check_hash and named_hash is None:
            raise ValueError(f"load_state_dict_from_url: {name!r} holds no hash to check")
        download_url_to_file(url, path, named_hash[1] if named_hash else None, progress)
    with _unzipped(path) as source:
        return serialization.load(source, map_location=map_location, weights_only=weights_only)
