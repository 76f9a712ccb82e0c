"""The Gaussian over vectors."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._python_ops._shapes import broadcast_shapes
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.utils import (
    _one_of,
    lazy_property,
)


def _whitened_squares(factor: Tensor, vectors: Tensor) -> Tensor:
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


def _inverse_of_lower(factor: Tensor) -> Tensor:
    identity = _C.eye(factor.size(-1), dtype=factor.dtype, device=factor.device)
    return _C.linalg_solve_triangular(factor, identity, upper=False)


class MultivariateNormal(Distribution):
    """A Gaussian given by its covariance, the inverse of that, or its Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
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
        choices = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        matrix = _one_of(**choices)
        name = next(name for name, given in choices.items() if given is not None)
        if loc.dim() < 1 or matrix.dim() < 2:
            raise ValueError(
                f"MultivariateNormal: loc must hold vectors and {name} matrices, but their shapes"
                f" are {list(loc.shape)} and {list(matrix.shape)}"
            )
        batch_shape = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        setattr(self, name, matrix)  # checked before it is repeated over the batch
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        setattr(self, name, self._over_batch(matrix))
        if covariance_matrix is not None:
            matrix = _C.linalg_cholesky(matrix)
        elif precision_matrix is not None:
            # Factoring it in reverse order gives U @ U.mT, whose inverse has a lower factor.
            matrix = _inverse_of_lower(_C.linalg_cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)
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

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = self._room(self.loc, sample_shape).normal_()
        return self.loc + (noise.unsqueeze(-2) @ self._unbroadcasted_scale_tril.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        squares = _whitened_squares(self._unbroadcasted_scale_tril, self._checked(value) - self.loc)
        return -0.5 * (squares + self._event_shape[0] * math.log(math.tau)) - self._log_volume()

    def entropy(self) -> Tensor:
        of_standard = self._event_shape[0] * (1 + math.log(math.tau)) / 2
        return (self._log_volume() + of_standard).expand(self._batch_shape)

    def _log_volume(self) -> Tensor:
        return self._unbroadcasted_scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)
