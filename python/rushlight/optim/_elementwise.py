"""The base of the optimizers that treat every element alike. Their steps are in src/ops/optim/."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight._C import DisableTorchFunction, _has_torch_function, _optimizer_step
from rushlight._core._tensor import Tensor
from rushlight.optim._options import Closure, check_not_negative, evaluate, require
from rushlight.optim.optimizer import Optimizer, ParamsT

_NOT_NEGATIVE = ("lr", "eps", "weight_decay", "momentum", "momentum_decay", "lr_decay")


def counter(value: float | Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value.cpu()
    is_double = rushlight.get_default_dtype() is rushlight.float64
    return rushlight.tensor(
        value, dtype=rushlight.float64 if is_double else rushlight.float32, device="cpu"
    )


def _overrides(kind: type[Tensor]) -> bool:
    hook = getattr(kind.__torch_function__, "__func__", None)
    return hook not in (None, getattr(Tensor.__torch_function__, "__func__", None))


def _plain(tensor: Tensor) -> Tensor:
    with DisableTorchFunction():
        plain: Tensor = tensor.as_subclass(Tensor)
        return plain


class WideState(Optimizer):
    """Keeps float32 state for float16 parameters, whose squared gradients would underflow."""

    def _state_dtype(self, param: Tensor) -> rushlight.dtype:
        return rushlight.float32 if param.dtype is rushlight.float16 else param.dtype


class Elementwise(WideState):
    """Every step is fused, so `foreach`, `fused` and `capturable` change nothing."""

    _algorithm: str
    _counters: tuple[str, ...] = ("step",)  # the entries of the state that stay on the CPU

    def __init__(self, params: ParamsT, **defaults: Any) -> None:
        check_not_negative(defaults, *_NOT_NEGATIVE)
        for beta in defaults.get("betas", ()):
            require(0 <= beta < 1, "beta parameter", beta, "at least 0 and less than 1")
        if defaults.get("fused") and (defaults["foreach"] or defaults["differentiable"]):
            raise RuntimeError("`fused` cannot be combined with `foreach` or `differentiable`")
        super().__init__(params, defaults)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also brings up to date what older versions of PyTorch saved."""
        super().__setstate__(state)
        for group in self.param_groups:
            for name, default in self.defaults.items():
                group.setdefault(name, default)
            for entries in filter(None, map(self.state.get, group["params"])):
                entries.update({k: counter(entries[k]) for k in self._counters if k in entries})

    def step(self, closure: Closure | None = None) -> Any:
        """Update every parameter that has a gradient, and return what `closure` does."""
        loss = None if closure is None else evaluate(closure)
        differentiable = bool(self.defaults.get("differentiable"))
        groups = self.param_groups
        for group in groups:
            if _has_torch_function(group["params"]):
                groups = [self._step_overriders(group, differentiable) for group in groups]
                break
        _optimizer_step(self._algorithm, groups, self.state, differentiable)
        return loss

    def _step_overriders(self, group: dict[str, Any], differentiable: bool) -> dict[str, Any]:
        """Steps the parameters whose class must see ops, by `add_`. Returns the other ones."""
        others = []
        for param in group["params"]:
            if not _overrides(type(param)) or param.grad is None or differentiable:
                others.append(param)
                continue
            with rushlight.no_grad():
                before, grad = (_plain(x.detach().clone()) for x in (param, param.grad))
                after = before.clone()
                after.grad = grad
                state = {after: self.state[param]}
                _optimizer_step(self._algorithm, [group | {"params": [after]}], state, False)
                param.add_(after - before)
        return group | {"params": others}
