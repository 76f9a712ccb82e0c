"""The older spellings of `amp.autocast("cuda")` and `amp.GradScaler("cuda")`."""

from __future__ import annotations

from functools import partial

from rushlight import amp
from rushlight._core import _dtypes, _types
from rushlight._imports._submodules import add_submodules

custom_fwd = partial(amp.custom_fwd, device_type="cuda")
custom_bwd = partial(amp.custom_bwd, device_type="cuda")


class autocast(amp.autocast):
    """`amp.autocast` for CUDA devices."""

    def __init__(
        self,
        enabled: bool = True,
        dtype: _types.dtype = _dtypes.float16,
        cache_enabled: bool = True,
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`amp.GradScaler` for CUDA devices."""

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        super().__init__(
            "cuda", init_scale, growth_factor, backoff_factor, growth_interval, enabled
        )


add_submodules(__name__, autocast_mode=("autocast",), grad_scaler=("GradScaler",))
