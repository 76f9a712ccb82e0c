"""Rushlight has no sparse tensors. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "use dense tensors, with index_add")
