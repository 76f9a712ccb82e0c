"""The limited-memory BFGS method."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.optim._options import Closure, check_not_negative, evaluate
from rushlight.optim.optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]

_LEAST_CURVATURE = 1e-10  # a step with less teaches nothing about the Hessian


def _real(tensor: Tensor) -> Tensor:
    return rushlight.view_as_real(tensor) if tensor.is_complex() else tensor


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


def _remember(state: dict[str, Any], grad: Tensor, history_size: int) -> None:
    """Add the last step, and the change that it made to the gradient, to the history."""
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(move)
    if curvature > _LEAST_CURVATURE:
        for key, item in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[key].append(item)
            del state[key][:-history_size]
        state["H_diag"] = curvature / change.dot(change)


def _descent(state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
    """Minus the gradient, times the inverse Hessian that the history implies."""
    history = list(enumerate(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True)))
    shares = state.setdefault("al", [None] * history_size)
    direction = -grad
    for i, (change, move, weight) in reversed(history):
        shares[i] = move.dot(direction) * weight
        direction.addcmul_(change, shares[i], value=-1)
    direction *= state["H_diag"]
    for i, (change, move, weight) in history:
        direction.addcmul_(move, shares[i] - change.dot(direction) * weight)
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method over all the parameters at once. `step` needs a closure.

    `line_search_fn` is None, for steps of length `lr`, or "strong_wolfe".
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
        }
        check_not_negative(defaults, "lr")
        super().__init__(params, defaults)
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS takes one parameter group, not {len(self.param_groups)}")

    @property
    def _params(self) -> list[Tensor]:
        return list(self.param_groups[0]["params"])

    def _measure(self, closure: Closure) -> tuple[Any, float, Tensor]:
        """What the closure returns, the loss to minimize, and its gradient as one vector."""
        result = evaluate(closure)
        self.state[self._params[0]]["func_evals"] += 1
        loss = float(result.detach() if isinstance(result, Tensor) else result)
        grads = [rushlight.zeros_like(p) if p.grad is None else p.grad for p in self._params]
        grad = rushlight.cat([_real(part).reshape(-1) for part in grads])
        if self.param_groups[0].get("maximize"):
            return result, -loss, -grad
        return result, loss, grad

    def _move(self, direction: Tensor, distance: float) -> None:
        params = [_real(param) for param in self._params]
        parts = direction.split([param.numel() for param in params])
        for param, part in zip(params, parts, strict=True):
            param.add_(part.view_as(param), alpha=distance)

    def _search(
        self, closure: Closure, loss: float, grad: Tensor, budget: int
    ) -> tuple[float, Tensor]:
        """Move to a good point along the state's direction, and return its loss and gradient."""
        from rushlight.optim._line_search import Trial, WolfeSearch

        state = self.state[self._params[0]]
        direction = state["d"]
        origin = [param.clone() for param in self._params]

        def attempt(distance: float) -> Trial:
            self._move(direction, distance)
            _, loss, grad = self._measure(closure)
            for param, value in zip(self._params, origin, strict=True):
                param.copy_(value)
            return Trial(distance, loss, grad, direction)

        search = WolfeSearch(attempt, Trial(0, loss, grad, direction), budget)
        found = search.run(state["t"], _largest(direction))
        state["t"] = found.distance
        self._move(direction, found.distance)
        return found.loss, found.grad

    def step(self, closure: Closure) -> Any:  # type: ignore[override]
        """Run up to `max_iter` iterations, and return the loss from before the first."""
        group = self.param_groups[0]
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"LBFGS: line_search_fn must be None or 'strong_wolfe', not"
                f" {group['line_search_fn']!r}"
            )
        state = self.state[self._params[0]]
        last_eval = state.setdefault("func_evals", 0) + group["max_eval"]
        state.setdefault("n_iter", 0)
        with no_grad():
            result, loss, grad = self._measure(closure)
            for left in reversed(range(group["max_iter"])):
                if _largest(grad) <= group["tolerance_grad"]:
                    break
                self._aim(state, loss, grad)
                if grad.dot(state["d"]) > -group["tolerance_change"]:
                    break
                if group["line_search_fn"]:
                    loss, grad = self._search(closure, loss, grad, last_eval - state["func_evals"])
                else:
                    self._move(state["d"], state["t"])
                    if left:
                        _, loss, grad = self._measure(closure)
                if (
                    state["func_evals"] >= last_eval
                    or _largest(state["d"] * state["t"]) <= group["tolerance_change"]
                    or abs(loss - state["prev_loss"]) < group["tolerance_change"]
                ):
                    break
        return result

    def _aim(self, state: dict[str, Any], loss: float, grad: Tensor) -> None:
        """Choose the direction `d`, and the distance `t` to try first."""
        group = self.param_groups[0]
        distance = float(group["lr"])
        state["n_iter"] += 1
        if state["n_iter"] == 1:
            state.update(d=-grad, old_dirs=[], old_stps=[], ro=[], H_diag=1)
            distance /= max(1, float(grad.abs().sum()))
        else:
            _remember(state, grad, group["history_size"])
            state["d"] = _descent(state, grad, group["history_size"])
        state.update(t=distance, prev_flat_grad=grad, prev_loss=loss)
