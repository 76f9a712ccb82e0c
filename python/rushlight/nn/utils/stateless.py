"""The older home of `func.functional_call`."""

from rushlight._imports import _lazy
from rushlight.func import functional_call

__all__ = ["functional_call"]


_lazy.complete(__name__)
