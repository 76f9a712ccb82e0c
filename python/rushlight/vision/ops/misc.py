"""The small blocks that models of images are built from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor, nn
from rushlight.nn.modules._layer import Layer, Sizes, per_dimension

__all__ = [
    "MLP",
    "Conv2dNormActivation",
    "Conv3dNormActivation",
    "FrozenBatchNorm2d",
    "Permute",
    "SqueezeExcitation",
    "StochasticDepth",
    "stochastic_depth",
]

Maker = Callable[..., nn.Module]
_USUAL: Any = object()


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """Drops the whole "batch", or each "row" of it, with chance `p`, and scales up what is kept."""
    if not 0 <= p <= 1 or mode not in ("batch", "row"):
        raise ValueError(
            f"stochastic_depth: needs p from 0 to 1, and 'batch' or 'row': {p=}, {mode=}"
        )
    if not training or p == 0:
        return input
    shape = len(input) if mode == "row" else 1, *[1] * (input.ndim - 1)
    return input * input.new_empty(shape).bernoulli_(1 - p).div_(1 - p or 1)


class StochasticDepth(Layer):
    """`stochastic_depth`, in training."""

    _shown = "p", "mode"

    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)


class FrozenBatchNorm2d(nn.Module):
    """A batch norm whose statistics, weight and bias are all buffers."""

    def __init__(self, num_features: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        for name, value in (
            ("weight", 1.0),
            ("bias", 0.0),
            ("running_mean", 0.0),
            ("running_var", 1.0),
        ):
            self.register_buffer(name, rushlight.full((num_features,), value))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        state_dict.pop(f"{prefix}num_batches_tracked", None)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def forward(self, x: Tensor) -> Any:
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return x * scale.view(-1, 1, 1) + (self.bias - self.running_mean * scale).view(-1, 1, 1)

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, eps={self.eps}"


def _activation(make: Maker, inplace: bool | None) -> nn.Module:
    return make() if inplace is None else make(inplace=inplace)


class ConvNormActivation(nn.Sequential):
    """A convolution that keeps the size, and then a norm and an activation unless they are None."""

    _rank, _conv, _norm = 2, nn.Conv2d, nn.BatchNorm2d

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Sizes | str | None = None,
        groups: int = 1,
        norm_layer: Maker | None = _USUAL,
        activation_layer: Maker | None = nn.ReLU,
        dilation: Sizes = 1,
        inplace: bool | None = True,
        bias: bool | None = None,
    ) -> None:
        if padding is None:
            sides = zip(
                *(per_dimension(x, self._rank) for x in (kernel_size, dilation)), strict=True
            )
            padding = [(size - 1) // 2 * gap for size, gap in sides]
        bias = norm_layer is None if bias is None else bias
        super().__init__(
            self._conv(
                in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
            )
        )
        if norm_layer is not None:
            self.append((self._norm if norm_layer is _USUAL else norm_layer)(out_channels))
        if activation_layer is not None:
            self.append(_activation(activation_layer, inplace))
        self.out_channels = out_channels


class Conv2dNormActivation(ConvNormActivation):
    """A convolution of images, a norm and an activation."""


class Conv3dNormActivation(ConvNormActivation):
    """A convolution of volumes, a norm and an activation."""

    _rank, _conv, _norm = 3, nn.Conv3d, nn.BatchNorm3d  # type: ignore[assignment]


class SqueezeExcitation(nn.Module):
    """Scales each channel by what a small network makes of the means of all."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: Maker = nn.ReLU,
        scale_activation: Maker = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc1 = nn.Conv2d(input_channels, squeeze_channels, 1)
        self.fc2 = nn.Conv2d(squeeze_channels, input_channels, 1)
        self.activation, self.scale_activation = activation(), scale_activation()

    def forward(self, input: Tensor) -> Any:
        return input * self.scale_activation(
            self.fc2(self.activation(self.fc1(self.avgpool(input))))
        )


class MLP(nn.Sequential):
    """Linear layers of these widths, each with dropout, and with an activation between them."""

    def __init__(
        self,
        in_channels: int,
        hidden_channels: Sequence[int],
        norm_layer: Maker | None = None,
        activation_layer: Maker = nn.ReLU,
        inplace: bool | None = None,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        for count, width in enumerate(hidden_channels, 1):
            self.append(nn.Linear(in_channels, width, bias))
            if count < len(hidden_channels):
                self.extend([norm_layer(width)] if norm_layer else [])
                self.append(_activation(activation_layer, inplace))
            self.append(nn.Dropout(dropout, bool(inplace)))
            in_channels = width


class Permute(nn.Module):
    """`Tensor.permute`."""

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)
