"""Settings for the whole process."""

from __future__ import annotations

import sys
from typing import Any

from rushlight import _C
from rushlight._core import _types
from rushlight._core._tensor import _read_type

# Each has precision, threshold, edgeitems and linewidth.
_PROFILES = {
    "default": (4, 1000, 3, 80),
    "short": (2, 1000, 2, 80),
    "full": (4, sys.maxsize, 3, 80),
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: float | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print. An option that is left out keeps its value, except for `sci_mode`.

    `precision` counts the digits after the point. A tensor of more than `threshold` elements shows
    only `edgeitems` at each end of a dimension. Rows wrap at `linewidth` characters. `profile`,
    one of "default", "short" and "full", presets all four. `sci_mode` turns scientific notation
    on or off; with None, the values decide.
    """
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile is {profile!r}, not one of {list(_PROFILES)}")
    preset = _C._get_printoptions() if profile is None else _PROFILES[profile]
    given = (precision, threshold, edgeitems, linewidth)
    precision, threshold, edgeitems, linewidth = (
        int(min(old if new is None else new, sys.maxsize))
        for old, new in zip(preset, given, strict=True)
    )
    _C._set_printoptions(precision, threshold, edgeitems, linewidth, sci_mode)


def set_default_tensor_type(t: Any) -> None:
    """Set the default dtype and device to those of a type such as DoubleTensor, or of its name."""
    device_type, dtype = _read_type(t)
    if not dtype.is_floating_point:
        raise TypeError(f"only floating-point types can be the default, not {dtype}")
    _types.set_default_device(None if device_type == "cpu" else device_type)
    _C.set_default_dtype(dtype)
