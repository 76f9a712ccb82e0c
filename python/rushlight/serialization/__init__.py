"""Checkpoints in PyTorch's zip format, which move both ways between the two libraries."""

from __future__ import annotations

import enum
import os
import pickle
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from mmap import MAP_PRIVATE, MAP_SHARED
from typing import IO, Any, TypeAlias

from rushlight import _C
from rushlight._core import _files
from rushlight._imports import _lazy
from rushlight.serialization import _archive, _legacy, _loading, _saving

__all__ = [
    "LoadEndianness",
    "add_safe_globals",
    "clear_safe_globals",
    "get_default_load_endianness",
    "get_default_mmap_options",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
    "set_default_load_endianness",
    "set_default_mmap_options",
]

FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]

DEFAULT_PROTOCOL = 2
_FORBID_CODE = "TORCH_FORCE_WEIGHTS_ONLY_LOAD"
_ALLOW_CODE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


class LoadEndianness(enum.Enum):
    """A byte order, for files that do not state theirs."""

    NATIVE = 1
    LITTLE = 2
    BIG = 3


_safe_globals: list[Any] = []
_default_endianness: LoadEndianness | None = None
_mmap_options = MAP_PRIVATE


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write `obj` to a path or a binary file. Tensors that share memory will share it again.

    A file at the path is replaced only once the new one is complete. Without
    `_use_new_zipfile_serialization`, the format is the one from before PyTorch 1.6.
    """
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, "write"):
        raise AttributeError(f"save: f must be a path or a file with `write`, not {type(f)}")
    is_legacy = not _use_new_zipfile_serialization
    pickled, records = _saving.dump(obj, pickle_module, pickle_protocol, is_legacy)
    write = _legacy.write if is_legacy else _archive.write
    if not isinstance(f, (str, os.PathLike)):
        write(f, pickled, records)
    elif os.path.isdir(folder := os.path.dirname(os.path.abspath(f))):
        _files.replace(f, lambda file: write(file, pickled, records))
    else:
        raise RuntimeError(f"save: Parent directory {folder} does not exist; create it first")


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")


def _is_trusted(weights_only: bool | None, pickle_module: Any) -> bool:
    """Whether the file may run code. A site can forbid that, or make it the default."""
    forbids, allows = map(_is_set, (_FORBID_CODE, _ALLOW_CODE))
    if forbids and allows:
        raise RuntimeError(f"load: Only one of {_FORBID_CODE} and {_ALLOW_CODE} may be set")
    if allows and weights_only is None:
        warnings.warn(f"load: {_ALLOW_CODE} is set, so the file may run any code", stacklevel=3)
        return True
    if not (forbids or (pickle_module is None if weights_only is None else weights_only)):
        return True
    if pickle_module not in (None, pickle):
        cause = _FORBID_CODE if forbids else "weights_only=True"
        raise RuntimeError(f"load: a pickle_module can run any code, which {cause} forbids")
    return False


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
    `weights_only=False` or a `pickle_module`, the file can run any code, so it must come from
    someone you trust. With `mmap` and a path, the tensors' pages are read only when they are used.
    """
    allowed = None if _is_trusted(weights_only, pickle_module) else _safe_globals
    shares = bool(mmap) and _mmap_options == MAP_SHARED
    with (
        open(f, "r+b" if shares else "rb")
        if isinstance(f, (str, os.PathLike))
        else nullcontext(f) as file
    ):
        start = _archive.peek(file)
        is_legacy = start.startswith(b"\x80") and _legacy.MAGIC in start[:32]
        mapper = _C._map_shared if shares else _C._map_privately
        maps = mapper if mmap and file is not f else None
        order = (_default_endianness or LoadEndianness.LITTLE).name.lower()
        order = order.replace("native", sys.byteorder)
        archive = _legacy.LegacyReader(file) if is_legacy else _archive.Reader(file, maps, order)
        return _loading.load(archive, map_location, allowed, pickle_module, pickle_load_args)


def get_default_mmap_options() -> int:
    """What `set_default_mmap_options` was given."""
    return _mmap_options


class set_default_mmap_options:
    """With `mmap.MAP_SHARED`, writes to the tensors of `load(mmap=True)` reach the file.

    The setting lasts, or ends with the `with` block that it opens.
    """

    def __init__(self, flags: int) -> None:
        global _mmap_options
        if flags not in (MAP_PRIVATE, MAP_SHARED):
            raise ValueError(f"flags must be mmap.MAP_PRIVATE or mmap.MAP_SHARED, not {flags!r}")
        self._before, _mmap_options = _mmap_options, flags

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_default_mmap_options(self._before)


def get_default_load_endianness() -> LoadEndianness | None:
    """What `set_default_load_endianness` was given."""
    return _default_endianness


def set_default_load_endianness(endianness: LoadEndianness | None) -> None:
    """The byte order of zip files from before PyTorch 2.1, which state none. None is little."""
    global _default_endianness
    if not (endianness is None or isinstance(endianness, LoadEndianness)):
        raise TypeError(f"endianness must be a LoadEndianness or None, not {endianness!r}")
    _default_endianness = endianness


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


_lazy.complete(__name__)
