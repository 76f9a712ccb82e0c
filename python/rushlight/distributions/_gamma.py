"""The gamma distribution, and those that are built from it."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import _doubled, _narrowed, broadcast_all


class Exponential(ExponentialFamily):
    """The wait for an event that happens `rate` times per unit of time."""

    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _batched = ("rate",)

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate.reciprocal()

    @property
    def mode(self) -> Tensor:
        return _C.zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return self.rate.pow(-2)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._room(self.rate, sample_shape).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * self._checked(value)

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * self._checked(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (-self.rate,)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        (slope,) = natural
        return -(-slope).log()

    _mean_carrier_measure = 0


class Gamma(ExponentialFamily):
    """A density in proportion to `x ** (concentration - 1) * exp(-rate * x)`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _batched = ("concentration", "rate")

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        shapes = self.concentration.expand(self._extended_shape(sample_shape))
        draws = _C._standard_gamma(shapes) / self.rate
        draws.detach().clamp_(min=finfo(draws.dtype).tiny)  # so that log_prob is finite
        return draws

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(_C.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device))
        a, rate, x = map(_doubled, (self.concentration, self.rate, value))
        return _narrowed(a.xlogy(rate) + (a - 1).xlogy(x) - rate * x - a.lgamma(), value)

    def cdf(self, value: Tensor) -> Tensor:
        return _C.igamma(self.concentration, self.rate * self._checked(value))

    def entropy(self) -> Tensor:
        a = _doubled(self.concentration)
        return (
            _narrowed(a + a.lgamma() + (1 - a) * a.digamma(), self.concentration) - self.rate.log()
        )

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        power, slope = natural
        return (power + 1).lgamma() - (power + 1) * (-slope).log()

    _mean_carrier_measure = 0


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return self.concentration * 2


class StudentT(Distribution):
    """Student's t with `df` degrees of freedom, times `scale`, plus `loc`."""

    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True
    _batched = ("df", "loc", "scale")

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return _C.where(self.df > 1, self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        df = self.df
        finite = self.scale.square() * df / _C.where(df > 2, df - 2, 1)
        return finite.masked_fill(df <= 2, math.inf).masked_fill(df <= 1, math.nan)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = self._room(self.df, sample_shape).normal_()
        spread = Chi2(self.df, validate_args=False).rsample(sample_shape) / self.df
        return self.loc + self.scale * (noise * spread.rsqrt())

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        tail = (_doubled(z).square() / self.df).log1p().to(z.dtype)
        return -0.5 * (self.df + 1) * tail - self._log_area()

    def entropy(self) -> Tensor:
        half = _doubled(self.df) / 2
        spread = (half + 0.5) * ((half + 0.5).digamma() - half.digamma())
        return _narrowed(spread, self.df) + self._log_area()

    def _log_area(self) -> Tensor:
        half = _doubled(self.df) / 2
        standard = (2 * math.pi * half).log() / 2 + half.lgamma() - (half + 0.5).lgamma()
        return self.scale.log() + _narrowed(standard, self.df)


class Dirichlet(ExponentialFamily):
    """Vectors of shares that sum to 1, in proportion to `concentration` on average."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True
    _batched = ("concentration",)

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.dim() < 1:
            raise ValueError("Dirichlet: concentration must be at least one-dimensional")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor:
        a = self.concentration
        excess = (a - 1).clamp(min=0)
        # If every corner is a peak, the first stands for them all.
        first = _C.arange(a.size(-1), device=a.device) == 0
        excess = _C.where((a < 1).all(-1, True), first, excess)
        return excess / excess.sum(-1, True)

    @property
    def variance(self) -> Tensor:
        a, total = self.concentration, self.concentration.sum(-1, True)
        return a * (total - a) / (total.square() * (total + 1))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return _C._sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return _narrowed(
            self._log_density(_doubled(self._checked(value))), self.concentration, value
        )

    def entropy(self) -> Tensor:
        moment = ((_doubled(self.concentration) - 1) * self._mean_log()).sum(-1)
        return _narrowed(self._log_area() - moment, self.concentration)

    # The next three give double precision.

    def _log_density(self, shares: Tensor) -> Tensor:
        return (_doubled(self.concentration) - 1).xlogy(shares).sum(-1) - self._log_area()

    def _log_area(self) -> Tensor:
        a = _doubled(self.concentration)
        return a.lgamma().sum(-1) - a.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        a = _doubled(self.concentration)
        return a.digamma() - a.sum(-1, True).digamma()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        (a,) = natural
        return a.lgamma().sum(-1) - a.sum(-1).lgamma()


class Beta(ExponentialFamily):
    """The first share of a Dirichlet of two: a number between 0 and 1."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True
    _batched = ("_dirichlet",)

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        both = _C.stack(broadcast_all(concentration1, concentration0), -1)
        self._dirichlet = Dirichlet(both, validate_args=False)
        super().__init__(self._dirichlet.batch_shape, validate_args=validate_args)

    @property
    def concentration1(self) -> Tensor:
        """The parameter often called alpha, which draws values toward 1."""
        return self._dirichlet.concentration[..., 0]

    @property
    def concentration0(self) -> Tensor:
        """The parameter often called beta, which draws values toward 0."""
        return self._dirichlet.concentration[..., 1]

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        x = _doubled(self._checked(value))
        density = self._dirichlet._log_density(_C.stack([x, 1 - x], -1))
        return _narrowed(density, self._dirichlet.concentration, value[None])

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration1, self.concentration0

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        a, b = natural
        return a.lgamma() + b.lgamma() - (a + b).lgamma()
