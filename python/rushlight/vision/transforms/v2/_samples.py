"""The transforms that convert the parts of a sample, drop some, or mix the samples of a batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.utils._pytree import tree_leaves, tree_map
from rushlight.vision._pillow import is_image
from rushlight.vision.transforms.v2 import functional as F
from rushlight.vision.transforms.v2._transform import Params, Transform, is_picture, query_size
from rushlight.vision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, TVTensor, Video, wrap

__all__ = [
    "ClampBoundingBoxes",
    "ClampKeyPoints",
    "ConvertBoundingBoxFormat",
    "ConvertImageDtype",
    "CutMix",
    "Identity",
    "Lambda",
    "MixUp",
    "PILToTensor",
    "SanitizeBoundingBoxes",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToPureTensor",
    "ToTensor",
    "UniformTemporalSubsample",
]


def _is_array(value: object) -> bool:
    return hasattr(value, "__array_interface__") and getattr(value, "ndim", 0) > 0


class Identity(Transform):
    """Changes nothing."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return inpt


class ToImage(Transform):
    """Makes an Image of a tensor, a Pillow image or an (H, W, C) array, keeping its values."""

    _transformed_types = F.is_pure_tensor, is_image, _is_array

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_image(inpt)


class ToTensor(Transform):
    """Makes a (C, H, W) tensor of an image or an (H, W, C) array. Bytes become floats in [0, 1]."""

    _transformed_types = is_image, _is_array

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_tensor(inpt)


class PILToTensor(Transform):
    """Makes a (C, H, W) tensor of an image's own values."""

    _transformed_types = (is_image,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.pil_to_tensor(inpt)


class ToPILImage(Transform):
    """Makes a Pillow image of a (C, H, W) tensor or an (H, W, C) array."""

    _transformed_types = F.is_pure_tensor, Image, _is_array

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = mode

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_pil_image(inpt, self.mode)


class ToPureTensor(Transform):
    """Makes a plain tensor of every other kind."""

    _transformed_types = (TVTensor,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return inpt.as_subclass(Tensor)


class ConvertImageDtype(Transform):
    """Converts images and videos, and rescales them to the new dtype's range."""

    _transformed_types = F.is_pure_tensor, Image, Video

    def __init__(self, dtype: Any = rushlight.float32) -> None:
        super().__init__()
        self.dtype = dtype

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_dtype(inpt, self.dtype, scale=True)


class ConvertBoundingBoxFormat(Transform):
    """Gives boxes another format."""

    _transformed_types = (BoundingBoxes,)

    def __init__(self, format: Any) -> None:
        super().__init__()
        self.format = format

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.convert_bounding_box_format(inpt, new_format=self.format)


class ClampBoundingBoxes(Transform):
    """Moves the corners of boxes onto their canvas."""

    _transformed_types = (BoundingBoxes,)

    def __init__(self, clamping_mode: str | None = "auto") -> None:
        super().__init__()
        self.clamping_mode = clamping_mode

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.clamp_bounding_boxes(inpt, clamping_mode=self.clamping_mode)


class ClampKeyPoints(Transform):
    """Moves key points onto their canvas."""

    _transformed_types = (KeyPoints,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.clamp_keypoints(inpt)


class UniformTemporalSubsample(Transform):
    """Keeps evenly spaced frames of a video."""

    _transformed_types = F.is_pure_tensor, Video

    def __init__(self, num_samples: int) -> None:
        super().__init__()
        self.num_samples = num_samples

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.uniform_temporal_subsample(inpt, self.num_samples)


class Lambda(Transform):
    """Applies any function to the parts of these types, or by default to all."""

    _transformed_types = (object,)

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        super().__init__()
        self.lambd, self.types = lambd, types or (object,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return self.lambd(inpt) if isinstance(inpt, self.types) else inpt


class ToDtype(Transform):
    """Converts images and videos, or with a dict each class to its own dtype, or that of "others".

    With `scale`, images and videos are also rescaled to the new dtype's range.
    """

    _transformed_types = (Tensor,)

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        super().__init__()
        self.dtype, self.scale = dtype, scale

    def transform(self, inpt: Any, params: Params) -> Any:
        if not isinstance(self.dtype, Mapping):
            dtype = self.dtype if is_picture(inpt) else None
        elif type(inpt) in self.dtype or "others" in self.dtype:
            dtype = self.dtype.get(type(inpt), self.dtype.get("others"))
        else:
            raise ValueError(f"ToDtype has no dtype for {type(inpt).__name__}; add it, or 'others'")
        return inpt if dtype is None else F.to_dtype(inpt, dtype, self.scale)


def _labels_in(sample: Any, getter: Any) -> Any:
    """By default, a sample's second item, or what a key that names labels has there."""
    if getter != "default":
        return getter and getter(sample)
    holder = sample[1] if isinstance(sample, (tuple, list)) else sample
    if isinstance(holder, Tensor):
        return holder
    keys = [key for key in holder if "label" in key.lower()] if isinstance(holder, Mapping) else []
    if not keys:
        raise ValueError("cannot find the labels of this sample; give a labels_getter")
    return holder[min(keys, key=lambda key: key.lower() != "labels")]


class SanitizeBoundingBoxes(Transform):
    """Drops the boxes that are too small or off the canvas, with their labels and masks."""

    def __init__(
        self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: Any = "default"
    ) -> None:
        super().__init__()
        self.min_size, self.min_area, self.labels_getter = min_size, min_area, labels_getter

    def forward(self, *inputs: Any) -> Any:
        sample = inputs if len(inputs) > 1 else inputs[0]
        labels = [x for x in tree_leaves(_labels_in(sample, self.labels_getter)) if x is not None]
        found = [x for x in tree_leaves(sample) if isinstance(x, BoundingBoxes)]
        if len(found) != 1 or any(len(x) != len(found[0]) for x in labels):
            raise ValueError("SanitizeBoundingBoxes needs one BoundingBoxes, and a label for each")
        corners = F.convert_bounding_box_format(found[0], new_format="XYXY").as_subclass(Tensor)
        sides, limits = (
            corners[:, 2:] - corners[:, :2],
            corners.new_tensor(found[0].canvas_size[::-1] * 2),
        )
        is_kept = (sides >= self.min_size).all(1) & (sides.prod(1) >= self.min_area)
        is_kept &= ((corners >= 0) & (corners <= limits)).all(1)

        def thinned(x: Any) -> Any:
            if (
                isinstance(x, (BoundingBoxes, Mask))
                and x.shape[:1] == is_kept.shape
                and x.ndim > 1 + isinstance(x, Mask)
            ):
                return wrap(x[is_kept], like=x)
            return x[is_kept] if any(x is label for label in labels) else x

        return tree_map(thinned, sample)


class _Mixing(Transform):
    """Mixes each sample of a batch with the one before it, in a share from Beta(alpha, alpha)."""

    def __init__(
        self, *, alpha: float = 1.0, num_classes: int | None = None, labels_getter: Any = "default"
    ) -> None:
        super().__init__()
        self.alpha, self.num_classes, self._labels_getter = float(alpha), num_classes, labels_getter

    def forward(self, *inputs: Any) -> Any:
        sample = inputs if len(inputs) > 1 else inputs[0]
        labels, parts = _labels_in(sample, self._labels_getter), tree_leaves(sample)
        if any(is_image(x) or isinstance(x, (BoundingBoxes, KeyPoints, Mask)) for x in parts):
            raise ValueError(f"{type(self).__name__} takes only batches of images, and labels")
        if labels.ndim == 1 and self.num_classes is None:
            raise ValueError(f"{type(self).__name__}: labels that are indices need num_classes")
        others = [x for x in parts if x is not labels]
        images = [
            x
            for x, is_needed in zip(others, self._needs_transform_list(others), strict=True)
            if is_needed
        ]
        share = float(rushlight.distributions.Beta(self.alpha, self.alpha).sample())
        params = self._draw(share, *query_size(images))

        def mixed(x: Any) -> Any:
            if x is labels:
                rows = (
                    rushlight.nn.functional.one_hot(x, self.num_classes or -1) if x.ndim == 1 else x
                )
                return _blend(rows if rows.is_floating_point() else rows.float(), params["share"])
            if not any(x is image for image in images):
                return x
            if x.ndim != 4 + isinstance(x, Video) or len(x) != len(labels):
                raise ValueError(
                    f"{list(x.shape)} is not a batch of {len(labels)} images or videos"
                )
            result = self.transform(x.as_subclass(Tensor), params)
            return wrap(result, like=x) if isinstance(x, TVTensor) else result

        return tree_map(mixed, sample)


def _blend(batch: Tensor, share: float) -> Tensor:
    return batch * share + batch.roll(1, 0) * (1 - share)


class MixUp(_Mixing):
    """Blends each image of a batch, and its label, with another."""

    def _draw(self, share: float, height: int, width: int) -> Params:
        return {"share": share}

    def transform(self, inpt: Any, params: Params) -> Any:
        return _blend(inpt, params["share"])


class CutMix(_Mixing):
    """Pastes a box from another image of the batch into each, and blends the labels by area."""

    def _draw(self, share: float, height: int, width: int) -> Params:
        spans = []
        for side in (width, height):
            middle, reach = int(rushlight.randint(side, (1,))), int(math.sqrt(1 - share) * side / 2)
            spans.append(slice(max(middle - reach, 0), min(middle + reach, side)))
        area = math.prod(span.stop - span.start for span in spans)
        return {"share": 1 - area / (height * width), "box": (..., *spans[::-1])}

    def transform(self, inpt: Any, params: Params) -> Any:
        result = inpt.clone()
        result[params["box"]] = inpt[params["box"]].roll(1, 0)
        return result
