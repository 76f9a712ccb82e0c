"""Sets of values, which describe a distribution's parameters and its support."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo

__all__ = [
    "Constraint",
    "MixtureSameFamilyConstraint",
    "boolean",
    "cat",
    "corr_cholesky",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_semidefinite",
    "real",
    "real_vector",
    "simplex",
    "square",
    "stack",
    "symmetric",
    "unit_interval",
]

_Bound = Tensor | float


class Constraint:
    """A set of events, each of which fills the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event is in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check()")

    def __repr__(self) -> str:
        bounds = (f"{name}={x}" for name, x in vars(self).items() if name.endswith("_bound"))
        return f"{type(self).__name__.lstrip('_')}({', '.join(bounds)})"


class _Dependent(Constraint):
    """Stands for a set that depends on a distribution's parameters."""

    def __init__(
        self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented
    ) -> None:
        self._known = {"is_discrete": is_discrete, "event_dim": event_dim}

    def _look_up(self, name: str) -> Any:
        if self._known[name] is NotImplemented:
            raise NotImplementedError(
                f"{name} depends on the parameters; ask an instance's own constraint"
            )
        return self._known[name]

    is_discrete: Any = property(lambda self: self._look_up("is_discrete"), doc="If it is known.")
    event_dim: Any = property(lambda self: self._look_up("event_dim"), doc="If it is known.")

    def __call__(self, **attributes: Any) -> _Dependent:
        return _Dependent(**self._known | attributes)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot be checked; ask an instance for its own")


class _DependentProperty(property, _Dependent):
    """A property that gives a constraint. Read from the class, it is a dependent one."""

    def __init__(self, fn: Callable[[Any], Constraint] | None = None, **attributes: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **attributes)

    def __call__(self, fn: Callable[[Any], Constraint]) -> _DependentProperty:  # type: ignore[override]
        return _DependentProperty(fn, **self._known)


def is_dependent(constraint: Constraint) -> bool:
    """Whether the set is known only once the parameters are."""
    return isinstance(constraint, _Dependent)


class _IndependentConstraint(Constraint):
    """Takes some more dimensions as one event, all of whose parts must be in the base set."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.dim() < self.event_dim:
            raise ValueError(f"{self} needs {self.event_dim} dimensions, not {list(value.shape)}")
        inside = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            inside = inside.all(-1)
        return inside

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


def _with_event_dim(constraint: Constraint, event_dim: int) -> Constraint:
    extra = event_dim - constraint.event_dim
    return _IndependentConstraint(constraint, extra) if extra > 0 else constraint


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return value == value


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


class _GreaterThan(Constraint):
    """The numbers above `lower_bound`."""

    def __init__(self, lower_bound: _Bound) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class _GreaterThanEq(_GreaterThan):
    """The numbers from `lower_bound` upward."""

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class _LessThan(Constraint):
    """The numbers below `upper_bound`."""

    def __init__(self, upper_bound: _Bound) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class _Interval(Constraint):
    """The numbers from `lower_bound` to `upper_bound`, with both."""

    def __init__(self, lower_bound: _Bound, upper_bound: _Bound) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _HalfOpenInterval(_Interval):
    """The numbers from `lower_bound` up to, but without, `upper_bound`."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


def _if_whole(inside: Tensor, value: Tensor) -> Tensor:
    return inside & (value.frac() == 0) if value.is_floating_point() else inside


class _IntegerGreaterThan(_GreaterThan):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _if_whole(value >= self.lower_bound, value)


class _IntegerInterval(_Interval):
    """The integers from `lower_bound` to `upper_bound`, with both."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _if_whole(super().check(value), value)


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Multinomial(Constraint):
    """Vectors of counts that add up to at most `upper_bound`."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: int) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return value.new_full(value.shape[:-2], value.size(-2) == value.size(-1)).bool()


class _Symmetric(_Square):
    def check(self, value: Tensor) -> Tensor:
        if value.size(-2) != value.size(-1):
            return super().check(value)
        return _C.isclose(value, value.mT, atol=1e-6).all(-1).all(-1)


class _PositiveSemidefinite(_Symmetric):
    def check(self, value: Tensor) -> Tensor:
        inside = super().check(value)
        return (_C.linalg_eigvalsh(value.detach()) >= 0).all(-1) if inside.all() else inside


class _PositiveDefinite(_Symmetric):
    def check(self, value: Tensor) -> Tensor:
        inside = super().check(value)
        return _C.linalg_cholesky_ex(value.detach())[1] == 0 if inside.all() else inside


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value == value.tril()).all(-1).all(-1)


class _LowerCholesky(_LowerTriangular):
    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(_LowerCholesky):
    def check(self, value: Tensor) -> Tensor:
        slack = 10 * value.size(-1) * finfo(value.dtype).eps
        has_unit_rows = ((_C.linalg_vector_norm(value.detach(), dim=-1) - 1).abs() <= slack).all(-1)
        return super().check(value) & has_unit_rows


class _Stack(Constraint):
    """A set for each slice along `dim`."""

    def __init__(self, cseq: Iterable[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(part.is_discrete for part in self.cseq)
        self.event_dim = max(part.event_dim for part in self.cseq)
        self.event_dim += self.dim + self.event_dim < 0

    def check(self, value: Tensor) -> Tensor:
        pairs = zip(self.cseq, value.unbind(self.dim), strict=False)
        return _C.stack([part.check(piece) for part, piece in pairs], self.dim)


class _Cat(Constraint):
    """A set for each run of `lengths` along `dim`."""

    def __init__(
        self, cseq: Iterable[Constraint], dim: int = 0, lengths: Iterable[int] | None = None
    ) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)
        self.is_discrete = any(part.is_discrete for part in self.cseq)
        self.event_dim = max(part.event_dim for part in self.cseq)

    def check(self, value: Tensor) -> Tensor:
        pairs = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return _C.cat([part.check(piece) for part, piece in pairs], self.dim)


class MixtureSameFamilyConstraint(Constraint):
    """The values that every component accepts."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamilyConstraint({self.base_constraint})"


cat = _Cat
stack = _Stack
dependent_property = _DependentProperty
greater_than = _GreaterThan
greater_than_eq = _GreaterThanEq
half_open_interval = _HalfOpenInterval
independent = _IndependentConstraint
integer_interval = _IntegerInterval
interval = _Interval
less_than = _LessThan
multinomial = _Multinomial

boolean: Constraint = _Boolean()
corr_cholesky: Constraint = _CorrCholesky()
dependent = _Dependent()
lower_cholesky: Constraint = _LowerCholesky()
lower_triangular: Constraint = _LowerTriangular()
nonnegative: Constraint = _GreaterThanEq(0.0)
nonnegative_integer: Constraint = _IntegerGreaterThan(0)
one_hot: Constraint = _OneHot()
positive: Constraint = _GreaterThan(0.0)
positive_definite: Constraint = _PositiveDefinite()
positive_integer: Constraint = _IntegerGreaterThan(1)
positive_semidefinite: Constraint = _PositiveSemidefinite()
real: Constraint = _Real()
real_vector: Constraint = _IndependentConstraint(real, 1)
simplex: Constraint = _Simplex()
square: Constraint = _Square()
symmetric: Constraint = _Symmetric()
unit_interval: Constraint = _Interval(0.0, 1.0)
