"""Densities of the form `exp(natural . statistics(x) - log_normalizer(natural) + carrier(x))`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._core._grad_mode import enable_grad
from rushlight._core._tensor import Tensor
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """A subclass gets its entropy and its divergence by defining the three private members."""

    @property
    def _natural_params(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_params")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    def _cross_term(self, natural: Sequence[Tensor]) -> Tensor:
        """The log-normalizer of `natural`, less their product with this one's mean statistics."""
        with enable_grad():
            own = [
                x.view_as(x) if x.requires_grad else x.detach().requires_grad_()
                for x in self._natural_params
            ]
            total = self._log_normalizer(*own).sum()
            means = rushlight.autograd.grad(total, own, create_graph=True)
        result = self._log_normalizer(*natural)
        for parameter, mean in zip(natural, means, strict=True):
            result = result - _sum_rightmost(parameter * mean, mean.dim() - len(self.batch_shape))
        return result

    def entropy(self) -> Tensor:
        result: Tensor = self._cross_term(self._natural_params) - self._mean_carrier_measure
        return result
