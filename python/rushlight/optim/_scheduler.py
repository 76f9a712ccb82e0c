"""The base class of schedules, and those that steer other schedules or follow a metric."""

from __future__ import annotations

import bisect
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, SupportsFloat

from rushlight._core._tensor import Tensor
from rushlight.optim._options import require
from rushlight.optim.optimizer import Optimizer

EPOCH_DEPRECATION_WARNING = "step(epoch) is deprecated; call step() once per epoch"


def _snapshot(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def set_option(group: dict[str, Any], name: str, value: Any) -> None:
    """An option that is a tensor stays the same tensor."""
    if isinstance(group.get(name), Tensor):
        group[name].fill_(float(value))
    else:
        group[name] = value


def check_optimizer(optimizer: object) -> None:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")


def per_group(optimizer: Optimizer, name: str, given: Any) -> list[Any]:
    """One value for each group, from one for all of them or from a list."""
    check_optimizer(optimizer)
    count = len(optimizer.param_groups)
    if not isinstance(given, (list, tuple)):
        return [_snapshot(given) for _ in range(count)]
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} values, but the optimizer has {count} groups")
    return [_snapshot(value) for value in given]


def _copied(value: Any) -> Any:
    """Lists and tensors are copied, but not the program's own functions and objects."""
    return [_copied(item) for item in value] if type(value) is list else _snapshot(value)


class LRScheduler:
    """Sets each group's `lr` at every `step`. A subclass defines `get_lr`.

    `last_epoch` counts the steps. To resume, pass it, or call `load_state_dict`.
    """

    _is_initial = False
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        check_optimizer(optimizer)
        self.optimizer = optimizer
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param 'initial_lr' is not specified in param_groups[{number}]; load the"
                    " optimizer's state before resuming its scheduler from last_epoch"
                )
        self.base_lrs = self._option("initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {key: value for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the attributes of another scheduler. The rate itself is the optimizer's."""
        vars(self).update({key: _copied(value) for key, value in state_dict.items()})

    def get_last_lr(self) -> list[Any]:
        """The rate that each group was last given."""
        return self._last_lr

    def get_lr(self) -> list[Any]:
        """Each group's rate for `last_epoch`, which may be worked out from its rate before."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def step(self, epoch: int | None = None) -> None:
        """Move to the next epoch. Call it after `optimizer.step()`."""
        if self._step_count == 1 and self._is_ahead_of_optimizer():
            warnings.warn(
                "Detected call of `lr_scheduler.step()` before `optimizer.step()`, which skips the"
                " schedule's first rate; call them in the other order",
                stacklevel=2,
            )
        if epoch is not None:
            warnings.warn(EPOCH_DEPRECATION_WARNING, stacklevel=2)
        self._step_count += 1
        self._update_lr(epoch)

    def _is_ahead_of_optimizer(self) -> bool:
        is_watched = getattr(type(self.optimizer).step, "hooked", False)
        return is_watched and not getattr(self.optimizer, "_opt_called", False)

    def _initial_step(self) -> None:
        self._step_count: int = 0
        self._is_initial = True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        closed_form = None if epoch is None else getattr(self, "_get_closed_form_lr", None)
        self._get_lr_called_within_step = True
        try:
            rates = (closed_form or self.get_lr)()
        finally:
            self._get_lr_called_within_step = False
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            set_option(group, "lr", rate)
        self._last_lr: list[Any] = self._option("lr")

    def _option(self, name: str) -> list[Any]:
        return [_snapshot(group[name]) for group in self.optimizer.param_groups]


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for number, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name}: item {number} is not a scheduler")
            optimizer = optimizer or scheduler.optimizer
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} has no metric to give ReduceLROnPlateau; step it apart")
            if scheduler.optimizer is not optimizer:
                raise ValueError(f"{name}: scheduler {number} belongs to another optimizer")
        self.optimizer = schedulers[0].optimizer
        self._schedulers = schedulers

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, saved in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(saved)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


def _rewind(schedulers: Iterable[LRScheduler]) -> None:
    """Take back the step that each scheduler made when it was built."""
    for scheduler in schedulers:
        if isinstance(scheduler, _Combined):
            _rewind(scheduler._schedulers)
        else:
            scheduler.last_epoch -= 1


class SequentialLR(_Combined):
    """Hands over from each scheduler to the next at the epochs in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"SequentialLR: {len(schedulers)} schedulers need {len(schedulers) - 1} milestones,"
                f" not {len(milestones)}"
            )
        self._milestones = milestones
        self.last_epoch = 0
        for group in optimizer.param_groups:
            set_option(group, "lr", group["initial_lr"])
        _rewind(schedulers)
        first = schedulers[bisect.bisect_right(milestones, 0)]  # a warm-up may have no epochs
        first._initial_step()
        self._last_lr = first.get_last_lr()
        with warnings.catch_warnings():  # about steps that the optimizer has not taken
            warnings.simplefilter("ignore")
            for _ in range(last_epoch + 1):
                SequentialLR.step(self)

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        if turn > 0 and self._milestones[turn - 1] == self.last_epoch:
            self._schedulers[turn]._update_lr(0)
        else:
            self._schedulers[turn].step()
        self._last_lr = self._schedulers[turn].get_last_lr()


class ChainedScheduler(_Combined):
    """Steps all its schedulers, each from the rate that the one before it left."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)
        self._last_lr = self._option("lr")

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._option("lr")


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        require(factor < 1, "factor", factor, "less than 1")
        require(mode in ("min", "max"), "mode", mode, "'min' or 'max'")
        require(
            threshold_mode in ("rel", "abs"), "threshold_mode", threshold_mode, "'rel' or 'abs'"
        )
        self.optimizer = optimizer
        self.factor = factor
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.min_lrs = per_group(optimizer, "min_lr", min_lr)
        self.patience = patience
        self.cooldown = cooldown
        self.eps = eps
        self.last_epoch = 0
        self._last_lr = self._option("lr")
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.mode = mode
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self._reset()

    def _reset(self) -> None:
        self.best = self.mode_worse
        self.cooldown_counter = 0
        self.num_bad_epochs = 0

    @property
    def in_cooldown(self) -> bool:
        """Whether the rate was cut so lately that bad epochs are not being counted."""
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of the latest value of the metric."""
        value = float(metrics.detach() if isinstance(metrics, Tensor) else metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._option("lr")

    def _is_better(self, value: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return value < bar if self.mode == "min" else value > bar

    def _reduce_lr(self, epoch: int) -> None:
        groups = self.optimizer.param_groups
        if len(self.min_lrs) != len(groups):
            if self.default_min_lr is None:
                raise RuntimeError(
                    f"ReduceLROnPlateau: the optimizer now has {len(groups)} groups, but min_lrs"
                    f" has {len(self.min_lrs)} values; extend it"
                )
            self.min_lrs = [self.default_min_lr] * len(groups)
        for group, least in zip(groups, self.min_lrs, strict=True):
            old = float(group["lr"])
            if old - (new := max(old * self.factor, least)) > self.eps:
                set_option(group, "lr", new)
