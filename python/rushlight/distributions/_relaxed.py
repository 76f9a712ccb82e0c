"""Smooth stand-ins for discrete draws, which they approach as the temperature falls to zero."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._categories import _Tally
from rushlight.distributions._counts import _Parameter, _Trials
from rushlight.distributions._transformed import TransformedDistribution
from rushlight.distributions.distribution import _Shape
from rushlight.distributions.transforms import ExpTransform, SigmoidTransform
from rushlight.distributions.utils import _softplus, clamp_probs, probs_to_logits


class LogitRelaxedBernoulli(_Trials):
    """The log-odds of a RelaxedBernoulli."""

    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor,
        probs: _Parameter = None,
        logits: _Parameter = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = probs_to_logits(self._room(self.probs, sample_shape).uniform_(), is_binary=True)
        return (noise + self.logits) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        gap = self.logits - self._checked(value) * self.temperature
        return _C.as_tensor(self.temperature).log() + gap - 2 * _softplus(gap)


class ExpRelaxedCategorical(_Tally):
    """The logarithm of a RelaxedOneHotCategorical."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        units = clamp_probs(self._room(self.logits, sample_shape).uniform_())
        return ((self.logits - (-units.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        (count,) = self._event_shape
        shares = (self.logits - self._checked(value) * self.temperature).log_softmax(-1)
        stretch = (count - 1) * _C.as_tensor(self.temperature).log()
        return shares.sum(-1) + stretch + math.lgamma(count)


class _Relaxed(TransformedDistribution):
    base_dist: LogitRelaxedBernoulli | ExpRelaxedCategorical

    @property
    def temperature(self) -> Tensor:
        """The lower it is, the nearer draws come to discrete ones."""
        return self.base_dist.temperature

    @property
    def probs(self) -> Tensor:
        """The probabilities of the discrete distribution that is relaxed."""
        return self.base_dist.probs

    @property
    def logits(self) -> Tensor:
        """The logits of the discrete distribution that is relaxed."""
        return self.base_dist.logits


class RelaxedBernoulli(_Relaxed):
    """A number between 0 and 1, which is above a half with chance `probs`."""

    arg_constraints = _Trials.arg_constraints
    support = constraints.unit_interval

    def __init__(
        self,
        temperature: Tensor,
        probs: _Parameter = None,
        logits: _Parameter = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)


class RelaxedOneHotCategorical(_Relaxed):
    """Shares that sum to 1, the largest of which is a category's with chance `probs`."""

    arg_constraints = _Tally.arg_constraints
    support = constraints.simplex

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)
