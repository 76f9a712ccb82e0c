"""The CPU, with the queries that programs ask of any device."""

from __future__ import annotations

from contextlib import nullcontext

from rushlight._imports import _lazy

_lazy.complete(__name__)


def is_available() -> bool:
    """Always True."""
    return True


def device_count() -> int:
    """Always 1, however many cores there are."""
    return 1


def current_device() -> str:
    """Always "cpu"."""
    return "cpu"


def synchronize(device: object = None) -> None:
    """Returns at once: an op on the CPU has finished when it returns."""


def is_initialized() -> bool:
    """Always True."""
    return True


def set_device(device: object) -> None:
    """Has no effect: there is one CPU to choose."""


class Event:
    """A moment in the CPU's work, all of which is done by the time that it is recorded."""

    def query(self) -> bool:
        """Always True."""
        return True

    def record(self, stream: Stream | None = None) -> None:
        """Returns at once."""

    def synchronize(self) -> None:
        """Returns at once."""

    wait = record


class Stream:
    """For programs that treat every device alike. The CPU runs each op as it is called."""

    def __init__(self, priority: int = -1) -> None:
        pass

    def record_event(self) -> None:
        """Returns at once."""

    def wait_event(self, event: Event) -> None:
        """Returns at once."""

    def wait_stream(self, stream: Stream) -> None:
        """Returns at once."""


_stream = Stream()


def current_stream(device: object = None) -> Stream:
    """The CPU's one stream."""
    return _stream


class StreamContext(nullcontext):  # type: ignore[type-arg]
    """A `with` block that changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        super().__init__()


def stream(stream: Stream | None) -> StreamContext:
    """A `with` block that changes nothing."""
    return StreamContext(stream)
