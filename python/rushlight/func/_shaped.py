"""Containers with leading dimensions of their own, which vmap takes away and adds as for a tensor.

Mapping only their leaves would leave such a container with its old shape. So it lends vmap its
form: that of its first slice on the way in, and that of a stack of itself on the way out.
"""

from __future__ import annotations

from typing import Any

from rushlight._core import _tree
from rushlight._core._tensor import Tensor

# The method by which such a class takes part in PyTorch's vmap.
MARK = "_add_batch_dim"


class Box:
    """Keeps a value from being taken apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def check_in_dim(dim: int, rank: int) -> None:
    if not -rank <= dim < rank:
        raise ValueError(f"vmap: got in_dim={dim} for an input of {rank} dimensions")


def _checked(container: Any) -> Any:
    shape, tensors = container.shape, (x for x in _tree.leaves(container) if isinstance(x, Tensor))
    if any(x.shape[: len(shape)] != shape for x in tensors):
        raise NotImplementedError(
            f"vmap: the tensors of this {type(container).__name__} do not have its dimensions,"
            f" {list(shape)}; stack them first"
        )
    return container


def first_slice(container: Any, dim: int) -> tuple[Any, int]:
    """The form of one slice, and the dimension of the leaves that is mapped."""
    check_in_dim(dim, container.ndim)
    dim %= container.ndim
    return _checked(container)[(slice(None),) * dim + (0,)], dim


def repeated(container: Any, dim: int, size: int) -> tuple[Any, int]:
    """The form of a stack of such results, and the dimension of the leaves that is added."""
    wider = _checked(container).unsqueeze(dim)
    dim %= wider.ndim
    return wider.expand(*container.shape[:dim], size, *container.shape[dim:]), dim
