"""The older spelling of `amp.autocast("cpu")`."""

from __future__ import annotations

from typing import Any

from rushlight import amp
from rushlight._core import _dtypes, _types


class autocast(amp.autocast):
    """`amp.autocast` for the CPU."""

    def __init__(
        self,
        enabled: bool = True,
        dtype: _types.dtype = _dtypes.bfloat16,
        cache_enabled: bool = True,
    ) -> None:
        super().__init__("cpu", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`amp.GradScaler` for the CPU."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__("cpu", *args, **options)
