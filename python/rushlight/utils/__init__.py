"""Utilities around tensors. The larger ones are imported on first use."""

from rushlight._imports import _lazy
from rushlight.utils import dlpack, hooks

__all__ = ["dlpack", "hooks"]

__getattr__ = _lazy.submodule_finder(__name__)
