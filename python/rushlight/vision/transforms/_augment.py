"""Random changes of tone and of perspective, and policies that pick among many changes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import Module
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._geometry import BILINEAR, NEAREST, InterpolationMode, _as_mode
from rushlight.vision.transforms._random import _offset, _Sometimes
from rushlight.vision.transforms.transforms import _Transform


class RandomAutocontrast(_Sometimes):
    """Stretches each channel from black to white, with probability `p`."""

    def _change(self, img: Any) -> Any:
        return F.autocontrast(img)


class RandomEqualize(_Sometimes):
    """Makes all levels about as common, with probability `p`."""

    def _change(self, img: Any) -> Any:
        return F.equalize(img)


class RandomAdjustSharpness(_Sometimes):
    """Sharpens or blurs, with probability `p`."""

    _shown = "sharpness_factor p"

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor

    def _change(self, img: Any) -> Any:
        return F.adjust_sharpness(img, self.sharpness_factor)


class RandomPosterize(_Sometimes):
    """Keeps some bits of each level, with probability `p`."""

    _shown = "bits p"

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits

    def _change(self, img: Any) -> Any:
        return F.posterize(img, self.bits)


class RandomSolarize(_Sometimes):
    """Inverts the levels above a threshold, with probability `p`."""

    _shown = "threshold p"

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _change(self, img: Any) -> Any:
        return F.solarize(img, self.threshold)


class RandomPerspective(_Sometimes):
    """Moves each corner inward by up to a share of half the sides, with probability `p`."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: InterpolationMode | int = BILINEAR,
        fill: Any = 0,
    ) -> None:
        super().__init__(p)
        self.distortion_scale, self.interpolation, self.fill = (
            distortion_scale,
            _as_mode(interpolation),
            fill or 0,
        )

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[Any, Any]:
        """The corners, clockwise from the top left, and where they go."""
        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        reaches = [int(distortion_scale * (side // 2)) for side in (width, height)]
        return corners, [
            [max(at - reach, 0) + _offset(reach) for at, reach in zip(corner, reaches, strict=True)]
            for corner in corners
        ]

    def _change(self, img: Any) -> Any:
        _, height, width = F.get_dimensions(img)
        points = self.get_params(width, height, self.distortion_scale)
        return F.perspective(img, *points, self.interpolation, self.fill)


class _Policy(_Transform, Module):
    """Has 14 changes, each with a scale of `num_magnitude_bins` strengths."""

    # The strongest shear, turn and change of tone, and the fewest bits.
    _limits: tuple[float, float, float, int]

    def __init__(
        self, num_magnitude_bins: int, interpolation: InterpolationMode | int, fill: Any
    ) -> None:
        super().__init__()
        self.num_magnitude_bins, self.interpolation, self.fill = (
            num_magnitude_bins,
            _as_mode(interpolation),
            fill,
        )

    def _longest_shift(self, side: int) -> float:
        raise NotImplementedError

    def _changes(self, img: Any) -> list[tuple[Callable[[float], Any], Any, bool]]:
        """Each change, its weakest and strongest amounts, and whether it goes either way."""
        (_, height, width), (shear, turn, tone, bits) = F.get_dimensions(img), self._limits
        how: dict[str, Any] = {"interpolation": self.interpolation, "fill": self.fill}
        white = 1 if isinstance(img, Tensor) and img.is_floating_point() else 255

        def sheared(x: float, y: float) -> Any:
            leans = [math.degrees(math.atan(slope)) for slope in (x, y)]
            return F.affine(img, 0, [0, 0], 1, leans, center=[0, 0], **how)

        tones = F.adjust_brightness, F.adjust_saturation, F.adjust_contrast, F.adjust_sharpness
        return [
            (lambda _: img, None, False),
            (lambda x: sheared(x, 0), (0, shear), True),
            (lambda y: sheared(0, y), (0, shear), True),
            (
                lambda x: F.affine(img, 0, [int(x), 0], 1, 0, **how),
                (0, self._longest_shift(width)),
                True,
            ),
            (
                lambda y: F.affine(img, 0, [0, int(y)], 1, 0, **how),
                (0, self._longest_shift(height)),
                True,
            ),
            (lambda angle: F.rotate(img, angle, **how), (0, turn), True),
            *((functools.partial(lambda f, x: f(img, 1 + x), f), (0, tone), True) for f in tones),
            (lambda x: F.posterize(img, 8 - round(x)), (0, 8 - bits), False),
            (lambda x: F.solarize(img, x), (white, 0), False),
            (lambda _: F.autocontrast(img), None, False),
            (lambda _: F.equalize(img), None, False),
        ]

    def _change(self, img: Any, strength: Callable[[], int]) -> Any:
        changes = self._changes(img)
        change, ends, is_signed = changes[_offset(len(changes) - 1)]
        amount = (
            float(rushlight.linspace(ends[0], ends[1], self.num_magnitude_bins)[strength()])
            if ends
            else 0
        )
        return change(-amount if is_signed and self._goes_back() else amount)

    def _goes_back(self) -> bool:
        return bool(_offset(1))


class RandAugment(_Policy):
    """Makes `num_ops` changes that are picked at random, all of one `magnitude`."""

    _shown = "num_ops magnitude num_magnitude_bins interpolation fill"
    _limits = 0.3, 30, 0.9, 4

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: InterpolationMode | int = NEAREST,
        fill: Any = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)
        self.num_ops, self.magnitude = num_ops, magnitude

    def _longest_shift(self, side: int) -> float:
        return 150 / 331 * side

    def forward(self, img: Any) -> Any:
        for _ in range(self.num_ops):
            img = self._change(img, lambda: self.magnitude)
        return img


class TrivialAugmentWide(_Policy):
    """Makes one change that is picked at random, as is its strength."""

    _shown = "num_magnitude_bins interpolation fill"
    _limits = 0.99, 135, 0.99, 2

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: InterpolationMode | int = NEAREST,
        fill: Any = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)

    def _longest_shift(self, side: int) -> float:
        return 32

    def forward(self, img: Any) -> Any:
        return self._change(img, lambda: _offset(self.num_magnitude_bins - 1))
