"""Collecting the calls that C++ has timed, and the blocks that the program labels."""

from __future__ import annotations

import threading
import time
from contextlib import ContextDecorator

from rushlight import _C
from rushlight.profiler._events import FunctionEvent, Interval

_recordings: list[Recording] = []
_THREAD_BITS = (1 << 31) - 1  # viewers want small numbers


def _profiler_enabled() -> bool:
    return bool(_recordings)


def _share(name: str, thread: int, start: int, end: int, **details: object) -> None:
    for recording in _recordings:
        span = Interval((start - recording.origin) / 1000, (end - recording.origin) / 1000)
        event = FunctionEvent(name, 1, thread=thread & _THREAD_BITS, time_range=span)
        vars(event).update(details)
        recording.events.append(event)


def _drain() -> None:
    for name, thread, start, end, nbytes, shapes in _C._take_trace():
        if not name.startswith("_"):
            is_op = name[0].islower() and name not in ("autocast", "backward")
            details = {"self_cpu_memory_usage": nbytes, "input_shapes": [*map(list, shapes)]}
            _share(f"aten::{name}" if is_op else name, thread, start, end, **details)


class Recording:
    """Gathers the events of every thread, from when it is made until `stop`."""

    def __init__(self, with_shapes: bool, origin: int) -> None:
        self.events: list[FunctionEvent] = []
        self.with_shapes, self.origin = with_shapes, origin
        _drain()
        _recordings.append(self)
        _C._set_tracing(True, any(recording.with_shapes for recording in _recordings))

    def stop(self) -> list[FunctionEvent]:
        _drain()
        _recordings.remove(self)
        _C._set_tracing(bool(_recordings), any(other.with_shapes for other in _recordings))
        return self.events


class record_function(ContextDecorator):
    """Labels a `with` block, or as a decorator a function."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def _recreate_cm(self) -> record_function:
        return record_function(self.name, self.args)

    def __enter__(self) -> record_function:
        self._start = time.monotonic_ns()
        return self

    def __exit__(self, *exception: object) -> None:
        now = time.monotonic_ns()
        _share(self.name, threading.get_ident(), self._start, now, is_user_annotation=True)
