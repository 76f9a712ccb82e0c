"""The Gaussian over vectors."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._python_ops._shapes import broadcast_shapes
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.utils import _one_of, lazy_property


def _batch_mahalanobis(factor: Tensor, vectors: Tensor) -> Tensor:
    """The squared length of `inverse(factor) @ vector`, for lower-triangular factors."""
    # Vectors that share a factor become columns of one system, so that it is not copied for each.
    shape = broadcast_shapes(factor.shape[:-1], vectors.shape)
    factor = factor.reshape((1,) * (len(shape) + 1 - factor.dim()) + factor.shape)
    shared = [dim for dim, size in enumerate(factor.shape[:-2]) if size == 1]
    last = list(range(-len(shared), 0))
    columns = vectors.expand(shape).movedim(shared, last)
    own = len(shape) - len(shared)
    solved = _C.linalg_solve_triangular(
        factor.squeeze(shared),
        columns.reshape(*columns.shape[:own], columns.shape[own:].numel()),
        upper=False,
    )
    return solved.reshape(columns.shape).movedim(last, shared).square().sum(-1)


def _precision_to_scale_tril(precision: Tensor) -> Tensor:
    # Factoring it in reverse order gives U @ U.mT, whose inverse has a lower factor.
    factor = _C.linalg_cholesky(precision.flip(-2, -1)).flip(-2, -1).mT
    identity = _C.eye(factor.size(-1), dtype=factor.dtype, device=factor.device)
    return _C.linalg_solve_triangular(factor, identity, upper=False)


def _batch_mv(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (vectors.unsqueeze(-2) @ matrices.mT).squeeze(-2)


class _Covariance(Distribution):
    """Has a covariance matrix, given as itself, as its inverse or as its Cholesky factor."""

    _matrix_constraints = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def _choose(self, *forms: Tensor | None) -> tuple[str, Tensor]:
        choices = dict(zip(self._matrix_constraints, forms, strict=True))
        matrix = _one_of(**choices)
        name = next(name for name, given in choices.items() if given is not None)
        if matrix.dim() < 2:
            raise ValueError(
                f"{type(self).__name__}: {name} must hold matrices, not {list(matrix.shape)}"
            )
        return name, matrix

    def _start(
        self, name: str, matrix: Tensor, batch: _Shape, event: _Shape, validate_args: bool | None
    ) -> None:
        setattr(self, name, matrix)  # checked before it is repeated over the batch
        super().__init__(batch, event, validate_args)
        setattr(self, name, self._over_batch(matrix))
        if name == "covariance_matrix":
            matrix = _C.linalg_cholesky(matrix)
        elif name == "precision_matrix":
            matrix = _precision_to_scale_tril(matrix)
        self._unbroadcasted_scale_tril = matrix

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance matrix."""
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of a draw's elements."""
        factor = self._unbroadcasted_scale_tril
        return self._over_batch(factor @ factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance matrix."""
        return self._over_batch(_C.cholesky_inverse(self._unbroadcasted_scale_tril))

    def _log_volume(self) -> Tensor:
        return self._unbroadcasted_scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)


class MultivariateNormal(_Covariance):
    """A Gaussian given by its covariance, the inverse of that, or its Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **_Covariance._matrix_constraints}
    support = constraints.real_vector
    has_rsample = True
    _batched = tuple(arg_constraints)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._choose(covariance_matrix, precision_matrix, scale_tril)
        if loc.dim() < 1:
            raise ValueError("MultivariateNormal: loc must hold vectors, but it is a number")
        batch_shape = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        self._start(name, matrix, batch_shape, loc.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        shape = self._batch_shape + self._event_shape  # a subclass may reshape its samples
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(shape)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = self._room(self.loc, sample_shape).normal_()
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        squares = _batch_mahalanobis(
            self._unbroadcasted_scale_tril, self._checked(value) - self.loc
        )
        return -0.5 * (squares + self._event_shape[0] * math.log(math.tau)) - self._log_volume()

    def entropy(self) -> Tensor:
        of_standard = self._event_shape[0] * (1 + math.log(math.tau)) / 2
        return (self._log_volume() + of_standard).expand(self._batch_shape)
