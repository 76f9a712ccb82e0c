"""The transforms that differentiate.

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
from rushlight._core._grad_mode import inference_mode
from rushlight._core._tensor import Tensor
from rushlight.autograd._jacobians import jacobian_rows, or_zeros, pull_back

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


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
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError(f"{name}: with has_aux=True, the function must return (output, aux)")
        self.result: Any = result[0] if has_aux else result
        self.aux: Any = result[1] if has_aux else None
        self.outputs = _tree.leaves(self.result)
        for output in self.outputs or [self.result]:
            if not isinstance(output, Tensor):
                raise RuntimeError(f"{name}: the function must return Tensors, not {output!r:.60}")

    def _input(self, name: str, primal: object, with_history: bool) -> Tensor:
        if not isinstance(primal, Tensor):
            raise ValueError(f"{name}: can differentiate only by Tensors, not by {type(primal)}")
        if with_history and primal.requires_grad:
            return primal.view_as(primal)
        self._own_leaves.append(primal.detach().requires_grad_())
        return self._own_leaves[-1]

    def own(self, leaves: Sequence[Tensor]) -> None:
        """Counts leaves that the transform made for itself as no reason to keep a history."""
        self._own_leaves += leaves

    def is_watched(self, tensors: Sequence[Tensor]) -> bool:
        """Whether anything outside this transform could differentiate one of the tensors."""
        return _C.is_grad_enabled() and _C._reaches_other_leaves(tensors, self._own_leaves)

    def released(self, tree: Any) -> Any:
        """The tree, without its history if only this transform had a use for that."""
        if self.is_watched([leaf for leaf in _tree.leaves(tree) if isinstance(leaf, Tensor)]):
            return tree
        return _tree.mapped(lambda leaf: leaf.detach() if isinstance(leaf, Tensor) else leaf, tree)

    def pull_back(self, cotangents: Sequence[Tensor], *, again: bool) -> Any:
        create_graph = self.is_watched([*self.outputs, *cotangents])
        grads = pull_back(self.outputs, self.inputs, cotangents, create_graph, retain_graph=again)
        return self.released(_tree.filled(self.primals, or_zeros(grads, self.inputs)))


def _trace_call(
    name: str, func: _Function, argnums: _Argnums, has_aux: bool, args: Any, keywords: Any
) -> _Trace:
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
    return _Trace(name, call, picked if numbers is argnums else picked[0], has_aux)


def grad_and_value(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """Like `grad`, but the new function returns the gradient and what `func` returned."""

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        trace = _trace_call("grad", func, argnums, has_aux, args, keywords)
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

    def multiply(cotangents: Any) -> Any:
        vectors = _tree.spread(cotangents, trace.result)
        if vectors is None or len(vectors) != len(_tree.leaves(cotangents)):
            raise RuntimeError("vjp: the cotangents must be nested as the function's result is")
        return trace.pull_back(vectors, again=True)

    found = (trace.released(trace.result), multiply)
    return (*found, trace.released(trace.aux)) if has_aux else found


def jacrev(
    func: _Function, argnums: _Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """A function that gives the Jacobian of `func`, shaped as its output and then its input.

    It runs one backward pass per element of the output, so any `chunk_size` is respected.
    """
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"jacrev: chunk_size must be positive or None, not {chunk_size}")

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        trace = _trace_call("jacrev", func, argnums, has_aux, args, keywords)
        if any(tensor.is_complex() for tensor in (*trace.inputs, *trace.outputs)):
            raise RuntimeError("jacrev: inputs and outputs must be real; use view_as_real()")
        create_graph = trace.is_watched(trace.outputs)
        blocks = (jacobian_rows(output, trace.inputs, create_graph)[0] for output in trace.outputs)
        jacobian = _tree.filled(trace.result, (_tree.filled(trace.primals, row) for row in blocks))
        jacobian = trace.released(jacobian)
        return (jacobian, trace.released(trace.aux)) if has_aux else jacobian

    return transformed


def jvp(
    func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, its Jacobian times `tangents`, and any `aux`.

    A backward pass is linear in its seeds, so differentiating it by them gives this product.
    """
    vectors = _tree.spread(tangents, primals) if isinstance(primals, tuple) else None
    if vectors is None or len(vectors) != len(_tree.leaves(tangents)):
        raise RuntimeError("jvp: primals and tangents must be tuples that are nested alike")
    trace = _Trace("jvp", lambda args: func(*args), primals, has_aux)
    create_graph = trace.is_watched([*trace.outputs, *vectors])
    with inference_mode(False):
        seeds = [_C.zeros_like(y, requires_grad=y.requires_grad) for y in trace.outputs]
        grads = pull_back(trace.outputs, trace.inputs, seeds, create_graph=True)
    trace.own(seeds)
    live = [seed for seed in seeds if seed.requires_grad]
    found = iter(pull_back(grads, live, vectors, create_graph))
    products = [next(found) if seed.requires_grad else None for seed in seeds]
    if strict and any(product is None for product in products):
        raise RuntimeError("jvp: with strict=True, every output must depend on the inputs")
    results = (trace.result, _tree.filled(trace.result, or_zeros(products, trace.outputs)))
    return tuple(map(trace.released, (*results, trace.aux) if has_aux else results))


def jacfwd(
    func: _Function, argnums: _Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> _Function:
    """`jacrev`. It calls `func` once, so every column sees the same random numbers."""
    if randomness not in ("error", "same"):
        raise NotImplementedError(f"jacfwd: {randomness=} is not supported; use 'same'")
    return jacrev(func, argnums, has_aux=has_aux)


def hessian(func: _Function, argnums: _Argnums = 0) -> _Function:
    """A function that gives the second derivatives of `func`."""
    return jacrev(jacrev(func, argnums), argnums)
