"""`opcheck`, which tries an op against what it has declared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import _C
from rushlight._core import _tree
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight._registry._overload import COMPOSED, OpOverload, tensors_in
from rushlight.library._custom_op import memory_of
from rushlight.library._library import find_op

_ALL = "test_schema", "test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"


class OpCheckError(Exception):
    """An op does something other than it declares."""


def _each_tensor(change: Any, bound: dict[str, Any]) -> dict[str, Any]:
    def convert(x: Any) -> Any:
        if isinstance(x, list):
            return list(map(convert, x))
        return change(x.detach()).requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x

    return {name: convert(value) for name, value in bound.items()}


def _check_schema(op: OpOverload, bound: dict[str, Any]) -> None:
    given = _each_tensor(_C.clone, bound)
    with no_grad():
        result = op._run(given)
    for argument in op._schema.arguments:
        pairs = zip(tensors_in(bound[argument.name]), tensors_in(given[argument.name]), strict=True)
        if not argument.is_write and any(_C._to_bytes(a) != _C._to_bytes(b) for a, b in pairs):
            raise RuntimeError(
                f"Argument {argument.name} is not defined as mutable but was mutated"
            )
        if not argument.may_alias and set(memory_of(given[argument.name])) & set(memory_of(result)):
            raise RuntimeError(
                f"a result shares memory with {argument.name}, which is not declared"
            )


def _check_autograd(op: OpOverload, bound: dict[str, Any]) -> None:
    has_derivative = op._formula or any(
        key.startswith("Autograd") or key == COMPOSED for key in op._kernels
    )
    if not has_derivative and any(x.requires_grad for x in tensors_in(bound)):
        raise RuntimeError("an input requires grad, but the op has no autograd kernel")


def _check_fake(op: OpOverload, bound: dict[str, Any]) -> None:
    def describe(result: Any) -> list[Any]:
        return [(x.dtype, x.shape) for x in _tree.leaves(result) if isinstance(x, Tensor)]

    with no_grad():
        real = describe(op._run(_each_tensor(_C.clone, bound)))
        fake = describe(op._run(_each_tensor(lambda x: x.to("meta"), bound)))
    if real != fake:
        raise RuntimeError(f"the fake kernel returns {fake}, but the real one {real}")


def _check_backward(op: OpOverload, bound: dict[str, Any]) -> None:
    if not op._schema.is_mutable:
        results = [x for x in tensors_in(op._run(_each_tensor(_C.clone, bound))) if x.requires_grad]
        if results:
            _C._backward(results, [_C.ones_like(x) for x in results])


_CHECKS = dict(
    zip(_ALL, (_check_schema, _check_autograd, _check_fake, _check_backward), strict=True)
)
_CHECKS["test_aot_dispatch_static"] = _check_backward


def opcheck(
    op: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any] | None = None,
    *,
    test_utils: str | Sequence[str] = _ALL,
    raise_exception: bool = True,
    atol: float | None = None,
    rtol: float | None = None,
) -> dict[str, Any]:
    """Checks an op's writes, aliasing and fake kernel on one call, and that its backward runs.

    Nothing is compiled, so there is no second result for the tolerances to apply to. Use
    `autograd.gradcheck` for the values of the gradients.
    """
    found = find_op(op)
    names = [test_utils] if isinstance(test_utils, str) else test_utils
    if unknown := set(names) - _CHECKS.keys():
        raise ValueError(f"opcheck: there is no test {min(unknown)!r}; choose from {list(_CHECKS)}")
    bound = found._schema.bind(args, kwargs or {})
    outcomes: dict[str, Any] = dict.fromkeys(names, "SUCCESS")
    for name in names:
        try:
            _CHECKS[name](found, bound)
        except Exception as error:
            if raise_exception:
                raise OpCheckError(f"opcheck({found}): {name} failed with {error}") from error
            outcomes[name] = error
    return outcomes
