"""Folding a batch norm into the layer before it, for inference."""

from __future__ import annotations

import copy
from typing import TypeVar

from rushlight._core._grad_mode import no_grad
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["fuse_conv_bn_eval", "fuse_linear_bn_eval"]

_Module = TypeVar("_Module", bound=Module)


def fuse_conv_bn_eval(conv: _Module, bn: Module, transpose: bool = False) -> _Module:
    """A copy of `conv` that computes `bn(conv(x))`. `transpose` is for a transposed convolution."""
    if conv.training or bn.training or bn.running_var is None:
        raise AssertionError("Fusion only for eval(), and for a batch norm with running statistics")
    with no_grad():
        scale = (bn.running_var + bn.eps).rsqrt() * (1 if bn.weight is None else bn.weight)
        centred = -bn.running_mean if conv.bias is None else conv.bias - bn.running_mean
        bias = centred * scale + (0 if bn.bias is None else bn.bias)
        weight = conv.weight * scale.view(-1, *[1] * (conv.weight.ndim - 1 - transpose))
    fused = copy.deepcopy(conv)
    for name, value in (("weight", weight), ("bias", bias)):
        setattr(fused, name, Parameter(value.to(conv.weight.dtype), conv.weight.requires_grad))
    return fused


def fuse_linear_bn_eval(linear: _Module, bn: Module) -> _Module:
    """A copy of `linear` that computes `bn(linear(x))`."""
    return fuse_conv_bn_eval(linear, bn)
