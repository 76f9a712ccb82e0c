"""What the built-in layers have in common."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import rushlight
from rushlight._core._tensor import Tensor
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter, is_lazy

Sizes = int | Sequence[int]


def per_dimension(sizes: Sizes, rank: int) -> tuple[int, ...]:
    """A size for each of `rank` dimensions, from one for all or one for each."""
    return tuple(sizes) if isinstance(sizes, Iterable) else (sizes,) * rank


def new_parameter(shape: Sizes, device: Any, dtype: Any) -> Any:
    """A parameter whose values are not set yet."""
    return Parameter(rushlight.empty(shape, device=device, dtype=dtype))


def reset_uniform(tensors: Iterable[Tensor | None], fan_in: int) -> None:
    """Fills the tensors with uniform values within 1 / sqrt(fan_in) of zero."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    for tensor in tensors:
        if tensor is not None:
            init.uniform_(tensor, -bound, bound)


def reset_affine(weight: Tensor, bias: Tensor | None) -> None:
    """Uniform values within 1 / sqrt(fan_in) of zero."""
    if not is_lazy(weight):
        init.kaiming_uniform_(weight, a=math.sqrt(5))
        reset_uniform([bias], math.prod(weight.shape[1:]))


def changed_settings(module: Module, **usual: object) -> list[str]:
    """`name=value` for each attribute that does not have its usual value."""
    values = {name: getattr(module, name) for name in usual}
    return [f"{name}={value}" for name, value in values.items() if value != usual[name]]


class Layer(Module):
    """A module that prints the attributes named in `_shown`."""

    _shown: tuple[str, ...] = ()

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self._shown}
        if "bias" in values:
            values["bias"] = values["bias"] is not None
        return ", ".join(f"{name}={value}" for name, value in values.items())


class ScaleAndShift(Layer):
    """The optional `weight` and `bias` with which a normalization ends."""

    def __init__(self, shape: Sizes, affine: bool, bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        for name, wanted in (("weight", affine), ("bias", affine and bias)):
            self.register_parameter(name, new_parameter(shape, device, dtype) if wanted else None)

    def reset_parameters(self) -> None:
        """Sets the weight to one and the bias to zero, and forgets any running statistics."""
        for tensor, value in ((self.weight, 1), (self.bias, 0)):
            if tensor is not None:
                init.constant_(tensor, value)
