"""The optimizers before Adam that give each element a rate of its own."""

from __future__ import annotations

import rushlight
from rushlight._core._tensor import Tensor
from rushlight.optim._elementwise import Elementwise, counter
from rushlight.optim._options import require
from rushlight.optim.optimizer import ParamsT


class RMSprop(Elementwise):
    """Divides the gradient by the root of an average of its squares."""

    _algorithm = "RMSprop"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(alpha >= 0, "alpha", alpha, "zero or more")
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            capturable=capturable,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
        )


class Adagrad(Elementwise):
    """Divides the gradient by the root of the sum of all its squares so far."""

    _algorithm = "Adagrad"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        start = initial_accumulator_value
        require(start >= 0, "initial_accumulator_value", start, "zero or more")
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            fused=fused,
        )
        for group in self.param_groups:
            for param in group["params"]:
                value = complex(start, start) if param.is_complex() else start
                total = rushlight.full_like(param, value, dtype=self._state_dtype(param))
                self.state[param] = {"step": counter(0), "sum": total}

    def share_memory(self) -> None:
        """Move the sums to shared memory, for training in several processes."""
        for entries in self.state.values():
            entries["sum"].share_memory_()


class Adadelta(Elementwise):
    """Scales the gradient by the ratio of the recent steps' size to the recent gradients'."""

    _algorithm = "Adadelta"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(0 <= rho <= 1, "rho", rho, "from 0 to 1")
        super().__init__(
            params,
            lr=lr,
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            capturable=capturable,
            foreach=foreach,
            differentiable=differentiable,
        )


class Rprop(Elementwise):
    """Follows the gradient's sign, with steps that grow while that sign stays the same."""

    _algorithm = "Rprop"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        require(0 < etas[0] < 1 < etas[1], "etas", etas, "a factor below 1 and one above")
        super().__init__(
            params,
            lr=lr,
            etas=etas,
            step_sizes=step_sizes,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )
