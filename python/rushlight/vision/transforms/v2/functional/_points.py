"""Moving boxes and key points as their image moves. Each function takes its image's arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.vision import ops
from rushlight.vision.transforms import _geometry, _warps
from rushlight.vision.tv_tensors import BoundingBoxes, KeyPoints, _as_format, wrap

_Marks = BoundingBoxes | KeyPoints


def _converted(boxes: Tensor, old: Any, new: Any) -> Tensor:
    formats = (_as_format(format).value.lower() for format in (old, new))
    result = ops.box_convert(boxes, *formats)
    return (result if boxes.is_floating_point() else result.floor()).to(boxes.dtype)


def convert_bounding_box_format(
    inpt: Tensor, old_format: Any = None, new_format: Any = None, inplace: bool = False
) -> Any:
    """Only a plain tensor needs `old_format`."""
    if new_format is None or isinstance(inpt, BoundingBoxes) == (old_format is not None):
        raise ValueError("give new_format, and also old_format unless the input is BoundingBoxes")
    plain = inpt.as_subclass(Tensor)
    result = _converted(plain, getattr(inpt, "format", old_format), new_format)
    result = plain.copy_(result) if inplace else result
    return result if old_format else wrap(result, like=inpt, format=_as_format(new_format))


def clamp_bounding_boxes(
    inpt: Tensor, format: Any = None, canvas_size: Any = None, clamping_mode: str | None = "auto"
) -> Any:
    """Moves each corner onto the canvas. Only a plain tensor needs the other arguments."""
    if isinstance(inpt, BoundingBoxes):
        mode = inpt.clamping_mode if clamping_mode == "auto" else clamping_mode
        return wrap(
            clamp_bounding_boxes(inpt.as_subclass(Tensor), inpt.format, inpt.canvas_size, mode),
            like=inpt,
        )
    if clamping_mode is None:
        return inpt.clone()
    return _converted(
        ops.clip_boxes_to_image(_converted(inpt, format, "XYXY"), canvas_size), "XYXY", format
    )


def clamp_keypoints(inpt: Tensor, canvas_size: Any = None) -> Any:
    """Moves each point onto a pixel of the canvas."""
    height, width = getattr(inpt, "canvas_size", canvas_size)
    result = inpt.clamp(min=0).minimum(inpt.new_tensor([width - 1, height - 1]))
    return wrap(result, like=inpt) if isinstance(inpt, KeyPoints) else result


def _moved(
    marks: _Marks, move: Callable[[Tensor], Tensor], canvas: Sequence[int] | None = None
) -> Any:
    """A box becomes the box around its four corners."""
    plain, size = marks.as_subclass(Tensor), tuple(canvas or marks.canvas_size)
    wide = plain if plain.is_floating_point() else plain.float()
    if isinstance(marks, KeyPoints):
        return wrap(move(wide).to(marks.dtype), like=marks, canvas_size=size)
    corners = move(_converted(wide, marks.format, "XYXY")[..., [[0, 1], [2, 1], [2, 3], [0, 3]]])
    boxes = rushlight.cat([corners.amin(-2), corners.amax(-2)], -1)
    boxes = clamp_bounding_boxes(boxes, "XYXY", size, marks.clamping_mode)
    return wrap(
        _converted(boxes, "XYXY", marks.format).to(marks.dtype), like=marks, canvas_size=size
    )


def _flipped(marks: _Marks, axis: int) -> Any:
    end = marks.canvas_size[1 - axis] - isinstance(marks, KeyPoints)  # a point names a pixel
    is_flipped = rushlight.arange(2, device=marks.device) == axis
    unclamped = wrap(marks, like=marks, clamping_mode=None)
    return wrap(_moved(unclamped, lambda x: rushlight.where(is_flipped, end - x, x)), like=marks)


def hflip(marks: _Marks) -> Any:
    return _flipped(marks, 0)


def vflip(marks: _Marks) -> Any:
    return _flipped(marks, 1)


def crop(marks: _Marks, top: int, left: int, height: int, width: int) -> Any:
    return _moved(marks, lambda x: x - x.new_tensor([left, top]), (height, width))


def center_crop(marks: _Marks, output_size: Any) -> Any:
    shape = _geometry._height_and_width(output_size)
    return crop(marks, *_geometry._middle_corner(marks.canvas_size, shape), *shape)


def pad(marks: _Marks, padding: Any, fill: Any = None, padding_mode: str = "constant") -> Any:
    if padding_mode != "constant":
        raise ValueError(f"pad: boxes and points cannot be repeated by the mode {padding_mode!r}")
    left, top, right, bottom = (_geometry._listed("padding", padding, (1, 2, 4)) * 4)[:4]
    height, width = marks.canvas_size
    return crop(marks, -top, -left, top + height + bottom, left + width + right)


def resize(
    marks: _Marks,
    size: Any,
    interpolation: Any = None,
    max_size: int | None = None,
    antialias: Any = None,
) -> Any:
    height, width = marks.canvas_size
    shape = _geometry._resized_shape(height, width, size, max_size)
    unclamped = wrap(marks, like=marks, clamping_mode=None)
    scaled = _moved(
        unclamped, lambda x: x * x.new_tensor([shape[1] / width, shape[0] / height]), shape
    )
    return wrap(scaled, like=marks, canvas_size=shape)


def resized_crop(
    marks: _Marks, top: int, left: int, height: int, width: int, size: Any, *how: Any, **more: Any
) -> Any:
    return resize(crop(marks, top, left, height, width), size)


def _projected(points: Tensor, matrix: Tensor) -> Tensor:
    mapped = points.double() @ matrix[:, :2].T.to(points.device) + matrix[:, 2].to(points.device)
    return (mapped[..., :2] / mapped[..., 2:]).to(points.dtype)


def _forward_map(marks: _Marks, center: Any, *settings: Any) -> Tensor:
    rows = _warps._inverse_map(center or [side / 2 for side in marks.canvas_size[::-1]], *settings)
    return rushlight.tensor([*rows, [0, 0, 1]], dtype=rushlight.float64, device="cpu").inverse()


def affine(
    marks: _Marks,
    angle: float,
    translate: Any,
    scale: float,
    shear: Any,
    interpolation: Any = None,
    fill: Any = None,
    center: Any = None,
) -> Any:
    matrix = _forward_map(marks, center, angle, translate, scale, _warps._leans(shear))
    return _moved(marks, lambda x: _projected(x, matrix))


def rotate(
    marks: _Marks,
    angle: float,
    interpolation: Any = None,
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> Any:
    matrix, (height, width) = (
        _forward_map(marks, center, -angle, (0, 0), 1, (0, 0)),
        marks.canvas_size,
    )
    if not expand:
        return _moved(marks, lambda x: _projected(x, matrix))
    corners = matrix.new_tensor([[0, 0], [width, 0], [0, height], [width, height]])
    matrix[:2, 2] -= _projected(corners, matrix).amin(0)
    shape = _warps._turned_shape(
        _warps._inverse_map((0, 0), -angle, (0, 0), 1, (0, 0)), height, width
    )
    return _moved(marks, lambda x: _projected(x, matrix), shape)


def perspective(marks: _Marks, startpoints: Any, endpoints: Any, *how: Any, **more: Any) -> Any:
    numbers = [*_warps._projection(startpoints, endpoints), 1]
    matrix = rushlight.tensor(numbers, dtype=rushlight.float64, device="cpu").view(3, 3)
    return _moved(marks, lambda x: _projected(x, matrix))


def elastic(marks: _Marks, displacement: Tensor, *how: Any, **more: Any) -> Any:
    """The inverse of a displacement is near its negative."""
    height, width = marks.canvas_size

    def move(points: Tensor) -> Tensor:
        sides = points.new_tensor([width, height])
        pixels = points.ceil().clamp(min=0).minimum(sides - 1).long()
        return pixels - displacement.to(points)[0, pixels[..., 1], pixels[..., 0]] * sides / 2

    return _moved(marks, move)
