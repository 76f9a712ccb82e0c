"""The transforms as functions, of images, videos, masks, boxes and key points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight._imports import _lazy
from rushlight.vision import io as _io
from rushlight.vision.transforms import _conversions, _geometry
from rushlight.vision.transforms import functional as _first
from rushlight.vision.transforms._geometry import InterpolationMode as InterpolationMode
from rushlight.vision.transforms.functional import get_dimensions as get_dimensions
from rushlight.vision.transforms.functional import get_image_num_channels as get_image_num_channels
from rushlight.vision.transforms.functional import get_image_size as get_image_size
from rushlight.vision.transforms.functional import pil_to_tensor as pil_to_tensor
from rushlight.vision.transforms.functional import to_pil_image as to_pil_image
from rushlight.vision.transforms.functional import to_tensor as to_tensor
from rushlight.vision.transforms.v2.functional import _points
from rushlight.vision.transforms.v2.functional._kinds import for_images as _for_images
from rushlight.vision.transforms.v2.functional._kinds import get_size as get_size
from rushlight.vision.transforms.v2.functional._kinds import is_pure_tensor as is_pure_tensor
from rushlight.vision.transforms.v2.functional._kinds import register_kernel as register_kernel
from rushlight.vision.transforms.v2.functional._points import (
    clamp_bounding_boxes as clamp_bounding_boxes,
)
from rushlight.vision.transforms.v2.functional._points import clamp_keypoints as clamp_keypoints
from rushlight.vision.transforms.v2.functional._points import (
    convert_bounding_box_format as convert_bounding_box_format,
)
from rushlight.vision.tv_tensors import BoundingBoxes as _Boxes
from rushlight.vision.tv_tensors import Image as _Image
from rushlight.vision.tv_tensors import KeyPoints as _KeyPoints
from rushlight.vision.tv_tensors import Mask as _Mask
from rushlight.vision.tv_tensors import wrap as _wrap


def _resize(
    img: Any,
    size: Any,
    interpolation: Any = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """Scale to `(height, width)`, or so that the shorter side has one given length."""
    _, height, width = get_dimensions(img)
    shape = _geometry._resized_shape(height, width, size, max_size)
    if getattr(img, "dtype", None) is rushlight.uint8:  # as in Pillow, each pass gives bytes
        img = _first.resize(img, (height, shape[1]), interpolation, None, antialias)
    return _first.resize(img, shape, interpolation, None, antialias)


def _resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = "bilinear",
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`."""
    return _resize(_first.crop(img, top, left, height, width), size, interpolation, None, antialias)


def _pad(img: Any, padding: Any, fill: Any = None, padding_mode: str = "constant") -> Any:
    """Add a border: one width, two (sideways, upright) or four (left, top, right, bottom)."""
    if not (isinstance(img, Tensor) and isinstance(fill, Sequence) and padding_mode == "constant"):
        return _first.pad(img, padding, fill or 0, padding_mode)
    inside = _first.pad(img.new_ones(img.shape[-2:], dtype=rushlight.bool), padding)
    return rushlight.where(inside, _first.pad(img, padding), img.new_tensor(fill).view(-1, 1, 1))


def _erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """Set the `h` by `w` box whose corner is at row `i` and column `j` to `v`."""
    if isinstance(img, Tensor):
        return _first.erase(img, i, j, h, w, v, inplace)
    return to_pil_image(_first.erase(pil_to_tensor(img), i, j, h, w, v), img.mode)


def _grayscale_to_rgb(img: Any) -> Any:
    """Repeats a single channel three times."""
    if not isinstance(img, Tensor):
        return img.convert("RGB")
    return img if get_dimensions(img)[0] == 3 else _first.rgb_to_grayscale(img, 3).contiguous()


def _permute_channels(img: Any, permutation: Sequence[int]) -> Any:
    """Puts the channels in this order."""
    if not isinstance(img, Tensor):
        return to_pil_image(_permute_channels(pil_to_tensor(img), permutation))
    if len(permutation) != img.shape[-3]:
        raise ValueError(f"permute_channels: {permutation} does not fit {img.shape[-3]} channels")
    return img[..., list(permutation), :, :]


def _gaussian_noise(
    img: Tensor, mean: float = 0.0, sigma: float = 0.1, clip: bool = True
) -> Tensor:
    """Adds normal noise, on a scale from 0 to 1."""
    if not isinstance(img, Tensor) or sigma < 0:
        raise ValueError("gaussian_noise needs a tensor, and a sigma that is not negative")
    white = _conversions._brightest(img.dtype)
    noise = rushlight.randn_like(img * 1.0) * (sigma * white) + mean * white
    noisy = img + (noise if white == 1 else noise.int())
    return (noisy.clamp(0, white) if clip else noisy).to(img.dtype)


def _jpeg(img: Any, quality: int) -> Any:
    """Compresses and restores each image."""
    if not isinstance(img, Tensor):
        return to_pil_image(_jpeg(pil_to_tensor(img), quality))
    files = _io.encode_jpeg(list(img.reshape(-1, *img.shape[-3:])), quality)
    return rushlight.stack(_io.decode_jpeg(files, device=img.device)).view(img.shape)


def to_dtype(inpt: Tensor, dtype: Any = rushlight.float32, scale: bool = False) -> Any:
    """Converts a tensor. With `scale`, an image or a video is also rescaled to the new range."""
    if not scale or isinstance(inpt, (_Boxes, _KeyPoints, _Mask)):
        return inpt.to(dtype)
    converted = _first.convert_image_dtype(inpt, dtype)
    return converted if is_pure_tensor(inpt) else _wrap(converted, like=inpt)


def convert_image_dtype(image: Tensor, dtype: Any = rushlight.float32) -> Any:
    """`to_dtype` with `scale`."""
    return to_dtype(image, dtype, scale=True)


def to_image(inpt: Any) -> Any:
    """An Image of a tensor, a Pillow image or an (H, W, C) array, with the same values."""
    return _Image(
        inpt
        if isinstance(inpt, Tensor)
        else _conversions._channels_first("to_image", inpt).contiguous()
    )


def five_crop(inpt: Any, size: Any) -> tuple[Any, ...]:
    """The four corners, row by row, and then the middle."""
    crops = _first.five_crop(inpt, size)
    return tuple(_wrap(x, like=inpt) for x in crops) if hasattr(inpt, "_facts") else crops


def ten_crop(inpt: Any, size: Any, vertical_flip: bool = False) -> tuple[Any, ...]:
    """`five_crop` of the image, and of its mirror image."""
    return five_crop(inpt, size) + five_crop((vflip if vertical_flip else hflip)(inpt), size)


def uniform_temporal_subsample(inpt: Tensor, num_samples: int) -> Any:
    """Evenly spaced frames of a (..., T, C, H, W) video."""
    frames = inpt.index_select(
        -4, rushlight.linspace(0, inpt.size(-4) - 1, num_samples, device=inpt.device).long()
    )
    return frames if is_pure_tensor(inpt) else _wrap(frames, like=inpt)


def get_num_frames(inpt: Tensor) -> int:
    """Of a (..., T, C, H, W) video."""
    return inpt.size(-4)


adjust_brightness = _for_images(_first.adjust_brightness)
adjust_contrast = _for_images(_first.adjust_contrast)
adjust_gamma = _for_images(_first.adjust_gamma)
adjust_hue = _for_images(_first.adjust_hue)
adjust_saturation = _for_images(_first.adjust_saturation)
adjust_sharpness = _for_images(_first.adjust_sharpness)
autocontrast = _for_images(_first.autocontrast)
equalize = _for_images(_first.equalize)
erase = _for_images(_erase)
gaussian_blur = _for_images(_first.gaussian_blur)
invert = _for_images(_first.invert)
normalize = _for_images(_first.normalize)
posterize = _for_images(_first.posterize)
rgb_to_grayscale = _for_images(_first.rgb_to_grayscale)
solarize = _for_images(_first.solarize)
gaussian_noise = _for_images(_gaussian_noise)
grayscale_to_rgb = _for_images(_grayscale_to_rgb)
jpeg = _for_images(_jpeg)
permute_channels = _for_images(_permute_channels)

affine = _for_images(_first.affine, points=_points.affine)
center_crop = _for_images(_first.center_crop, points=_points.center_crop)
crop = _for_images(_first.crop, points=_points.crop)
perspective = _for_images(_first.perspective, points=_points.perspective)
rotate = _for_images(_first.rotate, points=_points.rotate)
pad = _for_images(_pad, points=_points.pad)
resize = _for_images(_resize, points=_points.resize)
resized_crop = _for_images(_resized_crop, points=_points.resized_crop)
elastic = elastic_transform = _for_images(
    _first.elastic_transform, "elastic", points=_points.elastic
)
horizontal_flip = hflip = _for_images(_first.hflip, "horizontal_flip", points=_points.hflip)
vertical_flip = vflip = _for_images(_first.vflip, "vertical_flip", points=_points.vflip)
get_num_channels, to_grayscale = get_image_num_channels, rgb_to_grayscale


def __getattr__(name: str) -> Any:
    """`resize_image` and its kin are the functions themselves, which take plain tensors too."""
    function, _, kind = name.rpartition("_")
    if kind in ("image", "video") and function in globals():
        return globals()[function]
    return _lazy.find_more(__name__, name)
