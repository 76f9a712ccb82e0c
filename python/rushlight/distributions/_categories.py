"""Choices among categories, which lie along the last dimension of the parameters."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo
from rushlight.distributions import constraints
from rushlight.distributions._counts import Binomial
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.utils import (
    _doubled,
    _log_chance,
    _one_of,
    lazy_property,
    logits_to_probs,
)


class Categorical(Distribution):
    """The index of a category. `probs` or `logits` need not be normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _batched = ("probs", "logits", "_param")
    _given = "logits"

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = _one_of(probs=probs, logits=logits)
        if given.dim() < 1:
            raise ValueError("Categorical: probs or logits must be at least one-dimensional")
        if probs is None:
            scores = given if given.is_floating_point() else given * 1.0
            self._param = self.logits = scores.log_softmax(-1)
        else:
            self._param = self.probs = given / given.sum(-1, True)
            self._given = "probs"
        self._num_events = given.size(-1)
        super().__init__(given.shape[:-1], validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of each category, along the last dimension."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of each category's probability."""
        return _log_chance(self.probs)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """The integers from 0 to the last category."""
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def param_shape(self) -> _C.Size:
        """The shape of `probs` and of `logits`."""
        return self._param.shape

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self._batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._num_events)
        chosen = _C.multinomial(rows, math.prod(sample_shape), True)
        return chosen.t().reshape((*sample_shape, *self._batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        index, logits = self._checked(value).long().unsqueeze(-1), self.logits
        if value.shape != self._batch_shape:
            index, logits = _C.broadcast_tensors(index, logits)
            index = index[..., :1]
        return logits.gather(-1, index).squeeze(-1)

    def entropy(self) -> Tensor:
        # A masked category has a logit of -inf, and must add nothing.
        return -(self.logits.clamp(min=finfo(self.logits.dtype).min) * self.probs).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(_C.arange(self._num_events, device=self._param.device), expand)

    def _true_logits(self) -> Tensor:
        if self._given == "logits":
            return self.logits
        return self.logits.masked_fill(self.probs == 0, -math.inf)


class _Tally(Distribution):
    """Draws from a Categorical, as a count for each category."""

    arg_constraints = Categorical.arg_constraints
    _batched = ("_categorical",)

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        shape = self.param_shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def probs(self) -> Tensor:
        """The probability of each category, along the last dimension."""
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        """The logarithm of each category's probability."""
        return self._categorical.logits

    @property
    def param_shape(self) -> _C.Size:
        """The shape of `probs` and of `logits`."""
        return self._categorical.param_shape

    def _validate_parameters(self) -> None:
        """The Categorical has done it."""

    def _counted(self, indices: Tensor) -> Tensor:
        """How often each category occurs along the last dimension."""
        counts = indices.new_zeros((*indices.shape[:-1], *self._event_shape))
        return counts.scatter_add_(-1, indices, _C.ones_like(indices))


class OneHotCategorical(_Tally):
    """A category, as a vector that is 1 at its index and 0 elsewhere."""

    support = constraints.one_hot
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._counted(self.probs.argmax(-1, True)).to(self.probs.dtype)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        chosen = self._categorical.sample(sample_shape)
        return self._counted(chosen.unsqueeze(-1)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(self._checked(value).argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        model = self._categorical._param
        rows = _C.eye(model.size(-1), dtype=model.dtype, device=model.device)
        return self._enumerated(rows, expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its `rsample` gives one-hot draws that have the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_Tally):
    """How often each category comes up in `total_count` draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(
                "Multinomial: total_count must be one int for the whole batch"
            )
        if total_count < 0:
            raise ValueError(f"Multinomial: total_count must not be negative, but is {total_count}")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """Vectors of counts that add up to at most `total_count`."""
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        chosen = self._categorical.sample((self.total_count, *sample_shape))
        return self._counted(chosen.movedim(0, -1)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        counts = _doubled(self._checked(value))
        orders = (counts.sum(-1) + 1).lgamma() - (counts + 1).lgamma().sum(-1)
        # The counts multiply what rounding left of the total.
        logits = _doubled(self.logits) - _doubled(self._categorical._true_logits()).logsumexp(
            -1, True
        )
        return (orders + _C._weighed(logits, counts).sum(-1)).to(_C.result_type(value, self.logits))

    def entropy(self) -> Tensor:
        n = self.total_count
        wide = Categorical(_doubled(self.probs), validate_args=False)
        marginals = Binomial(n, wide.probs, validate_args=False)
        counts = marginals.enumerate_support(expand=False)
        log_factorials = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return (n * wide.entropy() - math.lgamma(n + 1) + log_factorials).to(self.probs.dtype)
