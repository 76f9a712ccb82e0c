"""Utilities around tensors. The larger ones are imported on first use."""

from rushlight._imports import _lazy
from rushlight.utils import dlpack, hooks
from rushlight.utils._swap import swap_tensors

__all__ = ["dlpack", "hooks", "swap_tensors"]

_lazy.complete(__name__)
