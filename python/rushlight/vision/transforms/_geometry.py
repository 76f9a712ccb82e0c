"""Moving the pixels of a Pillow image, or of a (..., C, H, W) tensor."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms._conversions import _is_tensor, get_dimensions

Size = int | Sequence[int]


class InterpolationMode(enum.Enum):
    """How to find values between pixels. The last three are only for Pillow images."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


NEAREST, BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by number


def _as_mode(interpolation: InterpolationMode | int) -> InterpolationMode:
    if isinstance(interpolation, int) and 0 <= interpolation < len(_PILLOW_FILTERS):
        return InterpolationMode(_PILLOW_FILTERS[interpolation])
    if isinstance(interpolation, str):
        return InterpolationMode(interpolation)
    if not isinstance(interpolation, InterpolationMode):
        raise TypeError(f"interpolation must be an InterpolationMode, not {interpolation!r}")
    return interpolation


def _pillow_filter(interpolation: InterpolationMode | int) -> int:
    return _PILLOW_FILTERS.index(_as_mode(interpolation).value.removesuffix("-exact"))


def _listed(name: str, value: Any, lengths: tuple[int, ...]) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value]
    if len(values) not in lengths:
        counts = " or ".join(map(str, lengths))
        raise ValueError(f"{name} must have {counts} values, not {value!r}")
    return values


def _height_and_width(size: Size) -> tuple[int, int]:
    sides = _listed("size", size, (1, 2))
    return int(sides[0]), int(sides[-1])


def _as_floats(img: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies `change` to an (N, C, H, W) batch of floats, and restores the form and the dtype."""
    batch = img.reshape(-1, *get_dimensions(img))
    result = change(batch if img.dtype is rushlight.float64 else batch.float())
    if not img.is_floating_point():
        result = result.round().clamp(0, 255) if img.dtype is rushlight.uint8 else result.round()
    return result.to(img.dtype).reshape(*img.shape[:-2], *result.shape[-2:])


def _pillow_colour(img: Any, fill: Any) -> Any:
    bands = len(img.getbands())
    levels = _listed("fill", fill or 0, (1, bands))
    levels = [level if img.mode == "F" else int(level) for level in levels]
    return levels[0] if bands == 1 else tuple(levels * (bands // len(levels)))


def _resized_shape(height: int, width: int, size: Any, max_size: int | None) -> tuple[int, int]:
    if size is None and max_size is not None:  # the longer side is given
        short = int(max_size * min(height, width) / max(height, width))
        return (max_size, short) if width <= height else (short, max_size)
    sides = _listed("size", size, (1, 2))
    if len(sides) == 2:
        if max_size is not None:
            raise ValueError("resize: max_size needs a size of one number, for the shorter side")
        return sides[0], sides[1]
    short, long = sides[0], int(sides[0] * max(height, width) / min(height, width))
    if max_size is not None and max_size <= short:
        raise ValueError(f"resize: max_size {max_size} must be more than size {size}")
    if max_size is not None and long > max_size:
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def resize(
    img: Any,
    size: Size,
    interpolation: InterpolationMode | int = BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """Scale to `(height, width)`, or so that the shorter side has one given length."""
    _, height, width = get_dimensions(img)
    shape = _resized_shape(height, width, size, max_size)
    if shape == (height, width):
        return img
    if not isinstance(img, Tensor):
        return img.resize(shape[::-1], _pillow_filter(interpolation))
    mode = _as_mode(interpolation).value
    smooth = bool(antialias) and not mode.startswith("nearest")
    return _as_floats(img, lambda batch: F.interpolate(batch, shape, mode=mode, antialias=smooth))


def _sources(length: int, before: int, after: int, mode: str) -> list[int]:
    """For each place along a padded side, the place that it copies."""
    places = range(-before, length + after)
    if mode == "edge" or length == 1:
        return [min(max(place, 0), length - 1) for place in places]
    repeats_edge = mode == "symmetric"
    period = 2 * length if repeats_edge else 2 * length - 2
    return [min(place % period, (-place - repeats_edge) % period) for place in places]


def pad(img: Any, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Add a border: one width, two (sideways, upright) or four (left, top, right, bottom)."""
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(
            f"pad: padding_mode must be constant, edge, reflect or symmetric, not {padding_mode!r}"
        )
    left, top, right, bottom = (_listed("padding", padding, (1, 2, 4)) * 4)[:4]
    _, height, width = get_dimensions(img)
    if padding_mode == "constant":
        if isinstance(img, Tensor):
            return F.pad(img, (left, right, top, bottom), value=fill)
        size = left + width + right, top + height + bottom
        padded = pillow().new(img.mode, size, _pillow_colour(img, fill))
        padded.paste(img, (left, top))
    else:
        rows = _sources(height, top, bottom, padding_mode)
        columns = _sources(width, left, right, padding_mode)
        if isinstance(img, Tensor):
            return img[..., rows, :][..., columns]
        import numpy

        pixels = numpy.asarray(img)[rows][:, columns]
        if img.mode == "1":
            return pillow().fromarray(pixels)
        padded = pillow().frombytes(img.mode, (len(columns), len(rows)), pixels.tobytes())
    if img.mode == "P":
        padded.putpalette(img.getpalette())
    return padded


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """Cut out a box. What lies outside the image is zero."""
    if not _is_tensor("crop", img):
        return img.crop((left, top, left + width, top + height))
    excess = -left, -top, left + width - img.shape[-1], top + height - img.shape[-2]
    if max(excess) > 0:
        img = pad(img, [max(amount, 0) for amount in excess])
        top, left = max(top, 0), max(left, 0)
    return img[..., top : top + height, left : left + width]


def _middle_corner(sides: Sequence[int], shape: Sequence[int]) -> tuple[int, int]:
    spare = [have - want for have, want in zip(sides, shape, strict=True)]
    top, left = (round(room / 2) if room >= 0 else -(-room // 2) for room in spare)
    return top, left


def center_crop(img: Any, output_size: Size) -> Any:
    """Cut out the middle, with zeros around an image that is too small."""
    shape = _height_and_width(output_size)
    return crop(img, *_middle_corner(get_dimensions(img)[1:], shape), *shape)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: InterpolationMode | int = BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def five_crop(img: Any, size: Size) -> tuple[Any, ...]:
    """The four corners, row by row, and then the middle."""
    (height, width), (_, full_height, full_width) = _height_and_width(size), get_dimensions(img)
    if height > full_height or width > full_width:
        raise ValueError(f"five_crop: {size} is larger than the image, {full_height, full_width}")
    tops, lefts = (0, full_height - height), (0, full_width - width)
    corners = (crop(img, top, left, height, width) for top in tops for left in lefts)
    return *corners, center_crop(img, size)


def ten_crop(img: Any, size: Size, vertical_flip: bool = False) -> tuple[Any, ...]:
    """`five_crop` of the image, and of its mirror image."""
    return five_crop(img, size) + five_crop((vflip if vertical_flip else hflip)(img), size)


def hflip(img: Any) -> Any:
    """Swap left and right."""
    if _is_tensor("hflip", img):
        return img.flip(-1)
    return img.transpose(pillow().Transpose.FLIP_LEFT_RIGHT)


def vflip(img: Any) -> Any:
    """Swap top and bottom."""
    if _is_tensor("vflip", img):
        return img.flip(-2)
    return img.transpose(pillow().Transpose.FLIP_TOP_BOTTOM)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Tensor:
    """Set the `h` by `w` box whose corner is at row `i` and column `j` to `v`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"erase needs a Tensor, not {type(img)}; put ToTensor() before it")
    result = img if inplace else img.clone()
    result[..., i : i + h, j : j + w] = v
    return result
