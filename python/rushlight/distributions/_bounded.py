"""Distributions on the unit interval, the simplex and the circle."""

from __future__ import annotations

import math
from typing import Any

from rushlight import _C
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._counts import _Parameter, _Trials
from rushlight.distributions._location_scale import Normal, Uniform
from rushlight.distributions._transformed import TransformedDistribution
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.transforms import (
    AffineTransform,
    PowerTransform,
    StickBreakingTransform,
)
from rushlight.distributions.utils import _doubled, _narrowed, broadcast_all, euler_constant

_NEARLY_FLAT = 1e-2  # below this slope, the closed forms cancel and their series are exact


class Kumaraswamy(TransformedDistribution):
    """Like Beta, with `cdf` as `1 - (1 - x ** concentration1) ** concentration0`."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    _batched = ("base_dist", "concentration1", "concentration0")

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        a, b = self.concentration1, self.concentration0 = broadcast_all(
            concentration1, concentration0
        )
        steps = [PowerTransform(1 / b), AffineTransform(1.0, -1.0), PowerTransform(1 / a)]
        super().__init__(Uniform(_C.zeros_like(a), 1, False), steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return _narrowed(self._moment(1), self.concentration1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return _C.where((a >= 1) & (b >= 1), ((a - 1) / (a * b - 1)) ** (1 / a), math.nan)

    @property
    def variance(self) -> Tensor:
        return _narrowed(self._moment(2) - self._moment(1).square(), self.concentration1)

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, x = self.concentration1, self.concentration0, self._checked(value)
        return (a * b).log() + (a - 1).xlogy(x) + _C.special_xlog1py(b - 1, -(x**a))

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + euler_constant) - (a * b).log()

    def _moment(self, order: int) -> Tensor:
        power, b = 1 + order / _doubled(self.concentration1), _doubled(self.concentration0)
        return b * (power.lgamma() + b.lgamma() - (power + b).lgamma()).exp()


class ContinuousBernoulli(_Trials, ExponentialFamily):
    """A density on [0, 1] in proportion to `exp(logits * x)`. It is accurate without `lims`."""

    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: _Parameter = None,
        logits: _Parameter = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        super().__init__(probs, logits, validate_args)

    @property
    def mean(self) -> Tensor:
        return self._by_slope(
            lambda s: (1 + 1 / (s / 2).tanh()) / 2 - 1 / s,
            lambda s: 0.5 + s / 12 - s**3 / 720 + s**5 / 30240,
        )

    @property
    def variance(self) -> Tensor:
        return self._by_slope(
            lambda s: s**-2 - (-s.abs()).exp() / (-s.abs()).expm1().square(),
            lambda s: 1 / 12 - s**2 / 240 + s**4 / 6048,
        )

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(self._room(self.logits, sample_shape).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        return self.logits * self._checked(value) - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        x = self._checked(value).clamp(0, 1)
        below = self._log_normalizer(self.logits * x) - self._log_normalizer(self.logits)
        return x * below.exp()

    def icdf(self, value: Tensor) -> Tensor:
        def exact(slope: Tensor) -> Tensor:
            from_peak = _C.where(slope > 0, 1 - value, value)
            distance = -(from_peak * (-slope.abs()).expm1()).log1p() / slope.abs()
            return _C.where(slope > 0, 1 - distance, distance).clamp(0, 1)

        def series(slope: Tensor) -> Tensor:
            return value + value * (1 - value) * slope * (0.5 + (1 - 2 * value) * slope / 6)

        return self._by_slope(exact, series, flat_below=_NEARLY_FLAT**3)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        return self._by_slope(
            lambda s: s.clamp(min=0) + (-(-s.abs()).expm1() / s.abs()).log(),
            lambda s: s / 2 + s**2 / 24 - s**4 / 2880,
            *natural,  # type: ignore[arg-type]
        )

    def _by_slope(
        self, exact: Any, series: Any, slope: Tensor | None = None, flat_below: float = _NEARLY_FLAT
    ) -> Tensor:
        slope = self.logits if slope is None else slope
        is_flat, wide = slope.abs() < flat_below, _doubled(slope)
        result = _C.where(is_flat, series(wide * is_flat), exact(_C.where(is_flat, 1, wide)))
        return _narrowed(result, slope)


class LogisticNormal(TransformedDistribution):
    """Shares that sum to 1: a StickBreakingTransform of normal numbers, which are one fewer."""

    arg_constraints = Normal.arg_constraints
    support = constraints.simplex

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        base = Normal(loc, scale, validate_args)
        numbers = base if base.batch_shape else base.expand([1])
        super().__init__(numbers, StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Any:
        """The means of the normal numbers."""
        return self.base_dist.base_dist.loc

    @property
    def scale(self) -> Any:
        """Their standard deviations."""
        return self.base_dist.base_dist.scale


class VonMises(Distribution):
    """An angle, with a density in proportion to `exp(concentration * cos(x - loc))`."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    _batched = ("loc", "concentration")

    def __init__(
        self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        kappa = _doubled(self.concentration)
        return _narrowed(1 - _C.special_i1e(kappa) / _C.special_i0e(kappa), self.loc)

    def log_prob(self, value: Tensor) -> Tensor:
        fall = 2 * self.concentration * ((self._checked(value) - self.loc) / 2).sin().square()
        return -fall - (math.tau * _C.special_i0e(self.concentration)).log()

    @no_grad()
    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """Best and Fisher's method, which rejects draws from a wrapped Cauchy distribution."""
        kappa, shape = _doubled(self.concentration), self._extended_shape(sample_shape)
        width = 0.5 / kappa
        pole = width + width.hypot(width.new_ones(()))
        angles = kappa.new_full(shape, math.nan)
        while (angles.isnan() & kappa.isfinite()).any():
            turn, test, side = kappa.new_empty((3, *shape)).uniform_()
            cosine = (1 + pole * (math.pi * turn).cos()) / (pole + (math.pi * turn).cos())
            gap = kappa * (pole - cosine)
            is_kept = test <= gap * (1 - gap).exp()
            angles = _C.where(is_kept, cosine.clamp(-1, 1).acos().copysign(side - 0.5), angles)
        return _narrowed((angles + self.loc + math.pi) % math.tau - math.pi, self.loc)
