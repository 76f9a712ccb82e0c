"""Rushlight reads images only through Pillow. Names import, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "use PIL.Image.open and transforms.PILToTensor")
