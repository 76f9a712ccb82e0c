"""Intel's GPUs, which Rushlight reaches only as `opencl` devices."""

from rushlight._imports import _lazy
from rushlight.mps import device_count, empty_cache, is_available, manual_seed

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all"]

_lazy.complete(__name__)

manual_seed_all = manual_seed
