"""Instance normalization."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight._core._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.batchnorm import _LazyNormBase, _NormBase

__all__ = [
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
]


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_batch = input.ndim == self._input_ranks[1]
        batch = input if is_batch else input.unsqueeze(0)
        if batch.shape[1] != self.num_features:
            problem = (
                f"input has {batch.shape[1]} channels, but num_features is {self.num_features}"
            )
            if self.affine:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=3)
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        from_input = self.training or not self.track_running_stats
        result = F.instance_norm(batch, *tensors, from_input, self.momentum or 0.0, self.eps)
        return result if is_batch else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Standardises each channel of a sequence on its own."""

    _input_ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of an image on its own."""

    _input_ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardises each channel of a volume on its own."""

    _input_ranks = (4, 5)


class _LazyInstanceNorm(_LazyNormBase):
    def _channels_of(self, input: Tensor) -> int:
        return input.shape[-self._input_ranks[0]]


class LazyInstanceNorm1d(_LazyInstanceNorm, InstanceNorm1d):
    """An InstanceNorm1d that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm1d


class LazyInstanceNorm2d(_LazyInstanceNorm, InstanceNorm2d):
    """An InstanceNorm2d that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm2d


class LazyInstanceNorm3d(_LazyInstanceNorm, InstanceNorm3d):
    """An InstanceNorm3d that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm3d
