"""Rushlight does not trace models. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "use forward hooks to look inside a model")


def wrap(fn_or_name: object) -> object:
    """Marks a function for tracing, and so has no effect."""
    return fn_or_name
