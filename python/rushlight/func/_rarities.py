"""Transforms that have little to do here, where nothing is traced and no tensor is wrapped."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor


def functionalize(func: Callable[..., Any], *, remove: str = "mutations") -> Callable[..., Any]:
    """A function with the results and the effects of `func`. Only a trace could tell them apart."""
    if remove not in ("mutations", "mutations_and_views"):
        raise RuntimeError(
            f"functionalize: remove is 'mutations' or 'mutations_and_views', not {remove!r}"
        )

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        return func(*args, **keywords)

    return transformed


def debug_unwrap(tensor: Tensor, *, recurse: bool = True) -> Tensor:
    """For looking at a tensor inside `vmap`: all its slices, at the innermost level or at each."""
    while (level := _C._innermost_level([tensor])) is not None:
        tensor = _C._leave_lanes(tensor, level)
        if not recurse:
            break
    return tensor
