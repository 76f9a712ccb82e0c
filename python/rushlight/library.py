"""Rushlight has no operator registry. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "subclass autograd.Function")
