"""Distributions that shift and stretch one fixed shape."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import (
    broadcast_all,
)

_LOG_ROOT_TWO_PI = math.log(math.tau) / 2


class _LocationScale(Distribution):
    """A symmetric density that peaks at `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _batched = ("loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardized(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale


class Normal(_LocationScale, ExponentialFamily):
    """The Gaussian of mean `loc` and standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        loc = self.loc.detach()
        if sample_shape:
            loc = loc.expand(self._extended_shape(sample_shape))
        return _C.normal(loc, self.scale.detach())

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.loc + self._room(self.loc, sample_shape).normal_() * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return self._standardized(value).square() * -0.5 - self.scale.log() - _LOG_ROOT_TWO_PI

    def cdf(self, value: Tensor) -> Tensor:
        return _C.special_ndtr(self._standardized(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * _C.special_ndtri(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TWO_PI)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.loc / self.variance, -0.5 / self.variance

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        slope, curve = natural
        return (-math.pi / curve).log() / 2 - slope.square() / (4 * curve)

    _mean_carrier_measure = 0


class Laplace(_LocationScale):
    """A density that falls by a factor of e for each `scale` away from `loc`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        signed = self._room(self.loc, sample_shape).uniform_(finfo(self.loc.dtype).eps - 1, 1)
        return self._quantile(signed)

    def log_prob(self, value: Tensor) -> Tensor:
        return -(2 * self.scale).log() - self._standardized(value).abs()

    def cdf(self, value: Tensor) -> Tensor:
        z = self._standardized(value)
        tail = _C.where(z < 0, z, -z).exp() / 2
        return _C.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        return self._quantile(2 * value - 1)

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1

    def _quantile(self, signed: Tensor) -> Tensor:
        return self.loc - self.scale * signed.sign() * (-signed.abs()).log1p()


class Cauchy(_LocationScale):
    """The Lorentzian of median `loc`, whose quartiles lie `scale` away."""

    @property
    def mean(self) -> Tensor:
        return _C.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return _C.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.loc + self._room(self.loc, sample_shape).cauchy_() * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        z = self._standardized(value)
        return -(math.pi * self.scale).log() - 2 * z.hypot(z.new_ones(())).log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._standardized(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return (math.pi * (value - 0.5)).tan() * self.scale + self.loc

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)


class Uniform(Distribution):
    """A constant density on [low, high)."""

    has_rsample = True
    _batched = ("low", "high")

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        """What the parameters must satisfy: `low` is below `high`."""
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """The interval from `low` to `high`."""
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(self._room(self.low, sample_shape).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        inside = (self._checked(value) >= self.low) & (value < self.high)
        return inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
