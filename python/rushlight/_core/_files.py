"""Writing files so that a failure loses nothing; see Note [Replacing a file]."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import IO

from rushlight import _C


def replace(path: str | os.PathLike[str], write: Callable[[IO[bytes]], object]) -> None:
    """Calls `write` with an empty file, whose contents then become those of `path`."""

    def write_to(descriptor: int) -> None:
        with open(descriptor, "wb", closefd=False) as file:
            write(file)

    try:
        _C._replace_file(os.fsencode(path), write_to)
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = os.fspath(path)
        raise
