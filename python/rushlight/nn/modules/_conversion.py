"""Moving and casting a module's tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import rushlight
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.nn.modules._state import keeping_ties
from rushlight.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from typing_extensions import Self


def _read_target(target: Any = None, *rest: Any, **keywords: Any) -> dict[str, Any]:
    """The arguments of `to`, in any of its forms, as keywords."""
    names: tuple[str, ...] = ("non_blocking",)
    target = keywords.pop("tensor", target)
    if isinstance(target, Tensor):
        found = {"device": target.device, "dtype": target.dtype}
    elif isinstance(target, rushlight.dtype):
        found = {"dtype": target}
    else:
        found = {} if target is None else {"device": target}
        names = ("dtype", *names)
    if "copy" in keywords:
        raise RuntimeError("Module.to converts in place and takes no copy=; use copy.deepcopy")
    if len(rest) > len(names) or keywords.keys() - {"device", "dtype", "memory_format", *names}:
        raise TypeError("Module.to takes a device, a dtype, non_blocking and memory_format")
    return dict(**found, **dict(zip(names, rest, strict=False)), **keywords)


def _converted(parameter: Tensor, fn: Callable[[Tensor], Tensor]) -> Tensor:
    grad, changed = parameter._grad, fn(parameter)
    if changed is not parameter and changed.is_meta != parameter.is_meta and not is_lazy(parameter):
        # As in PyTorch, whoever holds the old parameter keeps its values.
        successor = Parameter(changed, parameter.requires_grad)
        successor.grad = None if grad is None else fn(grad)
        return successor
    if changed is not parameter:
        parameter.data = changed
    if grad is not None and (changed := fn(grad)) is not grad:
        grad.data = changed
    return parameter


class Convertible:
    """A part of Module. Parameters stay the same objects, except to or from the meta device."""

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]

    children: Callable[[], Iterator[Any]]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for name, parameter in self._parameters.items():
                if parameter is not None:
                    self._parameters[name] = _converted(parameter, fn)
        for name, buffer in self._buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer)
            elif buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Moves every tensor, and casts those that are floating point or complex, in place."""
        options = _read_target(*args, **kwargs)
        dtype = options.pop("dtype", None)
        memory_format = options.pop("memory_format", None)
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(
                f"Module.to: parameters need a floating point or complex dtype, not {dtype}"
            )

        def convert(tensor: Tensor) -> Tensor:
            is_inexact = tensor.is_floating_point() or tensor.is_complex()
            extra = {"memory_format": memory_format} if memory_format else {}
            return tensor.to(
                dtype=dtype if is_inexact else None,
                **options,
                **(extra if tensor.ndim in (4, 5) else {}),
            )

        with keeping_ties(self):
            return self._apply(convert)

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Gives every tensor new memory on `device`, without copying its values."""
        with keeping_ties(self):
            return self._apply(lambda x: rushlight.empty_like(x, device=device), recurse)

    def cpu(self) -> Self:
        """Moves the parameters and buffers to the CPU, in place."""
        return self._apply(lambda x: x.cpu())

    def cuda(self, device: Any = None) -> Self:
        """Moves the parameters and buffers to a CUDA device, in place."""
        return self._apply(lambda x: x.cuda(device))

    def share_memory(self) -> Self:
        """Moves the parameters and buffers to memory that other processes share."""
        return self._apply(lambda x: x.share_memory_())

    def type(self, dst_type: Any) -> Self:
        """Casts every tensor, even those of integers."""
        return self._apply(lambda x: x.type(dst_type))

    def _cast(self, dtype: rushlight.dtype) -> Self:
        return self._apply(lambda x: x.to(dtype) if x.is_floating_point() else x)

    def half(self) -> Self:
        """Converts the floating-point parameters and buffers to float16, in place."""
        return self._cast(rushlight.float16)

    def bfloat16(self) -> Self:
        """Converts the floating-point parameters and buffers to bfloat16, in place."""
        return self._cast(rushlight.bfloat16)

    def float(self) -> Self:
        """Converts the floating-point parameters and buffers to float32, in place."""
        return self._cast(rushlight.float32)

    def double(self) -> Self:
        """Converts the floating-point parameters and buffers to float64, in place."""
        return self._cast(rushlight.float64)
