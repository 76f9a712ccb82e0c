"""Streams and events. A device has one queue, so work is always in order across streams."""

from __future__ import annotations

import time
from contextlib import nullcontext
from typing import Any

from rushlight._core._devices import DeviceFamily, DeviceLike

_family = DeviceFamily("cuda")


class Event:
    """A moment in a device's work. Recording it waits for the device, and reads the clock."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._is_timed = enable_timing
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Waits for the stream's device, or the current one, and notes the time."""
        _family.synchronize(None if stream is None else stream.device)
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("elapsed_time: both events must be made with enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("elapsed_time: both events must be recorded first")
        return 1000 * (end_event._seconds - self._seconds)

    def query(self) -> bool:
        """Always True: the work before an event is done by the time that it is recorded."""
        return True

    def synchronize(self) -> None:
        """Returns at once, since `record` has waited already."""

    def wait(self, stream: Stream | None = None) -> None:
        """Has no effect: later work always follows earlier work."""


class Stream:
    """Another name for a device's queue."""

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        self.device = _family._resolve(_family.current_device() if device is None else device)

    def query(self) -> bool:
        """Waits for the device, and so is always True."""
        self.synchronize()
        return True

    def synchronize(self) -> None:
        """Waits until the device has run everything that it was given."""
        _family.synchronize(self.device)

    def record_event(self, event: Event | None = None) -> Event:
        """Records the event, or a new one, and returns it."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Has no effect: later work always follows earlier work."""

    def wait_stream(self, stream: Stream) -> None:
        """Has no effect: a device's streams are all one queue."""


def current_stream(device: DeviceLike = None) -> Stream:
    """The device's one queue."""
    return Stream(device)


class StreamContext:
    """Makes the stream's device the current one inside a `with` block."""

    def __init__(self, stream: Stream | None) -> None:
        self._inner = nullcontext() if stream is None else _family.device(stream.device)

    def __enter__(self) -> None:
        self._inner.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._inner.__exit__(*exception)


def stream(stream: Stream | None) -> StreamContext:
    """Makes the stream's device the current one inside a `with` block."""
    return StreamContext(stream)


def set_stream(stream: Stream | None) -> None:
    """Makes the stream's device the current one."""
    if stream is not None:
        _family.set_device(stream.device)
