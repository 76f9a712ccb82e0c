"""The schedules that rise as well as fall."""

from __future__ import annotations

import math
import types
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.optim._options import require
from rushlight.optim._scheduler import LRScheduler, per_group, set_option
from rushlight.optim.optimizer import Optimizer

_PerGroup = float | Sequence[float]


def saved_attributes(function: object) -> dict[str, Any] | None:
    """What a state_dict keeps of a callable: an object's attributes, and nothing of a function."""
    is_plain = function is None or isinstance(function, types.FunctionType)
    return None if is_plain else dict(getattr(function, "__dict__", {}))


def restore_attributes(function: object, saved: dict[str, Any] | None) -> None:
    """Gives a callable object the attributes that a `state_dict` saved for it."""
    if saved:
        vars(function).update(saved)


def half_cosine(start: Any, end: Any, progress: float) -> Any:
    """Goes from `start` to `end` along half a cosine, as `progress` goes from 0 to 1."""
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along a cosine for `T_0` epochs, then starts again for `T_mult` times as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        require(isinstance(T_0, int) and T_0 > 0, "T_0", T_0, "a positive integer")
        require(isinstance(T_mult, int) and T_mult > 0, "T_mult", T_mult, "a positive integer")
        require(isinstance(eta_min, (int, float)), "eta_min", eta_min, "a number")
        self.T_0 = self.T_i = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return [half_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Move to the next epoch, or to `epoch`, which may be a fraction."""
        if epoch is None and self.last_epoch >= 0:
            epoch = self.last_epoch + 1
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur %= self.T_i
                self.T_i *= self.T_mult
        else:
            epoch = epoch or 0
            require(epoch >= 0, "epoch", epoch, "zero or more")
            self.T_i = self.T_0
            self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
            while self.T_cur >= self.T_i:
                self.T_cur -= self.T_i
                self.T_i *= self.T_mult
        self._update_lr(math.floor(epoch))


class _WithMomentum(LRScheduler):
    """Moves the momentum, or Adam's first beta, against the rate."""

    def _start_momentum(self, optimizer: Optimizer, base: Any, peak: Any, is_new: bool) -> None:
        if "momentum" not in optimizer.defaults and "betas" not in optimizer.defaults:
            raise ValueError(
                f"{type(self).__name__}: {type(optimizer).__name__} has no momentum or betas to"
                " cycle; pass cycle_momentum=False"
            )
        self.use_beta1 = "betas" in optimizer.defaults
        bases = per_group(optimizer, "base_momentum", base)
        peaks = per_group(optimizer, "max_momentum", peak)
        if is_new:
            for group, low, high in zip(optimizer.param_groups, bases, peaks, strict=True):
                self._set_momentum(group, high)
                group.update(max_momentum=high, base_momentum=low)

    def _set_momentum(self, group: dict[str, Any], value: float) -> None:
        if self.use_beta1:
            group["betas"] = (value, *group["betas"][1:])
        else:
            group["momentum"] = value


class CyclicLR(_WithMomentum):
    """Climbs from `base_lr` to `max_lr` and back, in straight lines. Step it after every batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None:
            known = ("triangular", "triangular2", "exp_range")
            require(mode in known, "mode", mode, f"one of {known}")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        base_lrs = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode = mode
        self.gamma = gamma
        self._scale_fn_custom = scale_fn
        self.scale_mode = scale_mode
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch == -1)
            self.base_momentums = per_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = per_group(optimizer, "max_momentum", max_momentum)
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs, strict=True):
                set_option(group, "lr", rate)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The share of the full height that a cycle, or an iteration, reaches."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "triangular":
            return 1.0
        return math.pow(0.5, x - 1) if self.mode == "triangular2" else math.pow(self.gamma, x)

    def get_lr(self) -> list[Any]:
        done, place = divmod(self.last_epoch, self.total_size)
        place /= self.total_size
        rising = place <= self.step_ratio
        height = place / self.step_ratio if rising else (1 - place) / (1 - self.step_ratio)
        height *= self.scale_fn(int(done) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            ranges = (self.optimizer.param_groups, self.base_momentums, self.max_momentums)
            for group, low, high in zip(*ranges, strict=False):
                self._set_momentum(group, high - (high - low) * height)
        rates = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in rates]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_scale_fn_custom": saved_attributes(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        restore_attributes(self._scale_fn_custom, state_dict.get("_scale_fn_custom"))
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})


# The momentum that goes with each rate at which a phase may start or end.
_MOMENTUM_AT = {"initial_lr": "max_momentum", "max_lr": "base_momentum", "min_lr": "max_momentum"}


def _phase(end_step: float, start: str, end: str) -> dict[str, Any]:
    momenta = {"start_momentum": _MOMENTUM_AT[start], "end_momentum": _MOMENTUM_AT[end]}
    return {"end_step": end_step, "start_lr": start, "end_lr": end, **momenta}


class OneCycleLR(_WithMomentum):
    """Climbs to `max_lr`, then falls far below where it began. Step it after every batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        factors: dict[str, Any] = {"total_steps": total_steps}
        if total_steps is None:
            factors = {"epochs": epochs, "steps_per_epoch": steps_per_epoch}
        for name, count in factors.items():
            expected = "a positive integer; give total_steps, or epochs and steps_per_epoch"
            require(isinstance(count, int) and count > 0, name, count, expected)
        require(0 <= pct_start <= 1, "pct_start", pct_start, "from 0 to 1")
        known = ("cos", "linear")
        require(anneal_strategy in known, "anneal_strategy", anneal_strategy, f"one of {known}")
        peaks = per_group(optimizer, "max_lr", max_lr)

        self.total_steps: int = math.prod(factors.values())
        top = float(pct_start * self.total_steps) - 1
        phases = [_phase(top, "initial_lr", "max_lr")]
        if three_phase:
            phases.append(_phase(2 * top, "max_lr", "initial_lr"))
        phases.append(_phase(self.total_steps - 1, phases[-1]["end_lr"], "min_lr"))
        self._schedule_phases = phases
        self._anneal_func_type = anneal_strategy
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                first = peak / div_factor
                group.update(initial_lr=first, max_lr=peak, min_lr=first / final_div_factor)
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch == -1)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"Tried to step {self.last_epoch} times, but OneCycleLR was made for"
                f" {self.total_steps} steps; raise total_steps"
            )
        start = 0.0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        length = phase["end_step"] - start
        progress = (self.last_epoch - start) / length if length else 1.0

        def between(group: dict[str, Any], option: str) -> Any:
            first, last = group[phase[f"start_{option}"]], group[phase[f"end_{option}"]]
            if self._anneal_func_type == "cos":
                return half_cosine(first, last, progress)
            return first + (last - first) * progress

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, between(group, "momentum"))
        return [between(group, "lr") for group in self.optimizer.param_groups]
