"""`autocast`, and each thread's settings. python/bindings/autocast.cpp does the casting."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any, NamedTuple

import rushlight
from rushlight import _C
from rushlight._core import _dtypes, _tree, _types
from rushlight._core._tensor import Tensor

_RUNNING = ("cpu", "cuda", "opencl")
_OTHERS = ("mps", "xpu")  # which portable programs name, to leave autocast off


class _Setting(NamedTuple):
    enabled: bool
    dtype: _types.dtype


class _Thread(threading.local):
    def __init__(self) -> None:
        self.settings = dict.fromkeys(_RUNNING + _OTHERS, _Setting(False, _dtypes.float16))
        self.settings["cpu"] = _Setting(False, _dtypes.bfloat16)
        self.outer: list[tuple[_Setting, bool]] = []  # with whether casts were cached


_thread = _Thread()


def _setting(device_type: str) -> _Setting:
    if device_type.partition(":")[0] not in _thread.settings:
        raise RuntimeError(
            f"unsupported autocast device_type {device_type!r}; choose {', '.join(_RUNNING)}"
        )
    return _thread.settings[device_type.partition(":")[0]]


def _apply(device_type: str, setting: _Setting) -> None:
    _thread.settings[device_type] = setting
    if device_type in _RUNNING:
        _C._set_autocast(device_type, setting.dtype if setting.enabled else None)


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast knows this type of device."""
    return device_type in _RUNNING


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread has autocast on for this type of device."""
    return _setting(device_type).enabled


def get_autocast_dtype(device_type: str) -> _types.dtype:
    """The lower precision that autocast uses, or would, on this type of device."""
    return _setting(device_type).dtype


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Turns this thread's autocast on or off. One argument is the setting for "cuda"."""
    kind, is_on = ("cuda", device_type) if enabled is None else (str(device_type), enabled)
    _apply(kind, _setting(kind)._replace(enabled=bool(is_on)))


def set_autocast_dtype(device_type: str, dtype: _types.dtype) -> None:
    """Sets the dtype to which this thread's autocast lowers."""
    _apply(device_type, _setting(device_type)._replace(dtype=dtype))


def get_autocast_gpu_dtype() -> _types.dtype:
    """The older spelling of `get_autocast_dtype("cuda")`."""
    return get_autocast_dtype("cuda")


def get_autocast_cpu_dtype() -> _types.dtype:
    """The older spelling of `get_autocast_dtype("cpu")`."""
    return get_autocast_dtype("cpu")


def is_autocast_cpu_enabled() -> bool:
    """The older spelling of `is_autocast_enabled("cpu")`."""
    return is_autocast_enabled("cpu")


def _obstacle(device_type: str, dtype: _types.dtype) -> str | None:
    if device_type != "cpu":
        if device_type in _OTHERS or not getattr(rushlight, device_type).is_available():
            return f"{device_type} is not available"
        if dtype is _dtypes.float32:
            return None
    if dtype not in (_dtypes.float16, _dtypes.bfloat16):
        return f"its dtype must be float16 or bfloat16, not {dtype}"
    return None


class autocast(ContextDecorator):
    """Runs products and convolutions in `dtype`, and ops that need the digits in float32.

    It is a context manager or a decorator, and affects one thread and one type of device.
    Float64, in-place ops and calls that give `out=` or `dtype=` are left alone.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _types.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type is a name like 'cpu', not {device_type!r}")
        usual = get_autocast_dtype(device_type)
        self.device, self.fast_dtype = device_type.partition(":")[0], dtype or usual
        if enabled and (obstacle := _obstacle(self.device, self.fast_dtype)):
            warnings.warn(f"Disabling autocast, as {obstacle}", stacklevel=2)
            enabled = False
        self._enabled = bool(enabled)
        self._cache_enabled = cache_enabled

    def __enter__(self) -> autocast:
        _thread.outer.append((_setting(self.device), _C.is_autocast_cache_enabled()))
        if self._cache_enabled is not None:
            _C.set_autocast_cache_enabled(bool(self._cache_enabled))
        _apply(self.device, _Setting(self._enabled, self.fast_dtype))
        return self

    def __exit__(self, *exception: object) -> None:
        setting, was_caching = _thread.outer.pop()
        _apply(self.device, setting)
        _C.set_autocast_cache_enabled(was_caching)
        if not _thread.outer:
            _C.clear_autocast_cache()


def custom_fwd(
    fwd: Callable[..., Any] | None = None,
    *,
    device_type: str,
    cast_inputs: _types.dtype | None = None,
) -> Callable[..., Any]:
    """Decorates a Function's `forward`. With `cast_inputs`, it runs in that, with autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def cast(value: Any) -> Any:
        is_here = isinstance(value, Tensor) and value.device.type == device_type
        is_eligible = is_here and value.is_floating_point() and value.dtype is not _dtypes.float64
        return value.to(cast_inputs) if is_eligible else value

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **keywords: Any) -> Any:
        enabled, dtype = _setting(device_type)
        ctx._autocast = _Setting(enabled and cast_inputs is None, dtype)
        if enabled and cast_inputs is not None:
            args, keywords = _tree.mapped(cast, (args, keywords))
        with autocast(device_type, dtype, ctx._autocast.enabled):
            return fwd(ctx, *args, **keywords)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Callable[..., Any]:
    """Decorates a Function's `backward`, to run with the autocast that `custom_fwd` saw."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with autocast(device_type, ctx._autocast.dtype, ctx._autocast.enabled):
            return bwd(ctx, *grads)

    return backward
