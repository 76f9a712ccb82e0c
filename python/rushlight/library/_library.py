"""`Library`, which defines ops by their schemas and gives them kernels."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from rushlight import _C, _ops
from rushlight._registry._overload import ANY_DEVICE, COMPOSED, BelowAutograd, Kernel, OpOverload
from rushlight._registry._schema import Schema

_SAME_KEYS = {
    "": COMPOSED,
    "CompositeExplicitAutogradNonFunctional": ANY_DEVICE,
    "Autocast": "AutocastCUDA",
}
# Steps that PyTorch would run and we would not. A key for another device or layout is never needed.
_UNREACHABLE_KEYS = ("ADInplaceOrView", "BackendSelect", "Python", "PythonTLSSnapshot")
_owners: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()

vars(_C).update(_AutoDispatchBelowAutograd=BelowAutograd)


def find_op(op: Any) -> OpOverload:
    """The overload that a name such as "mylib::scale", or an object for it, stands for."""
    if isinstance(op, str):
        name, _, overload = op.partition(".")
        try:
            op = getattr(_ops.find_packet(name), overload or "default")
        except AttributeError:
            raise RuntimeError(f"operator {op} does not exist; define it first") from None
    op = op.default if isinstance(op, _ops.OpOverloadPacket) else getattr(op, "_opoverload", op)
    if not isinstance(op, OpOverload):
        raise ValueError(f"expected an op or its name, not {type(op).__name__}")
    if isinstance(op, _ops._BuiltInOverload):
        raise NotImplementedError(
            f"{op.name()} is built in, and its kernels cannot be replaced; use a TorchFunctionMode"
        )
    return op


def _undo(steps: list[Callable[[], object]]) -> None:
    while steps:
        steps.pop()()


class Library:
    """Defines ops in a namespace, and gives them kernels, for as long as it exists.

    `kind` is "DEF" for the one that owns the namespace, "FRAGMENT" for others that define ops in
    it, or "IMPL" for one that only adds kernels.
    """

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"Unsupported kind {kind!r}; use 'DEF', 'FRAGMENT' or 'IMPL'")
        if kind == "DEF" and (ns == "aten" or _owners.setdefault(ns, self) is not self):
            raise RuntimeError(
                f"the namespace {ns!r} has its 'DEF' library already; use 'FRAGMENT'"
            )
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._undoing: list[Callable[[], object]] = []
        weakref.finalize(self, _undo, self._undoing).atexit = False

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})"

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Adds an op, such as "scale(Tensor x, float by) -> Tensor". Returns its name."""
        if self.kind == "IMPL":
            raise RuntimeError("an 'IMPL' library cannot define ops; make a 'FRAGMENT' one")
        op = _ops.define(Schema(schema, self.ns), tags)
        self._undoing.append(functools.partial(_ops.undefine, op))
        return op.name().partition("::")[2]

    def impl(
        self,
        op_name: Any,
        fn: Kernel,
        dispatch_key: str = "",
        *,
        with_keyset: bool = False,
        allow_override: bool = True,
    ) -> None:
        """Gives an op its kernel for "CPU", "CUDA", "Meta", "Autograd" or another key."""
        if not callable(fn):
            raise TypeError(f"impl: a kernel must be callable, not {type(fn).__name__}")
        key = dispatch_key or self.dispatch_key
        key = _SAME_KEYS.get(key, key)
        if with_keyset or key in _UNREACHABLE_KEYS:
            raise NotImplementedError(
                f"impl: Rushlight has no dispatcher, and so no {'key sets' if with_keyset else key}"
            )
        is_short = isinstance(op_name, str) and "::" not in op_name
        kernels = find_op(f"{self.ns}::{op_name}" if is_short else op_name)._kernels
        if key in kernels and not allow_override:
            raise RuntimeError(f"impl: {op_name} has a kernel for {key} already")
        self._undoing.append(functools.partial(_restore, kernels, key, fn, kernels.get(key)))
        kernels[key] = fn

    def _register_fake(
        self, op_name: str, fn: Kernel, _stacklevel: int = 1, *, allow_override: bool = True
    ) -> None:
        self.impl(op_name, fn, "Meta", allow_override=allow_override)

    def fallback(self, fn: Kernel, dispatch_key: str = "", *, with_keyset: bool = False) -> None:
        """Refuses: a kernel for every op at once takes a dispatcher."""
        raise NotImplementedError("fallback: Rushlight has no dispatcher; use a TorchFunctionMode")

    def _destroy(self) -> None:
        _undo(self._undoing)
        if _owners.get(self.ns) is self:
            del _owners[self.ns]


def _restore(kernels: dict[str, Kernel], key: str, own: Kernel, earlier: Kernel | None) -> None:
    if kernels.get(key) is own:
        del kernels[key]
        kernels.update({} if earlier is None else {key: earlier})
