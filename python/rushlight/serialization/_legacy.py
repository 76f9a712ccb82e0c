"""The container from before PyTorch 1.6: five pickles, then each storage's length and elements.

The first three describe the format, the fourth is the object, and the fifth lists the storages'
keys in the order of their data.
"""

from __future__ import annotations

import io
import pickle
import struct
import sys
from collections.abc import Sequence
from typing import IO, Any

from rushlight import _C
from rushlight._core import _types
from rushlight._core._tensor import Tensor
from rushlight.serialization import _archive, _format, _limits, _loading
from rushlight.serialization._archive import Container
from rushlight.serialization._saving import Record

MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_PROTOCOL = 1001
_LENGTH = struct.Struct("<q")
_SYSTEM = {
    "protocol_version": _PROTOCOL,
    "little_endian": sys.byteorder == "little",
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}
_PREFACE = b"".join(
    pickle.dumps(part, 2) for part in (int.from_bytes(MAGIC, "little"), _PROTOCOL, _SYSTEM)
)


def write(file: IO[bytes], pickled: bytes, records: Sequence[Record]) -> None:
    stream = _archive.Stream(file)
    stream.write(_PREFACE + pickled + pickle.dumps([record.key for record in records], 2))
    for record in records:
        stream.write(_LENGTH.pack(record.length()))
        for chunk in _archive.chunks_of(record.bytes):
            stream.write(chunk)
    stream.flush()


def _start_for(size: int, device: str) -> bytes:
    """All but the data of a file that holds one storage of bytes. It is as long for any size."""
    length = _LENGTH.pack(size)
    words = [
        pickle.BINUNICODE + len(word).to_bytes(4, "little") + word.encode()
        for word in ("storage", "0", device)
    ]
    reference = b"(%bctorch\nByteStorage\n%b%b\x8a\x08%bNt" % (*words, length)
    return _PREFACE + b"\x80\x02" + reference + b"Q." + pickle.dumps(["0"], 2) + length


def dump_bytes(all_bytes: Tensor) -> bytes:
    """A storage, as a plain pickle holds it."""
    return bytes(_start_for(len(all_bytes), str(all_bytes.device)) + _C._to_bytes(all_bytes))


_START_BYTES = len(_start_for(0, "cpu"))


def load_storage(data: bytes) -> Any:
    """The inverse of `dump_bytes`, and of what PyTorch does in its place."""
    if len(data) >= _START_BYTES and data.startswith(_start_for(len(data) - _START_BYTES, "cpu")):
        return _C._from_bytes(data, _START_BYTES).storage()
    return _loading.load(LegacyReader(io.BytesIO(data)), None, [], None, {})


class _Anything:
    """Stands for every class, function and object, and ignores what is done with it."""

    def __init__(self, *args: object, **keywords: object) -> None:
        pass

    def __call__(self, *args: object) -> _Anything:
        return self

    __setstate__ = __setitem__ = append = extend = add = __call__


class _Survey(_limits.Unpickler):
    """Reads a pickle without importing or calling anything, and notes its storages' item sizes."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        super().__init__(file, size, encoding="latin1")
        self.item_sizes: dict[str, int] = {}

    def load_plain(self) -> Any:
        """A value that is safe to compare and to print."""
        value = self.load()
        self.unfold([value])
        return value

    def find_class(self, module: str, name: str) -> Any:
        found = _format.BY_PATH.get(f"{module}.{name}")
        return found.dtype.itemsize if isinstance(found, _format.StorageType) else _Anything

    def get_extension(self, code: int) -> None:
        self.append(_Anything)  # type: ignore[attr-defined]

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] == "storage":
            kind, key = reference[1:3]
            self.item_sizes.setdefault(key, kind if isinstance(kind, int) else 1)
        return _Anything


class LegacyReader(Container):
    """An open checkpoint. It has no checksums, so only its structure is checked."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file
        try:
            _, protocol, system = (_Survey(file, self._size).load_plain() for _ in range(3))
            is_little_endian = system["little_endian"]
            start, survey = file.tell(), _Survey(file, self._size)
            survey.load()
            self._pickle = start, file.tell() - start
            sizes = [
                (key, survey.item_sizes[key]) for key in _Survey(file, self._size).load_plain()
            ]
        except Exception as error:  # even a MemoryError, which a damaged length causes
            raise self.error(f"it is cut short or damaged ({error!r})") from None
        if protocol != _PROTOCOL:
            raise self.error(f"its format has the unknown version {protocol!r}")
        if not is_little_endian or sys.byteorder != "little":
            raise self.error("it or this machine is not little-endian")
        self._storages = self._locate(sizes)
        self._end = file.tell()

    def _locate(self, item_sizes: list[tuple[str, int]]) -> dict[str, tuple[int, int]]:
        """The position and the size of each storage's bytes."""
        position = self._file.tell()
        found = {}
        for key, item_size in item_sizes:
            self._file.seek(position)
            header = self._file.read(_LENGTH.size)
            size = _LENGTH.unpack(header)[0] * item_size if len(header) == _LENGTH.size else -1
            position += _LENGTH.size
            if not 0 <= size <= self._size - position:
                raise self.error(f"it is cut short or damaged: the storage {key} does not fit")
            found[key] = position, size
            position += size
        self._file.seek(position)
        return found

    def read_pickle(self) -> bytes:
        start, size = self._pickle
        self._file.seek(start)
        pickled = self._file.read(size)
        self._file.seek(self._end)
        return pickled

    def read_storage(self, key: str, size: int, device: _types.device) -> Tensor:
        start, stored = self._storages.get(key, (0, 0))
        if stored != size:
            raise self.error(f"it is damaged: the storage {key} has {stored} bytes, not {size}")
        self._file.seek(start)
        data = self._read_bytes(self._file, size, device)
        self._file.seek(self._end)  # where another checkpoint may start
        return data
