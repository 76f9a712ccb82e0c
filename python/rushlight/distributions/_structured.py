"""Transforms onto shares and matrices, and those that treat the parts of a tensor apart."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight.distributions import constraints
from rushlight.distributions._transform import Transform
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.utils import (
    _softplus,
    _sum_rightmost,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)


def _clipped_sigmoid(x: Tensor) -> Tensor:
    limits = finfo(x.dtype)
    return x.sigmoid().clamp(limits.tiny, 1 - limits.eps)


def _left_before(kept: Tensor) -> Tensor:
    """What is left of 1 before each step and after the last, where a step keeps this share."""
    return _C.cat([kept.new_ones((*kept.shape[:-1], 1)), kept.cumprod(-1)], -1)


def _sum_after(parts: Tensor) -> Tensor:
    """For each part but the last, the sum of those after it."""
    return parts[..., 1:].flip(-1).cumsum(-1).flip(-1)


def _last_size(shape: _Shape, dims: int = 1) -> int:
    if len(shape) < dims:
        raise ValueError(f"Too few dimensions on input: {list(shape)} needs at least {dims}")
    return shape[-1]


class _Fixed(Transform):
    def _identity(self) -> tuple[Any, ...]:
        return ()


class StickBreakingTransform(_Fixed):
    """From n numbers to n + 1 shares. Each takes a part of what is left; zeros give equal ones."""

    domain, codomain = constraints.real_vector, constraints.simplex
    bijective = True

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() - _softplus(x - self._centres(x))).sum(-1)

    def forward_shape(self, shape: _Shape) -> _Shape:
        return _C.Size((*shape[:-1], _last_size(shape) + 1))

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return _C.Size((*shape[:-1], _last_size(shape) - 1))

    @staticmethod
    def _centres(x: Tensor) -> Tensor:
        return _C.arange(x.size(-1), 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        taken = _clipped_sigmoid(x - self._centres(x))
        left = _left_before(1 - taken)
        return _C.cat([taken * left[..., :-1], left[..., -1:]], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        left = _sum_after(y).clamp(min=finfo(y.dtype).tiny)
        return y[..., :-1].log() - left.log() + self._centres(left)


class CorrCholeskyTransform(_Fixed):
    """From n (n - 1) / 2 numbers to the Cholesky factor of a correlation matrix of n rows."""

    domain, codomain = constraints.real_vector, constraints.corr_cholesky
    bijective = True

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor, intermediates: object = None) -> Tensor:
        of_tanh = 2 * (math.log(2) - _C.logaddexp(x, -x))
        return (of_tanh + self._room_in_row(y).log() / 2).sum(-1)

    def forward_shape(self, shape: _Shape) -> _Shape:
        count = _last_size(shape)
        rows = math.isqrt(2 * count) + 1
        if rows * (rows - 1) != 2 * count:
            raise ValueError(f"CorrCholeskyTransform: {count} elements fill no triangle")
        return _C.Size((*shape[:-1], rows, rows))

    def inverse_shape(self, shape: _Shape) -> _Shape:
        if (rows := _last_size(shape, 2)) != shape[-2]:
            raise ValueError(f"CorrCholeskyTransform: {list(shape)} is not square")
        return _C.Size((*shape[:-2], rows * (rows - 1) // 2))

    @staticmethod
    def _room_in_row(y: Tensor) -> Tensor:
        """For each element below the diagonal, the squares of it and of those after it."""
        return tril_matrix_to_vec(y.square().flip(-1).cumsum(-1).flip(-1), -1)

    def _call(self, x: Tensor) -> Tensor:
        eps = finfo(x.dtype).eps
        shares = vec_to_tril_matrix(x.tanh().clamp(eps - 1, 1 - eps), -1)
        lengths = _left_before((1 - shares.square()).sqrt())[..., :-1]
        return (shares + _C.eye(shares.size(-1), dtype=x.dtype, device=x.device)) * lengths

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) / self._room_in_row(y).sqrt()).atanh()


class LowerCholeskyTransform(_Fixed):
    """The lower triangle of a matrix, with `exp` of its diagonal."""

    domain: Any = constraints.independent(constraints.real, 2)
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(LowerCholeskyTransform):
    """That triangle, times its transpose."""

    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = super()._call(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return super()._inverse(_C.linalg_cholesky(y))


class CumulativeDistributionTransform(Transform):
    """The `cdf` of a distribution."""

    codomain = constraints.unit_interval
    bijective = True
    sign = 1

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    @property
    def domain(self) -> Any:
        """The distribution's support."""
        return self.distribution.support

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)


class _Piecewise(Transform):
    _split: Callable[[Tensor], Sequence[Tensor]]
    _join: Callable[[list[Tensor], int], Tensor]

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms = [part.with_cache(cache_size) if cache_size else part for part in tseq]
        self.dim = dim
        self.bijective = all(part.bijective for part in self.transforms)

    def _each(self, *tensors: Tensor) -> Iterable[tuple[Any, ...]]:
        return zip(self.transforms, *map(self._split, tensors), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([part(piece) for part, piece in self._each(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([part.inv(piece) for part, piece in self._each(y)], self.dim)


class StackTransform(_Piecewise):
    """A transform for each slice along `dim`."""

    _join = staticmethod(_C.stack)

    @constraints.dependent_property
    def domain(self) -> Any:
        """That of each transform, stacked."""
        return constraints.stack([part.domain for part in self.transforms], self.dim)

    @constraints.dependent_property
    def codomain(self) -> Any:
        """That of each transform, stacked."""
        return constraints.stack([part.codomain for part in self.transforms], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [part.log_abs_det_jacobian(*pieces) for part, *pieces in self._each(x, y)]
        return _C.stack(terms, self.dim)

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.unbind(self.dim)


class CatTransform(_Piecewise):
    """A transform for each run of `lengths` along `dim`."""

    _join = staticmethod(_C.cat)

    def __init__(
        self,
        tseq: Iterable[Transform],
        dim: int = 0,
        lengths: Iterable[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        self.length = sum(self.lengths)

    @constraints.dependent_property
    def domain(self) -> Any:
        """That of each transform, joined."""
        return constraints.cat([part.domain for part in self.transforms], self.dim, self.lengths)

    @constraints.dependent_property
    def codomain(self) -> Any:
        """That of each transform, joined."""
        return constraints.cat([part.codomain for part in self.transforms], self.dim, self.lengths)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(*pieces), self.event_dim - part.event_dim)
            for part, *pieces in self._each(x, y)
        ]
        dim = self.dim % x.dim() - x.dim() + self.event_dim
        return _C.cat(terms, dim) if dim < 0 else _C.stack(terms).sum(0)

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.split(self.lengths, self.dim)
