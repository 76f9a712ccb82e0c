"""Learning-rate schedules.

Most work out each rate from the one before, so that several can act on one optimizer and a script
may change the rate in between. `_get_closed_form_lr` serves to jump to an epoch.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight.optim._cycles import (
    CosineAnnealingWarmRestarts,
    CyclicLR,
    OneCycleLR,
    half_cosine,
    restore_attributes,
    saved_attributes,
)
from rushlight.optim._options import require
from rushlight.optim._scheduler import EPOCH_DEPRECATION_WARNING as EPOCH_DEPRECATION_WARNING
from rushlight.optim._scheduler import (
    ChainedScheduler,
    LRScheduler,
    ReduceLROnPlateau,
    SequentialLR,
    per_group,
)
from rushlight.optim.optimizer import Optimizer

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_Factor = Callable[[int], float]


class _LRScheduler(LRScheduler):
    """The older name of the base class."""


class _ByFunctions(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(f"lr_lambda must be a function, not {type(function).__name__}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lr_lambdas": list(map(saved_attributes, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, saved in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            restore_attributes(function, saved)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})

    def _scaled(self, rates: list[Any]) -> list[Any]:
        return [r * f(self.last_epoch) for r, f in zip(rates, self.lr_lambdas, strict=False)]


class LambdaLR(_ByFunctions):
    """The first rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Any]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunctions):
    """Multiplies the rate by `lr_lambda(epoch)` at every step."""

    def get_lr(self) -> list[Any]:
        return self._option("lr") if self._is_initial else self._scaled(self._option("lr"))


class _ByFactor(LRScheduler):
    """A schedule that scales the rates of all the groups alike."""

    def _change(self, epoch: int) -> float:
        """The factor from the epoch before to this one."""
        raise NotImplementedError

    def _factor(self, epoch: int) -> float:
        """The factor from the first rate."""
        raise NotImplementedError

    def get_lr(self) -> list[Any]:
        change = self._change(self.last_epoch)
        return [group["lr"] * change for group in self.optimizer.param_groups]

    def _get_closed_form_lr(self) -> list[Any]:
        return [base * self._factor(self.last_epoch) for base in self.base_lrs]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch != 0 and epoch % self.step_size == 0 else 1

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = Counter(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch] if epoch in self.milestones else 1

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if at <= epoch)


class ConstantLR(_ByFactor):
    """Holds the rate at `factor` of its value for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1.0 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 <= factor <= 1, "factor", factor, "from 0 to 1")
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        if epoch == 0:
            return self.factor
        return 1 / self.factor if epoch == self.total_iters else 1

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0


class LinearLR(_ByFactor):
    """Scales the rate from `start_factor` to `end_factor`, evenly over `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 < start_factor <= 1, "start_factor", start_factor, "above 0 and at most 1")
        require(0 <= end_factor <= 1, "end_factor", end_factor, "from 0 to 1")
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        if epoch == 0:
            return self.start_factor
        if self._is_initial or epoch > self.total_iters:
            return 1
        return self._factor(epoch) / self._factor(epoch - 1)

    def _factor(self, epoch: int) -> float:
        progress = min(epoch / self.total_iters, 1)
        return self.start_factor * (1 - progress) + self.end_factor * progress


class ExponentialLR(_ByFactor):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch


class PolynomialLR(_ByFactor):
    """Falls to zero over `total_iters` epochs, as a power of the share of them that is left."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        left = self.total_iters - epoch
        return 1 if self._is_initial or left < 0 else math.pow(left / (left + 1), self.power)

    def _factor(self, epoch: int) -> float:
        return math.pow(max(1 - epoch / self.total_iters, 0), self.power)


class CosineAnnealingLR(LRScheduler):
    """Falls along a cosine to `eta_min` at epoch `T_max`, and rises again after it."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        rates, epoch, floor = self._option("lr"), self.last_epoch, self.eta_min
        if self._is_initial:
            return rates
        if self._step_count == 1 and epoch > 0:
            return self._get_closed_form_lr()
        now, before = (half_cosine(1, 0, at / self.T_max) for at in (epoch, epoch - 1))
        if (epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # no factor leads up from the floor
            return [r + (base - floor) * now for r, base in zip(rates, self.base_lrs, strict=False)]
        return [now / before * (rate - floor) + floor for rate in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        progress = self.last_epoch / self.T_max
        return [half_cosine(base, self.eta_min, progress) for base in self.base_lrs]


for _name in __all__:
    globals()[_name].__module__ = __name__  # the path that pickles record
