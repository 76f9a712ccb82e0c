"""Calling a function of single elements for a whole grid of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import _C, Tensor
from rushlight._core import _tree

_ELEMENTWISE = frozenset(
    """
    abs add and bitwise_and bitwise_not bitwise_or bitwise_xor bool clamp clamp_max clamp_min clip
    cos div double eq erf exp exp2 expm1 float floor floor_divide floordiv fmod ge gt half int
    invert
    le log log1p log2 logical_and logical_not logical_or logical_xor long lt masked_fill maximum
    minimum mod mul ne neg ones_like or pow reciprocal relu remainder round rsqrt sigmoid sign sin
    sqrt square sub tanh to truediv type_as where xor zeros_like
    """.split()  # noqa: SIM905
)


class _NotElementwise(BaseException):
    """It must pass any `except Exception` in the user's function."""


class _Grid(Tensor):
    """Stands for one element, and holds them all. It allows what treats each element alike."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__.strip("_")
        with _C.DisableTorchFunctionSubclass():
            if name in ("new_ones", "new_zeros", "new_full", "new_tensor"):
                return func(*args, **(kwargs or {}))
            if func in (Tensor.dtype.__get__, Tensor.device.__get__):
                return func(*args)
            if name == "getitem":
                indices = args[1] if isinstance(args[1], tuple) else args[1:]
                is_alike = not isinstance(args[0], cls) and len(indices) == args[0].ndim
                is_alike &= all(isinstance(index, (int, Tensor)) for index in indices)
            else:
                indices = _tree.leaves([args, kwargs])
                is_alike = name in _ELEMENTWISE or name.removeprefix("r") in _ELEMENTWISE
            if not is_alike or any(type(x) is not cls and getattr(x, "ndim", 0) for x in indices):
                raise _NotElementwise
            return func(*args, **(kwargs or {})).as_subclass(cls)


def over_grid(
    function: Callable[..., Any], shape: Sequence[int], device: Any, *values: Tensor
) -> Tensor:
    """`function(*elements, *position)` for each position, where the elements are from `values`."""
    axes = [
        rushlight.arange(size, device=device).view(-1, *[1] * (len(shape) - 1 - dim))
        for dim, size in enumerate(shape)
    ]
    try:
        result = function(*(x.as_subclass(_Grid) for x in (*values, *axes)))
    except _NotElementwise:
        for _ in shape:
            function = rushlight.vmap(function)
        result = function(*(x.expand(shape) for x in (*values, *axes)))
    with _C.DisableTorchFunctionSubclass():
        plain: Tensor = rushlight.as_tensor(result, device=device).as_subclass(Tensor)
        return plain.expand(shape)
