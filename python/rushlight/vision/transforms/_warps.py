"""Turning, shearing and bending a Pillow image, or a (..., C, H, W) tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms._conversions import _is_tensor, pil_to_tensor, to_pil_image
from rushlight.vision.transforms._geometry import (
    BILINEAR,
    NEAREST,
    InterpolationMode,
    _as_floats,
    _as_mode,
    _listed,
    _pillow_colour,
    _pillow_filter,
)


def _inverse_map(
    centre: Sequence[float],
    angle: float,
    shift: Sequence[float],
    scale: float,
    shear: Sequence[float],
) -> list[list[float]]:
    """The two rows of the matrix that takes a place (x, y, 1) in the result to its source."""
    turn, lean_x, lean_y = map(math.radians, (angle, *shear))
    # Before scaling, the forward map is [[a, b], [c, d]], whose determinant is 1.
    a, c = math.cos(turn - lean_y) / math.cos(lean_y), math.sin(turn - lean_y) / math.cos(lean_y)
    b, d = -a * math.tan(lean_x) - math.sin(turn), -c * math.tan(lean_x) + math.cos(turn)
    x, y = centre[0] + shift[0], centre[1] + shift[1]
    rows = (d / scale, -b / scale, centre[0]), (-c / scale, a / scale, centre[1])
    return [[p, q, origin - (p * x + q * y)] for p, q, origin in rows]


def _from_middle(img: Tensor, center: Sequence[float] | None) -> list[float]:
    if center is None:
        return [0.0, 0.0]
    return [center[0] - img.shape[-1] / 2, center[1] - img.shape[-2] / 2]


def _resample(
    img: Tensor, grid_for: Callable[[Tensor], Tensor], interpolation: Any, fill: Any
) -> Tensor:
    """`grid_for(batch)` gives the source of each pixel, from -1 to 1 across the image."""
    mode = _as_mode(interpolation).value
    if mode not in ("nearest", "bilinear"):
        raise ValueError(f"a tensor can be warped only with nearest or bilinear, not {mode}")

    def sample(batch: Tensor) -> Tensor:
        grid = grid_for(batch).expand(len(batch), -1, -1, -1)
        result: Tensor = F.grid_sample(batch, grid, mode, align_corners=False)
        if fill is None:
            return result
        inside = F.grid_sample(rushlight.ones_like(batch[:, :1]), grid, mode, align_corners=False)
        colour = batch.new_tensor(_listed("fill", fill, (1, batch.shape[1]))).view(-1, 1, 1)
        return result * inside + (1 - inside) * colour

    return _as_floats(img, sample)


def _places(batch: Tensor, shape: Sequence[int], origin: Sequence[float]) -> Tensor:
    """(x, y, 1) for each pixel of a result, whose first is at `-origin`."""
    y, x = (rushlight.arange(side).to(batch) - at for side, at in zip(shape, origin, strict=True))
    return rushlight.stack(rushlight.broadcast_tensors(x, y[:, None], x.new_ones(1)), -1)


def _halves(batch: Tensor) -> Tensor:
    return batch.new_tensor([batch.shape[-1], batch.shape[-2]]) / 2


def _warp(
    img: Tensor, rows: list[list[float]], shape: Sequence[int], interpolation: Any, fill: Any
) -> Tensor:
    """Resamples a tensor, by a map whose coordinates start from the middle of each image."""
    middle = [(side - 1) / 2 for side in shape]
    return _resample(
        img,
        lambda x: _places(x, shape, middle) @ (x.new_tensor(rows).T / _halves(x)),
        interpolation,
        fill,
    )


def _projection(sources: Any, targets: Any) -> list[float]:
    """The eight numbers of the projective map that takes four points to four others."""
    rows = []
    for (x, y), (u, v) in zip(sources, targets, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y, u], [0, 0, 0, x, y, 1, -v * x, -v * y, v]]
    system = rushlight.tensor(rows, dtype=rushlight.float64, device="cpu")
    return list(rushlight.linalg.lstsq(system[:, :8], system[:, 8]).solution.float().tolist())


def perspective(
    img: Any,
    startpoints: Any,
    endpoints: Any,
    interpolation: InterpolationMode | int = BILINEAR,
    fill: Any = None,
) -> Any:
    """Moves four points (x, y) to four others, and keeps lines straight."""
    numbers = _projection(endpoints, startpoints)
    if not _is_tensor("perspective", img):
        how = pillow().Transform.PERSPECTIVE, numbers, _pillow_filter(interpolation)
        return img.transform(img.size, *how, fillcolor=_pillow_colour(img, fill))

    def grid_for(batch: Tensor) -> Tensor:
        matrix = batch.new_tensor([*numbers, 1]).view(3, 3)
        sources = _places(batch, batch.shape[-2:], (-0.5, -0.5)) @ matrix.T
        return sources[..., :2] / _halves(batch) / sources[..., 2:] - 1

    return _resample(img, grid_for, interpolation, fill)


def elastic_transform(
    img: Any,
    displacement: Tensor,
    interpolation: InterpolationMode | int = BILINEAR,
    fill: Any = None,
) -> Any:
    """Each pixel is read from further along by its (1, H, W, 2) displacement, in half sides."""
    if not _is_tensor("elastic_transform", img):
        moved = elastic_transform(pil_to_tensor(img), displacement, interpolation, fill)
        return to_pil_image(moved, img.mode)
    if displacement.shape != (1, *img.shape[-2:], 2):
        raise ValueError(
            f"a displacement of {list(displacement.shape)} does not fit {list(img.shape)}"
        )
    shape = img.shape[-2:]
    return _resample(
        img,
        lambda x: _places(x, shape, (-0.5, -0.5))[..., :2] / _halves(x) - 1 + displacement.to(x),
        interpolation,
        fill,
    )


def _turned_shape(rows: list[list[float]], *sides: int) -> list[int]:
    shape, (height, width) = [], sides
    for (p, q, shift), side in zip(rows[::-1], sides, strict=True):
        reach, middle = (abs(p) * width + abs(q) * height) / 2, shift + side / 2
        shape.append(math.ceil(round(middle + reach, 4)) - math.floor(round(middle - reach, 4)))
    return shape


def _leans(shear: float | Sequence[float]) -> list[float]:
    return (_listed("shear", shear, (1, 2)) * 2)[:2] if isinstance(shear, Sequence) else [shear, 0]


def rotate(
    img: Any,
    angle: float,
    interpolation: InterpolationMode | int = NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = None,
) -> Any:
    """Turn anticlockwise by `angle` degrees. With `expand`, the image grows to keep its corners."""
    if not _is_tensor("rotate", img):
        colour = _pillow_colour(img, fill)
        return img.rotate(angle, _pillow_filter(interpolation), expand, center, fillcolor=colour)
    rows = _inverse_map(_from_middle(img, center), -angle, (0, 0), 1, (0, 0))
    shape = _turned_shape(rows, *img.shape[-2:]) if expand else img.shape[-2:]
    return _warp(img, rows, shape, interpolation, fill)


def affine(
    img: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: InterpolationMode | int = NEAREST,
    fill: Any = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Shear, scale and turn clockwise about the centre, then shift. Angles are in degrees."""
    if scale <= 0:
        raise ValueError(f"affine: scale must be positive, not {scale}")
    shift = _listed("translate", translate, (2,))
    leans = _leans(shear)
    if _is_tensor("affine", img):
        rows = _inverse_map(_from_middle(img, center), angle, shift, scale, leans)
        return _warp(img, rows, img.shape[-2:], interpolation, fill)
    rows = _inverse_map(center or (img.width / 2, img.height / 2), angle, shift, scale, leans)
    return img.transform(
        img.size,
        pillow().Transform.AFFINE,
        rows[0] + rows[1],
        _pillow_filter(interpolation),
        fillcolor=_pillow_colour(img, fill),
    )
