"""The transforms that draw at random, in torchvision's order, so that a seed gives its images."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import Module
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._geometry import (
    BILINEAR,
    NEAREST,
    InterpolationMode,
    Size,
    _as_mode,
    _height_and_width,
    _listed,
)
from rushlight.vision.transforms.transforms import Compose, Steps, _listing, _Transform

_Range = Sequence[float]
_Box = tuple[int, int, int, int]  # top, left, height, width
_ATTEMPTS = 10


def _uniform(low: float, high: float) -> float:
    return float(rushlight.empty(1).uniform_(low, high))


def _happens(p: float) -> bool:
    return bool(rushlight.rand(1) < p)


def _offset(room: int) -> int:
    return int(rushlight.randint(room + 1, (1,)))


def _room(img: Any, size: tuple[int, int]) -> tuple[int, int]:
    """How far a box of this size can move down and across."""
    (_, height, width), (h, w) = F.get_dimensions(img), size
    if h > height or w > width:
        raise ValueError(
            f"Required crop size {h, w} is larger than input image size {height, width};"
            " pass pad_if_needed=True"
        )
    return height - h, width - w


def _either_way(name: str, degrees: float | _Range, lengths: tuple[int, ...] = (2,)) -> list[float]:
    if isinstance(degrees, Sequence):
        return [float(angle) for angle in _listed(name, degrees, lengths)]
    if degrees < 0:
        raise ValueError(f"{name} must be a range, or a number that is not negative: {degrees}")
    return [float(-degrees), float(degrees)]


def _random_sides(area: int, scale: _Range, ratio: _Range) -> Iterator[tuple[int, int]]:
    """A few pairs of sides, whose product over `area`, and whose ratio, lie in these ranges."""
    low, high = rushlight.tensor(ratio).log().tolist()
    for _ in range(_ATTEMPTS):
        part = area * _uniform(*scale)
        aspect = float(rushlight.empty(1).uniform_(low, high).exp())
        yield round(math.sqrt(part * aspect)), round(math.sqrt(part / aspect))


class _Sometimes(_Transform, Module):
    """Applies `_change` with probability `p`."""

    _shown = "p"

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def forward(self, img: Any) -> Any:
        return self._change(img) if _happens(self.p) else img


class RandomHorizontalFlip(_Sometimes):
    """Swaps left and right, with probability `p`."""

    def _change(self, img: Any) -> Any:
        return F.hflip(img)


class RandomVerticalFlip(_Sometimes):
    """Swaps top and bottom, with probability `p`."""

    def _change(self, img: Any) -> Any:
        return F.vflip(img)


class RandomInvert(_Sometimes):
    """Takes the negative, with probability `p`."""

    def _change(self, img: Any) -> Any:
        return F.invert(img)


class RandomGrayscale(_Sometimes):
    """Removes the colour, with probability `p`, and keeps the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _change(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, F.get_image_num_channels(img))


class RandomApply(_Sometimes):
    """Applies all of the transforms, with probability `p`."""

    def __init__(self, transforms: Steps, p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = transforms

    def _change(self, img: Any) -> Any:
        return Compose(self.transforms)(img)

    def __repr__(self) -> str:
        return _listing(self, [f"p={self.p}", *self.transforms])


class RandomErasing(_Sometimes):
    """Fills a box of a tensor with `value`, or with noise if that is "random"."""

    _shown = "p scale ratio value inplace"

    def __init__(
        self,
        p: float = 0.5,
        scale: _Range = (0.02, 0.33),
        ratio: _Range = (0.3, 3.3),
        value: float | _Range | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value must be numbers or 'random', not {value!r}")
        self.scale, self.ratio, self.value, self.inplace = scale, ratio, value, inplace

    def _draw(self, channels: int, height: int, width: int) -> tuple[Any, ...] | None:
        """A box and what fills it, unless none fits."""
        for h, w in _random_sides(height * width, self.scale, self.ratio):
            if h < height and w < width:
                if isinstance(self.value, str):
                    filling = rushlight.randn(channels, h, w, dtype=rushlight.float32)
                else:
                    levels = _listed("value", self.value, (1, channels))
                    filling = rushlight.tensor(levels).view(-1, 1, 1)
                return _offset(height - h), _offset(width - w), h, w, filling
        return None

    def _change(self, img: Tensor) -> Tensor:
        drawn = self._draw(*F.get_dimensions(img))
        return img if drawn is None else F.erase(img, *drawn, inplace=self.inplace)  # type: ignore[misc]


class RandomChoice(Compose):
    """Applies one of the transforms, which Python's `random` picks with the weights `p`."""

    def __init__(self, transforms: Steps, p: _Range | None = None) -> None:
        super().__init__(transforms)
        self.p = p

    def __call__(self, img: Any) -> Any:
        return random.choices(self.transforms, self.p)[0](img)

    def __repr__(self) -> str:
        return f"{super().__repr__()}(p={self.p})"


class RandomOrder(Compose):
    """Applies the transforms in an order that Python's `random` shuffles."""

    def __call__(self, img: Any) -> Any:
        shuffled = list(self.transforms)
        random.shuffle(shuffled)
        return Compose(shuffled)(img)


class RandomCrop(_Transform, Module):
    """Pads if asked to, then cuts out a box of this size from anywhere."""

    _shown = "size padding"

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        self.size, self.padding = _height_and_width(size), padding
        self.pad_if_needed, self.fill, self.padding_mode = pad_if_needed, fill, padding_mode

    @staticmethod
    def get_params(img: Any, output_size: tuple[int, int]) -> _Box:
        """Draw the top, left, height and width of a box."""
        room = _room(img, output_size)
        top, left = map(_offset, room) if any(room) else room
        return top, left, *output_size

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, height, width = F.get_dimensions(img)
            lack = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
            img = F.pad(img, lack, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


class RandomResizedCrop(Module):
    """Cuts out a box, with `scale` of the area and a `ratio` of width to height, and resizes it."""

    def __init__(
        self,
        size: Size,
        scale: _Range = (0.08, 1.0),
        ratio: _Range = (3 / 4, 4 / 3),
        interpolation: InterpolationMode | int = BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size, self.scale, self.ratio = _height_and_width(size), scale, ratio
        self.interpolation, self.antialias = _as_mode(interpolation), antialias

    @staticmethod
    def get_params(img: Any, scale: _Range, ratio: _Range) -> _Box:
        """Draw the top, left, height and width of a box; if none fits, take the middle."""
        _, height, width = F.get_dimensions(img)
        for w, h in _random_sides(height * width, scale, ratio):
            if 0 < h <= height and 0 < w <= width:
                return _offset(height - h), _offset(width - w), h, w
        h, w = min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))
        return (height - h) // 2, (width - w) // 2, h, w

    def forward(self, img: Any) -> Any:
        box = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *box, self.size, self.interpolation, self.antialias)

    def extra_repr(self) -> str:
        scale, ratio = (tuple(round(end, 4) for end in ends) for ends in (self.scale, self.ratio))
        return (
            f"size={self.size}, scale={scale}, ratio={ratio},"
            f" interpolation={self.interpolation.value}, antialias={self.antialias}"
        )


class RandomRotation(_Transform, Module):
    """Turns by an angle in a range, or by up to `degrees` either way."""

    def __init__(
        self,
        degrees: float | _Range,
        interpolation: InterpolationMode | int = NEAREST,
        expand: bool = False,
        center: _Range | None = None,
        fill: Any = 0,
    ) -> None:
        super().__init__()
        self.degrees, self.interpolation = _either_way("degrees", degrees), _as_mode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill or 0
        self._shown = f"degrees interpolation expand {'center' if center else ''} fill"

    @staticmethod
    def get_params(degrees: _Range) -> float:
        """Draw an angle."""
        return _uniform(*degrees)

    def forward(self, img: Any) -> Any:
        angle = self.get_params(self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(_Transform, Module):
    """Turns, shifts by up to a share of the width and height, scales and shears."""

    def __init__(
        self,
        degrees: float | _Range,
        translate: _Range | None = None,
        scale: _Range | None = None,
        shear: float | _Range | None = None,
        interpolation: InterpolationMode | int = NEAREST,
        fill: Any = 0,
        center: _Range | None = None,
    ) -> None:
        super().__init__()
        if translate is not None and not all(0 <= share <= 1 for share in translate):
            raise ValueError(f"RandomAffine: translate must be from 0 to 1, not {translate}")
        self.degrees, self.translate, self.scale = _either_way("degrees", degrees), translate, scale
        self.shear = None if shear is None else _either_way("shear", shear, (2, 4))
        self.interpolation, self.fill, self.center = _as_mode(interpolation), fill or 0, center
        optional = "translate", "scale", "shear", "interpolation", "fill", "center"
        given = [name for name in optional if getattr(self, name) not in (None, NEAREST, 0)]
        self._shown = " ".join(["degrees", *given])

    @staticmethod
    def get_params(
        degrees: _Range,
        translate: _Range | None,
        scale_ranges: _Range | None,
        shears: _Range | None,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, ...], float, tuple[float, ...]]:
        """Draw the angle, shift, scale and shear, for an image of this width and height."""
        angle = _uniform(*degrees)
        reaches = [share * side for share, side in zip(translate or (), img_size, strict=False)]
        shift = tuple(round(_uniform(-reach, reach)) for reach in reaches) or (0, 0)
        scale = 1.0 if scale_ranges is None else _uniform(*scale_ranges)
        leans = [_uniform(*shears[i : i + 2]) for i in range(0, len(shears), 2)] if shears else []
        return angle, shift, scale, (*leans, 0.0, 0.0)[:2]

    def forward(self, img: Any) -> Any:
        size = F.get_image_size(img)
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return F.affine(img, *drawn, self.interpolation, self.fill, self.center)


def _jitter_range(name: str, amount: float | _Range) -> tuple[float, float] | None:
    neutral, lowest, highest = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
    low, high = _either_way(name, amount)
    if not isinstance(amount, Sequence):
        low, high = max(neutral + low, lowest if neutral else low), neutral + high
    if not lowest <= low <= high <= highest:
        raise ValueError(f"ColorJitter: {name} must stay from {lowest} to {highest}, not {amount}")
    return None if low == high == neutral else (float(low), high)


class ColorJitter(_Transform, Module):
    """Changes four qualities in a random order, each within a range or by up to an amount."""

    _shown = "brightness contrast saturation hue"

    def __init__(
        self,
        brightness: float | _Range = 0,
        contrast: float | _Range = 0,
        saturation: float | _Range = 0,
        hue: float | _Range = 0,
    ) -> None:
        super().__init__()
        self.brightness = _jitter_range("brightness", brightness)
        self.contrast = _jitter_range("contrast", contrast)
        self.saturation = _jitter_range("saturation", saturation)
        self.hue = _jitter_range("hue", hue)

    @staticmethod
    def get_params(*ranges: _Range | None) -> tuple[Any, ...]:
        """Draw the order of the four changes, and then the factor of each."""
        order = rushlight.randperm(4)
        return order, *(None if ends is None else _uniform(*ends) for ends in ranges)

    def _draw(self) -> list[tuple[str, float]]:
        names = self._shown.split()
        order, *factors = self.get_params(*(getattr(self, name) for name in names))
        return [
            (f"adjust_{names[i]}", factors[i]) for i in order.tolist() if factors[i] is not None
        ]

    def forward(self, img: Any) -> Any:
        for change, factor in self._draw():
            img = getattr(F, change)(img, factor)
        return img


class GaussianBlur(_Transform, Module):
    """Blurs, with a `sigma` that is given or drawn from a range."""

    _shown = "kernel_size sigma"

    def __init__(self, kernel_size: Size, sigma: float | _Range = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = _height_and_width(kernel_size)
        self.sigma = sigma if isinstance(sigma, Sequence) else (sigma, sigma)

    def forward(self, img: Any) -> Any:
        return F.gaussian_blur(img, self.kernel_size, _uniform(*self.sigma))
