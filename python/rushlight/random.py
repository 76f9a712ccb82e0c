"""Seeding the default generators, and saving their state."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rushlight._C import Generator as Generator
from rushlight._C import default_generator as default_generator
from rushlight._C import get_rng_state as get_rng_state
from rushlight._C import initial_seed as initial_seed
from rushlight._C import manual_seed as manual_seed
from rushlight._C import seed as seed
from rushlight._C import set_rng_state as set_rng_state
from rushlight._core._devices import DeviceFamily, DeviceLike
from rushlight._imports import _lazy


@contextmanager
def fork_rng(
    devices: Iterable[DeviceLike] | None = None, enabled: bool = True, device_type: str = "cuda"
) -> Iterator[None]:
    """After the block, put back the streams of the CPU and of `devices` (by default, all)."""
    if not enabled:
        yield
        return
    if device_type not in ("cpu", "cuda", "opencl"):
        raise RuntimeError(f"fork_rng: device_type is {device_type!r}, not cpu, cuda or opencl")
    family = DeviceFamily(device_type)
    if device_type == "cpu":
        devices = ()
    elif devices is None:
        devices = range(family.device_count())
    cpu_state = get_rng_state()
    device_states = [(family.get_rng_state(device), device) for device in devices]
    try:
        yield
    finally:
        set_rng_state(cpu_state)
        for state, device in device_states:
            family.set_rng_state(state, device)


_lazy.export_all(__name__)
