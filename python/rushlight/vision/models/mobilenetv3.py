"""MobileNet with squeeze-and-excitation and hard activations (Howard et al., 2019)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from rushlight import Tensor, nn
from rushlight.vision.models._api import publish
from rushlight.vision.models._utils import (
    PooledClassifier,
    _make_divisible,
    fan_out_normal,
    initialize,
    small_normal,
)
from rushlight.vision.ops.misc import Conv2dNormActivation, Maker, SqueezeExcitation

__all__ = [
    "MobileNetV3",
    "MobileNet_V3_Large_Weights",
    "MobileNet_V3_Small_Weights",
    "mobilenet_v3_large",
    "mobilenet_v3_small",
]

# For each block: the kernel, the widened and the output channels, and the stride. Then E if it has
# excitation, and H if its activation is hardswish.
_LARGE = """
    3 16 16 1, 3 64 24 2, 3 72 24 1, 5 72 40 2 E, 5 120 40 1 E, 5 120 40 1 E, 3 240 80 2 H,
    3 200 80 1 H, 3 184 80 1 H, 3 184 80 1 H, 3 480 112 1 E H, 3 672 112 1 E H, 5 672 160 2 E H,
    5 960 160 1 E H, 5 960 160 1 E H
"""
_SMALL = """
    3 16 16 2 E, 3 72 24 2, 3 88 24 1, 5 96 40 2 E H, 5 240 40 1 E H, 5 240 40 1 E H,
    5 120 48 1 E H, 5 144 48 1 E H, 5 288 96 2 E H, 5 576 96 1 E H, 5 576 96 1 E H
"""


class InvertedResidual(nn.Module):
    """Widens, filters each channel, may weigh the channels, and narrows."""

    def __init__(
        self, channels: Sequence[int], kernel: int, stride: int, flags: Sequence[str], norm: Maker
    ) -> None:
        super().__init__()
        given, wide, self.out_channels = channels
        activation = nn.Hardswish if "H" in flags else nn.ReLU
        step = partial(Conv2dNormActivation, norm_layer=norm, activation_layer=activation)
        self.block = nn.Sequential(*([step(given, wide, 1)] if wide != given else []))
        self.block.append(step(wide, wide, kernel, stride, groups=wide))
        if "E" in flags:
            self.block.append(
                SqueezeExcitation(
                    wide, _make_divisible(wide // 4, 8), scale_activation=nn.Hardsigmoid
                )
            )
        self.block.append(step(wide, self.out_channels, 1, activation_layer=None))
        self.use_res_connect, self._is_cn = stride == 1 and given == self.out_channels, stride > 1

    def forward(self, input: Tensor) -> Any:
        return input + self.block(input) if self.use_res_connect else self.block(input)


class MobileNetV3(PooledClassifier):
    """Build one with `mobilenet_v3_large` or `mobilenet_v3_small`."""

    def __init__(
        self,
        plan: str,
        last_channel: int,
        num_classes: int = 1000,
        *,
        width_mult: float = 1.0,
        norm_layer: Maker | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        norm = norm_layer or partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)
        step = partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.Hardswish)
        channels, hidden = (_make_divisible(x * width_mult, 8) for x in (16, last_channel))
        self.features = nn.Sequential(step(3, channels, 3, 2))
        for kernel, wide, made, stride, *flags in map(str.split, plan.split(",")):
            widths = [channels, *(_make_divisible(int(x) * width_mult, 8) for x in (wide, made))]
            self.features.append(InvertedResidual(widths, int(kernel), int(stride), flags, norm))
            channels = widths[-1]
        self.features.append(step(channels, 6 * channels, 1))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * channels, hidden),
            nn.Hardswish(True),
            nn.Dropout(dropout, True),
            nn.Linear(hidden, num_classes),
        )
        initialize(self, fan_out_normal, small_normal)


mobilenet_v3_large, MobileNet_V3_Large_Weights = publish(
    "MobileNet_V3_Large", MobileNetV3, _LARGE, 1280
)
mobilenet_v3_small, MobileNet_V3_Small_Weights = publish(
    "MobileNet_V3_Small", MobileNetV3, _SMALL, 1024
)
