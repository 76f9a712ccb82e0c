"""Intel's GPUs, which Rushlight reaches only as `opencl` devices."""

from rushlight._imports import _absent
from rushlight.mps import device_count, empty_cache, is_available, manual_seed

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all"]

__getattr__ = _absent.names_in(__name__, "use the device opencl")

manual_seed_all = manual_seed
