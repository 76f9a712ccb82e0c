"""Names for annotations."""

from typing import TypeAlias

from rushlight._C import Size
from rushlight._core import _types
from rushlight._core._tensor import Tensor

__all__ = ["Device", "Number", "Tensor"]

Device: TypeAlias = _types.device | str | int | None
Number: TypeAlias = int | float | bool
_size: TypeAlias = Size | list[int] | tuple[int, ...]
_device: TypeAlias = _types.device
_dtype: TypeAlias = _types.dtype
