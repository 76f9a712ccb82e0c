"""The Gaussian whose covariance is a diagonal plus a matrix of low rank."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._python_ops._shapes import broadcast_shapes
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.multivariate_normal import _batch_mahalanobis, _batch_mv
from rushlight.distributions.utils import lazy_property


def _plus_identity(matrix: Tensor) -> Tensor:
    return matrix + _C.eye(matrix.size(-1), dtype=matrix.dtype, device=matrix.device)


class LowRankMultivariateNormal(Distribution):
    """The covariance is `cov_factor @ cov_factor.mT + diag(cov_diag)`, and is never formed."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True
    _batched = (*arg_constraints, "covariance_matrix", "precision_matrix", "scale_tril")

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event = loc.shape[-1:]
        if not event or cov_factor.shape[-2:-1] != event or cov_diag.shape[-1:] != event:
            raise ValueError(
                "LowRankMultivariateNormal: loc, cov_factor and cov_diag must end in [n], [n, rank]"
                f" and [n], but are {list(loc.shape)}, {list(cov_factor.shape)} and"
                f" {list(cov_diag.shape)}"
            )
        batch = broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        super().__init__(batch, event, validate_args)
        # By Woodbury's identity, this small factor gives the inverse and the determinant.
        self._capacitance_tril = _C.linalg_cholesky(_plus_identity(self._weighed() @ cov_factor))

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of a draw's elements."""
        factor = self._unbroadcasted_cov_factor
        return self._over_batch(factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed())

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance matrix."""
        roots = self._unbroadcasted_cov_diag.sqrt().unsqueeze(-1)
        scaled = self._unbroadcasted_cov_factor / roots
        return self._over_batch(roots * _C.linalg_cholesky(_plus_identity(scaled @ scaled.mT)))

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance matrix."""
        part = _C.linalg_solve_triangular(self._capacitance_tril, self._weighed(), upper=False)
        return self._over_batch((1 / self._unbroadcasted_cov_diag).diag_embed() - part.mT @ part)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.cov_diag + self._unbroadcasted_cov_factor.square().sum(-1)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        rank = self.cov_factor.size(-1)
        shared = self.loc.new_empty((*sample_shape, *self._batch_shape, rank)).normal_()
        own = self._room(self.loc, sample_shape).normal_() * self._unbroadcasted_cov_diag.sqrt()
        return self.loc + _batch_mv(self._unbroadcasted_cov_factor, shared) + own

    def log_prob(self, value: Tensor) -> Tensor:
        squares = self._squares(self._checked(value) - self.loc)
        return -0.5 * (squares + self._event_shape[0] * math.log(math.tau)) - self._log_volume()

    def entropy(self) -> Tensor:
        of_standard = self._event_shape[0] * (1 + math.log(math.tau)) / 2
        return (self._log_volume() + of_standard).expand(self._batch_shape)

    def _weighed(self) -> Tensor:
        return self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)

    def _squares(self, offsets: Tensor) -> Tensor:
        shared = _batch_mahalanobis(self._capacitance_tril, _batch_mv(self._weighed(), offsets))
        return (offsets.square() / self._unbroadcasted_cov_diag).sum(-1) - shared

    def _trace_with(self, factor: Tensor, diagonal: Tensor | float) -> Tensor:
        """That of the precision matrix times `factor @ factor.mT + diag(diagonal)`."""
        part = _C.linalg_solve_triangular(self._capacitance_tril, self._weighed(), upper=False)
        own = (factor.square().sum(-1) + diagonal) / self._unbroadcasted_cov_diag
        shared = (part.square().sum(-2) * diagonal).sum(-1) + (part @ factor).square().sum((-2, -1))
        return own.sum(-1) - shared

    def _log_volume(self) -> Tensor:
        of_factor = self._capacitance_tril.diagonal(0, -2, -1).log().sum(-1)
        return of_factor + self._unbroadcasted_cov_diag.log().sum(-1) / 2

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)
