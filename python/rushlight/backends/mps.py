"""Apple's GPU backend, which Rushlight does not have."""

from rushlight._imports import _lazy


def is_available() -> bool:
    """Always False."""
    return False


is_built = is_available


_lazy.complete(__name__)
