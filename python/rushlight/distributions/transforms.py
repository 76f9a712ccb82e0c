"""Invertible functions with known Jacobians, for `TransformedDistribution`."""

from __future__ import annotations

import math
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight._python_ops._shapes import broadcast_shapes
from rushlight.distributions import constraints
from rushlight.distributions._structured import (
    CatTransform,
    CorrCholeskyTransform,
    CumulativeDistributionTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    StackTransform,
    StickBreakingTransform,
)
from rushlight.distributions._structured import _clipped_sigmoid as _clipped_sigmoid
from rushlight.distributions._transform import (
    ComposeTransform,
    IndependentTransform,
    ReshapeTransform,
    Transform,
)
from rushlight.distributions._transform import _InverseTransform as _InverseTransform
from rushlight.distributions.constraints import _with_event_dim
from rushlight.distributions.distribution import _Shape
from rushlight.distributions.utils import (
    _softplus,
    _sum_rightmost,
    broadcast_all,
)

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]


class _Formula(Transform):
    """A formula whose parameters, if it has any, broadcast with its argument."""

    domain = codomain = constraints.real
    bijective = True

    def forward_shape(self, shape: _Shape) -> _Shape:
        shapes = [x.shape for x in self._identity() if isinstance(x, Tensor)]
        return broadcast_shapes(shape, *shapes) if shapes else shape

    inverse_shape = forward_shape

    def _identity(self) -> tuple[Any, ...]:
        return ()


class AffineTransform(_Formula):
    """`loc + scale * x`."""

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = _with_event_dim(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else (scale > 0) - (scale < 0)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale if isinstance(self.scale, Tensor) else x.new_tensor(self.scale)
        each = _C.broadcast_tensors(scale.abs().log(), x)[0]
        return _sum_rightmost(each, self.event_dim)

    def _identity(self) -> tuple[Any, ...]:
        return self.loc, self.scale

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale


class PowerTransform(_Formula):
    """`x ** exponent`."""

    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    @property
    def sign(self) -> Any:
        return self.exponent.sign()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def _identity(self) -> tuple[Any, ...]:
        return (self.exponent,)

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(1 / self.exponent)


class ExpTransform(_Formula):
    """`exp(x)`."""

    codomain = constraints.positive
    sign = 1

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class SigmoidTransform(_Formula):
    """`sigmoid(x)`, kept from reaching 0 or 1."""

    codomain = constraints.unit_interval
    sign = 1

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -_softplus(-x) - _softplus(x)

    def _call(self, x: Tensor) -> Tensor:
        return self._inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inside(y).logit()

    @staticmethod
    def _inside(y: Tensor) -> Tensor:
        limits = finfo(y.dtype)
        return y.clamp(limits.tiny, 1 - limits.eps)


class SoftplusTransform(_Formula):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive
    sign = 1

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -_softplus(-x)

    def _call(self, x: Tensor) -> Tensor:
        return _softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()


class TanhTransform(_Formula):
    """`tanh(x)`. It rounds to 1 for large x, so give it `cache_size=1` to score its own draws."""

    codomain = constraints.interval(-1.0, 1.0)
    sign = 1

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (math.log(2) - _C.logaddexp(x, -x))

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()


class AbsTransform(_Formula):
    """`abs(x)`, which is not one to one."""

    codomain = constraints.positive
    bijective = False

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class SoftmaxTransform(_Formula):
    """The softmax of the last dimension, which is not one to one."""

    domain, codomain = constraints.real_vector, constraints.simplex
    bijective = False

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


identity_transform = ComposeTransform([])
