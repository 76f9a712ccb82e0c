"""Pooling."""

from collections.abc import Sequence
from typing import Any

from rushlight import _C
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor

_Ints = int | Sequence[int]
_OutputSize = int | Sequence[int | None]
_WithIndices = tuple[Tensor, Tensor]


def _sizes(input: Tensor, output_size: _OutputSize) -> _Ints:
    """None keeps a dimension's size."""
    if not isinstance(output_size, Sequence):
        return output_size
    if 1 < len(output_size) >= input.dim():
        raise ValueError(f"the shape {list(input.shape)} has too few dimensions for {output_size=}")
    return [
        input.size(dim) if size is None else size
        for dim, size in enumerate(output_size, -len(output_size))
    ]


def _pair(pooled: _WithIndices) -> _WithIndices:
    return pooled[0], pooled[1]


def _maxima(pooled: tuple[Tensor, Tensor], return_indices: bool) -> Any:
    return _pair(pooled) if return_indices else pooled[0]


@overridable
def max_pool1d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its index."""
    if return_indices:
        return tuple(_C._nn_max_pool(input, 1, kernel_size, stride, padding, dilation, ceil_mode))
    return _C.max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode)


@overridable
def max_pool2d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its index."""
    if return_indices:
        return tuple(_C._nn_max_pool(input, 2, kernel_size, stride, padding, dilation, ceil_mode))
    return _C.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode)


@overridable
def max_pool3d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window, and on request its index."""
    if return_indices:
        return tuple(_C._nn_max_pool(input, 3, kernel_size, stride, padding, dilation, ceil_mode))
    return _C.max_pool3d(input, kernel_size, stride, padding, dilation, ceil_mode)


@overridable
def avg_pool1d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window."""
    return _C._nn_avg_pool(
        input, 1, kernel_size, stride, padding, ceil_mode, count_include_pad, None
    )


@overridable
def avg_pool2d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    return _C._nn_avg_pool(
        input, 2, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@overridable
def avg_pool3d(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    return _C._nn_avg_pool(
        input, 3, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@overridable
def adaptive_max_pool1d(
    input: Tensor, output_size: _OutputSize, return_indices: bool = False
) -> Any:
    """max_pool1d, with windows that give an output of this size."""
    return _maxima(_C._nn_adaptive_max_pool(input, 1, _sizes(input, output_size)), return_indices)


@overridable
def adaptive_max_pool2d(
    input: Tensor, output_size: _OutputSize, return_indices: bool = False
) -> Any:
    """max_pool2d, with windows that give an output of this size."""
    return _maxima(_C._nn_adaptive_max_pool(input, 2, _sizes(input, output_size)), return_indices)


@overridable
def adaptive_max_pool3d(
    input: Tensor, output_size: _OutputSize, return_indices: bool = False
) -> Any:
    """max_pool3d, with windows that give an output of this size."""
    return _maxima(_C._nn_adaptive_max_pool(input, 3, _sizes(input, output_size)), return_indices)


@overridable
def adaptive_avg_pool1d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """avg_pool1d, with windows that give an output of this size."""
    return _C._nn_adaptive_avg_pool(input, 1, _sizes(input, output_size))


@overridable
def adaptive_avg_pool2d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """avg_pool2d, with windows that give an output of this size."""
    return _C._nn_adaptive_avg_pool(input, 2, _sizes(input, output_size))


@overridable
def adaptive_avg_pool3d(input: Tensor, output_size: _OutputSize) -> Tensor:
    """avg_pool3d, with windows that give an output of this size."""
    return _C._nn_adaptive_avg_pool(input, 3, _sizes(input, output_size))


@overridable
def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The norm of each window."""
    return _C._nn_lp_pool(input, 1, norm_type, kernel_size, stride, ceil_mode)


@overridable
def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The norm of each window."""
    return _C._nn_lp_pool(input, 2, norm_type, kernel_size, stride, ceil_mode)


@overridable
def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The norm of each window."""
    return _C._nn_lp_pool(input, 3, norm_type, kernel_size, stride, ceil_mode)


@overridable
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts what max_pool1d found back in its places, among zeros."""
    return _C._nn_max_unpool(input, indices, 1, kernel_size, stride, padding, output_size)


@overridable
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts what max_pool2d found back in its places, among zeros."""
    return _C._nn_max_unpool(input, indices, 2, kernel_size, stride, padding, output_size)


@overridable
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts what max_pool3d found back in its places, among zeros."""
    return _C._nn_max_unpool(input, indices, 3, kernel_size, stride, padding, output_size)


@overridable
def max_pool1d_with_indices(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> _WithIndices:
    """max_pool1d, with the indices whatever `return_indices` says."""
    return _pair(_C._nn_max_pool(input, 1, kernel_size, stride, padding, dilation, ceil_mode))


@overridable
def max_pool2d_with_indices(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> _WithIndices:
    """max_pool2d, with the indices whatever `return_indices` says."""
    return _pair(_C._nn_max_pool(input, 2, kernel_size, stride, padding, dilation, ceil_mode))


@overridable
def max_pool3d_with_indices(
    input: Tensor,
    kernel_size: _Ints,
    stride: _Ints | None = None,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> _WithIndices:
    """max_pool3d, with the indices whatever `return_indices` says."""
    return _pair(_C._nn_max_pool(input, 3, kernel_size, stride, padding, dilation, ceil_mode))


@overridable
def adaptive_max_pool1d_with_indices(
    input: Tensor, output_size: _OutputSize, return_indices: bool = False
) -> _WithIndices:
    """adaptive_max_pool1d, with the indices whatever `return_indices` says."""
    return _pair(_C._nn_adaptive_max_pool(input, 1, _sizes(input, output_size)))


@overridable
def adaptive_max_pool2d_with_indices(
    input: Tensor, output_size: _OutputSize, return_indices: bool = False
) -> _WithIndices:
    """adaptive_max_pool2d, with the indices whatever `return_indices` says."""
    return _pair(_C._nn_adaptive_max_pool(input, 2, _sizes(input, output_size)))


@overridable
def adaptive_max_pool3d_with_indices(
    input: Tensor, output_size: _OutputSize, return_indices: bool = False
) -> _WithIndices:
    """adaptive_max_pool3d, with the indices whatever `return_indices` says."""
    return _pair(_C._nn_adaptive_max_pool(input, 3, _sizes(input, output_size)))
