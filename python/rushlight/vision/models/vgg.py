"""Plain stacks of 3x3 convolutions (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import nn
from rushlight.vision.models._api import publish
from rushlight.vision.models._utils import (
    PooledClassifier,
    fan_out_normal,
    initialize,
    small_normal,
)

__all__ = [
    "VGG",
    "VGG11_BN_Weights",
    "VGG11_Weights",
    "VGG13_BN_Weights",
    "VGG13_Weights",
    "VGG16_BN_Weights",
    "VGG16_Weights",
    "VGG19_BN_Weights",
    "VGG19_Weights",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]


def _plan(*depths: int) -> list[Any]:
    stages = zip((64, 128, 256, 512, 512), depths, strict=True)
    return [step for width, depth in stages for step in [*[width] * depth, "M"]]


cfgs = {
    "A": _plan(1, 1, 2, 2, 2),
    "B": _plan(2, 2, 2, 2, 2),
    "D": _plan(2, 2, 3, 3, 3),
    "E": _plan(2, 2, 4, 4, 4),
}


def make_layers(cfg: Sequence[Any], batch_norm: bool = False) -> nn.Sequential:
    """A convolution for each width in the list, and a max pool for each "M"."""
    layers, channels = nn.Sequential(), 3
    for step in cfg:
        if step == "M":
            layers.append(nn.MaxPool2d(2, 2))
        else:
            norms = [nn.BatchNorm2d(step)] if batch_norm else []
            layers.extend([nn.Conv2d(channels, step, 3, padding=1), *norms, nn.ReLU(True)])
            channels = step
    return layers


class VGG(PooledClassifier):
    """`features`, and then three linear layers."""

    def __init__(
        self,
        features: nn.Module,
        num_classes: int = 1000,
        init_weights: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.features, self.avgpool = features, nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential()
        for width in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(width, 4096), nn.ReLU(True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            initialize(self, fan_out_normal, small_normal)


def _vgg(plan: str, batch_norm: bool, **options: Any) -> VGG:
    return VGG(make_layers(cfgs[plan], batch_norm), **options)


vars(_vgg)["_options_for"] = lambda weights: {"init_weights": False}


vgg11, VGG11_Weights = publish("VGG11", _vgg, "A", False)
vgg11_bn, VGG11_BN_Weights = publish("VGG11_BN", _vgg, "A", True)
vgg13, VGG13_Weights = publish("VGG13", _vgg, "B", False)
vgg13_bn, VGG13_BN_Weights = publish("VGG13_BN", _vgg, "B", True)
vgg16, VGG16_Weights = publish("VGG16", _vgg, "D", False)
vgg16_bn, VGG16_BN_Weights = publish("VGG16_BN", _vgg, "D", True)
vgg19, VGG19_Weights = publish("VGG19", _vgg, "E", False)
vgg19_bn, VGG19_BN_Weights = publish("VGG19_BN", _vgg, "E", True)
