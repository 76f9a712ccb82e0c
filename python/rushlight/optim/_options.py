"""What the built-in optimizers share: checking their options, and calling a closure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core._grad_mode import enable_grad
from rushlight._core._tensor import Tensor

Closure = Callable[[], Any]


def evaluate(closure: Closure | None) -> Any:
    """The loss that a step's closure gives, with gradients recorded; None without one."""
    if closure is None:
        return None
    with enable_grad():
        return closure()


def require(holds: Any, option: str, value: object, expected: str) -> None:
    """Raises the error for an invalid option, unless the condition holds."""
    if not holds:
        raise ValueError(f"Invalid {option}: {value}; it must be {expected}")


def check_not_negative(options: dict[str, Any], *names: str) -> None:
    """Check those of the names that are among the options."""
    for name in names:
        value = options.get(name, 0)
        label = "learning rate" if name == "lr" else name
        if isinstance(value, Tensor):
            require(value.numel() == 1, label, value, "a number, or a tensor of one element")
        require(value >= 0, label, value, "zero or more")
