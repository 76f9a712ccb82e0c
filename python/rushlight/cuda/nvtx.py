"""Labels for NVIDIA's profilers. They have no effect."""

from collections.abc import Iterator
from contextlib import contextmanager


def range_push(msg: str) -> None:
    """Would begin a labelled span. It has no effect."""


def range_pop() -> None:
    """Would end a labelled span. It has no effect."""


def mark(msg: str) -> None:
    """Would label a moment. It has no effect."""


@contextmanager
def range(msg: str, *args: object, **kwargs: object) -> Iterator[None]:
    """Would label a `with` block. It has no effect."""
    yield
