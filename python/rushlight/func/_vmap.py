"""Mapping a function over a dimension, by calling it on each slice."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._core import _tree
from rushlight._core._tensor import Tensor


def _dims_for(name: str, dims: Any, tree: Any) -> list[int | None]:
    found = _tree.spread(dims, tree)
    if found is None or not all(dim is None or isinstance(dim, int) for dim in found):
        raise ValueError(
            f"vmap: {name} is {dims!r}, but must be an int or None, or those nested as the"
            f" function's {'arguments are' if name == 'in_dims' else 'result is'}"
        )
    return found


def _batch_size(inputs: list[tuple[Any, int | None]]) -> int:
    sizes = set()
    for value, dim in inputs:
        if dim is None:
            continue
        if not isinstance(value, Tensor):
            raise ValueError(f"vmap: cannot map over a {type(value)}; give it the in_dim None")
        if not -value.ndim <= dim < value.ndim:
            raise ValueError(f"vmap: got in_dim={dim} for an input of {value.ndim} dimensions")
        sizes.add(value.shape[dim])
    if len(sizes) != 1:
        raise ValueError(
            "vmap: at least one input must be mapped, and all must have the same size in the mapped"
            f" dimension, but the sizes are {sorted(sizes)}"
        )
    return sizes.pop()


def _slice(value: Any, dim: int | None, index: int) -> Any:
    if dim is None:
        return value
    if value.shape[dim] == 0:  # the function still runs once, to show the shapes of its results
        return value.sum(dim, dtype=value.dtype)
    return value[(slice(None),) * (dim % value.ndim) + (index,)]


def _random_streams(arguments: list[Any]) -> list[tuple[_C.Generator, Tensor]]:
    """The default generators that the function is likely to draw from, and their states."""
    devices = {"cpu", _C.empty(0).device, *(x.device for x in arguments if isinstance(x, Tensor))}
    generators = [_C._default_generator(name) for name in set(map(str, devices))]
    return [(generator, generator.get_state()) for generator in generators]


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a is b or (a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all()))
    return a is b or bool(a == b)


def _join(slices: tuple[Any, ...], dim: int | None, size: int) -> Any:
    if dim is None:
        if not all(_is_same(slices[0], other) for other in slices[1:]):
            raise ValueError("vmap: a result whose out_dim is None differs between the slices")
        return slices[0]
    if not isinstance(slices[0], Tensor):
        raise ValueError(
            f"vmap: the function must only return Tensors, not {type(slices[0])};"
            " give other results the out_dim None"
        )
    joined = _C.stack(slices, dim)
    return joined if size else joined[(slice(None),) * (dim % joined.ndim) + (slice(0),)]


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that calls `func` on each slice along `in_dims`, and stacks along `out_dims`.

    It is a loop: convenient, but no faster than writing one, and within any `chunk_size`.
    None among the dims passes a value whole, as are keyword arguments. `randomness` says whether
    random draws are an "error", the "same" for each slice, or "different".
    """
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"vmap: randomness is {randomness!r}, not error, same or different")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"vmap: chunk_size must be positive or None, not {chunk_size}")

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        inputs = list(zip(_tree.leaves(args), _dims_for("in_dims", in_dims, args), strict=True))
        size = _batch_size(inputs)
        streams = _random_streams(_tree.leaves((args, keywords)))
        results = []
        for index in range(max(size, 1)):
            if randomness == "same":
                for generator, state in streams:
                    generator.set_state(state)
            sliced = _tree.filled(args, (_slice(value, dim, index) for value, dim in inputs))
            results.append(func(*sliced, **keywords))
        if randomness == "error" and not all(g.get_state().equal(s) for g, s in streams):
            raise RuntimeError(
                "vmap: called random operation while in randomness error mode;"
                " pass randomness='different' or 'same'"
            )
        lone = isinstance(results[0], Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1
        dims = _dims_for("out_dims", out_dims[0] if lone else out_dims, results[0])
        columns = zip(*map(_tree.leaves, results), strict=True)
        joined = (_join(column, dim, size) for column, dim in zip(columns, dims, strict=True))
        return _tree.filled(results[0], joined)

    return transformed
