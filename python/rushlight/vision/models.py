"""Rushlight has no ready-made models. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "define the model in your program")
