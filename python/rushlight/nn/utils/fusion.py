"""Folding a batch norm into the layer before it, for inference."""

from __future__ import annotations

import copy
from typing import TypeVar

from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
]

_Module = TypeVar("_Module", bound=Module)


@no_grad()
def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias that also do what a batch norm with these statistics does."""
    scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    bias = (-bn_rm if conv_b is None else conv_b - bn_rm) * scale + (0 if bn_b is None else bn_b)
    weight = conv_w * scale.view(-1, *[1] * (conv_w.ndim - 1 - transpose))
    old_bias = conv_w if conv_b is None else conv_b
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(bias.to(old_bias.dtype), old_bias.requires_grad),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor,
    bn_b: Tensor,
) -> tuple[Parameter, Parameter]:
    """The same for a linear layer."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: _Module, bn: Module, transpose: bool = False) -> _Module:
    """A copy of `conv` that computes `bn(conv(x))`. `transpose` is for a transposed convolution."""
    if conv.training or bn.training or bn.running_var is None:
        raise AssertionError("Fusion only for eval(), and for a batch norm with running statistics")
    fused = copy.deepcopy(conv)
    norm = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    return fused


def fuse_linear_bn_eval(linear: _Module, bn: Module) -> _Module:
    """A copy of `linear` that computes `bn(linear(x))`."""
    return fuse_conv_bn_eval(linear, bn)
