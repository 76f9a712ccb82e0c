"""Lets a weight that is stored some other way be read as a tensor, and refuses writes to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight
from rushlight._core._tensor import Tensor

_IN_PLACE_OPERATORS = "setitem iadd isub imul itruediv ifloordiv imod ipow"
_WRITERS = frozenset(f"__{name}__" for name in _IN_PLACE_OPERATORS.split())


def refusal(action: str) -> RuntimeError:
    return RuntimeError(f"{action} cannot change a quantized weight; do it before `quantize`")


def writes(name: str) -> bool:
    return name in _WRITERS or (name.endswith("_") and not name.endswith("__"))


def call_on_values(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a function with plain tensors. A result that is a view of a weight stays read-only."""
    name, sources = getattr(func, "__name__", ""), []
    written = writes(name) or kwargs.get("inplace")
    target = (args[0] if args else kwargs.get("tensor")) if written else kwargs.get("out")
    if isinstance(target, (TensorLike, Snapshot)):
        raise refusal(name)

    def plain(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        if isinstance(value, TensorLike):
            sources.append(value.dequantize())
        elif isinstance(value, Snapshot):
            sources.append(value.as_subclass(Tensor))
        else:
            return value
        return sources[-1]

    def guarded(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(guarded, value))
        is_view = isinstance(value, Tensor) and any(
            value.untyped_storage().data_ptr() == source.untyped_storage().data_ptr()
            for source in sources
        )
        return value.as_subclass(Snapshot) if is_view else value

    return guarded(func(*plain(args), **{key: plain(value) for key, value in kwargs.items()}))


class Snapshot(Tensor):
    """What would be a view of the weight. A write to it would be lost, and so is an error."""

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return call_on_values(func, args, kwargs or {})


def _operator(name: str) -> Callable[..., Any]:
    def method(self: TensorLike, *others: Any) -> Any:
        if not all(isinstance(x, (Tensor, TensorLike, int, float, complex)) for x in others):
            return NotImplemented
        return call_on_values(getattr(Tensor, f"__{name}__"), (self, *others), {})

    return method


class TensorLike:
    """The operators and attributes of a matrix, in terms of `dequantize` and `shape`."""

    ndim, requires_grad, grad = 2, False, None

    __add__, __radd__ = _operator("add"), _operator("radd")
    __sub__, __rsub__ = _operator("sub"), _operator("rsub")
    __mul__, __rmul__ = _operator("mul"), _operator("rmul")
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("rtruediv")
    __pow__, __rpow__ = _operator("pow"), _operator("rpow")
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("rmatmul")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __neg__, __abs__ = _operator("neg"), _operator("abs")

    def __eq__(self, other: object) -> Any:
        # Modules are looked for in lists, so two weights are equal only if they are one.
        return self is other if isinstance(other, TensorLike) else _operator("eq")(self, other)

    def __ne__(self, other: object) -> Any:
        return self is not other if isinstance(other, TensorLike) else _operator("ne")(self, other)

    def __hash__(self) -> int:
        return id(self)

    @property
    def shape(self) -> rushlight.Size:
        raise NotImplementedError

    def dequantize(self) -> Tensor:
        raise NotImplementedError

    def size(self, dim: int | None = None) -> Any:
        """The shape, or one entry of it."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        """Always 2."""
        return self.ndim

    def numel(self) -> int:
        """How many numbers it stands for."""
        return self.shape.numel()

    def detach(self) -> Any:
        """Itself, since it has no gradient."""
        return self

    @property
    def data(self) -> Any:
        """Itself."""
        return self

    @data.setter
    def data(self, value: Any) -> None:
        raise refusal("an assignment")

    def __len__(self) -> int:
        return self.shape[0]

    def __setitem__(self, index: Any, value: Any) -> None:
        raise refusal("an assignment")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.dequantize().__array__(dtype)
        array.flags.writeable = bool(copy)
        return array

    def _tensor_attribute(self, name: str) -> Any:
        if writes(name):
            raise refusal(name)
        if callable(member := getattr(Tensor, name)):
            return lambda *args, **kwargs: call_on_values(member, (self, *args), kwargs)
        return call_on_values(getattr, (self, name), {})
