"""Residual networks (He et al., 2015), with their grouped and wide forms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import Tensor, nn
from rushlight.vision.models._api import publish
from rushlight.vision.models._utils import fan_out_normal, initialize
from rushlight.vision.ops.misc import Maker

__all__ = [
    "ResNeXt50_32X4D_Weights",
    "ResNeXt101_32X8D_Weights",
    "ResNeXt101_64X4D_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "Wide_ResNet50_2_Weights",
    "Wide_ResNet101_2_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "resnext101_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]


def conv3x3(
    in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Conv2d:
    """A padded convolution with no bias."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A convolution with no bias, which only mixes channels."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class _Block(nn.Module):
    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Maker | None = None,
    ) -> None:
        super().__init__()
        width = int(planes * (base_width / 64)) * groups
        self._add_layers(
            inplanes, width, planes, (stride, groups, dilation), norm_layer or nn.BatchNorm2d
        )
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Any:
        change = self._change(self.relu(self.bn1(self.conv1(x))))
        return self.relu(change + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Adds two 3x3 convolutions of its input to that."""

    def _add_layers(
        self, given: int, width: int, planes: int, window: Sequence[int], norm: Maker
    ) -> None:
        if width != planes or window[2] > 1:
            raise ValueError("a BasicBlock has no groups, base_width or dilation; use Bottleneck")
        self.conv1, self.bn1, self.relu = (
            conv3x3(given, planes, *window),
            norm(planes),
            nn.ReLU(True),
        )
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)

    def _change(self, x: Tensor) -> Any:
        return self.bn2(self.conv2(x))


class Bottleneck(_Block):
    """Adds a 3x3 convolution of its input to that, in a quarter of the channels."""

    expansion = 4

    def _add_layers(
        self, given: int, width: int, planes: int, window: Sequence[int], norm: Maker
    ) -> None:
        self.conv1, self.bn1 = conv1x1(given, width), norm(width)
        self.conv2, self.bn2 = conv3x3(width, width, *window), norm(width)
        self.conv3, self.bn3 = (
            conv1x1(width, planes * self.expansion),
            norm(planes * self.expansion),
        )
        self.relu = nn.ReLU(True)

    def _change(self, x: Tensor) -> Any:
        return self.bn3(self.conv3(self.relu(self.bn2(self.conv2(x)))))


class ResNet(nn.Module):
    """Four stages, with `layers` blocks in each."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Maker | None = None,
    ) -> None:
        super().__init__()
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
        dilates = [False, *(replace_stride_with_dilation or [False] * 3)]
        for stage, (count, dilate) in enumerate(zip(layers, dilates, strict=True)):
            layer = self._make_layer(block, 64 << stage, count, 2 if stage else 1, dilate)
            self.add_module(f"layer{stage + 1}", layer)
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(self.inplanes, num_classes)
        initialize(self, fan_out_normal, None)
        for part in self.modules() if zero_init_residual else ():
            if (
                isinstance(part, _Block)
                and (last := getattr(part, "bn3", part.bn2).weight) is not None
            ):
                nn.init.zeros_(last)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        norm, made, earlier_dilation = self._norm_layer, planes * block.expansion, self.dilation
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        shortcut = None
        if stride != 1 or self.inplanes != made:
            shortcut = nn.Sequential(conv1x1(self.inplanes, made, stride), norm(made))
        shared = {"groups": self.groups, "base_width": self.base_width, "norm_layer": norm}
        first = block(self.inplanes, planes, stride, shortcut, dilation=earlier_dilation, **shared)
        self.inplanes = made
        rest = (block(made, planes, dilation=self.dilation, **shared) for _ in range(blocks - 1))
        return nn.Sequential(first, *rest)

    def _forward_impl(self, x: Tensor) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))

    def forward(self, x: Tensor) -> Any:
        return self._forward_impl(x)


resnet18, ResNet18_Weights = publish("ResNet18", ResNet, BasicBlock, [2, 2, 2, 2])
resnet34, ResNet34_Weights = publish("ResNet34", ResNet, BasicBlock, [3, 4, 6, 3])
resnet50, ResNet50_Weights = publish("ResNet50", ResNet, Bottleneck, [3, 4, 6, 3])
resnet101, ResNet101_Weights = publish("ResNet101", ResNet, Bottleneck, [3, 4, 23, 3])
resnet152, ResNet152_Weights = publish("ResNet152", ResNet, Bottleneck, [3, 8, 36, 3])
resnext50_32x4d, ResNeXt50_32X4D_Weights = publish(
    "ResNeXt50_32X4D", ResNet, Bottleneck, [3, 4, 6, 3], groups=32, width_per_group=4
)
resnext101_32x8d, ResNeXt101_32X8D_Weights = publish(
    "ResNeXt101_32X8D", ResNet, Bottleneck, [3, 4, 23, 3], groups=32, width_per_group=8
)
resnext101_64x4d, ResNeXt101_64X4D_Weights = publish(
    "ResNeXt101_64X4D", ResNet, Bottleneck, [3, 4, 23, 3], groups=64, width_per_group=4
)
wide_resnet50_2, Wide_ResNet50_2_Weights = publish(
    "Wide_ResNet50_2", ResNet, Bottleneck, [3, 4, 6, 3], width_per_group=128
)
wide_resnet101_2, Wide_ResNet101_2_Weights = publish(
    "Wide_ResNet101_2", ResNet, Bottleneck, [3, 4, 23, 3], width_per_group=128
)
