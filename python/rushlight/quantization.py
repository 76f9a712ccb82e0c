"""Rushlight does not quantize models. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "docs/quantization.md says what exists")
