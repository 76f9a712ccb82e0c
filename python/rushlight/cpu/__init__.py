"""The CPU, with the queries that programs ask of any device."""

from rushlight._imports import _lazy

__getattr__ = _lazy.submodule_finder(__name__)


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
