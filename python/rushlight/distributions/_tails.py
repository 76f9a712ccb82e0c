"""Distributions of lifetimes, ratios and extremes, whose tails may be heavy."""

from __future__ import annotations

import math
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight.distributions import constraints
from rushlight.distributions._gamma import Exponential, Gamma
from rushlight.distributions._transformed import TransformedDistribution
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.transforms import AffineTransform, ExpTransform, PowerTransform
from rushlight.distributions.utils import _doubled, _narrowed, broadcast_all, euler_constant


def _ratio(top: Tensor, bottom: Tensor, otherwise: float) -> Tensor:
    """A moment that exists only where its denominator is positive."""
    return _C.where(bottom > 0, top / _C.where(bottom > 0, bottom, 1), otherwise)


class Pareto(TransformedDistribution):
    """A number above `scale`, which exceeds x with chance `(scale / x) ** alpha`."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    _batched = ("base_dist", "scale", "alpha")

    def __init__(
        self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, validate_args), steps, validate_args)

    @constraints.dependent_property
    def support(self) -> Any:
        """The numbers from `scale` upward."""
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return _ratio(self.alpha * self.scale, self.alpha - 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        a = self.alpha
        return _ratio(a * self.scale.square(), (a - 1).square() * (a - 2), math.inf)

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha


class Weibull(TransformedDistribution):
    """A lifetime that exceeds x with chance `exp(-(x / scale) ** concentration)`."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    _batched = ("base_dist", "scale", "concentration", "concentration_reciprocal")

    def __init__(
        self,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        self.concentration_reciprocal = self.concentration.reciprocal()
        steps = [PowerTransform(self.concentration_reciprocal), AffineTransform(0, self.scale)]
        super().__init__(Exponential(_C.ones_like(self.scale), False), steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * (1 + self.concentration_reciprocal).lgamma().exp()

    @property
    def mode(self) -> Tensor:
        power = self.concentration_reciprocal
        return self.scale * (1 - power).clamp(min=0) ** power

    @property
    def variance(self) -> Tensor:
        power = _doubled(self.concentration_reciprocal)
        excess = ((1 + 2 * power).lgamma() - 2 * (1 + power).lgamma()).expm1()
        return self.mean.square() * _narrowed(excess, self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        z, k = self._checked(value) / self.scale, self.concentration
        return (k / self.scale).log() + (k - 1).xlogy(z) - z**k

    def entropy(self) -> Tensor:
        power = self.concentration_reciprocal
        return euler_constant * (1 - power) + (self.scale * power).log() + 1


class InverseGamma(TransformedDistribution):
    """The reciprocal of a gamma number."""

    arg_constraints = Gamma.arg_constraints
    support = constraints.positive
    base_dist: Gamma

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        base = Gamma(concentration, rate, validate_args)
        super().__init__(base, PowerTransform(base.rate.new_full((), -1)), validate_args)

    @property
    def concentration(self) -> Tensor:
        """That of the gamma distribution."""
        return self.base_dist.concentration

    @property
    def rate(self) -> Tensor:
        """That of the gamma distribution."""
        return self.base_dist.rate

    @property
    def mean(self) -> Tensor:
        return _ratio(self.rate, self.concentration - 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        a = self.concentration
        return _ratio(self.rate.square(), (a - 1).square() * (a - 2), math.inf)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two mean squares with these degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True
    _batched = ("df1", "df2")

    def __init__(
        self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return _ratio(self.df2, self.df2 - 2, math.nan)

    @property
    def mode(self) -> Tensor:
        m, n = self.df1, self.df2
        return _C.where(m > 2, (m - 2) * n / (m * (n + 2)), math.nan)

    @property
    def variance(self) -> Tensor:
        m, n = self.df1, self.df2
        return _ratio(2 * n.square() * (m + n - 2), m * (n - 2).square() * (n - 4), math.nan)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        top, bottom = (
            Gamma(df / 2, df, False).rsample(sample_shape) for df in (self.df1, self.df2)
        )
        return (top / bottom).clamp(min=finfo(top.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, x = _doubled(self.df1) / 2, _doubled(self.df2) / 2, _doubled(self._checked(value))
        log_area = a.lgamma() + b.lgamma() - (a + b).lgamma() - a * (a / b).log()
        return _narrowed(
            (a - 1).xlogy(x) - (a + b) * (a / b * x).log1p() - log_area, self.df1, value
        )


class GeneralizedPareto(Distribution):
    """Excesses over `loc`: exponential at a `concentration` of 0, and bounded below that."""

    arg_constraints = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }
    has_rsample = True
    _batched = ("loc", "scale", "concentration")

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property
    def support(self) -> Any:
        """From `loc` upward, to a limit if the concentration is negative."""
        reach = _ratio(self.scale, -self.concentration, math.inf)
        return constraints.interval(self.loc, self.loc + reach)

    @property
    def mean(self) -> Tensor:
        return self.loc + _ratio(self.scale, 1 - self.concentration, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        c = self.concentration
        return _ratio(self.scale.square(), (1 - c).square() * (1 - 2 * c), math.nan)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(self._room(self.loc, sample_shape).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        falls = _C._weighed(self.log_survival_function(value), 1 + self.concentration)
        return falls - self.scale.log()

    def log_survival_function(self, value: Tensor) -> Tensor:
        """The logarithm of the chance of a larger draw."""
        z = (self._checked(value) - self.loc) / self.scale
        return -self._bent(_C.log1p, z, -1)

    def log_cdf(self, value: Tensor) -> Tensor:
        """The logarithm of `cdf`."""
        return self.cdf(value).log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bent(_C.expm1, -(-value).log1p(), 1)

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1

    def _bent(self, function: Any, x: Tensor, curvature: int) -> Tensor:
        """`function(c x) / c`, with its limit and the limit's slope where c is zero."""
        c = self.concentration
        divisor = _C.where(c == 0, 1, c)
        finite = _C.where(x.isfinite(), x, 0)
        return _C.where(
            c == 0, x + curvature * c * finite.square() / 2, function(divisor * x) / divisor
        )
