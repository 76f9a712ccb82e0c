"""Cutting a grid of fixed size out of each region of a batch of images."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._layer import Layer, Sizes, per_dimension

__all__ = ["RoIAlign", "RoIPool", "roi_align", "roi_pool"]

_Boxes = Tensor | Sequence[Tensor]


def _regions(input: Tensor, boxes: _Boxes, scale: float) -> list[tuple[Tensor, list[float]]]:
    """Each box's image, and its corners there. A row of one tensor starts with that index."""
    if not isinstance(boxes, Tensor):
        boxes = rushlight.cat([F.pad(part, (1, 0), value=i) for i, part in enumerate(boxes)])
    if boxes.ndim != 2 or boxes.size(1) != 5 or input.ndim != 4:
        raise AssertionError(
            "needs (N, C, H, W) images, and boxes as one [K, 5] tensor or a list of [L, 4] ones"
        )
    corners = (boxes[:, 1:] * scale).tolist()
    return [(input[int(i)], row) for i, row in zip(boxes[:, 0].tolist(), corners, strict=True)]


def _stacked(results: list[Tensor], input: Tensor, shape: Sequence[int]) -> Tensor:
    return rushlight.stack(results) if results else input[:0, :, :1, :1].repeat(1, 1, *shape)


def _weights(
    start: float, length: float, bins: int, samples: int, image: Tensor, side: int
) -> tuple[slice, Tensor]:
    """The pixels along one side that the bins read, and each bin's weight for each of them."""
    samples = samples if samples > 0 else max(math.ceil(length / bins), 1)
    steps = rushlight.arange(bins * samples, dtype=image.dtype, device=image.device) + 0.5
    places = (start + steps * (length / (bins * samples))).view(bins, samples, 1)
    low, high = sorted(min(max(end, 0), side - 1) for end in (start, start + length))
    pixels = rushlight.arange(math.floor(low), math.ceil(high) + 1, device=image.device)
    tents = (1 - (places.clamp(0, side - 1) - pixels).abs()).clamp(min=0)
    inside = (places >= -1) & (places <= side)
    return slice(math.floor(low), math.ceil(high) + 1), (tents * inside).mean(1)


def roi_align(
    input: Tensor,
    boxes: _Boxes,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """In each bin, the mean of bilinear samples. `aligned` puts pixels' centres at halves."""
    height, width = per_dimension(output_size, 2)
    wide, results = input.to(rushlight.promote_types(input.dtype, rushlight.float32)), []
    for image, (x1, y1, x2, y2) in _regions(wide, boxes, spatial_scale):
        (rows, down), (columns, across) = (
            _weights(
                a - aligned / 2,
                b - a if aligned else max(b - a, 1),
                bins,
                sampling_ratio,
                image,
                side,
            )
            for a, b, bins, side in (
                (y1, y2, height, image.size(1)),
                (x1, x2, width, image.size(2)),
            )
        )
        is_empty = aligned and sampling_ratio <= 0 and min(y2 - y1, x2 - x1) <= 0
        results.append((down * (not is_empty)) @ image[:, rows, columns] @ across.T)
    return _stacked(results, wide, (height, width)).to(input.dtype)


def _bins(start: float, end: float, count: int, side: int) -> list[slice]:
    first, last = (int(math.copysign(math.floor(abs(x) + 0.5), x)) for x in (start, end))
    size = rushlight.tensor(max(last - first + 1, 1), dtype=rushlight.float32) / count
    edges = (rushlight.arange(count + 1) * size).tolist()
    return [
        slice(*(min(max(first + edge, 0), side) for edge in (math.floor(a), math.ceil(b))))
        for a, b in itertools.pairwise(edges)
    ]


def roi_pool(
    input: Tensor, boxes: _Boxes, output_size: Sizes, spatial_scale: float = 1.0
) -> Tensor:
    """In each bin, the largest pixel, or zero if it has none."""

    def largest(x: Tensor, bins: list[slice]) -> Tensor:
        parts = [x[..., span] for span in bins]
        return rushlight.stack(
            [x.max(-1).values if x.size(-1) else x.sum(-1) for x in parts], -1
        ).mT

    height, width = per_dimension(output_size, 2)
    results = []
    for image, (x1, y1, x2, y2) in _regions(input, boxes, spatial_scale):
        by_column = largest(image, _bins(x1, x2, width, image.size(2)))
        results.append(largest(by_column, _bins(y1, y2, height, image.size(1))))
    return _stacked(results, input, (height, width))


class RoIPool(Layer):
    """`roi_pool`, with its settings."""

    _shown: tuple[str, ...] = "output_size", "spatial_scale"

    def __init__(self, output_size: Sizes, spatial_scale: float) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale

    def forward(self, input: Tensor, rois: _Boxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class RoIAlign(Layer):
    """`roi_align`, with its settings."""

    _shown = "output_size", "spatial_scale", "sampling_ratio", "aligned"

    def __init__(
        self, output_size: Sizes, spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input: Tensor, rois: _Boxes) -> Tensor:
        return roi_align(input, rois, *(getattr(self, name) for name in self._shown))
