"""Distributions of counts."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import (
    _doubled,
    _log_chance,
    _narrowed,
    _one_of,
    _softplus,
    broadcast_all,
    lazy_property,
    logits_to_probs,
)

_Parameter = Tensor | float | None


class _Trials(Distribution):
    """Trials whose chance of success is given either as `probs` or as log-odds, `logits`."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    _batched = ("probs", "logits", "total_count")

    def __init__(
        self, probs: _Parameter = None, logits: _Parameter = None, validate_args: bool | None = None
    ) -> None:
        (given,) = broadcast_all(_one_of(probs=probs, logits=logits))
        self._given = "logits" if probs is None else "probs"
        setattr(self, self._given, given)
        super().__init__(given.shape, validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of success in one trial."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of success in one trial."""
        success, failure = self._log_chances()
        return success - failure

    @property
    def _param(self) -> Tensor:
        return self.probs if self._given == "probs" else self.logits

    @property
    def param_shape(self) -> _C.Size:
        """The shape of `probs` and of `logits`."""
        return self._batch_shape

    def _chances(self, sample_shape: _Shape) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape))

    @property
    def _failure(self) -> Tensor:
        return 1 - self.probs if self._given == "probs" else (-self.logits).sigmoid()

    def _log_chances(
        self, widen: Callable[[Tensor], Tensor] = _C.positive
    ) -> tuple[Tensor, Tensor]:
        """The log-probabilities of success and of failure, from the parameter that was given."""
        if self._given == "logits":
            logits = widen(self.logits)
            return -_softplus(-logits), -_softplus(logits)
        # As in PyTorch, what cannot happen is only very unlikely.
        eps, probs = finfo(self.probs.dtype).eps, widen(self.probs)
        success = _log_chance(probs).masked_fill(probs == 0, math.log(eps))
        return success, (-probs.masked_fill(probs == 1, 1 - eps).masked_fill(probs == 0, 0)).log1p()

    def _true_log_chances(self) -> tuple[Tensor, Tensor]:
        success, failure = self._log_chances()
        if self._given == "logits":
            return success, failure
        probs = self.probs
        return success.masked_fill(probs == 0, -math.inf), failure.masked_fill(
            probs == 1, -math.inf
        )

    def _entropy_of_trial(self) -> Tensor:
        return -_log_of_sequence(self._log_chances(), self.probs, self._failure)


def _log_of_sequence(logs: tuple[Tensor, Tensor], successes: Tensor, failures: Tensor) -> Tensor:
    """The log-probability of one sequence of outcomes."""
    return _C._weighed(logs[0], successes) + _C._weighed(logs[1], failures)


class Bernoulli(_Trials, ExponentialFamily):
    """1 with chance `probs`, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * self._failure

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return _C.bernoulli(self._chances(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return _log_of_sequence(self._log_chances(), self._checked(value), 1.0 - value)

    def entropy(self) -> Tensor:
        return self._entropy_of_trial()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(getattr(self, self._given).new_tensor([0, 1]), expand)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        (logits,) = natural
        return _softplus(logits)

    _mean_carrier_measure = 0


class Geometric(_Trials):
    """The number of failures before the first success."""

    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Tensor:
        return self._failure / self.probs

    @property
    def mode(self) -> Tensor:
        return _C.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        probs = self.probs.detach()
        units = self._room(probs, sample_shape).uniform_(finfo(probs.dtype).tiny, 1)
        return (units.log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._given == "probs":
            return _C.special_xlog1py(self._checked(value), -self.probs) + self.probs.log()
        return _log_of_sequence(self._log_chances(), _C.ones_like(value), self._checked(value))

    def entropy(self) -> Tensor:
        return self._entropy_of_trial() / self.probs

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        if self._given == "probs":
            self._require("parameter probs", self.probs, constraints.positive)


def _with_count(
    total_count: Tensor | float, probs: _Parameter, logits: _Parameter
) -> tuple[Tensor, _Parameter, _Parameter]:
    """The three, of one shape and dtype."""
    given, count = broadcast_all(*broadcast_all(_one_of(probs=probs, logits=logits)), total_count)
    return (count.to(given), None, given) if probs is None else (count.to(given), given, None)


class Binomial(_Trials):
    """The number of successes in `total_count` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **_Trials.arg_constraints}
    has_enumerate_support = True

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: _Parameter = None,
        logits: _Parameter = None,
        validate_args: bool | None = None,
    ) -> None:
        self.total_count, probs, logits = _with_count(total_count, probs, logits)
        super().__init__(probs, logits, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """The integers from 0 to `total_count`."""
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().clamp(max=self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * self._failure

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return _C.binomial(self.total_count, self._chances(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        trials, successes = _doubled(self.total_count), _doubled(self._checked(value))
        failures = trials - successes
        orders = (trials + 1).lgamma() - (successes + 1).lgamma() - (failures + 1).lgamma()
        sequence = _log_of_sequence(self._log_chances(_doubled), successes, failures)
        return _narrowed(orders + sequence, self.total_count, value)

    def entropy(self) -> Tensor:
        log_probs = self.log_prob(self.enumerate_support(expand=False))
        return -_C._weighed(log_probs, log_probs.exp()).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        counts = self.total_count
        most = int(counts.max())
        if counts.min() != most:
            raise NotImplementedError("Binomial: to enumerate, every total_count must be the same")
        values = _C.arange(most + 1, dtype=counts.dtype, device=counts.device)
        return self._enumerated(values, expand)


class NegativeBinomial(_Trials):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Tensor | float,
        probs: _Parameter = None,
        logits: _Parameter = None,
        validate_args: bool | None = None,
    ) -> None:
        self.total_count, probs, logits = _with_count(total_count, probs, logits)
        super().__init__(probs, logits, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 + self.logits.exp())

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        shapes = self.total_count.detach().expand(self._extended_shape(sample_shape))
        return _C.poisson(_C._standard_gamma(shapes) / (-self.logits.detach()).exp())

    def log_prob(self, value: Tensor) -> Tensor:
        failures, successes = _doubled(self.total_count), _doubled(self._checked(value))
        # With no trials at all, there is one order, as there is with one failure.
        stops = failures.masked_fill(failures + successes == 0, 1)
        orders = (stops + successes).lgamma() - (successes + 1).lgamma() - stops.lgamma()
        sequence = _log_of_sequence(self._log_chances(_doubled), successes, failures)
        return _narrowed(orders + sequence, self.total_count, value)


class Poisson(ExponentialFamily):
    """The number of independent events, of which `rate` are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    _batched = ("rate",)

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return _C.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        given = broadcast_all(self.rate, self._checked(value))
        rate, count = map(_doubled, given)
        return _narrowed(count.xlogy(rate) - rate - (count + 1).lgamma(), *given)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.rate.log(),)

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        (log_rate,) = natural
        return log_rate.exp()
