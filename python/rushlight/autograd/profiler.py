"""The older spelling of `profiler`."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from rushlight import profiler
from rushlight.profiler import record_function
from rushlight.profiler._events import EventList, FunctionEvent, FunctionEventAvg

__all__ = ["EventList", "FunctionEvent", "emit_itt", "emit_nvtx", "profile", "record_function"]


class profile(profiler.profile):
    """`profiler.profile`, which does nothing unless it is enabled."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cpu: bool = True,
        use_kineto: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.enabled = enabled

    def __enter__(self) -> Any:
        return super().__enter__() if self.enabled else None

    @property
    def function_events(self) -> EventList:
        """The events."""
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds of all, with none counted twice."""
        return self.events().self_cpu_time_total

    def total_average(self) -> FunctionEventAvg:
        """One total of all."""
        return self.events().total_average()

    def table(self, *args: Any, **options: Any) -> str:
        """A row for each event."""
        return self.events().table(*args, **options)

    def __str__(self) -> str:
        return self.table()


def emit_nvtx(enabled: bool = True, record_shapes: bool = False) -> AbstractContextManager[None]:
    """Has no effect."""
    return nullcontext()


emit_itt = emit_nvtx
