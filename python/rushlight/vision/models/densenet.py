"""Networks in which each layer reads all earlier ones of its stage (Huang et al., 2016)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor, nn
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import checkpoint
from rushlight.vision.models._api import publish
from rushlight.vision.models._utils import initialize

__all__ = [
    "DenseNet",
    "DenseNet121_Weights",
    "DenseNet161_Weights",
    "DenseNet169_Weights",
    "DenseNet201_Weights",
    "densenet121",
    "densenet161",
    "densenet169",
    "densenet201",
]


class _DenseLayer(nn.Module):
    def __init__(
        self,
        channels: int,
        growth_rate: int,
        bn_size: int,
        drop_rate: float,
        memory_efficient: bool,
    ) -> None:
        super().__init__()
        narrow = bn_size * growth_rate
        self.norm1, self.relu1 = nn.BatchNorm2d(channels), nn.ReLU(True)
        self.conv1 = nn.Conv2d(channels, narrow, 1, bias=False)
        self.norm2, self.relu2 = nn.BatchNorm2d(narrow), nn.ReLU(True)
        self.conv2 = nn.Conv2d(narrow, growth_rate, 3, padding=1, bias=False)
        self.drop_rate, self.memory_efficient = drop_rate, memory_efficient

    def _narrowed(self, *earlier: Tensor) -> Any:
        return self.conv1(self.relu1(self.norm1(rushlight.cat(earlier, 1))))

    def forward(self, input: Tensor | Sequence[Tensor]) -> Any:
        earlier = [input] if isinstance(input, Tensor) else input
        if self.memory_efficient:
            x = checkpoint(self._narrowed, *earlier, use_reentrant=False)
        else:
            x = self._narrowed(*earlier)
        return F.dropout(self.conv2(self.relu2(self.norm2(x))), self.drop_rate, self.training)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        """The published files say `norm.1` for `norm1`."""
        for key in list(state_dict):
            state_dict[prefix + re.sub(r"^(\w+)\.([12])\.", r"\1\2.", key[len(prefix) :])] = (
                state_dict.pop(key)
            )
        super()._load_from_state_dict(state_dict, prefix, *rest)


class _DenseBlock(nn.ModuleDict):
    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for layer in self.values():
            features.append(layer(features))
        return rushlight.cat(features, 1)


class _Transition(nn.Sequential):
    def __init__(self, num_input_features: int, num_output_features: int) -> None:
        super().__init__()
        self.norm, self.relu = nn.BatchNorm2d(num_input_features), nn.ReLU(True)
        self.conv = nn.Conv2d(num_input_features, num_output_features, 1, bias=False)
        self.pool = nn.AvgPool2d(2, 2)


class DenseNet(nn.Module):
    """Stages of `block_config` layers, each of which adds `growth_rate` channels."""

    def __init__(
        self,
        growth_rate: int = 32,
        block_config: Sequence[int] = (6, 12, 24, 16),
        num_init_features: int = 64,
        bn_size: int = 4,
        drop_rate: float = 0,
        num_classes: int = 1000,
        memory_efficient: bool = False,
    ) -> None:
        super().__init__()
        channels, settings = num_init_features, (growth_rate, bn_size, drop_rate, memory_efficient)
        self.features = steps = nn.Sequential()
        steps.conv0, steps.norm0 = (
            nn.Conv2d(3, channels, 7, 2, 3, bias=False),
            nn.BatchNorm2d(channels),
        )
        steps.relu0, steps.pool0 = nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
        for stage, count in enumerate(block_config, 1):
            layers = {
                f"denselayer{i + 1}": _DenseLayer(channels + i * growth_rate, *settings)
                for i in range(count)
            }
            steps.add_module(f"denseblock{stage}", _DenseBlock(layers))
            channels += count * growth_rate
            if stage < len(block_config):
                steps.add_module(f"transition{stage}", _Transition(channels, channels // 2))
                channels //= 2
        steps.norm5, self.classifier = nn.BatchNorm2d(channels), nn.Linear(channels, num_classes)
        initialize(self, nn.init.kaiming_normal_, lambda weight: None)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.features(x).relu().mean((2, 3)))


densenet121, DenseNet121_Weights = publish("DenseNet121", DenseNet, 32, (6, 12, 24, 16), 64)
densenet161, DenseNet161_Weights = publish("DenseNet161", DenseNet, 48, (6, 12, 36, 24), 96)
densenet169, DenseNet169_Weights = publish("DenseNet169", DenseNet, 32, (6, 12, 32, 32), 64)
densenet201, DenseNet201_Weights = publish("DenseNet201", DenseNet, 32, (6, 12, 48, 32), 64)
