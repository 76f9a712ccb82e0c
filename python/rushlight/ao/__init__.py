"""Quantized layers, and making a model of them."""

from rushlight._imports import _lazy

_lazy.complete(__name__)
