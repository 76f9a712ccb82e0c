"""Averages of a model's weights over training."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import rushlight
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.optim._cycles import half_cosine
from rushlight.optim._options import require
from rushlight.optim._scheduler import LRScheduler, per_group
from rushlight.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_Average = Callable[[Tensor, Tensor, Any], Tensor]
_AverageAll = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` that weighs all the models alike."""
    return lambda average, current, count: average + (current - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` whose older models fade by `decay` at each update."""
    require(0 <= decay <= 1, "decay", decay, "from 0 to 1")
    return lambda average, current, count: decay * average + (1 - decay) * current


def _in_place(combine: _Average) -> _AverageAll:
    def update(averages: Sequence[Tensor], currents: Sequence[Tensor], count: Any) -> None:
        with no_grad():
            for average, current in zip(averages, currents, strict=True):
                average.copy_(combine(average, current, count))

    return update


def get_swa_multi_avg_fn() -> _AverageAll:
    """The same as `get_swa_avg_fn`, as a `multi_avg_fn`."""
    return _in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _AverageAll:
    """The same as `get_ema_avg_fn`, as a `multi_avg_fn`."""
    return _in_place(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model, as `module`, whose weights average those given to `update_parameters`."""

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _AverageAll | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", rushlight.tensor(0, device=device))
        self.avg_fn = avg_fn
        self.multi_avg_fn = multi_avg_fn
        self.use_buffers = use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Add the model to the average. Without `use_buffers`, its buffers are copied."""
        averaged: list[tuple[Tensor, Tensor]]
        averaged = list(zip(self.module.parameters(), model.parameters(), strict=False))
        copied = list(zip(self.module.buffers(), model.buffers(), strict=False))
        if self.n_averaged == 0:
            averaged, copied = [], averaged + copied
        elif self.use_buffers:
            averaged, copied = averaged + copied, []
        for ours, theirs in copied:
            ours.detach().copy_(theirs.detach())
        if averaged:
            averages = [ours.detach() for ours, _ in averaged]
            currents = [theirs.detach().to(ours.device) for ours, theirs in averaged]
            update = self.multi_avg_fn or _in_place(self.avg_fn or get_swa_avg_fn())
            update(averages, currents, self.n_averaged.to(averages[0].device))
        self.n_averaged += 1


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Recompute the running statistics of every batch norm, in one pass over the data."""
    from rushlight.nn.modules.batchnorm import _BatchNorm

    momenta = {m: m.momentum for m in model.modules() if isinstance(m, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    model.train()
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        with no_grad():
            for batch in loader:
                inputs = batch[0] if isinstance(batch, (list, tuple)) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` over `anneal_epochs`, and holds it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        known = ("cos", "linear")
        require(anneal_strategy in known, "anneal_strategy", anneal_strategy, f"one of {known}")
        is_count = isinstance(anneal_epochs, int) and anneal_epochs >= 0
        require(is_count, "anneal_epochs", anneal_epochs, "an integer, zero or more")
        targets = per_group(optimizer, "swa_lr", swa_lr)
        for group, target in zip(optimizer.param_groups, targets, strict=True):
            group["swa_lr"] = target
        self._anneal_strategy = anneal_strategy
        self.anneal_epochs = anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _gap_left(self, step: int) -> float:
        progress = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return half_cosine(1, 0, progress) if self._anneal_strategy == "cos" else 1 - progress

    def get_lr(self) -> list[Any]:
        now, before = self._gap_left(self._step_count - 1), self._gap_left(self._step_count - 2)
        kept = now / before if before else 0
        groups = self.optimizer.param_groups
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * kept for group in groups]
