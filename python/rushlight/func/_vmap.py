"""Mapping a function over a dimension."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._core import _tree
from rushlight._core._tensor import Tensor
from rushlight.autograd._mapping import RANDOMNESS, Whole, over_rows
from rushlight.func._shaped import MARK, Box, check_in_dim, first_slice, repeated


def _across(
    name: str, dims: Any, tree: Any, cross: Callable[[Any, int], tuple[Any, int]]
) -> tuple[Any, list[int | None]]:
    """The form that the tree has on the other side of vmap, and the dim of each of its leaves."""
    if not _tree.REGISTERED:
        return tree, _dims_for(name, dims, tree)
    boxed = _tree.mapped(Box, tree, MARK)
    parts, found = [], []
    for box, dim in zip(_tree.leaves(boxed), _dims_for(name, dims, boxed), strict=True):
        part = box.value
        if dim is not None and type(part) in _tree.REGISTERED:
            part, dim = cross(part, dim)
        parts.append(part)
        found += [dim] * len(_tree.leaves(part))
    return _tree.filled(boxed, parts), found


def _dims_for(name: str, dims: Any, tree: Any) -> list[int | None]:
    found = _tree.spread(dims, tree)
    if found is None or not all(dim is None or isinstance(dim, int) for dim in found):
        raise ValueError(
            f"vmap: {name} is {dims!r}, but must be an int or None, or those nested as the"
            f" function's {'arguments are' if name == 'in_dims' else 'result is'}"
        )
    return found


def _rows_of(value: Any, dim: int) -> Tensor:
    if not isinstance(value, Tensor):
        raise ValueError(f"vmap: cannot map over a {type(value)}; give it the in_dim None")
    check_in_dim(dim, value.ndim)
    return value.movedim(dim, 0) if dim else value


def _to_stack(value: Any, dim: int | None) -> Any:
    if dim is None:
        return Whole(value)
    if not isinstance(value, Tensor):
        raise ValueError(
            f"vmap: the function must only return Tensors, not {type(value)};"
            " give other results the out_dim None"
        )
    return value


def _leaves_as_in(first: Any, later: Any) -> list[Any]:
    """The leaves of a later slice's result, in the order of the first one's."""
    found = _tree.spread(later, first)
    if found is None or len(found) != len(_tree.leaves(later)):
        raise ValueError(
            "vmap: the function's results for two slices are nested differently, or have other keys"
        )
    return found


def _placed(stacked: Any, dim: int | None) -> Any:
    return stacked.value if dim is None else stacked.movedim(0, dim) if dim else stacked


def check_options(name: str, randomness: str = "error", chunk_size: int | None = None) -> None:
    if randomness not in RANDOMNESS:
        raise RuntimeError(f"{name}: randomness is {randomness!r}, not error, same or different")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"{name}: chunk_size must be positive or None, not {chunk_size}")


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives what `func` does for each slice along `in_dims`, stacked on `out_dims`.

    `func` runs once for all slices, or once for each `chunk_size` of them. If it needs a value on
    which they differ, as `if` and `item()` do, it runs once for each. None among the dims passes a
    value whole, as are keyword arguments. `randomness` says whether random draws are an "error",
    the "same" for each slice, or "different".
    """
    check_options("vmap", randomness, chunk_size)

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        leaves = _tree.leaves(args)
        inner_args, dims = _across("in_dims", in_dims, args, first_slice)
        rows = [_rows_of(x, dim) for x, dim in zip(leaves, dims, strict=True) if dim is not None]
        if len(sizes := {len(x) for x in rows}) != 1:
            raise ValueError(
                "vmap: at least one input must be mapped, and all must have the same size in the"
                f" mapped dimension, but the sizes are {sorted(sizes)}"
            )
        form: Any = None
        places: Any = None

        def call(slices: list[Tensor]) -> list[Any]:
            nonlocal form, places
            rest = iter(slices)
            given = [x if dim is None else next(rest) for x, dim in zip(leaves, dims, strict=True)]
            result = func(*_tree.filled(inner_args, given), **keywords)
            if places is not None:
                return list(map(_to_stack, _leaves_as_in(form, result), places))
            is_one = isinstance(result, Tensor) or hasattr(result, MARK)
            lone = is_one and isinstance(out_dims, tuple) and len(out_dims) == 1
            repeat = functools.partial(repeated, size=len(rows[0]))
            form, places = _across("out_dims", out_dims[0] if lone else out_dims, result, repeat)
            return list(map(_to_stack, _tree.leaves(result), places))

        stacked = over_rows(call, rows, randomness, chunk_size)
        return _tree.filled(form, map(_placed, stacked, places))

    return transformed
