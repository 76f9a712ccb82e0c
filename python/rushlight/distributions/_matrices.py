"""Distributions of covariance and correlation matrices."""

from __future__ import annotations

import math
from typing import Any

from rushlight import _C
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight._python_ops._shapes import broadcast_shapes
from rushlight.distributions import constraints
from rushlight.distributions._gamma import Beta, Chi2
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.multivariate_normal import _Covariance
from rushlight.distributions.utils import broadcast_all, vec_to_tril_matrix


class Wishart(_Covariance, ExponentialFamily):
    """The sum of the outer products of `df` Gaussian vectors, whose covariance is given."""

    support = constraints.positive_definite
    has_rsample = True
    _batched = ("df", *_Covariance._matrix_constraints)
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._choose(covariance_matrix, precision_matrix, scale_tril)
        df = df if isinstance(df, Tensor) else matrix.new_tensor(df)
        batch_shape = broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch_shape)
        if (df <= matrix.size(-1) - 1).any():
            raise ValueError(f"Wishart: df must be above {matrix.size(-1) - 1}, not {df}")
        self._start(name, matrix, batch_shape, matrix.shape[-2:], validate_args)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        """What the parameters must satisfy."""
        return {**self._matrix_constraints, "df": constraints.greater_than(self._size - 1)}

    @property
    def _size(self) -> int:
        return self._event_shape[-1]

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = (self.df - self._size - 1)[..., None, None]
        return _C.where(excess > 0, excess * self.covariance_matrix, math.nan)

    @property
    def variance(self) -> Tensor:
        spread = self.covariance_matrix.diagonal(0, -2, -1)
        squares = self.covariance_matrix.square() + spread.unsqueeze(-1) * spread.unsqueeze(-2)
        return self.df[..., None, None] * squares

    def rsample(self, sample_shape: _Shape = (), max_try_correction: int | None = None) -> Tensor:
        """A draw that rounds to a singular matrix is made again, by default up to 10 times."""
        tries = 10 if max_try_correction is None else max_try_correction
        if tries:
            self._draw(sample_shape)  # PyTorch discards its first draw, and its stream is kept
        draws = self._draw(sample_shape)
        for _ in range(tries - 1):
            if (is_sound := self.support.check(draws)).all():
                break
            draws = _C.where(is_sound[..., None, None], draws, self._draw(sample_shape))
        return draws

    def log_prob(self, value: Tensor) -> Tensor:
        trace = (self.precision_matrix * self._checked(value)).sum((-2, -1))
        log_det = _C.linalg_slogdet(value)[1]
        return ((self.df - self._size - 1) * log_det - trace) / 2 - self._log_area()

    def entropy(self) -> Tensor:
        halves = (self.df.unsqueeze(-1) - _C.arange(self._size, device=self.df.device)) / 2
        log_det = halves.digamma().sum(-1) + self._size * math.log(2) + 2 * self._log_volume()
        return self._log_area() + (self.df * self._size - (self.df - self._size - 1) * log_det) / 2

    def _log_area(self) -> Tensor:
        of_scale = self.df * (self._size * math.log(2) / 2 + self._log_volume())
        return of_scale + (self.df / 2).mvlgamma(self._size)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        """Bartlett's decomposition."""
        size, df = self._size, self.df
        freedoms = df.unsqueeze(-1) - _C.arange(size, device=df.device)
        lengths = Chi2(freedoms, False).rsample(sample_shape).sqrt().clamp(min=finfo(df.dtype).eps)
        below = lengths.new_empty((*lengths.shape[:-1], size * (size - 1) // 2)).normal_()
        root = self._unbroadcasted_scale_tril @ (
            lengths.diag_embed() + vec_to_tril_matrix(below, -1)
        )
        return root @ root.mT

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.precision_matrix / -2, (self.df - self._size - 1) / 2

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        half_df = natural[1] + (self._size + 1) / 2
        return half_df.mvlgamma(self._size) - half_df * _C.linalg_slogdet(-natural[0])[1]


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix, weighted by `det ** (concentration - 1)`."""

    arg_constraints: Any = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    _batched = ("concentration",)

    def __init__(
        self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, not {dim}")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    @no_grad()
    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """The onion method: each row gets a direction, and a share of length off the diagonal."""
        eta = self.concentration.unsqueeze(-1)
        earlier = (_C.arange(self.dim, dtype=eta.dtype, device=eta.device) - 1).clamp(min=0)
        shares = Beta((earlier + 1) / 2, eta + (self.dim - 2 - earlier) / 2).sample(sample_shape)
        directions = self._room(eta, sample_shape).normal_().tril(-1)
        lengths = directions.square().sum(-1, True).sqrt()
        below = directions * shares.sqrt().unsqueeze(-1) / _C.where(lengths > 0, lengths, 1)
        rest = (1 - below.square().sum(-1)).clamp(min=finfo(eta.dtype).tiny)
        return below + rest.sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        eta = self.concentration.unsqueeze(-1)
        rows = _C.arange(1, self.dim, dtype=eta.dtype, device=eta.device)
        powers = 2 * eta + (self.dim - 3 - rows)
        middle = eta + (self.dim - 1) / 2
        log_areas = rows * math.log(math.pi) / 2 + (middle - rows / 2).lgamma() - middle.lgamma()
        diagonal = self._checked(value).diagonal(0, -2, -1)[..., 1:]
        return (powers * diagonal.log() - log_areas).sum(-1)
