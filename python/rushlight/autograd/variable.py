"""The name under which old programs know tensors."""

from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor

__all__ = ["Variable"]


class _Engine:
    def queue_callback(self, callback: Callable[[], object]) -> None:
        """From a hook: calls `callback` when the backward pass has written every gradient."""
        _C._call_after_backward(callback)


class _VariableMeta(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableMeta):
    """`Variable(x)` is a new leaf over the memory of `x`, and every tensor is an instance."""

    _execution_engine = _Engine()

    def __new__(
        cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False
    ) -> Any:
        if volatile:
            import warnings

            warnings.warn("volatile has no effect; use `with torch.no_grad():`", stacklevel=2)
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Variable data has to be a tensor, not {type(data).__name__}")
        return Tensor._make_subclass(Tensor, _C.empty(0) if data is None else data, requires_grad)
