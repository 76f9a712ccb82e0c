"""The older spelling of `profiler`."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from rushlight import profiler
from rushlight.profiler import record_function

__all__ = ["emit_nvtx", "profile", "record_function"]


def profile(enabled: bool = True, **options: Any) -> AbstractContextManager[Any]:
    """`profiler.profile`, or if it is not enabled a block that does nothing."""
    return profiler.profile(**options) if enabled else nullcontext()


def emit_nvtx(enabled: bool = True, record_shapes: bool = False) -> AbstractContextManager[None]:
    """Has no effect."""
    return nullcontext()
