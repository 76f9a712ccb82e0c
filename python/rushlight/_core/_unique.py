"""The distinct values of a tensor. How many results there are depends on the flags."""

from __future__ import annotations

from rushlight import _C
from rushlight._core._overriding import overridable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from rushlight._core._tensor import Tensor


def _chosen(find: Callable[..., Any], input: Tensor, dim: int | None, *wanted: bool) -> Any:
    values, *extras = find(input, dim, *map(bool, wanted))
    kept = [extra for extra, is_wanted in zip(extras, wanted, strict=True) if is_wanted]
    return (values, *kept) if kept else values


@overridable
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`. They are sorted whatever `sorted` says.

    The inverse is where each of the input's is among them, and the counts how often each occurs.
    """
    return _chosen(_C._unique, input, dim, return_inverse, return_counts)


@overridable
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, with one value for each run of equals."""
    return _chosen(_C._unique_consecutive, input, dim, return_inverse, return_counts)
