"""The transforms that move pixels, and masks, boxes and key points with them.

A class that the first API has too takes its constructor from there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.vision import ops
from rushlight.vision import transforms as first
from rushlight.vision.transforms._geometry import _as_mode, _listed
from rushlight.vision.transforms._random import _offset, _uniform
from rushlight.vision.transforms.v2 import functional as F
from rushlight.vision.transforms.v2._transform import (
    Calling,
    Params,
    Sometimes,
    Transform,
    canvas,
    fill_for,
    query_size,
)
from rushlight.vision.tv_tensors import BoundingBoxes, KeyPoints, Mask, wrap

__all__ = [
    "CenterCrop",
    "ElasticTransform",
    "FiveCrop",
    "Pad",
    "RandomAffine",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomPerspective",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "ScaleJitter",
    "TenCrop",
]

_BOX = "top", "left", "height", "width"


class RandomHorizontalFlip(Sometimes, Calling, first.RandomHorizontalFlip):
    """Swaps left and right, with probability `p`."""

    _function = F.horizontal_flip


class RandomVerticalFlip(Sometimes, Calling, first.RandomVerticalFlip):
    """Swaps top and bottom, with probability `p`."""

    _function = F.vertical_flip


class Resize(Calling, first.Resize):
    """Scales to `(height, width)`, or so that the shorter side has one given length."""

    _function, _settings = F.resize, "size interpolation max_size antialias"


class CenterCrop(Calling, first.CenterCrop):
    """Cuts out the middle, with zeros around an image that is too small."""

    _function = F.center_crop

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"output_size": self.size}


class Pad(Calling, first.Pad):
    """Adds a border: one width, two (sideways, upright) or four (left, top, right, bottom)."""

    _function, _settings = F.pad, "padding fill padding_mode"


class RandomResizedCrop(Calling, first.RandomResizedCrop):
    """Cuts out a box, with `scale` of the area and a `ratio` of width to height, and resizes it."""

    _function, _settings = F.resized_crop, "size interpolation antialias"

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return dict(
            zip(_BOX, self.get_params(canvas(flat_inputs), self.scale, self.ratio), strict=True)
        )


class RandomRotation(Calling, first.RandomRotation):
    """Turns by an angle in a range, or by up to `degrees` either way."""

    _function, _settings = F.rotate, "interpolation expand center fill"

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"angle": self.get_params(self.degrees)}


class RandomAffine(Calling, first.RandomAffine):
    """Turns, shifts by up to a share of the width and height, scales and shears."""

    _function, _settings = F.affine, "interpolation fill center"

    def make_params(self, flat_inputs: list[Any]) -> Params:
        ranges = self.degrees, self.translate, self.scale, self.shear
        drawn = self.get_params(*ranges, query_size(flat_inputs)[::-1])
        return dict(zip(("angle", "translate", "scale", "shear"), drawn, strict=True))


class RandomPerspective(Sometimes, Calling, first.RandomPerspective):
    """Moves each corner inward by up to a share of half the sides, with probability `p`."""

    _function, _settings = F.perspective, "interpolation fill"

    def make_params(self, flat_inputs: list[Any]) -> Params:
        height, width = query_size(flat_inputs)
        starts, ends = self.get_params(width, height, self.distortion_scale)
        return {"startpoints": starts, "endpoints": ends}


class RandomCrop(Transform, first.RandomCrop):
    """Pads if asked to, then cuts out a box of this size from anywhere."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        border = (_listed("padding", self.padding or 0, (1, 2, 4)) * 4)[:4]
        corner = []
        for axis, have, want in zip((1, 0), query_size(flat_inputs), self.size, strict=True):
            room = have + border[axis] + border[axis + 2] - want
            if room < 0 and not self.pad_if_needed:
                raise ValueError(
                    f"Required crop size {self.size} is too large; pass pad_if_needed=True"
                )
            border[axis::2] = [width + max(-room, 0) for width in border[axis::2]]
            corner.append(_offset(abs(room)) if room else 0)
        return {"border": border, "corner": corner}

    def transform(self, inpt: Any, params: Params) -> Any:
        if any(params["border"]):
            inpt = self._call_kernel(
                F.pad, inpt, params["border"], fill_for(self.fill, inpt), self.padding_mode
            )
        return self._call_kernel(F.crop, inpt, *params["corner"], *self.size)


class FiveCrop(Transform, first.FiveCrop):
    """Cuts out the four corners and the middle, of images and videos."""

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        if any(isinstance(x, (BoundingBoxes, KeyPoints, Mask)) for x in flat_inputs):
            raise TypeError(f"{type(self).__name__} takes no boxes, key points or masks")

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.five_crop(inpt, self.size)


class TenCrop(Transform, first.TenCrop):
    """The same for the image and for its mirror image."""

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        FiveCrop.check_inputs(self, flat_inputs)  # type: ignore[arg-type]

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.ten_crop(inpt, self.size, self.vertical_flip)


class ElasticTransform(Calling):
    """Displaces pixels by noise that is blurred by `sigma` and scaled by `alpha`."""

    _function, _settings = F.elastic, "interpolation fill"

    def __init__(
        self, alpha: Any = 50.0, sigma: Any = 5.0, interpolation: Any = "bilinear", fill: Any = 0
    ) -> None:
        super().__init__()
        self.alpha, self.sigma = (
            (_listed("alpha and sigma", x, (1, 2)) * 2)[:2] for x in (alpha, sigma)
        )
        self.interpolation, self.fill = _as_mode(interpolation), fill

    def make_params(self, flat_inputs: list[Any]) -> Params:
        size, fields = query_size(flat_inputs), []
        for alpha, sigma, side in zip(self.alpha, self.sigma, size[::-1], strict=True):
            noise = rushlight.rand(1, *size) * 2 - 1
            smooth = (
                F.gaussian_blur(noise, int(8 * sigma + 1) | 1, self.sigma) if sigma > 0 else noise
            )
            fields.append(smooth * alpha / side)
        return {"displacement": rushlight.stack(fields, -1)}


class RandomZoomOut(Sometimes, Calling):
    """Puts the image anywhere on a canvas whose sides are larger by a factor in `side_range`."""

    _function, _settings = F.pad, "fill"

    def __init__(
        self, fill: Any = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        super().__init__()
        if not 1 <= side_range[0] <= side_range[1]:
            raise ValueError(
                f"RandomZoomOut: side_range must rise from 1 or more, not {side_range}"
            )
        self.p, self.fill, self.side_range = p, fill, side_range

    def make_params(self, flat_inputs: list[Any]) -> Params:
        factor = _uniform(*self.side_range)
        rooms = [int(side * factor) - side for side in query_size(flat_inputs)[::-1]]
        left, top = (rushlight.rand(2) * rushlight.tensor(rooms)).long().tolist()
        return {"padding": [left, top, rooms[0] - left, rooms[1] - top]}


class _Rescaling(Calling):
    _function, _settings = F.resize, "interpolation antialias"

    def __init__(self, interpolation: Any, antialias: bool | None, **settings: Any) -> None:
        super().__init__()
        vars(self).update(settings, interpolation=_as_mode(interpolation), antialias=antialias)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        sides = query_size(flat_inputs)
        factor = self._factor(sides)
        return {"size": [int(side * factor) for side in sides]}


class ScaleJitter(_Rescaling):
    """Scales to fit `target_size`, times a factor in `scale_range`."""

    def __init__(
        self,
        target_size: Sequence[int],
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias, target_size=target_size, scale_range=scale_range)

    def _factor(self, sides: Sequence[int]) -> float:
        fit = min(self.target_size[1] / sides[0], self.target_size[0] / sides[1])
        return float(fit * _uniform(*self.scale_range))


class RandomShortestSize(_Rescaling):
    """Scales the shorter side to one of `min_size`, unless the longer would pass `max_size`."""

    def __init__(
        self,
        min_size: Any,
        max_size: int | None = None,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        choices = [min_size] if isinstance(min_size, int) else list(min_size)
        super().__init__(interpolation, antialias, min_size=choices, max_size=max_size)

    def _factor(self, sides: Sequence[int]) -> float:
        factor: float = self.min_size[_offset(len(self.min_size) - 1)] / min(sides)
        return factor if self.max_size is None else min(factor, self.max_size / max(sides))


class RandomResize(_Rescaling):
    """Scales the shorter side to a length from `min_size` to below `max_size`."""

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias, min_size=min_size, max_size=max_size)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"size": [self.min_size + _offset(self.max_size - self.min_size - 1)]}


class RandomIoUCrop(Transform):
    """Cuts out a part that overlaps some box enough. Boxes whose centres it lacks become zeros."""

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        super().__init__()
        self.min_scale, self.max_scale = min_scale, max_scale
        self.min_aspect_ratio, self.max_aspect_ratio = min_aspect_ratio, max_aspect_ratio
        self.options, self.trials = sampler_options or [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0], trials

    def make_params(self, flat_inputs: list[Any]) -> Params:
        given = [x for x in flat_inputs if isinstance(x, BoundingBoxes)]
        if len(given) != 1:
            raise TypeError(f"RandomIoUCrop needs one BoundingBoxes in a sample, not {len(given)}")
        boxes = F.convert_bounding_box_format(given[0], new_format="XYXY").as_subclass(Tensor).cpu()
        sides, centres = (
            rushlight.tensor(query_size(flat_inputs)[::-1]),
            (boxes[:, :2] + boxes[:, 2:]) / 2,
        )
        while (least := self.options[_offset(len(self.options) - 1)]) < 1:
            for _ in range(self.trials):
                size = (sides * rushlight.empty(2).uniform_(self.min_scale, self.max_scale)).long()
                if not self.min_aspect_ratio <= size[0] / size[1] <= self.max_aspect_ratio:
                    continue
                corner = ((sides - size) * rushlight.rand(2)).long()
                inside = ((corner < centres) & (centres < corner + size)).all(1)
                cut = rushlight.cat([corner, corner + size])[None].to(boxes.dtype)
                if inside.any() and ops.box_iou(boxes[inside], cut).max() >= least:
                    return {"box": [*corner.tolist()[::-1], *size.tolist()[::-1]], "inside": inside}
        return {}

    def transform(self, inpt: Any, params: Params) -> Any:
        result = self._call_kernel(F.crop, inpt, *params["box"]) if params else inpt
        if params and isinstance(result, BoundingBoxes):
            return wrap(result * params["inside"].to(result.device)[:, None], like=result)
        return result
