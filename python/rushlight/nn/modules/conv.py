"""Convolutional layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._layer import (
    Sizes,
    changed_settings,
    new_parameter,
    per_dimension,
    reset_affine,
)
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import UninitializedParameter

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_dimension(kernel_size, self._rank)
        self.stride = per_dimension(stride, self._rank)
        self.padding: Any = (
            padding if isinstance(padding, str) else per_dimension(padding, self._rank)
        )
        self.dilation = per_dimension(dilation, self._rank)
        self.transposed = transposed
        self.output_padding = per_dimension(output_padding, self._rank)
        self.groups = groups
        self.padding_mode = padding_mode
        self._check_settings()
        self.weight = new_parameter(self._weight_shape(), device, dtype)
        self.register_parameter(
            "bias", new_parameter(out_channels, device, dtype) if bias else None
        )
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.groups <= 0:
            raise ValueError(f"groups must be a positive integer, not {self.groups}")
        for name in ("in_channels", "out_channels"):
            if (count := getattr(self, name)) % self.groups:
                raise ValueError(f"{name} must be divisible by groups: {count} and {self.groups}")
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise ValueError(f"Invalid padding string {self.padding!r}; use 'same' or 'valid'")
        if self.padding == "same" and set(self.stride) != {1}:
            raise ValueError("padding='same' is not supported for strided convolutions")
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if self.padding_mode not in modes:
            raise ValueError(f"padding_mode must be one of {modes}, not {self.padding_mode!r}")

    @property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        """The padding in the form that `pad` takes."""
        if isinstance(self.padding, str):
            spans = zip(self.dilation, self.kernel_size, strict=True)
            totals = [step * (size - 1) if self.padding == "same" else 0 for step, size in spans]
        else:
            totals = [2 * width for width in self.padding]
        return [side for total in totals[::-1] for side in (total // 2, total - total // 2)]

    def __getstate__(self) -> dict[str, Any]:
        """With the padding in the form that PyTorch expects of a layer that it loads."""
        padding = self._reversed_padding_repeated_twice
        return super().__getstate__() | {"_reversed_padding_repeated_twice": padding}

    def _weight_shape(self) -> tuple[int, ...]:
        whole, grouped = (self.out_channels, self.in_channels)[:: -1 if self.transposed else 1]
        return whole, grouped // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        """Draws a new weight and bias, uniformly within 1 / sqrt(fan_in) of zero."""
        reset_affine(self.weight, self.bias)

    def extra_repr(self) -> str:
        usual = {
            "padding": (0,) * self._rank,
            "dilation": (1,) * self._rank,
            "output_padding": (0,) * self._rank,
            "groups": 1,
        }
        parts = [
            f"{self.in_channels}, {self.out_channels}",
            f"kernel_size={self.kernel_size}, stride={self.stride}",
            *changed_settings(self, **usual),
            *["bias=False"] * (self.bias is None),
            *changed_settings(self, padding_mode="zeros"),
        ]
        return ", ".join(parts)


class _Conv(_ConvNd):
    _convolve: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, False, 0, groups, bias, padding_mode, device, dtype
        )

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = 0
        return self._convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    _convolve: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        settings = kernel_size, stride, padding, dilation, True, output_padding, groups, bias
        super().__init__(in_channels, out_channels, *settings, padding_mode, device, dtype)

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        if len(output_size) not in (self._rank, input.ndim):
            raise ValueError(
                f"output_size must have {self._rank} or {input.ndim} elements, not {output_size}"
            )
        extra = []
        for i in range(-self._rank, 0):
            reach = self.dilation[i] * (self.kernel_size[i] - 1) + 1
            least = (input.shape[i] - 1) * self.stride[i] - 2 * self.padding[i] + reach
            if not least <= output_size[i] < least + self.stride[i]:
                raise ValueError(
                    f"requested an output size of {output_size}, but dimension {i} can only range"
                    f" from {least} to {least + self.stride[i] - 1}"
                )
            extra.append(output_size[i] - least)
        return tuple(extra)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            extra = self._padding_to_reach(input, output_size)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return self._convolve(input, self.weight, self.bias, *settings)


class _LazyConvNd(LazyModuleMixin, _ConvNd):
    def _await_input(self, out_channels: int, bias: bool, device: Any, dtype: Any) -> None:
        self.out_channels = out_channels
        self.weight = UninitializedParameter(True, device, dtype)
        self.bias = UninitializedParameter(True, device, dtype) if bias else None

    def initialize_parameters(self, input: Tensor) -> None:
        if self.has_uninitialized_params():
            if input.ndim - self._rank not in (1, 2):
                raise RuntimeError(
                    f"Expected {self._rank + 1}D (unbatched) or {self._rank + 2}D (batched) input"
                    f" to {type(self).__name__}, not shape {list(input.shape)}"
                )
            self.in_channels = input.shape[-self._rank - 1]
            self._check_settings()
            self.weight.materialize(self._weight_shape())
            if self.bias is not None:
                self.bias.materialize((self.out_channels,))
            self.reset_parameters()
        shape = self.weight.shape
        self.in_channels = shape[0] if self.transposed else shape[1] * self.groups


class _LazyConv(_LazyConvNd, _Conv):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, dilation, groups, False, padding_mode)
        self._await_input(out_channels, bias, device, dtype)


class _LazyConvTranspose(_LazyConvNd, _ConvTransposeNd):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        window = kernel_size, stride, padding, output_padding
        super().__init__(0, 0, *window, groups, False, dilation, padding_mode)
        self._await_input(out_channels, bias, device, dtype)


class Conv1d(_Conv):
    """Slides learnt filters over a sequence."""

    _rank = 1
    _convolve = staticmethod(F.conv1d)


class Conv2d(_Conv):
    """Slides learnt filters over an image."""

    _rank = 2
    _convolve = staticmethod(F.conv2d)


class Conv3d(_Conv):
    """Slides learnt filters over a volume."""

    _rank = 3
    _convolve = staticmethod(F.conv3d)


class ConvTranspose1d(_ConvTransposeNd):
    """The adjoint of Conv1d, in which a stride enlarges the input."""

    _rank = 1
    _convolve = staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_ConvTransposeNd):
    """The adjoint of Conv2d, in which a stride enlarges the input."""

    _rank = 2
    _convolve = staticmethod(F.conv_transpose2d)


class ConvTranspose3d(_ConvTransposeNd):
    """The adjoint of Conv3d, in which a stride enlarges the input."""

    _rank = 3
    _convolve = staticmethod(F.conv_transpose3d)


class LazyConv1d(_LazyConv, Conv1d):
    """A Conv1d that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A Conv2d that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A Conv3d that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    """A ConvTranspose1d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    """A ConvTranspose2d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    """A ConvTranspose3d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
