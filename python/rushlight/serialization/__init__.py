"""Checkpoints in PyTorch's zip format, which move both ways between the two libraries."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any, TypeAlias

from rushlight.serialization import _archive, _legacy, _loading, _saving

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]

FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]

DEFAULT_PROTOCOL = 2

_safe_globals: list[Any] = []


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write `obj` to a path or a binary file. Tensors that share memory will share it again.

    A file at the path is replaced only once the new one is complete. The format is always the
    zip one, whatever `_use_new_zipfile_serialization` says.
    """
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, "write"):
        raise AttributeError(f"save: f must be a path or a file with `write`, not {type(f)}")
    pickled, storages = _saving.dump(obj, pickle_module, pickle_protocol)
    with _archive.replacing(f) if isinstance(f, (str, os.PathLike)) else nullcontext(f) as file:
        _archive.write(file, pickled, storages)


def load(
    f: FileLike,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` wrote, here or in PyTorch, from a path or a seekable binary file.

    Tensors return to their devices unless `map_location` gives another: a device, a dict from
    saved device names to new ones, or a function of a storage and its saved device's name.

    Only tensors, plain data and the classes given to `safe_globals` are rebuilt. With
    `weights_only=False` the file can run any code, so it must come from someone you trust.
    """
    is_trusted = weights_only is not None and not weights_only
    if pickle_module not in (None, pickle) and not is_trusted:
        raise RuntimeError("load: a pickle_module can run any code; it needs weights_only=False")
    allowed = None if is_trusted else _safe_globals
    with open(f, "rb") if isinstance(f, (str, os.PathLike)) else nullcontext(f) as file:
        start = _archive.peek(file)
        is_legacy = start.startswith(b"\x80") and _legacy.MAGIC in start[:32]
        archive = _legacy.LegacyReader(file) if is_legacy else _archive.Reader(file)
        return _loading.load(archive, map_location, allowed, pickle_module, pickle_load_args)


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` use these classes and functions. A pair gives one with its path in the file."""
    _safe_globals.extend(entry for entry in safe_globals if entry not in _safe_globals)


def get_safe_globals() -> list[Any]:
    """The classes and functions that `add_safe_globals` has allowed `load` to use."""
    return list(_safe_globals)


def clear_safe_globals() -> None:
    """Forgets everything that `add_safe_globals` allowed."""
    _safe_globals.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """Like `add_safe_globals`, for the length of a `with` block."""
    added = [entry for entry in safe_globals if entry not in _safe_globals]
    add_safe_globals(added)
    try:
        yield
    finally:
        _safe_globals[:] = [entry for entry in _safe_globals if entry not in added]
