"""The gradients of convolutions, as functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight._core._overriding import overridable

__all__ = [
    "conv1d_input",
    "conv1d_weight",
    "conv2d_input",
    "conv2d_weight",
    "conv3d_input",
    "conv3d_weight",
]

_Ints = int | Sequence[int]


@overridable
def convolution_backward(
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    bias_sizes: Sequence[int] | None,
    stride: _Ints,
    padding: _Ints,
    dilation: _Ints,
    transposed: bool,
    output_padding: _Ints,
    groups: int,
    output_mask: Sequence[bool],
) -> tuple[Any, ...]:
    """The gradients of the input, the weight and the bias, or None where the mask is false."""
    settings = stride, padding, dilation, transposed, output_padding, groups
    records = rushlight.is_grad_enabled()

    def through(chosen: int) -> Tensor:
        with rushlight.inference_mode(False):
            operands = [input, weight]
            probe = operands[chosen] = operands[chosen].detach().requires_grad_()
            output = rushlight.convolution(operands[0], operands[1], None, *settings)
            is_tracked = grad_output.requires_grad or operands[1 - chosen].requires_grad
            return rushlight.autograd.grad(
                output, probe, grad_output, create_graph=records and is_tracked
            )[0]

    of_bias = grad_output.sum([0, *range(2, grad_output.ndim)]) if output_mask[2] else None
    return *(through(i) if output_mask[i] else None for i in range(2)), of_bias


def conv2d_input(
    input_size: Sequence[int],
    weight: Tensor,
    grad_output: Tensor,
    stride: _Ints = 1,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    groups: int = 1,
) -> Any:
    """The gradient of the input, which has this size."""
    input, settings = (
        grad_output.new_zeros(input_size),
        (stride, padding, dilation, False, 0, groups),
    )
    return convolution_backward(grad_output, input, weight, None, *settings, (True, False, False))[
        0
    ]


def conv2d_weight(
    input: Tensor,
    weight_size: Sequence[int],
    grad_output: Tensor,
    stride: _Ints = 1,
    padding: _Ints = 0,
    dilation: _Ints = 1,
    groups: int = 1,
) -> Any:
    """The gradient of the weight, which has this size."""
    weight, settings = (
        grad_output.new_zeros(weight_size),
        (stride, padding, dilation, False, 0, groups),
    )
    return convolution_backward(grad_output, input, weight, None, *settings, (False, True, False))[
        1
    ]


conv1d_input = conv3d_input = conv2d_input
conv1d_weight = conv3d_weight = conv2d_weight
