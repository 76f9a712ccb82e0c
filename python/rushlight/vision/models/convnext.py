"""Convolutional networks in the manner of transformers (Liu et al., 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import rushlight
from rushlight import Tensor, nn
from rushlight.vision.models._api import publish
from rushlight.vision.models._utils import initialize
from rushlight.vision.ops.misc import Conv2dNormActivation, Maker, Permute, StochasticDepth

__all__ = [
    "ConvNeXt",
    "ConvNeXt_Base_Weights",
    "ConvNeXt_Large_Weights",
    "ConvNeXt_Small_Weights",
    "ConvNeXt_Tiny_Weights",
    "convnext_base",
    "convnext_large",
    "convnext_small",
    "convnext_tiny",
]


class LayerNorm2d(nn.LayerNorm):
    """Standardises the channels of each pixel."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class CNBlock(nn.Module):
    """Adds a 7x7 filter of each channel, and then a small network of each pixel, to its input."""

    def __init__(
        self,
        dim: int,
        layer_scale: float,
        stochastic_depth_prob: float,
        norm_layer: Maker | None = None,
    ) -> None:
        super().__init__()
        self.block = nn.Sequential(
            nn.Conv2d(dim, dim, 7, padding=3, groups=dim),
            Permute([0, 2, 3, 1]),
            (norm_layer or partial(nn.LayerNorm, eps=1e-6))(dim),
            nn.Linear(dim, 4 * dim),
            nn.GELU(),
            nn.Linear(4 * dim, dim),
            Permute([0, 3, 1, 2]),
        )
        self.layer_scale = nn.Parameter(rushlight.full((dim, 1, 1), float(layer_scale)))
        self.stochastic_depth = StochasticDepth(stochastic_depth_prob, "row")

    def forward(self, input: Tensor) -> Any:
        return input + self.stochastic_depth(self.layer_scale * self.block(input))


class ConvNeXt(nn.Module):
    """Stages of `depths` blocks. The first has `width` channels, and each next twice as many."""

    def __init__(
        self,
        width: int,
        depths: Sequence[int],
        stochastic_depth_prob: float = 0.0,
        layer_scale: float = 1e-6,
        num_classes: int = 1000,
        block: Maker | None = None,
        norm_layer: Maker | None = None,
    ) -> None:
        super().__init__()
        norm, total = norm_layer or partial(LayerNorm2d, eps=1e-6), sum(depths)
        drops = (stochastic_depth_prob * i / (total - 1) for i in range(total))
        self.features = nn.Sequential(
            Conv2dNormActivation(3, width, 4, 4, 0, 1, norm, None, bias=True)
        )
        for stage, depth in enumerate(depths):
            if stage:
                self.features.append(nn.Sequential(norm(width), nn.Conv2d(width, 2 * width, 2, 2)))
                width *= 2
            blocks = [(block or CNBlock)(width, layer_scale, next(drops)) for _ in range(depth)]
            self.features.append(nn.Sequential(*blocks))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(norm(width), nn.Flatten(1), nn.Linear(width, num_classes))
        draw = partial(nn.init.trunc_normal_, std=0.02)
        initialize(self, draw, draw)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)))


convnext_tiny, ConvNeXt_Tiny_Weights = publish(
    "ConvNeXt_Tiny", ConvNeXt, 96, (3, 3, 9, 3), stochastic_depth_prob=0.1
)
convnext_small, ConvNeXt_Small_Weights = publish(
    "ConvNeXt_Small", ConvNeXt, 96, (3, 3, 27, 3), stochastic_depth_prob=0.4
)
convnext_base, ConvNeXt_Base_Weights = publish(
    "ConvNeXt_Base", ConvNeXt, 128, (3, 3, 27, 3), stochastic_depth_prob=0.5
)
convnext_large, ConvNeXt_Large_Weights = publish(
    "ConvNeXt_Large", ConvNeXt, 192, (3, 3, 27, 3), stochastic_depth_prob=0.5
)
