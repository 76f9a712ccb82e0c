"""Inverted residual blocks of depthwise convolutions (Sandler et al., 2018)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from rushlight import Tensor, nn
from rushlight.vision.models._api import publish
from rushlight.vision.models._utils import _make_divisible, fan_out_normal, initialize, small_normal
from rushlight.vision.ops.misc import Conv2dNormActivation, Maker

__all__ = ["MobileNetV2", "MobileNet_V2_Weights", "mobilenet_v2"]

# For each stage: how much a block widens, its channels, the blocks, and the first one's stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class InvertedResidual(nn.Module):
    """Widens, filters each channel, and narrows."""

    def __init__(
        self, inp: int, oup: int, stride: int, expand_ratio: int, norm_layer: Maker | None = None
    ) -> None:
        super().__init__()
        wide, norm = round(inp * expand_ratio), norm_layer or nn.BatchNorm2d
        step = partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.ReLU6)
        widening = [] if expand_ratio == 1 else [step(inp, wide, 1)]
        self.conv = nn.Sequential(
            *widening,
            step(wide, wide, 3, stride, groups=wide),
            nn.Conv2d(wide, oup, 1, bias=False),
            norm(oup),
        )
        self.stride, self.out_channels, self._is_cn = stride, oup, stride > 1
        self.use_res_connect = stride == 1 and inp == oup

    def forward(self, x: Tensor) -> Any:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Module):
    """`width_mult` scales the channels, which stay multiples of `round_nearest`."""

    def __init__(
        self,
        num_classes: int = 1000,
        width_mult: float = 1.0,
        inverted_residual_setting: Sequence[Sequence[int]] | None = None,
        round_nearest: int = 8,
        block: Maker | None = None,
        norm_layer: Maker | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        norm, make = norm_layer or nn.BatchNorm2d, block or InvertedResidual
        step = partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.ReLU6)
        channels = _make_divisible(32 * width_mult, round_nearest)
        self.last_channel = _make_divisible(1280 * max(1, width_mult), round_nearest)
        self.features = nn.Sequential(step(3, channels, 3, 2))
        for ratio, width, count, stride in inverted_residual_setting or _STAGES:
            for place in range(count):
                given, channels = channels, _make_divisible(width * width_mult, round_nearest)
                self.features.append(
                    make(
                        given, channels, 1 if place else stride, expand_ratio=ratio, norm_layer=norm
                    )
                )
        self.features.append(step(channels, self.last_channel, 1))
        self.classifier = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes)
        )
        initialize(self, fan_out_normal, small_normal)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.features(x).mean((2, 3)))


mobilenet_v2, MobileNet_V2_Weights = publish("MobileNet_V2", MobileNetV2)
