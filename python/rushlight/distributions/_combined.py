"""Products and mixtures of other distributions."""

from __future__ import annotations

from typing import Any

from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._categories import Categorical
from rushlight.distributions.distribution import Distribution, _Shape
from rushlight.distributions.utils import _sum_rightmost


class Independent(Distribution):
    """Takes the last dimensions of a batch as one event, so that `log_prob` sums over them."""

    arg_constraints: Any = {}
    _batched = ("base_dist",)

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch = base_distribution.batch_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch):
            raise ValueError(
                f"Independent: reinterpreted_batch_ndims is {reinterpreted_batch_ndims}, but the"
                f" batch_shape is {list(batch)}"
            )
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        cut = len(batch) - reinterpreted_batch_ndims
        super().__init__(batch[:cut], batch[cut:] + base_distribution.event_shape, validate_args)

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        """Whether the base distribution has."""
        return self.base_dist.has_rsample

    @property
    def has_enumerate_support(self) -> bool:  # type: ignore[override]
        """Whether the base distribution has, and its events are kept."""
        return self.base_dist.has_enumerate_support and not self.reinterpreted_batch_ndims

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """That of the base distribution, for each element of an event."""
        return constraints._with_event_dim(self.base_dist.support, len(self._event_shape))

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamily(Distribution):
    """Draws from one component, which a Categorical picks along their last batch dimension."""

    arg_constraints: Any = {}

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(
            component_distribution, Distribution
        ):
            raise ValueError("MixtureSameFamily: needs a Categorical, and then a Distribution")
        weights, batch = mixture_distribution.param_shape, component_distribution.batch_shape
        pairs = zip(reversed(weights), reversed(batch), strict=False)
        if weights[-1:] != batch[-1:] or any(a != b and a != 1 and b != 1 for a, b in pairs):
            raise ValueError(
                f"MixtureSameFamily: weights of shape {list(weights)} do not suit components whose"
                f" batch_shape is {list(batch)}"
            )
        self.mixture_distribution = mixture_distribution
        self.component_distribution = component_distribution
        self._axis = -1 - len(component_distribution.event_shape)
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """The values that the components can take."""
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self.component_distribution
        offsets = components.mean - self.mean.unsqueeze(self._axis)
        return self._average(components.variance + offsets.square())

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with no_grad():
            mixture = self.mixture_distribution
            if mixture.batch_shape != self._batch_shape:
                mixture = mixture.expand(self._batch_shape)
            chosen = mixture.sample(sample_shape)
            candidates = self.component_distribution.sample(sample_shape)
        index = chosen.reshape(chosen.shape + (1,) * -self._axis)
        return candidates.take_along_dim(index, self._axis).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        each = self.component_distribution.cdf(value.unsqueeze(self._axis))
        return (each * self.mixture_distribution.probs).sum(-1)

    def expand(self, batch_shape: _Shape, _instance: Any = None) -> Any:
        new = self._get_checked_instance(MixtureSameFamily, _instance)
        components = self.component_distribution
        MixtureSameFamily.__init__(
            new,
            self.mixture_distribution.expand(batch_shape),
            components.expand((*batch_shape, components.batch_shape[-1])),
            self._validate_args,
        )
        return new

    def __repr__(self) -> str:
        return (
            f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
        )

    def _average(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (weights.reshape(weights.shape + (1,) * len(self._event_shape)) * values).sum(
            self._axis
        )
