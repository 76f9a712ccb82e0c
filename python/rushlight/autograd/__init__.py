"""Computing gradients."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rushlight import _C
from rushlight._core._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy
from rushlight.autograd import forward_ad, function, functional, graph
from rushlight.autograd._mapping import over_rows
from rushlight.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from rushlight.autograd.function import Function
from rushlight.autograd.gradcheck import gradcheck, gradgradcheck
from rushlight.autograd.variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

_lazy.complete(__name__)


@overridable
def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Add the gradients of `tensors` into the `grad` of `inputs`, or of every leaf.

    `grad_tensors` weights each tensor, and may be left out for one with a single element.
    `create_graph` records the backward pass itself, for higher derivatives. `retain_graph` keeps
    the saved values for another pass, and by default follows `create_graph`.
    """
    roots, targets = graph._as_tensors(tensors), graph._as_tensors(inputs)
    _C._backward(roots, grad_tensors, retain_graph, create_graph, targets)


def _grad_per_row(
    outputs: Tensor | Iterable[Tensor],
    inputs: tuple[Tensor, ...],
    grad_outputs: Any,
    retain_graph: bool | None,
    create_graph: bool,
    allow_unused: bool,
) -> tuple[Any, ...]:
    roots = (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)
    batches = (grad_outputs,) if isinstance(grad_outputs, Tensor) else tuple(grad_outputs or ())
    sizes = {len(batch) if isinstance(batch, Tensor) and batch.ndim else None for batch in batches}
    if len(sizes) != 1 or None in sizes:
        raise RuntimeError(
            "grad: with is_grads_batched, grad_outputs must be tensors with one first dimension"
        )

    def row(seeds: list[Tensor]) -> Any:
        return _C._grad(roots, inputs, seeds, True, create_graph, allow_unused)

    return tuple(over_rows(row, batches))


@overridable
def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """Return the gradients of `outputs` with respect to `inputs`, leaving leaves' `grad` alone.

    An input that the outputs do not depend on is an error. With `allow_unused` its gradient is
    None, and with `materialize_grads` it is zeros. With `is_grads_batched`, one pass serves each
    row of `grad_outputs`, and keeps the graph. The other arguments are as for `backward`.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported; use backward()")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    outputs, inputs = graph._as_tensors(outputs), graph._as_tensors(inputs)
    targets = (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)
    unused_is_fine = bool(allow_unused or materialize_grads)
    run = _grad_per_row if is_grads_batched else _C._grad
    grads = run(outputs, targets, grad_outputs, retain_graph, create_graph, unused_is_fine)
    if not materialize_grads:
        return grads
    return tuple(
        _C.zeros_like(target, requires_grad=create_graph) if found is None else found
        for target, found in zip(targets, grads, strict=True)
    )
