"""The transforms that change the pixels of images and videos, and leave the rest.

A class that the first API has too takes its constructor from there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.vision import transforms as first
from rushlight.vision.transforms._random import _happens, _offset, _uniform
from rushlight.vision.transforms.v2 import functional as F
from rushlight.vision.transforms.v2._transform import (
    Calling,
    Params,
    Sometimes,
    Transform,
    is_picture,
    query_chw,
)
from rushlight.vision.tv_tensors import BoundingBoxes, KeyPoints, Mask, TVTensor, wrap

__all__ = [
    "JPEG",
    "RGB",
    "ColorJitter",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "Normalize",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomInvert",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomSolarize",
    "TrivialAugmentWide",
]


class Normalize(Calling, first.Normalize):
    """Subtracts each channel's `mean` from a tensor, and divides by its `std`."""

    _function, _settings = F.normalize, "mean std inplace"


class Grayscale(Calling, first.Grayscale):
    """Keeps the brightness, in one channel or repeated in three."""

    _function, _settings = F.rgb_to_grayscale, "num_output_channels"


class RandomGrayscale(Sometimes, Calling, first.RandomGrayscale):
    """Removes the colour, with probability `p`, and keeps the number of channels."""

    _function = F.rgb_to_grayscale

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"num_output_channels": query_chw(flat_inputs)[0]}


class RandomInvert(Sometimes, Calling, first.RandomInvert):
    """Takes the negative, with probability `p`."""

    _function = F.invert


class RandomAutocontrast(Sometimes, Calling, first.RandomAutocontrast):
    """Stretches each channel from black to white, with probability `p`."""

    _function = F.autocontrast


class RandomEqualize(Sometimes, Calling, first.RandomEqualize):
    """Makes all levels about as common, with probability `p`."""

    _function = F.equalize


class RandomAdjustSharpness(Sometimes, Calling, first.RandomAdjustSharpness):
    """Sharpens or blurs, with probability `p`."""

    _function, _settings = F.adjust_sharpness, "sharpness_factor"


class RandomPosterize(Sometimes, Calling, first.RandomPosterize):
    """Keeps some bits of each level, with probability `p`."""

    _function, _settings = F.posterize, "bits"


class RandomSolarize(Sometimes, Calling, first.RandomSolarize):
    """Inverts the levels above a threshold, with probability `p`."""

    _function, _settings = F.solarize, "threshold"


class GaussianBlur(Calling, first.GaussianBlur):
    """Blurs, with a `sigma` that is given or drawn from a range."""

    _function, _settings = F.gaussian_blur, "kernel_size"

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"sigma": _uniform(*self.sigma)}


class RGB(Calling):
    """Repeats a single channel three times."""

    _function = F.grayscale_to_rgb


class RandomChannelPermutation(Calling):
    """Shuffles the channels."""

    _function = F.permute_channels

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"permutation": rushlight.randperm(query_chw(flat_inputs)[0]).tolist()}


class GaussianNoise(Calling):
    """Adds normal noise, on a scale from 0 to 1."""

    _function, _settings = F.gaussian_noise, "mean sigma clip"

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__()
        self.mean, self.sigma, self.clip = mean, sigma, clip


class JPEG(Calling):
    """Compresses and restores, at a `quality` that is given or drawn from a range."""

    _function = F.jpeg

    def __init__(self, quality: int | Sequence[int]) -> None:
        super().__init__()
        self.quality = [quality] * 2 if isinstance(quality, int) else list(quality)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"quality": self.quality[0] + _offset(self.quality[1] - self.quality[0])}


class RandomErasing(Sometimes, first.RandomErasing):
    """Fills a box of a tensor with `value`, or with noise if that is "random"."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"box": self._draw(*query_chw(flat_inputs))}

    def transform(self, inpt: Any, params: Params) -> Any:
        box = params["box"]
        return inpt if box is None else self._call_kernel(F.erase, inpt, *box, self.inplace)


class _Steps(Transform):
    def transform(self, inpt: Any, params: Params) -> Any:
        for name, amount in params["steps"]:
            inpt = self._call_kernel(getattr(F, name), inpt, amount)
        return inpt


class ColorJitter(_Steps, first.ColorJitter):
    """Changes four qualities in a random order, each within a range or by up to an amount."""

    def __init__(
        self, brightness: Any = None, contrast: Any = None, saturation: Any = None, hue: Any = None
    ) -> None:
        super().__init__(*(amount or 0 for amount in (brightness, contrast, saturation, hue)))

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"steps": self._draw()}


class RandomPhotometricDistort(_Steps):
    """Changes each of four qualities, and shuffles the channels, each with probability `p`."""

    def __init__(
        self,
        brightness: Sequence[float] = (0.875, 1.125),
        contrast: Sequence[float] = (0.5, 1.5),
        saturation: Sequence[float] = (0.5, 1.5),
        hue: Sequence[float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        super().__init__()
        self.brightness, self.contrast, self.hue, self.saturation, self.p = (
            brightness,
            contrast,
            hue,
            saturation,
            p,
        )

    def make_params(self, flat_inputs: list[Any]) -> Params:
        names = ["brightness", "contrast", "saturation", "hue"]
        factors = {name: _uniform(*getattr(self, name)) for name in names if _happens(self.p)}
        if not _happens(0.5):
            names.append(names.pop(1))
        steps: list[Any] = [(f"adjust_{name}", factors[name]) for name in names if name in factors]
        if _happens(self.p):
            steps.append(
                ("permute_channels", rushlight.randperm(query_chw(flat_inputs)[0]).tolist())
            )
        return {"steps": steps}


class _Policy(Transform):
    """Runs the first API's policy on the one image of a sample."""

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        needs = self._needs_transform_list(flat_inputs)
        count = sum(
            is_picture(x) for x, is_needed in zip(flat_inputs, needs, strict=True) if is_needed
        )
        if count != 1 or any(isinstance(x, (BoundingBoxes, KeyPoints, Mask)) for x in flat_inputs):
            raise TypeError(f"{type(self).__name__} takes one image, and no boxes, points or masks")

    def _goes_back(self) -> bool:
        return bool(rushlight.rand(()) <= 0.5)

    def transform(self, inpt: Any, params: Params) -> Any:
        if isinstance(inpt, TVTensor):
            return wrap(self._augment(inpt.as_subclass(Tensor)), like=inpt)
        return self._augment(inpt)


class RandAugment(_Policy, first.RandAugment):
    """Makes `num_ops` changes that are picked at random, all of one `magnitude`."""

    _augment = first.RandAugment.forward


class TrivialAugmentWide(_Policy, first.TrivialAugmentWide):
    """Makes one change that is picked at random, as is its strength."""

    _augment = first.TrivialAugmentWide.forward
