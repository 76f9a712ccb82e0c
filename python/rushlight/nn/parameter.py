"""The tensors that a Module keeps track of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import rushlight
from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


def _data_or_empty(owner: str, data: object) -> Tensor:
    if data is None:
        return rushlight.empty(0)
    if not isinstance(data, Tensor):
        raise TypeError(f"{owner}: data must be a tensor, not {type(data).__name__}")
    return data


class _ParameterMeta(_C._TensorMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is Parameter and isinstance(instance, Tensor) and "_is_param" in vars(instance):
            return bool(vars(instance)["_is_param"])
        return super().__instancecheck__(instance)


class Parameter(Tensor, metaclass=_ParameterMeta):
    """A tensor that a Module learns, once it is assigned to an attribute. It shares `data`.

    A subclass of Tensor keeps its class, and is marked as a parameter.
    """

    __torch_function__: Any = _C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        data = _data_or_empty("Parameter", data)
        is_plain = type(data) is Tensor or data.layout is not rushlight.strided
        if cls is not Parameter or is_plain or issubclass(type(data), Parameter):
            leaf: Self = Tensor._make_subclass(cls, data, requires_grad)
            return leaf
        marked = data.detach().requires_grad_(requires_grad)
        if type(marked) is not type(data):
            raise RuntimeError(
                f"Parameter: detach() of a {type(data).__name__} must return that class, not"
                f" {type(marked).__name__}"
            )
        vars(marked)["_is_param"] = True
        return marked  # type: ignore[return-value]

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


class _Uninitialized(Tensor):
    """An empty tensor that stands in until a lazy module has seen an input."""

    _becomes: type[Tensor]
    # What moving and casting a module need.
    _ALLOWED = """
        __get__ __set__ cpu cuda double float get_device half is_complex is_floating_point
        requires_grad_ size to
    """

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ not in cls._ALLOWED.split():
            raise ValueError(
                f"Attempted to use an uninitialized parameter or buffer in {func.__name__}; call"
                " its lazy module on an input first"
            )
        return _C._disabled_torch_function_impl(func, types, args, kwargs)

    def materialize(self, shape: Sequence[int], device: Any = None, dtype: Any = None) -> None:
        """Turns this very object into an ordinary tensor of `shape`, with arbitrary values."""
        self.data = rushlight.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        object.__setattr__(self, "__class__", self._becomes)

    @property
    def shape(self) -> NoReturn:
        raise RuntimeError(
            "an uninitialized parameter or buffer has no shape yet; call its lazy module on an"
            " input first"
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


_lazy.complete(__name__)
