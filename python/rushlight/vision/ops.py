"""Rushlight has no detection ops. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "docs/vision.md says what exists")
