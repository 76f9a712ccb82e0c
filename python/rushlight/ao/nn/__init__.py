"""Layers that compute with quantized weights."""

from rushlight._imports import _lazy

_lazy.complete(__name__)
