"""The tensors that a Module keeps track of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import rushlight
from rushlight._core._tensor import Tensor

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


def _data_or_empty(owner: str, data: object) -> Tensor:
    if data is None:
        return rushlight.empty(0)
    if not isinstance(data, Tensor):
        raise TypeError(f"{owner}: data must be a tensor, not {type(data).__name__}")
    return data


class Parameter(Tensor):
    """A tensor that a Module learns, once it is assigned to an attribute. It shares `data`."""

    _results_keep_class = False

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        leaf: Self = Tensor._make_subclass(cls, _data_or_empty("Parameter", data), requires_grad)
        return leaf

    def __repr__(self) -> str:
        return f"Parameter containing:\n{Tensor._make_subclass(Tensor, self, self.requires_grad)!r}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        from rushlight import _copying

        return _copying.deepcopy_parameter(self, memo)


class _BufferMeta(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and getattr(instance, "_is_buffer", False)


class Buffer(metaclass=_BufferMeta):
    """Marks a tensor, so that assigning it to a Module's attribute registers it as a buffer."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        data = _data_or_empty("Buffer", data)
        marked = data.detach().requires_grad_(data.requires_grad)
        vars(marked).update(persistent=persistent, _is_buffer=True)
        return marked


class _Refusal:
    """Every op reads `_results_keep_class` from its operands' classes first, so this stops all."""

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise ValueError(
            "Attempted to use an uninitialized parameter or buffer; call its lazy module on an"
            " input first"
        )


def _on_data(method: str) -> Any:
    def call(self: Tensor, *args: Any, **keywords: Any) -> Any:
        """What Tensor's method of this name gives for an empty tensor of this dtype and device."""
        return getattr(self.data, method)(*args, **keywords)

    return call


class _Uninitialized(Tensor):
    """An empty tensor that stands in until a lazy module has seen an input."""

    _results_keep_class: Any = _Refusal()
    _becomes: type[Tensor]

    # What moving and casting a module need.
    to, cpu, cuda = map(_on_data, ["to", "cpu", "cuda"])
    half, float, double = map(_on_data, ["half", "float", "double"])
    size, is_floating_point, is_complex = map(_on_data, ["size", "is_floating_point", "is_complex"])

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def data(self) -> Tensor:
        return rushlight.empty(0, dtype=self.dtype, device=self.device)

    @data.setter
    def data(self, value: Tensor) -> None:
        vars(rushlight._C.TensorBase)["data"].__set__(self, value)

    def materialize(self, shape: Sequence[int], device: Any = None, dtype: Any = None) -> None:
        """Turns this very object into an ordinary tensor of `shape`, with arbitrary values."""
        self.data = rushlight.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        object.__setattr__(self, "__class__", self._becomes)

    @property
    def shape(self) -> NoReturn:
        raise RuntimeError(
            "Can't access the shape of an uninitialized parameter or buffer; call its lazy module"
            " on an input first"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        result: Tensor = Tensor._make_subclass(type(self), self.data.clone(), self.requires_grad)
        return result

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, str(self.device), self.dtype)


class UninitializedParameter(_Uninitialized, Parameter):
    """A parameter whose shape is not known yet."""

    _becomes = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Any:
        data = rushlight.empty(0, device=device, dtype=dtype)
        return Tensor._make_subclass(cls, data, requires_grad)


class UninitializedBuffer(_Uninitialized):
    """A buffer whose shape is not known yet."""

    _becomes = Tensor

    def __new__(cls, requires_grad: bool = False, device: Any = None, dtype: Any = None) -> Any:
        data = rushlight.empty(0, device=device, dtype=dtype)
        return Tensor._make_subclass(cls, data, requires_grad)


def is_lazy(param: object) -> bool:
    """Whether a parameter or a buffer is still waiting for its shape."""
    return isinstance(param, _Uninitialized)
