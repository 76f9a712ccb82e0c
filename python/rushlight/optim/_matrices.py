"""The optimizers that treat a weight as a matrix."""

from __future__ import annotations

import math
from typing import Any

import rushlight
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.optim._elementwise import WideState
from rushlight.optim._options import Closure, check_not_negative, evaluate, require
from rushlight.optim.optimizer import Optimizer, ParamsT


class _OneAtATime(Optimizer):
    def step(self, closure: Closure | None = None) -> Any:
        """Update every parameter that has a gradient, and return what `closure` does."""
        loss = evaluate(closure)
        with no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if param.grad is None:
                        continue
                    if param.is_complex():
                        raise RuntimeError(f"{type(self).__name__}: a parameter is complex")
                    self._update(param, param.grad, self.state[param], group)
        return loss

    def _update(self, param: Tensor, grad: Tensor, state: Any, group: Any) -> None:
        raise NotImplementedError


def _root_mean_square(tensor: Tensor) -> float:
    wide = rushlight.promote_types(tensor.dtype, rushlight.float32)
    return float(rushlight.linalg.vector_norm(tensor, dtype=wide)) / math.sqrt(
        max(tensor.numel(), 1)
    )


class Adafactor(_OneAtATime, WideState):
    """Like RMSprop, but remembers only a mean square for each row and column of a matrix."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        defaults = dict(lr=lr, beta2_decay=beta2_decay, eps=eps, d=d, weight_decay=weight_decay)
        check_not_negative(defaults, "lr", "weight_decay")
        require(beta2_decay <= 0, "beta2_decay", beta2_decay, "zero or less")
        require((eps[0] or 0) >= 0 and eps[1] >= 0, "eps", eps, "zero or more")
        require(d >= 1, "clipping threshold d", d, "at least 1")
        super().__init__(params, {**defaults, "foreach": foreach, "maximize": maximize})

    def _update(self, param: Tensor, grad: Tensor, state: Any, group: Any) -> None:
        grad = grad.to(self._state_dtype(param))
        squares = grad * grad
        fresh = {"variance": squares}
        if grad.dim() > 1:
            fresh = {"row_var": squares.mean(-1, True), "col_var": squares.mean(-2, True)}
        if not state:
            state["step"] = rushlight.zeros((), dtype=rushlight.float32, device="cpu")
            state.update({key: rushlight.zeros_like(value) for key, value in fresh.items()})
        step = float(state["step"].add_(1))
        for key, value in fresh.items():
            state[key].lerp_(value, step ** group["beta2_decay"])

        floor, least_scale = group["eps"]
        if floor is None:
            floor = rushlight.finfo(grad.dtype).eps
        if grad.dim() > 1:
            rows = state["row_var"]
            variance = rows * state["col_var"] / rows.mean(-2, True).clamp(min=floor)
        else:
            variance = state["variance"]
        move = variance.clamp(min=floor * floor).rsqrt_().mul_(grad)
        lr = float(group["lr"])
        rate = max(least_scale, _root_mean_square(param)) * min(lr, step**-0.5)
        rate /= max(1, _root_mean_square(move) / group["d"])
        param.mul_(1 - lr * group["weight_decay"])
        param.add_(move, alpha=rate if group["maximize"] else -rate)


def _orthogonalized(matrix: Tensor, group: Any) -> Tensor:
    """Newton-Schulz iterations, which push every singular value towards 1."""
    a, b, c = group["ns_coefficients"]
    is_tall = matrix.size(0) > matrix.size(1)
    x = (matrix.T if is_tall else matrix).bfloat16()
    x = x / rushlight.linalg.vector_norm(x).clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = x @ x.T
        x = rushlight.addmm(x, rushlight.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if is_tall else x


class Muon(_OneAtATime):
    """Momentum whose step is replaced by the nearest orthogonal matrix. For matrices only."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        defaults: dict[str, Any] = dict(lr=lr, weight_decay=weight_decay, momentum=momentum)
        check_not_negative(defaults, *defaults)
        known = (None, "original", "match_rms_adamw")
        require(adjust_lr_fn in known, "adjust_lr_fn", adjust_lr_fn, f"one of {known}")
        defaults.update(nesterov=nesterov, ns_coefficients=ns_coefficients, eps=eps)
        super().__init__(params, {**defaults, "ns_steps": ns_steps, "adjust_lr_fn": adjust_lr_fn})
        for group in self.param_groups:
            for param in group["params"]:
                require(param.dim() == 2, "shape for Muon", param.shape, "that of a matrix")

    def _update(self, param: Tensor, grad: Tensor, state: Any, group: Any) -> None:
        if not state:
            state["momentum_buffer"] = rushlight.zeros_like(grad)
        velocity = state["momentum_buffer"].lerp_(grad, 1 - group["momentum"])
        move = grad.lerp(velocity, group["momentum"]) if group["nesterov"] else velocity
        rows, columns = param.shape
        if group["adjust_lr_fn"] == "match_rms_adamw":
            scale = 0.2 * math.sqrt(max(rows, columns))
        else:
            scale = math.sqrt(max(1, rows / columns))
        lr = float(group["lr"])
        param.mul_(1 - lr * group["weight_decay"])
        param.add_(_orthogonalized(move, group), alpha=-lr * scale)
