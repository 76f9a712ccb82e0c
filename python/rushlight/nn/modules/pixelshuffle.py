"""Layers that reorder channels, or trade them for resolution."""

from __future__ import annotations

from rushlight._core._tensor import Tensor
from rushlight._imports._submodules import add_submodule, adopt
from rushlight.nn import functional as F
from rushlight.nn.modules._layer import Layer

__all__ = ["ChannelShuffle", "PixelShuffle", "PixelUnshuffle"]


class PixelShuffle(Layer):
    """Spreads groups of channels over blocks of pixels."""

    _shown = ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Layer):
    """Gathers blocks of pixels into channels."""

    _shown = ("downscale_factor",)

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Layer):
    """Interleaves groups of channels."""

    _shown = ("groups",)

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)


adopt(
    add_submodule("rushlight.nn.modules", "channelshuffle", ChannelShuffle=ChannelShuffle).__name__,
    ["ChannelShuffle"],
)
