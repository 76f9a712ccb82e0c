"""What the families of models share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import Tensor, nn


def _make_divisible(v: float, divisor: int, min_value: int | None = None) -> int:
    """The nearest multiple, unless that is over a tenth smaller."""
    rounded = max(min_value or divisor, int(v + divisor / 2) // divisor * divisor)
    return rounded + divisor * (rounded < 0.9 * v)


def fan_out_normal(weight: Tensor) -> None:
    nn.init.kaiming_normal_(weight, mode="fan_out")


def small_normal(weight: Tensor) -> None:
    nn.init.normal_(weight, 0, 0.01)


def initialize(
    model: nn.Module, convolution: Callable[[Any], object], linear: Callable[[Any], object] | None
) -> None:
    """Draws the weights of these two kinds of layer again, and clears their biases."""
    for layer in model.modules():
        draw = convolution if isinstance(layer, nn.Conv2d) else linear
        if draw is not None and isinstance(layer, (nn.Conv2d, nn.Linear)):
            draw(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class PooledClassifier(nn.Module):
    """Runs `features`, `avgpool` and `classifier`."""

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))
