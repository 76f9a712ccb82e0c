"""The transforms that differentiate in reverse.

Each gives the function arguments with a new place in the graph, and differentiates with respect to
that place. So nested transforms of one tensor cannot be confused, and ordinary autograd sees
through all of them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _C
from rushlight._core import _tree
from rushlight._core._grad_mode import inference_mode, set_grad_enabled
from rushlight._core._tensor import Tensor
from rushlight.autograd._jacobians import jacobian_rows, or_zero_blocks, or_zeros, pull_back
from rushlight.func._vmap import check_options

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


def split_aux(name: str, returned: Any, has_aux: bool) -> tuple[Any, Any]:
    """What a function's derivative is to be taken of, which must be tensors, and the rest."""
    if has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
        raise RuntimeError(f"{name}: with has_aux=True, the function must return (output, aux)")
    result, aux = returned if has_aux else (returned, None)
    for output in _tree.leaves(result) or [result]:
        if not isinstance(output, Tensor):
            raise RuntimeError(f"{name}: the function must return Tensors, not {output!r:.60}")
    return result, aux


class _Trace:
    """One recorded call of `function(primals)`."""

    def __init__(self, name: str, function: _Function, primals: Any, has_aux: bool) -> None:
        self.primals = primals
        self._own_leaves: list[Tensor] = []
        with_history = _C.is_grad_enabled()
        with inference_mode(False):
            self.inputs = [self._input(name, leaf, with_history) for leaf in _tree.leaves(primals)]
            # Copies, so that the function may write to its arguments.
            result = function(_tree.filled(primals, (x.clone() for x in self.inputs)))
        self.result, self.aux = split_aux(name, result, has_aux)
        self.outputs = _tree.leaves(self.result)

    def _input(self, name: str, primal: object, with_history: bool) -> Tensor:
        if not isinstance(primal, Tensor):
            raise ValueError(f"{name}: can differentiate only by Tensors, not by {type(primal)}")
        if with_history and primal.requires_grad:
            return primal.view_as(primal)
        self._own_leaves.append(_C._without_history(primal).requires_grad_())
        return self._own_leaves[-1]

    def is_watched(self, tensors: Sequence[Tensor]) -> bool:
        """Whether anything outside this transform could differentiate one of the tensors."""
        return _C.is_grad_enabled() and _C._reaches_other_leaves(tensors, self._own_leaves)

    def released(self, tree: Any) -> Any:
        """The tree, without its history if only this transform had a use for that."""
        if self.is_watched([leaf for leaf in _tree.leaves(tree) if isinstance(leaf, Tensor)]):
            return tree
        return _tree.mapped(
            lambda leaf: _C._without_history(leaf) if isinstance(leaf, Tensor) else leaf, tree
        )

    def pull_back(self, cotangents: Sequence[Tensor], *, again: bool) -> Any:
        create_graph = self.is_watched([*self.outputs, *cotangents])
        grads = pull_back(self.outputs, self.inputs, cotangents, create_graph, retain_graph=again)
        return self.released(_tree.filled(self.primals, or_zeros(grads, self.inputs)))


def choose(
    name: str, func: _Function, argnums: _Argnums, args: Any, keywords: Any
) -> tuple[_Function, Any]:
    """A function of only the arguments `argnums`, and those arguments."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    valid = range(-len(args), len(args))
    positions = [n % len(args) for n in numbers if isinstance(n, int) and n in valid]
    if not numbers or len(set(positions)) != len(numbers):
        raise RuntimeError(
            f"{name}: argnums is {argnums!r}, but must be an int or a tuple of distinct ints"
            f" that pick from the {len(args)} positional inputs"
        )

    def call(primals: Any) -> Any:
        chosen = dict(zip(positions, primals if numbers is argnums else (primals,), strict=True))
        return func(*(chosen.get(i, arg) for i, arg in enumerate(args)), **keywords)

    picked = tuple(args[position] for position in positions)
    return call, picked if numbers is argnums else picked[0]


def grad_and_value(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """Like `grad`, but the new function returns the gradient and what `func` returned."""

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        trace = _Trace("grad", *choose("grad", func, argnums, args, keywords), has_aux)
        value = trace.result
        if not isinstance(value, Tensor) or value.ndim != 0 or value.is_complex():
            raise RuntimeError(
                "grad: the function must return a real scalar Tensor, of 0 dimensions;"
                " for anything else, use vjp or jacrev"
            )
        gradient = trace.pull_back([_C.ones_like(value)], again=has_aux)
        value = trace.released(value)
        return gradient, (value, trace.released(trace.aux)) if has_aux else value

    return transformed


def grad(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that gives the gradient of `func` with respect to the arguments `argnums`.

    With `has_aux`, `func` returns `(scalar, aux)` and the new function `(gradient, aux)`.
    """
    with_value = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        gradient, value = with_value(*args, **keywords)
        return (gradient, value[1]) if has_aux else gradient

    return transformed


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, a function that multiplies a vector by its Jacobian, and any `aux`."""
    trace = _Trace("vjp", lambda args: func(*args), primals, has_aux)

    def multiply(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        vectors = _tree.spread(cotangents, trace.result)
        if vectors is None or len(vectors) != len(_tree.leaves(cotangents)):
            raise RuntimeError("vjp: the cotangents must be nested as the function's result is")
        with set_grad_enabled(_C.is_grad_enabled() if create_graph is None else create_graph):
            return trace.pull_back(vectors, again=retain_graph)

    found = (trace.released(trace.result), multiply)
    return (*found, trace.released(trace.aux)) if has_aux else found


def jacrev(
    func: _Function, argnums: _Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """A function that gives the Jacobian of `func`, shaped as its output and then its input.

    One backward pass finds all its rows, or `chunk_size` of them.
    """
    check_options("jacrev", chunk_size=chunk_size)

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        trace = _Trace("jacrev", *choose("jacrev", func, argnums, args, keywords), has_aux)
        if any(tensor.is_complex() for tensor in (*trace.inputs, *trace.outputs)):
            raise RuntimeError("jacrev: inputs and outputs must be real; use view_as_real()")
        create_graph = trace.is_watched(trace.outputs)
        blocks = (
            or_zero_blocks(
                jacobian_rows(y, trace.inputs, create_graph, chunk_size), y, trace.inputs
            )
            for y in trace.outputs
        )
        jacobian = _tree.filled(trace.result, (_tree.filled(trace.primals, row) for row in blocks))
        jacobian = trace.released(jacobian)
        return (jacobian, trace.released(trace.aux)) if has_aux else jacobian

    return transformed
