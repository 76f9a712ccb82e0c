"""Ops that PyTorch has replaced, and that programs still call."""

from __future__ import annotations

import math
import warnings
from typing import Any

from rushlight import _C
from rushlight._core import _dtypes, _types
from rushlight._core._overriding import factory
from rushlight._core._tensor import Tensor


@factory
def range(
    start: float,
    end: float,
    step: float = 1,
    *,
    out: Tensor | None = None,
    dtype: _types.dtype | None = None,
    **options: Any,
) -> Tensor:
    """Like `arange`, but it includes `end`, and gives the default dtype even for integers."""
    warnings.warn(
        "range is deprecated, as it includes its end, unlike Python's; use arange", stacklevel=2
    )
    if step == 0 or not 0 <= (steps := (end - start) / step) < math.inf:
        raise RuntimeError(f"range: steps of {step} do not lead from {start} to {end}")
    values = start + step * _C.arange(int(steps) + 1, dtype=_dtypes.float64, device="cpu")
    if out is not None:
        if out.numel() != len(values):
            _C.arange(len(values), out=out)  # for its rules on resizing
        return out.copy_(values.view(out.shape))
    options["device"] = options.get("device") or _C.get_default_device()
    return _C.tensor(values, dtype=dtype or _C.get_default_dtype(), **options)
