"""Attention's biases, `flex_attention`, and PyTorch's choice of kernel, which has no effect."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager

from rushlight._imports import _lazy

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """The kernels among which PyTorch chooses."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextmanager
def sdpa_kernel(
    backends: SDPBackend | list[SDPBackend], set_priority: bool = False
) -> Iterator[None]:
    """A `with` block that checks its argument, and changes nothing."""
    if not isinstance(backends, (SDPBackend, list)):
        raise AssertionError(f"sdpa_kernel: needs an SDPBackend or a list, not {backends!r}")
    yield


_lazy.complete(__name__)
