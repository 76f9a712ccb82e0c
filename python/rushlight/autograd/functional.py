"""Jacobians, Hessians and their products with vectors, for a function at a point.

`inputs` is a tensor or a tuple of them, and results are nested as inputs and outputs are. With
`create_graph` the results can be differentiated. With `strict`, an output that does not depend on
an input is an error; without it, their derivative is zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _C
from rushlight._core._grad_mode import enable_grad
from rushlight._core._tensor import Tensor
from rushlight.autograd import forward_ad
from rushlight.autograd._jacobians import (
    jacobian_columns,
    jacobian_rows,
    or_zero_blocks,
    or_zeros,
    pull_back,
)

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Function = Callable[..., Any]
_Tensors = Tensor | tuple[Tensor, ...]


def _as_tuple(name: str, what: str, value: object) -> tuple[Tensor, ...]:
    values = value if isinstance(value, tuple) else (value,)
    for entry in values:
        if not isinstance(entry, Tensor):
            raise TypeError(
                f"{name}: {what} should hold Tensors, alone or in a tuple, not {type(entry)}"
            )
    return values


def _nested_as(model: object, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


class _Call:
    """One recorded call of a function. Its methods need gradients to be on."""

    def __init__(
        self, name: str, func: _Function, inputs: _Tensors, create_graph: bool, strict: bool
    ) -> None:
        self._name, self._given = name, inputs
        self._create_graph, self._strict = create_graph, strict
        self.inputs = tuple(
            x.view_as(x)
            if create_graph and x.requires_grad
            else _C._without_history(x).requires_grad_()
            for x in _as_tuple(name, "the inputs", inputs)
        )
        self._result = func(*self.inputs)
        self.outputs = _as_tuple(name, "the function's result", self._result)
        self._check([y if y.requires_grad else None for y in self.outputs])

    def _check(self, derivatives: Sequence[Tensor | None]) -> None:
        if self._strict and any(entry is None for entry in derivatives):
            raise RuntimeError(
                f"{self._name}: an output or a derivative is independent of an input, which is not"
                " allowed in strict mode; with strict=False, it counts as zero"
            )

    def _check_results(self, results: Sequence[Tensor | None]) -> None:
        """One that is to be differentiated again must itself depend on the inputs."""
        if self._create_graph:
            results = [x if x is not None and x.requires_grad else None for x in results]
        self._check(results)

    def _finish(self, values: Sequence[Tensor], model: object) -> Any:
        return _nested_as(
            model, values if self._create_graph else list(map(_C._without_history, values))
        )

    def _vectors(self, v: _Tensors | None, models: Sequence[Tensor]) -> Sequence[Tensor]:
        shapes = [list(model.shape) for model in models]
        if v is None:
            if len(models) != 1 or models[0].numel() != 1:
                raise RuntimeError(f"{self._name}: v can be left out only for a single element")
            return [_C.ones_like(models[0])]
        vectors = _as_tuple(self._name, "v", v)
        if (given := [list(vector.shape) for vector in vectors]) != shapes:
            raise RuntimeError(f"{self._name}: v has invalid size: {given}, and not {shapes}")
        return vectors

    def _pull(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], vectors: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        """The last backward pass, which is recorded only if the caller asked."""
        grads = pull_back(outputs, inputs, vectors, self._create_graph)
        self._check_results(grads)
        return or_zeros(grads, inputs)

    def _recorded_pull(
        self, outputs: Sequence[Tensor], vectors: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        grads = pull_back(outputs, self.inputs, vectors, create_graph=True)
        self._check(grads)
        return or_zeros(grads, self.inputs)

    def _push(self, outputs: Sequence[Tensor], vectors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """J v. The product u J is linear in u, so its own backward pass gives that."""
        slots = [_C.zeros_like(y, requires_grad=y.requires_grad) for y in outputs]
        live = [slot for slot in slots if slot.requires_grad]
        products = iter(self._pull(self._recorded_pull(outputs, slots), live, vectors))
        return tuple(next(products) if slot.requires_grad else slot for slot in slots)

    def product(self, v: _Tensors | None, *, of_gradient: bool, v_first: bool) -> tuple[Any, Any]:
        """The result, and v J or J v, where J is the Jacobian of the outputs or of the gradient."""
        outputs = self.gradient() if of_gradient else self.outputs
        if v_first:
            product = self._pull(outputs, self.inputs, self._vectors(v, outputs))
        else:
            product = self._push(outputs, self._vectors(v, self.inputs))
        model = self._given if of_gradient or v_first else self._result
        return self._finish(self.outputs, self._result), self._finish(product, model)

    def gradient(self) -> tuple[Tensor, ...]:
        if not isinstance(self._result, Tensor) or self._result.numel() != 1:
            raise RuntimeError(f"{self._name}: the function must return a single-element Tensor")
        self._check_real(self._result)
        return self._recorded_pull(self.outputs, [_C.ones_like(self._result)])

    def jacobians(self, outputs: Sequence[Tensor], vectorize: bool) -> list[Any]:
        found = []
        for output in outputs:
            self._check_real(output)
            blocks = jacobian_rows(
                output, self.inputs, self._create_graph, None if vectorize else 1
            )
            self._check_results(blocks)
            found.append(self._finish(or_zero_blocks(blocks, output, self.inputs), self._given))
        return found

    def jacobian(self, vectorize: bool) -> Any:
        return _nested_as(self._result, self.jacobians(self.outputs, vectorize))

    def _check_real(self, output: Tensor) -> None:
        if output.is_complex():
            raise RuntimeError(f"{self._name}: the outputs must be real; use view_as_real()")


def _is_forward(name: str, strategy: str, strict: bool, vectorize: bool) -> bool:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(
            f"{name}: the strategy is 'reverse-mode' or 'forward-mode', not {strategy!r}"
        )
    if strict and (vectorize or strategy == "forward-mode"):
        raise RuntimeError(
            f"{name}: strict and vectorize, or forward mode, are not supported together"
        )
    return strategy == "forward-mode"


def _forward_jacobian(name: str, func: _Function, inputs: _Tensors, create_graph: bool) -> Any:
    primals = [x if create_graph else x.detach() for x in _as_tuple(name, "the inputs", inputs)]
    result = None

    def push(tangents: list[Tensor]) -> list[Tensor]:
        nonlocal result
        with forward_ad.dual_level():
            result = func(*map(forward_ad.make_dual, primals, tangents))
            found = forward_ad._tangents_of(_as_tuple(name, "the function's result", result))
        return found if create_graph else [tangent.detach() for tangent in found]

    rows = jacobian_columns(push, primals, "error")
    return _nested_as(result, [_nested_as(inputs, row) for row in rows])


@enable_grad()
def vjp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's result, and `v` times its Jacobian."""
    call = _Call("vjp", func, inputs, create_graph, strict)
    return call.product(v, of_gradient=False, v_first=True)


@enable_grad()
def jvp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's result, and its Jacobian times `v`."""
    call = _Call("jvp", func, inputs, create_graph, strict)
    return call.product(v, of_gradient=False, v_first=False)


@enable_grad()
def vhp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The scalar function's result, and `v` times its Hessian."""
    call = _Call("vhp", func, inputs, create_graph, strict)
    return call.product(v, of_gradient=True, v_first=True)


@enable_grad()
def hvp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The scalar function's result, and its Hessian times `v`."""
    call = _Call("hvp", func, inputs, create_graph, strict)
    return call.product(v, of_gradient=True, v_first=False)


@enable_grad()
def jacobian(
    func: _Function,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian, shaped as the output and then the input. `vectorize` takes one pass."""
    if _is_forward("jacobian", strategy, strict, vectorize):
        return _forward_jacobian("jacobian", func, inputs, create_graph)
    return _Call("jacobian", func, inputs, create_graph, strict).jacobian(vectorize)


@enable_grad()
def hessian(
    func: _Function,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Hessian of a scalar function. `vectorize` takes one pass for all its rows."""

    def gradient(*duals: Tensor) -> Any:
        tracked = [x if x.requires_grad else x.requires_grad_() for x in duals]
        return _nested_as(inputs, _Call("hessian", func, tuple(tracked), True, False).gradient())

    if _is_forward("hessian", outer_jacobian_strategy, strict, vectorize):
        return _forward_jacobian("hessian", gradient, inputs, create_graph)
    call = _Call("hessian", func, inputs, create_graph, strict)
    return _nested_as(inputs, call.jacobians(call.gradient(), vectorize))
