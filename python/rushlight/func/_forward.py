"""The transforms that differentiate in forward mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _C
from rushlight._core import _tree
from rushlight._core._grad_mode import inference_mode, set_grad_enabled
from rushlight._core._tensor import Tensor
from rushlight.autograd import forward_ad
from rushlight.autograd._function_rules import probe_like
from rushlight.autograd._jacobians import jacobian_columns
from rushlight.autograd._mapping import Whole
from rushlight.func._derivatives import choose, jacrev, split_aux, vjp
from rushlight.func._vmap import check_options

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


def _tensors_in(name: str, tree: Any) -> list[Tensor]:
    for leaf in (found := _tree.leaves(tree)) or [tree]:
        if not isinstance(leaf, Tensor):
            raise RuntimeError(f"{name}: can differentiate only by Tensors, not by {leaf!r:.60}")
    return found


def _push(
    name: str,
    function: _Function,
    primals: Any,
    tangents: Sequence[Tensor],
    has_aux: bool,
    strict: bool = False,
) -> tuple[Any, list[Tensor], Any]:
    """What `function(primals)` returns, the tangent of each of its tensors, and any `aux`."""
    records = _C.is_grad_enabled()
    with inference_mode(False), set_grad_enabled(records), forward_ad.dual_level():
        # Copies, so that the function may write to its arguments.
        copies = [x.clone() for x in _tensors_in(name, primals)]
        duals = _tree.filled(primals, map(forward_ad.make_dual, copies, tangents))
        result, aux = split_aux(name, function(duals), has_aux)
        outputs = _tree.leaves(result)
        if strict and any(forward_ad.unpack_dual(y).tangent is None for y in outputs):
            raise RuntimeError(f"{name}: with strict=True, every output must depend on the inputs")
        found = forward_ad._tangents_of(outputs)
    # A transform inside the function may have left a history that leads nowhere.
    if any(t.requires_grad for t in found) and not _C._reaches_other_leaves(found, None):
        found = list(map(_C._without_history, found))
    return result, found, aux


def _tangents_for(name: str, primals: Any, tangents: Any) -> list[Tensor]:
    vectors = _tree.spread(tangents, primals) if isinstance(primals, tuple) else None
    if vectors is None or len(vectors) != len(_tree.leaves(tangents)):
        raise RuntimeError(f"{name}: primals and tangents must be tuples that are nested alike")
    return _tensors_in(name, vectors)


def jvp(
    func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, its Jacobian times `tangents`, and any `aux`."""
    vectors = _tangents_for("jvp", primals, tangents)
    result, found, aux = _push("jvp", lambda args: func(*args), primals, vectors, has_aux, strict)
    return (result, _tree.filled(result, found), aux)[: 3 if has_aux else 2]


def jacfwd(
    func: _Function, argnums: _Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> _Function:
    """`jacrev`, but by columns, which suits a function with more outputs than inputs."""
    check_options("jacfwd", randomness)

    @functools.wraps(func)
    def transformed(*args: Any, **keywords: Any) -> Any:
        function, primals = choose("jacfwd", func, argnums, args, keywords)
        inputs = _tensors_in("jacfwd", primals)
        result = aux = None

        def column(tangents: list[Tensor]) -> list[Any]:
            nonlocal result, aux
            result, found, aux = _push("jacfwd", function, primals, tangents, has_aux)
            if any(tensor.is_complex() for tensor in (*inputs, *found)):
                raise RuntimeError("jacfwd: inputs and outputs must be real; use view_as_real()")
            return [*found, *map(Whole, _tree.leaves(aux))]

        found = jacobian_columns(column, inputs, randomness)
        jacobian = _tree.filled(result, (_tree.filled(primals, row) for row in found))
        extra = (entry.value for entry in found if isinstance(entry, Whole))
        return (jacobian, _tree.filled(aux, extra)) if has_aux else jacobian

    return transformed


def hessian(func: _Function, argnums: _Argnums = 0) -> _Function:
    """A function that gives the second derivatives of `func`."""
    return jacfwd(jacrev(func, argnums), argnums, randomness="same")


def linearize(func: _Function, *primals: Any) -> tuple[Any, _Function]:
    """`func(*primals)`, and a function that multiplies its Jacobian by tangents.

    That calls `func` again only if autograd cannot follow the tangents, as under `no_grad`.
    """
    point = _tree.mapped(_C.clone, primals)

    def push(*tangents: Any) -> tuple[Any, Any]:
        return jvp(func, point, tangents)[::-1]

    # Both `push` and its transpose are linear, so transposing twice records `push` itself.
    probes = _tree.mapped(probe_like, point)
    wanted, transposed, result = vjp(push, *probes, has_aux=True)
    _, recorded = vjp(transposed, _tree.mapped(_C.zeros_like, wanted))
    pairs = zip(_tree.leaves(recorded(probes)), _tree.leaves(wanted), strict=True)
    is_whole = all((a - b).norm() <= 1e-4 * b.norm() for a, b in pairs)

    def multiply(*tangents: Any) -> Any:
        vectors = _tree.filled(point, _tangents_for("linearize", point, tangents))
        return (recorded(vectors) if is_whole else push(*vectors))[0]

    return result, multiply
