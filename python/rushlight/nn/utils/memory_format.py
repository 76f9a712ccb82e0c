"""Changing the layout of convolutions' weights, and of nothing else."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight.nn.modules import conv
from rushlight.nn.modules.module import Module

__all__ = ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"]

_Module = TypeVar("_Module", bound=Module)


def _convert(module: _Module, memory_format: Any, rank: int) -> _Module:
    for part in module.modules():
        if isinstance(part, conv._ConvNd) and part._rank == rank:
            part.weight.data = part.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: _Module, memory_format: Any) -> _Module:
    """For each Conv2d and ConvTranspose2d in the module, in place."""
    return _convert(module, memory_format, 2)


def convert_conv3d_weight_memory_format(module: _Module, memory_format: Any) -> _Module:
    """For each Conv3d and ConvTranspose3d in the module, in place."""
    return _convert(module, memory_format, 3)
