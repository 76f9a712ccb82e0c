"""Distributions of functions of another's draws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from rushlight import _C
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight.distributions import constraints
from rushlight.distributions._combined import Independent
from rushlight.distributions._location_scale import Cauchy, Normal, Uniform
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    Transform,
)
from rushlight.distributions.utils import (
    _sum_rightmost,
    broadcast_all,
    euler_constant,
)


class TransformedDistribution(Distribution):
    """Draws from a base distribution, passed through each transform in turn."""

    arg_constraints: Any = {}
    _batched: ClassVar[tuple[str, ...]] = ("base_dist",)

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        parts = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(parts, Sequence) or not all(isinstance(t, Transform) for t in parts):
            raise ValueError(f"transforms takes one Transform, or a list of them, not {transforms}")
        self.transforms = list(parts)
        whole = ComposeTransform(self.transforms)
        taken, given = whole.domain.event_dim, whole.codomain.event_dim
        base = base_distribution
        base_shape, base_event_dim = base._extended_shape(), len(base.event_shape)
        if len(base_shape) < taken:
            raise ValueError(
                f"the transforms take events of {taken} dimensions, but a draw from the base"
                f" distribution has the shape {list(base_shape)}"
            )
        shape = whole.forward_shape(base_shape)
        # A transform's parameters may broadcast to a larger batch, and its events span more of it.
        needed = whole.inverse_shape(shape)
        if tuple(needed) != base_shape:
            base = base.expand(needed[: len(needed) - base_event_dim])
        if taken > base_event_dim:
            base = Independent(base, taken - base_event_dim)
        self.base_dist: Any = base
        cut = len(shape) - given - max(base_event_dim - taken, 0)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        """Whether the base distribution has."""
        return bool(self.base_dist.has_rsample)

    @constraints.dependent_property
    def support(self) -> Any:
        """The values that the last transform can give."""
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        return constraints._with_event_dim(last, len(self._event_shape))

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, event_dim = self._checked(value), len(self._event_shape)
        stretch: Tensor | float = 0.0
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            extra = event_dim - transform.codomain.event_dim
            stretch = stretch + _sum_rightmost(transform.log_abs_det_jacobian(x, y), extra)
            y, event_dim = x, extra + transform.domain.event_dim
        result: Tensor = self.base_dist.log_prob(y) - stretch
        return result

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._transformed(self.base_dist.icdf(self._oriented(value)))

    def _transformed(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def _oriented(self, share: Tensor) -> Tensor:
        """A share of the mass, counted from the other end if the transforms reverse the order."""
        sign: Tensor | int = ComposeTransform(self.transforms).sign
        return share * sign + (1 - sign) / 2


class LogNormal(TransformedDistribution):
    """`exp` of a normal number of mean `loc` and standard deviation `scale`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    base_dist: Normal

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        """The mean of a draw's logarithm."""
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        """The standard deviation of a draw's logarithm."""
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.base_dist.variance / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.base_dist.variance).exp()

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance.expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class _Folded(TransformedDistribution):
    """The size of a number whose density is symmetric about zero."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    base_dist: Normal | Cauchy
    _unfolded: type[Normal | Cauchy]

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(self._unfolded(0, scale, False), AbsTransform(), validate_args)

    @property
    def scale(self) -> Tensor:
        """The scale of the distribution before it is folded at zero."""
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return _C.zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        doubled = self.base_dist.log_prob(self._checked(value)) + math.log(2)
        return _C.where(value >= 0, doubled, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The size of a normal number of mean 0 and standard deviation `scale`."""

    _unfolded = Normal

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)


class HalfCauchy(_Folded):
    """The size of a Cauchy number of median 0. Its own median is `scale`."""

    _unfolded = Cauchy

    @property
    def mean(self) -> Tensor:
        return _C.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return self.mean


class Gumbel(TransformedDistribution):
    """The limiting law of a maximum: `loc - scale * log(-log(u))` for a uniform u."""

    arg_constraints = Normal.arg_constraints
    support = constraints.real
    _batched = ("base_dist", "loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits = finfo(self.loc.dtype)
        units = Uniform(_C.full_like(self.loc, limits.tiny), 1 - limits.eps, validate_args=False)
        log = ExpTransform().inv
        steps = [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)]
        super().__init__(units, steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * euler_constant

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (math.pi**2 / 6)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self.loc - self._checked(value)) / self.scale
        return z - z.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-((self.loc - self._checked(value)) / self.scale).exp()).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)
