"""Ops on shapes, indices and products whose arguments take too many forms for the op table."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, overload

from rushlight import _C
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def broadcast_shapes(*shapes: int | Sequence[int]) -> _C.Size:
    """The shape to which tensors of these shapes broadcast."""
    result = _C.Size(())
    for shape in shapes:
        result = _C._broadcast_shapes(result, shape)
    return result


@overload
def nonzero(
    input: Tensor, *, out: Tensor | None = None, as_tuple: Literal[False] = False
) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@overridable
def nonzero(input: Tensor, *, out: Tensor | None = None, as_tuple: bool = False) -> Any:
    """A row of coordinates for each element that is not zero, or a tensor per dimension."""
    if not as_tuple:
        return _C._nonzero(input, out=out)
    if out is not None:
        raise TypeError("nonzero: out= cannot hold the tuple that as_tuple=True returns")
    return _C.where(input)


def _spell(sublist: Sequence[Any]) -> str:
    if not all(label is ... or 0 <= label < len(_LETTERS) for label in sublist):
        raise ValueError(f"einsum: the subscripts {sublist} must be from 0 to 51, or Ellipsis")
    return "".join("..." if label is ... else _LETTERS[label] for label in sublist)


@overridable
def einsum(*args: Any) -> Tensor:
    """Sums of products: `einsum("ij,jk->ik", a, b)`, or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    Subscripts that the output lacks are summed over. Without an output, it has those that appear
    once, in order. The operands are multiplied in pairs, the cheapest first.
    """
    if len(args) < 2:
        raise ValueError("einsum: needs an equation and at least one operand")
    if isinstance(args[0], Tensor):
        output = "->" + _spell(args[-1]) if len(args) % 2 else ""
        return _C._einsum(",".join(map(_spell, args[1::2])) + output, args[:-1:2])
    is_list = len(args) == 2 and isinstance(args[1], list | tuple)
    return _C._einsum(args[0], args[1] if is_list else args[1:])


@overridable
def gradient(
    input: Tensor, *, spacing: Any = None, dim: Any = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """Estimates the derivative along each dimension by central differences.

    `spacing` is a distance, or for each dimension a distance or a vector of coordinates.
    """
    if isinstance(spacing, list | tuple) and any(isinstance(step, complex) for step in spacing):
        dtype = _C.result_type(input, 1j)
        spacing = [_C.as_tensor(step, dtype, input.device) for step in spacing]
    return _C._gradient(input, spacing=spacing, dim=dim, edge_order=edge_order)


@overridable
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Sums products over the last `dims` dimensions of a and the first of b, or over two lists."""
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, list | tuple):
        dims_a, dims_b = dims
        return _C._tensordot(a, b, dims_a, dims_b, out=out)
    count = operator.index(dims)
    if not 0 <= count <= min(a.dim(), b.dim()):
        raise RuntimeError(
            f"tensordot: cannot sum over {count} dimensions of the shapes {list(a.shape)} and"
            f" {list(b.shape)}"
        )
    return _C._tensordot(a, b, list(range(-count, 0)), list(range(count)), out=out)
