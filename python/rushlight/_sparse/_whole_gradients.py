"""Gradients for the elements that a sparse tensor does not store.

An op on `values()` has a derivative only at the entries, which is all that a tensor made from
values needs. A sparse leaf, or a dense tensor that was made sparse, can also use the rest, and in
PyTorch `mm` and `sum` give it. The ops that only rearrange or scale pass such a gradient on whole.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._core._overriding import call_with_hooks_on
from rushlight._core._tensor import Tensor
from rushlight._sparse._entries import LAYOUTS, is_sparse, unhooked
from rushlight.autograd.function import Function

_Map = Callable[[Tensor], Tensor]


def takes_whole_gradient(tensor: Tensor) -> bool:
    if not (tensor.requires_grad and _C.is_grad_enabled()) or _C._may_have_tangent(tensor):
        return False
    return not is_sparse(tensor) or tensor.is_leaf or "_passes_whole_gradient" in vars(tensor)


class _Linear(Function):
    @staticmethod
    @unhooked
    def forward(ctx: Any, input: Tensor, function: _Map, transpose: _Map) -> Tensor:
        ctx.transpose = transpose
        return function(input)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> Any:
        # A pass that a subclass's hook starts has them off, and the gradient may be sparse.
        return call_with_hooks_on(ctx.transpose, grad_outputs[0]), None, None


def linear(input: Tensor, function: _Map, transpose: _Map) -> Tensor:
    """`function(input)`, where `transpose` is its derivative, for a sparse or a dense gradient."""
    if not takes_whole_gradient(input):
        return function(input)
    result: Tensor = _Linear.apply(input, function, transpose)
    if is_sparse(result):
        vars(result)["_passes_whole_gradient"] = True
    return result


def unchanged(input: Tensor, function: _Map) -> Tensor:
    """The same, for a function that changes only how the elements are stored."""
    layout = input.layout

    def transpose(grad: Tensor) -> Tensor:
        if not is_sparse(grad):
            return grad
        return grad.to_sparse(layout=layout) if layout in LAYOUTS else grad.to_dense()

    return linear(input, function, transpose)
