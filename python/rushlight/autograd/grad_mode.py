"""The contexts that turn recording on and off."""

from rushlight._core._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from rushlight._imports import _lazy

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]


_lazy.complete(__name__)
