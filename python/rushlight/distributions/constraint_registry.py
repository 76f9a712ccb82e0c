"""Transforms from unconstrained numbers onto a constraint's set.

Those of `biject_to` are one to one, with Jacobians. Those of `transform_to` may be cheaper.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.distributions import constraints, transforms
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.transforms import AffineTransform, ComposeTransform, Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Called with a constraint, it gives the transform that is registered for its class."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: Any, factory: _Factory | None = None) -> Any:
        """Sets `factory(constraint)` for a class, or an instance's class. It may be a decorator."""
        kind = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not (isinstance(kind, type) and issubclass(kind, Constraint)):
            raise TypeError(f"register: needs a Constraint or a subclass, not {constraint!r}")
        if factory is None:
            return lambda given: self.register(kind, given)
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


def _beyond(bound: Any, direction: int) -> Transform:
    return ComposeTransform([transforms.ExpTransform(), AffineTransform(bound, direction)])


def _between(constraint: Any) -> Transform:
    low, high = bounds = constraint.lower_bound, constraint.upper_bound
    if all(isinstance(bound, (int, float)) for bound in bounds) and bounds == (0, 1):
        return transforms.SigmoidTransform()
    return ComposeTransform([transforms.SigmoidTransform(), AffineTransform(low, high - low)])


def _registry(own: dict[Any, _Factory]) -> ConstraintRegistry:
    onto = ConstraintRegistry()
    shared: dict[Any, _Factory] = {
        constraints.real: lambda _: transforms.identity_transform,
        constraints.greater_than: lambda c: _beyond(c.lower_bound, 1),
        constraints.greater_than_eq: lambda c: _beyond(c.lower_bound, 1),
        constraints.less_than: lambda c: _beyond(c.upper_bound, -1),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.corr_cholesky: lambda _: transforms.CorrCholeskyTransform(),
        constraints.independent: lambda c: transforms.IndependentTransform(
            onto(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: transforms.CatTransform(map(onto, c.cseq), c.dim, c.lengths),
        constraints.stack: lambda c: transforms.StackTransform(map(onto, c.cseq), c.dim),
    }
    for constraint, factory in (shared | own).items():
        onto.register(constraint, factory)
    return onto


biject_to = _registry({constraints.simplex: lambda _: transforms.StickBreakingTransform()})
transform_to = _registry(
    {
        constraints.simplex: lambda _: transforms.SoftmaxTransform(),
        constraints.lower_cholesky: lambda _: transforms.LowerCholeskyTransform(),
        constraints.positive_definite: lambda _: transforms.PositiveDefiniteTransform(),
        constraints.positive_semidefinite: lambda _: transforms.PositiveDefiniteTransform(),
    }
)
