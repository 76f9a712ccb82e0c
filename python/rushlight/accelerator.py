"""The machine's GPUs, whichever kind they are: CUDA's if it has any, and otherwise OpenCL's.

An OpenCL device that runs on the processor does not count, since the CPU backend is faster.
"""

from __future__ import annotations

from contextlib import AbstractContextManager

from rushlight._core import _types
from rushlight._core._devices import DeviceFamily, DeviceLike, survey


def _gpu_count(device_type: str) -> int:
    devices = survey(device_type).devices
    return len(devices) if device_type == "cuda" else sum(device.is_gpu for device in devices)


def current_accelerator(check_available: bool = False) -> _types.device | None:
    """The type of the GPUs, as a device without an index. It is only ever one that is available."""
    return next((_types.device(kind) for kind in ("cuda", "opencl") if _gpu_count(kind)), None)


def device_count() -> int:
    """How many GPUs of the current accelerator's type can be used."""
    accelerator = current_accelerator()
    return _gpu_count(accelerator.type) if accelerator else 0


def is_available() -> bool:
    """Whether there is a GPU that can be used."""
    return device_count() > 0


def _family(device: DeviceLike = None) -> DeviceFamily:
    named = current_accelerator() if device is None or isinstance(device, int) else device
    return DeviceFamily(_types.device(named or "cuda").type)


def current_device_index() -> int:
    """The index that a device name without one means on this thread."""
    return _family().current_device()


def set_device_index(device: DeviceLike, /) -> None:
    """Make a device the current one of this thread."""
    _family(device).set_device(device)


def device_index(device: int | None, /) -> AbstractContextManager[None]:
    """Make a device the current one inside a `with` block. None changes nothing."""
    return _family().device(-1 if device is None else device)


def synchronize(device: DeviceLike = None, /) -> None:
    """Wait until the device has run everything that it was given."""
    _family(device).synchronize(device)


def empty_cache() -> None:
    """Return the memory that was being kept for reuse to the driver."""
    _family().empty_cache()


def memory_stats(device_index: DeviceLike = None, /) -> dict[str, int]:
    """The current and peak bytes that are allocated and reserved."""
    return _family(device_index).memory_stats(device_index)


def memory_allocated(device_index: DeviceLike = None, /) -> int:
    """The bytes that tensors hold."""
    return _family(device_index).memory_allocated(device_index)


def max_memory_allocated(device_index: DeviceLike = None, /) -> int:
    """The most bytes that tensors have held since the peaks were last reset."""
    return _family(device_index).max_memory_allocated(device_index)


def memory_reserved(device_index: DeviceLike = None, /) -> int:
    """The bytes that tensors hold, and those that are kept for reuse."""
    return _family(device_index).memory_reserved(device_index)


def max_memory_reserved(device_index: DeviceLike = None, /) -> int:
    """The most bytes that have been reserved since the peaks were last reset."""
    return _family(device_index).max_memory_reserved(device_index)


def reset_peak_memory_stats(device_index: DeviceLike = None, /) -> None:
    """Start the peaks again from the current figures."""
    _family(device_index).reset_peak_memory_stats(device_index)


def get_memory_info(device_index: DeviceLike = None, /) -> tuple[int, int]:
    """The free and the total bytes."""
    return _family(device_index).mem_get_info(device_index)


current_device_idx = current_device_index
set_device_idx = set_device_index
