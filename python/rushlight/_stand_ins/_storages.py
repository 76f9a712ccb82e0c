"""FloatStorage and its kin: constructors for one dtype, which also work with isinstance."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from rushlight import _C
from rushlight._core import _dtypes, _types
from rushlight.serialization._format import STORAGE_PREFIXES
from rushlight.storage import TypedStorage, UntypedStorage, _in_native_order


class _Kind(type):
    dtype: _types.dtype

    def __call__(cls, size: int | Sequence[Any] = 0) -> TypedStorage:
        return TypedStorage(size, dtype=cls.dtype)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, TypedStorage) and instance.dtype is cls.dtype

    def from_file(
        cls, filename: str | os.PathLike[str], shared: bool = False, size: int = 0
    ) -> TypedStorage:
        mapped = UntypedStorage.from_file(filename, shared, size * cls.dtype.itemsize)
        return TypedStorage(wrap_storage=mapped, dtype=cls.dtype)

    def from_buffer(cls, buffer: Any, byte_order: str = "native") -> TypedStorage:
        if byte_order not in ("native", "little", "big"):
            raise ValueError(f"byte_order must be native, little or big, not {byte_order!r}")
        values = _C.tensor(list(bytes(buffer)), dtype=_dtypes.uint8, device="cpu")
        ordered = _in_native_order(values, cls.dtype, byte_order)
        values = ordered.bool() if cls.dtype is _dtypes.bool else ordered
        return TypedStorage(wrap_storage=values.untyped_storage(), dtype=cls.dtype)


for _dtype, _prefix in STORAGE_PREFIXES.items():
    _name = f"{_prefix}Storage"
    globals()[_name] = _Kind(_name, (), {"dtype": _dtype})
