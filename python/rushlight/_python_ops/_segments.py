"""Reducing runs of a tensor, as graph libraries do with the edges of each node."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor

# What an empty run gives, and the name of the reduction in `scatter_reduce`.
_REDUCTIONS = {
    "sum": (0, "sum"),
    "mean": (0, "sum"),
    "prod": (1, "prod"),
    "max": (-math.inf, "amax"),
    "min": (math.inf, "amin"),
}


@overridable
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """The "sum", "mean", "prod", "max" or "min" of each run along `axis`, from `initial`."""
    given = lengths if offsets is None else offsets
    reduce, axis = {"amax": "max", "amin": "min"}.get(reduce, reduce), axis % max(data.ndim, 1)
    if reduce not in _REDUCTIONS or given is None or given.ndim != axis + 1:
        raise RuntimeError(
            f"segment_reduce: needs one of {list(_REDUCTIONS)}, and lengths or offsets whose last"
            " dimension is `axis`"
        )
    size, given = data.shape[axis], given.long()
    bounds = _C.constant_pad_nd(given.cumsum(-1), (1, 0)) if offsets is None else given
    counts = bounds.diff()
    is_short = offsets is None and not unsafe and (bounds[..., -1] != size).any()
    if is_short or (counts < 0).any() or ((bounds < 0) | (bounds > size)).any():
        raise RuntimeError(
            f"segment_reduce: the runs must follow each other, and cover the size {size}"
        )
    positions = _C.arange(size, device=data.device).expand(*bounds.shape[:-1], size)
    # One more run at each end takes what lies outside them all.
    runs = _C.searchsorted(bounds.contiguous(), positions.contiguous(), right=True)
    trailing = (..., *[None] * (data.ndim - 1 - axis))
    neutral, how = _REDUCTIONS[reduce]
    shape = (*data.shape[:axis], counts.shape[-1] + 2, *data.shape[axis + 1 :])
    start = data.new_full(shape, neutral if initial is None else initial)
    totals = start.scatter_reduce(axis, runs[trailing].expand_as(data), data, how).narrow(
        axis, 1, counts.shape[-1]
    )
    if reduce != "mean":
        return totals.contiguous()
    return totals / (counts if initial is None else counts.clamp(min=1))[trailing]


_segment_reduce = segment_reduce
