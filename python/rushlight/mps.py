"""Apple's GPUs, which Rushlight does not use. Portable programs ask about them, and seed them."""

from rushlight._imports import _lazy

_lazy.complete(__name__)


def is_available() -> bool:
    """Always False."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


def manual_seed(seed: int) -> None:
    """Seeds no device."""


def empty_cache() -> None:
    """Frees nothing."""
