"""Rushlight does not capture graphs. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "call the model directly, and save its state_dict")
