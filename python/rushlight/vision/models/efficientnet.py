"""Mobile blocks, scaled together in width and depth (Tan and Le, 2019 and 2021)."""

from __future__ import annotations

import math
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
)
from rushlight.vision.ops.misc import (
    Conv2dNormActivation,
    Maker,
    SqueezeExcitation,
    StochasticDepth,
)

__all__ = [
    "EfficientNet",
    "EfficientNet_B0_Weights",
    "EfficientNet_B1_Weights",
    "EfficientNet_B2_Weights",
    "EfficientNet_B3_Weights",
    "EfficientNet_B4_Weights",
    "EfficientNet_B5_Weights",
    "EfficientNet_B6_Weights",
    "EfficientNet_B7_Weights",
    "EfficientNet_V2_L_Weights",
    "EfficientNet_V2_M_Weights",
    "EfficientNet_V2_S_Weights",
    "efficientnet_b0",
    "efficientnet_b1",
    "efficientnet_b2",
    "efficientnet_b3",
    "efficientnet_b4",
    "efficientnet_b5",
    "efficientnet_b6",
    "efficientnet_b7",
    "efficientnet_v2_l",
    "efficientnet_v2_m",
    "efficientnet_v2_s",
]


class MBConv(nn.Module):
    """Widens, filters each channel, weighs the channels, and narrows."""

    def __init__(
        self, given: int, made: int, ratio: int, kernel: int, stride: int, drop: float, step: Maker
    ) -> None:
        super().__init__()
        self.block = nn.Sequential(
            *self._layers(given, _make_divisible(given * ratio, 8), made, (kernel, stride), step)
        )
        self.stochastic_depth = StochasticDepth(drop, "row")
        self.use_res_connect, self.out_channels = stride == 1 and given == made, made

    @staticmethod
    def _layers(
        given: int, wide: int, made: int, window: Sequence[int], step: Maker
    ) -> list[nn.Module]:
        return [
            *([step(given, wide, 1)] if wide != given else []),
            step(wide, wide, *window, groups=wide),
            SqueezeExcitation(wide, max(1, given // 4), partial(nn.SiLU, inplace=True)),
            step(wide, made, 1, activation_layer=None),
        ]

    def forward(self, input: Tensor) -> Any:
        change = self.block(input)
        return input + self.stochastic_depth(change) if self.use_res_connect else change


class FusedMBConv(MBConv):
    """Widens and filters in one convolution."""

    @staticmethod
    def _layers(
        given: int, wide: int, made: int, window: Sequence[int], step: Maker
    ) -> list[nn.Module]:
        if wide == given:
            return [step(given, made, *window)]
        return [step(given, wide, *window), step(wide, made, 1, activation_layer=None)]


class EfficientNet(PooledClassifier):
    """Each stage is a block's class, its widening, kernel and stride, channels and depth."""

    def __init__(
        self,
        stages: Sequence[Any],
        first_channels: int,
        dropout: float,
        stochastic_depth_prob: float = 0.2,
        num_classes: int = 1000,
        norm_layer: Maker | None = None,
        last_channel: int | None = None,
    ) -> None:
        super().__init__()
        step = partial(
            Conv2dNormActivation, norm_layer=norm_layer or nn.BatchNorm2d, activation_layer=nn.SiLU
        )
        total = sum(stage[-1] for stage in stages)
        drops, channels = (stochastic_depth_prob * i / total for i in range(total)), first_channels
        self.features = nn.Sequential(step(3, channels, 3, 2))
        for block, ratio, kernel, stride, made, depth in stages:
            self.features.append(stage := nn.Sequential())
            for place in range(depth):
                stage.append(
                    block(channels, made, ratio, kernel, 1 if place else stride, next(drops), step)
                )
                channels = made
        last = last_channel or 4 * channels
        self.features.append(step(channels, last, 1))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(nn.Dropout(dropout, True), nn.Linear(last, num_classes))
        bound = 1 / math.sqrt(num_classes)
        initialize(self, fan_out_normal, lambda weight: nn.init.uniform_(weight, -bound, bound))


def _scaled(width: float, depth: float, **options: Any) -> EfficientNet:
    base = (
        (1, 3, 1, 16, 1),
        (6, 3, 2, 24, 2),
        (6, 5, 2, 40, 2),
        (6, 3, 2, 80, 3),
        (6, 5, 1, 112, 3),
        (6, 5, 2, 192, 4),
        (6, 3, 1, 320, 1),
    )
    stages = [
        (MBConv, *window, _make_divisible(made * width, 8), math.ceil(count * depth))
        for *window, made, count in base
    ]
    return EfficientNet(stages, _make_divisible(32 * width, 8), **options)


def _second(widths: Sequence[int], depths: Sequence[int], **options: Any) -> EfficientNet:
    blocks = [FusedMBConv] * 3 + [MBConv] * 4
    ratios, strides = (1, 4, 4, 4, 6, 6, 6), (1, 2, 2, 2, 1, 2, 1)
    stages = list(zip(blocks, ratios, [3] * 7, strides, widths, depths, strict=False))
    usual: dict[str, Any] = {"last_channel": 1280, "norm_layer": partial(nn.BatchNorm2d, eps=0.001)}
    return EfficientNet(stages, widths[0], **usual | options)


_SLOW_NORM = partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)


efficientnet_b0, EfficientNet_B0_Weights = publish(
    "EfficientNet_B0", _scaled, 1.0, 1.0, dropout=0.2
)
efficientnet_b1, EfficientNet_B1_Weights = publish(
    "EfficientNet_B1", _scaled, 1.0, 1.1, dropout=0.2
)
efficientnet_b2, EfficientNet_B2_Weights = publish(
    "EfficientNet_B2", _scaled, 1.1, 1.2, dropout=0.3
)
efficientnet_b3, EfficientNet_B3_Weights = publish(
    "EfficientNet_B3", _scaled, 1.2, 1.4, dropout=0.3
)
efficientnet_b4, EfficientNet_B4_Weights = publish(
    "EfficientNet_B4", _scaled, 1.4, 1.8, dropout=0.4
)
efficientnet_b5, EfficientNet_B5_Weights = publish(
    "EfficientNet_B5", _scaled, 1.6, 2.2, dropout=0.4, norm_layer=_SLOW_NORM
)
efficientnet_b6, EfficientNet_B6_Weights = publish(
    "EfficientNet_B6", _scaled, 1.8, 2.6, dropout=0.5, norm_layer=_SLOW_NORM
)
efficientnet_b7, EfficientNet_B7_Weights = publish(
    "EfficientNet_B7", _scaled, 2.0, 3.1, dropout=0.5, norm_layer=_SLOW_NORM
)
efficientnet_v2_s, EfficientNet_V2_S_Weights = publish(
    "EfficientNet_V2_S", _second, (24, 48, 64, 128, 160, 256), (2, 4, 4, 6, 9, 15), dropout=0.2
)
efficientnet_v2_m, EfficientNet_V2_M_Weights = publish(
    "EfficientNet_V2_M",
    _second,
    (24, 48, 80, 160, 176, 304, 512),
    (3, 5, 5, 7, 14, 18, 5),
    dropout=0.3,
)
efficientnet_v2_l, EfficientNet_V2_L_Weights = publish(
    "EfficientNet_V2_L",
    _second,
    (32, 64, 96, 192, 224, 384, 640),
    (4, 7, 7, 10, 19, 25, 7),
    dropout=0.4,
)
