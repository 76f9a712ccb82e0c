"""The methods of Tensor that few programs call."""

from __future__ import annotations

from rushlight import _C
from rushlight._core._overriding import overridable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from rushlight._core._tensor import Tensor


@overridable
def is_inference(input: Tensor) -> bool:
    """Always False: tensors that are made in `inference_mode` are ordinary."""
    return False


@overridable
def is_signed(input: Tensor) -> bool:
    """Whether an element can be negative."""
    return input.dtype.is_signed


@overridable
def is_nonzero(input: Tensor) -> bool:
    """Whether the one element is not zero."""
    return bool(input)


@overridable
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return input.shape == other.shape


@overridable
def is_set_to(input: Tensor, tensor: Tensor) -> bool:
    """Whether the two view the same memory in the same way."""
    first, second = (
        (_C._storage_id(x), x.storage_offset(), x.shape, x.stride()) for x in (input, tensor)
    )
    return first == second


@overridable
def dense_dim(input: Tensor) -> int:
    """Every dimension is dense."""
    return input.ndim


@overridable
def sparse_dim(input: Tensor) -> int:
    """No dimension is sparse."""
    return 0


@overridable
def dim_order(input: Tensor) -> tuple[int, ...]:
    """The dimensions as they lie in memory, from the outermost."""
    if input.is_contiguous():
        return tuple(range(input.ndim))
    strides, sizes = input.stride(), input.shape
    return tuple(sorted(range(input.ndim), key=lambda dim: (-abs(strides[dim]), -sizes[dim])))


@overridable
def map_(input: Tensor, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
    """Like `apply_`, for a function that also takes the element of another tensor."""
    others = iter(tensor.expand_as(input).flatten().tolist())
    return input.apply_(lambda value: callable(value, next(others)))


@overridable
def module_load(input: Tensor, other: Tensor, assign: bool = False) -> Tensor:
    """The value after loading `other`: a copy in this memory, or with `assign` that tensor."""
    return (other if assign else input.copy_(other)).detach()


@overridable
def get_device(input: Tensor) -> int:
    """The index of the tensor's device, or -1 for the CPU."""
    return -1 if input.device.index is None else input.device.index
