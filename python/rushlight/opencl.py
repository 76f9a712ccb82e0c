"""OpenCL devices, GPUs first, with the functions that `cuda` has."""

from rushlight._core._devices import DeviceFamily
from rushlight._imports import _lazy

_family = DeviceFamily("opencl")

current_device = _family.current_device
device = _family.device
device_count = _family.device_count
empty_cache = _family.empty_cache
get_device_capability = _family.get_device_capability
get_device_name = _family.get_device_name
get_device_properties = _family.get_device_properties
get_rng_state = _family.get_rng_state
get_rng_state_all = _family.get_rng_state_all
initial_seed = _family.initial_seed
is_available = _family.is_available
manual_seed = _family.manual_seed
manual_seed_all = _family.manual_seed_all
max_memory_allocated = _family.max_memory_allocated
max_memory_reserved = _family.max_memory_reserved
mem_get_info = _family.mem_get_info
memory_allocated = _family.memory_allocated
memory_reserved = _family.memory_reserved
memory_stats = _family.memory_stats
memory_summary = _family.memory_summary
reset_peak_memory_stats = _family.reset_peak_memory_stats
seed = _family.seed
seed_all = _family.seed_all
set_device = _family.set_device
set_per_process_memory_fraction = _family.set_per_process_memory_fraction
set_rng_state = _family.set_rng_state
set_rng_state_all = _family.set_rng_state_all
synchronize = _family.synchronize

_lazy.export_all(__name__)
