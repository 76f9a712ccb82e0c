"""The transforms that always do the same thing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import Module
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._geometry import (
    BILINEAR,
    InterpolationMode,
    Size,
    _as_mode,
    _height_and_width,
)

Steps = Sequence[Callable[[Any], Any]]


class _Transform:
    """Prints the attributes that `_shown` names."""

    _shown = ""

    def __repr__(self) -> str:
        settings = ((name, getattr(self, name)) for name in self._shown.split())
        text = ", ".join(f"{name}={getattr(value, 'value', value)}" for name, value in settings)
        return f"{type(self).__name__}({text})"


def _listing(owner: object, lines: Sequence[object]) -> str:
    return "\n    ".join([f"{type(owner).__name__}(", *map(str, lines)]) + "\n)"


class Compose:
    """Applies transforms in turn."""

    def __init__(self, transforms: Steps) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img

    def __repr__(self) -> str:
        return _listing(self, self.transforms)


class Lambda(_Transform):
    """Applies any function."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda needs something callable, not {type(lambd).__name__}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)


class ToTensor(_Transform):
    """Makes a (C, H, W) tensor of an image or an (H, W, C) array. Bytes become floats in [0, 1]."""

    def __call__(self, pic: Any) -> Tensor:
        return F.to_tensor(pic)


class PILToTensor(_Transform):
    """Makes a (C, H, W) tensor of an image's own values."""

    def __call__(self, pic: Any) -> Tensor:
        return F.pil_to_tensor(pic)


class ToPILImage(_Transform):
    """Makes an image of a (C, H, W) tensor or an (H, W, C) array."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode
        self._shown = "mode" if mode else ""

    def __call__(self, pic: Any) -> Any:
        return F.to_pil_image(pic, self.mode)


class ConvertImageDtype(Module):
    """Converts a tensor, and rescales it to the new dtype's range."""

    def __init__(self, dtype: rushlight.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


class Normalize(_Transform, Module):
    """Subtracts each channel's `mean` from a tensor, and divides by its `std`."""

    _shown = "mean std"

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


class Resize(_Transform, Module):
    """Scales to `(height, width)`, or so that the shorter side has one given length."""

    _shown = "size interpolation max_size antialias"

    def __init__(
        self,
        size: Size,
        interpolation: InterpolationMode | int = BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size, self.interpolation = size, _as_mode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(_Transform, Module):
    """Cuts out the middle, with zeros around an image that is too small."""

    _shown = "size"

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = _height_and_width(size)

    def forward(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


class FiveCrop(_Transform, Module):
    """Cuts out the four corners and the middle."""

    _shown = "size"

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = _height_and_width(size)

    def forward(self, img: Any) -> tuple[Any, ...]:
        return F.five_crop(img, self.size)


class TenCrop(_Transform, Module):
    """Cuts out the four corners and the middle, of the image and of its mirror image."""

    _shown = "size vertical_flip"

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__()
        self.size, self.vertical_flip = _height_and_width(size), vertical_flip

    def forward(self, img: Any) -> tuple[Any, ...]:
        return F.ten_crop(img, self.size, self.vertical_flip)


class Pad(_Transform, Module):
    """Adds a border: one width, two (sideways, upright) or four (left, top, right, bottom)."""

    _shown = "padding fill padding_mode"

    def __init__(self, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(_Transform, Module):
    """Keeps the brightness, in one channel or repeated in three."""

    _shown = "num_output_channels"

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, self.num_output_channels)
