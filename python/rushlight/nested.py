"""Rushlight has no nested tensors. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "pad the tensors, and use a mask")
