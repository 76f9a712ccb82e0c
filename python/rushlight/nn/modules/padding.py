"""Layers that add a border. The widths come in pairs, last dimension first."""

from __future__ import annotations

from rushlight._core._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._layer import Sizes, per_dimension
from rushlight.nn.modules.module import Module

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _rank: int
    _mode = "constant"

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = per_dimension(padding, 2 * self._rank)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ZeroPad(_PadNd):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding)
        self.value = 0.0

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)


class ZeroPad1d(_ZeroPad):
    """Surrounds a sequence with zeros."""

    _rank = 1


class ZeroPad2d(_ZeroPad):
    """Surrounds an image with zeros."""

    _rank = 2


class ZeroPad3d(_ZeroPad):
    """Surrounds a volume with zeros."""

    _rank = 3


class ReflectionPad1d(_PadNd):
    """Surrounds a sequence with its mirror image."""

    _rank = 1
    _mode = "reflect"


class ReflectionPad2d(_PadNd):
    """Surrounds an image with its mirror image."""

    _rank = 2
    _mode = "reflect"


class ReflectionPad3d(_PadNd):
    """Surrounds a volume with its mirror image."""

    _rank = 3
    _mode = "reflect"


class ReplicationPad1d(_PadNd):
    """Surrounds a sequence with copies of its edges."""

    _rank = 1
    _mode = "replicate"


class ReplicationPad2d(_PadNd):
    """Surrounds an image with copies of its edges."""

    _rank = 2
    _mode = "replicate"


class ReplicationPad3d(_PadNd):
    """Surrounds a volume with copies of its edges."""

    _rank = 3
    _mode = "replicate"


class CircularPad1d(_PadNd):
    """Surrounds a sequence with copies of itself."""

    _rank = 1
    _mode = "circular"


class CircularPad2d(_PadNd):
    """Surrounds an image with copies of itself."""

    _rank = 2
    _mode = "circular"


class CircularPad3d(_PadNd):
    """Surrounds a volume with copies of itself."""

    _rank = 3
    _mode = "circular"


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ConstantPad1d(_ConstantPadNd):
    """Surrounds a sequence with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Surrounds an image with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Surrounds a volume with `value`."""

    _rank = 3
