"""Histograms of points, whose result holds a tuple of edges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight import _C
from rushlight._core._dtypes import bool as bool_
from rushlight._core._dtypes import int64
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: tuple[Tensor, ...]


@overridable
def histogramdd(
    input: Tensor,
    bins: int | Sequence[int] | Sequence[Tensor],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """Counts of points in a grid. The last dimension of `input` holds their coordinates."""
    if input.dim() < 2:
        raise RuntimeError(f"histogramdd: needs at least 2 dimensions, not {list(input.shape)}")
    columns = input.detach().flatten(0, -2).unbind(1)
    each: Sequence[Any] = [bins] * len(columns) if isinstance(bins, int) else bins
    if len(each) != len(columns) or (range is not None and len(range) != 2 * len(columns)):
        raise RuntimeError(
            f"histogramdd: each of the {len(columns)} coordinates needs an entry in bins, and two"
            " in range"
        )
    if weight is not None and (weight.shape != input.shape[:-1] or weight.dtype != input.dtype):
        raise RuntimeError(f"histogramdd: weight must be {input.dtype}{list(input.shape[:-1])}")

    grid = []
    cells = input.new_zeros(input.shape[:-1].numel(), dtype=int64)
    inside = _C.ones_like(cells, dtype=bool_)
    volumes = input.new_ones(())
    for axis, (x, entry) in enumerate(zip(columns, each, strict=True)):
        span: dict[str, Any] = {} if range is None else {"range": range[2 * axis : 2 * axis + 2]}
        edges = _C.histogram(x, entry, **span)[1]
        count = len(edges) - 1
        cells = cells * count + (_C.searchsorted(edges, x, right=True) - 1).clamp(0, count - 1)
        inside &= (x >= edges[0]) & (x <= edges[-1])
        volumes = volumes.unsqueeze(-1) * edges.diff()
        grid.append(edges)
    weights = None if weight is None else weight.flatten()[inside]
    totals = _C.bincount(cells[inside], weights, volumes.numel()).view(volumes.shape)
    if density:
        totals = totals.to(input.dtype) / totals.sum() / volumes
    return Histogram(totals.to(input.dtype), tuple(grid))
