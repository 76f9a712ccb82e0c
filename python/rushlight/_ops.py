"""`torch.ops`, under PyTorch's path to its classes."""

from __future__ import annotations

import enum
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn

import rushlight
from rushlight import _C
from rushlight._imports import _lazy
from rushlight._registry._overload import OpOverload as OpOverload
from rushlight._registry._overload import is_overridden
from rushlight._registry._schema import Schema

# The layers that take the same arguments in `aten` as in nn.functional.
_LAYERS = """
    adaptive_avg_pool2d adaptive_avg_pool3d avg_pool2d avg_pool3d gelu glu hardsigmoid hardswish
    hardtanh leaky_relu linear mish one_hot pad relu6 scaled_dot_product_attention silu softplus
    softshrink
"""


class Tag(enum.Enum):
    """Hints about an op, for PyTorch's compiler. An op keeps them, and runs the same."""

    core = 0
    cudagraph_unsafe = 1
    data_dependent_output = 2
    dynamic_output_shape = 3
    flexible_layout = 4
    generated = 5
    inplace = 6
    inplace_view = 7
    maybe_aliasing_or_mutating = 8
    needs_contiguous_strides = 9
    needs_exact_strides = 10
    needs_fixed_stride_order = 11
    nondeterministic_bitwise = 12
    nondeterministic_seeded = 13
    out = 14
    out_variant = 15
    pointwise = 16
    pt2_compliant_tag = 17
    reduction = 18
    view_copy = 19


class OpOverloadPacket:
    """An op of `torch.ops`. Its attributes are its overloads; a call takes the first that fits."""

    def __init__(self, namespace: str, name: str) -> None:
        self.__name__, self._qualified_name = name, f"{namespace}.{name}"
        self._qualified_op_name = f"{namespace}::{name}"
        self._overloads: dict[str, OpOverload] = {}

    def overloads(self) -> list[str]:
        """The names of the overloads. One that has none is "default"."""
        return list(self._overloads)

    def __iter__(self) -> Iterator[str]:
        return iter(self.overloads())

    def __getattr__(self, name: str) -> OpOverload:
        if name not in vars(self).get("_overloads", ()):
            raise AttributeError(f"the op {self} has no overload name {name!r}")
        return self._overloads[name]

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"

    def __str__(self) -> str:
        return self._qualified_name

    def __reduce__(self) -> tuple[Any, ...]:
        return find_packet, (self._qualified_op_name,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (relevant := is_overridden(args, kwargs)) is not None:
            return _C._handle_torch_function(self, relevant, args, kwargs)
        problems = []
        for overload in self._overloads.values():
            try:
                bound = overload._schema.bind(args, kwargs)
            except RuntimeError as problem:
                problems.append(str(problem))
            else:
                return overload._run(bound)
        raise RuntimeError("\n".join(problems) or f"the op {self} is no longer defined")


class _BuiltInOverload(OpOverload):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.overloadpacket(*args, **kwargs)


class _BuiltInPacket(OpOverloadPacket):
    """A public op, as `aten` names it. The op tells its overloads apart by their arguments."""

    def __init__(self, name: str, op: Callable[..., Any]) -> None:
        super().__init__("aten", name)
        self._op = op

    def __getattr__(self, name: str) -> OpOverload:
        if name[0] != "_" and name not in self._overloads:
            suffix = "" if name == "default" else f".{name}"
            schema = Schema(f"{self.__name__}{suffix}(Any arguments) -> Any", "aten")
            self._overloads[name] = _BuiltInOverload(self, schema)
        return super().__getattr__(name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._op(*args, **kwargs)


def _built_in(name: str) -> Callable[..., Any] | None:
    family, _, member = name.partition("_")
    if family in ("fft", "linalg", "special"):
        found = getattr(getattr(rushlight, family), member, None)
    elif name == "convolution_backward":
        found = importlib.import_module("rushlight.nn.grad").convolution_backward
    elif name in _LAYERS.split():
        found = getattr(rushlight.nn.functional, name)
    else:
        found = getattr(rushlight, name, None) or getattr(rushlight.Tensor, name, None)
    if isinstance(found, _C._Overridable) or _C._is_seen(found):
        return found
    try:  # libraries keep tables of aten's ops, which they may never call
        return _lazy.load("_stand_ins").find("ops.aten", name)  # type: ignore[no-any-return]
    except KeyError:
        return None


class _OpNamespace(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(f"torch.ops.{name}")
        self.name = name

    def __getattr__(self, name: str) -> OpOverloadPacket:
        if self.name != "aten" or name.startswith("__") or (op := _built_in(name)) is None:
            raise AttributeError(f"'_OpNamespace' {self.name!r} object has no attribute {name!r}")
        packet = vars(self)[name] = _BuiltInPacket(name, op)
        return packet


class _Ops(ModuleType):
    """The ops that `library` has defined, by namespace. `aten` holds the public ops."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _OpNamespace(name))

    def import_module(self, module: str) -> None:
        """Imports a module that defines ops."""
        importlib.import_module(module)

    def load_library(self, path: str) -> NoReturn:
        """Refuses: such a library is compiled against PyTorch's C++."""
        raise OSError(
            f"Could not load {path}: it is compiled against PyTorch's C++, which Rushlight does not"
            " have; define its ops in Python, with library.custom_op"
        )


ops = _Ops("torch.ops", _Ops.__doc__)


def find_packet(qualified_name: str) -> OpOverloadPacket:
    namespace, _, name = qualified_name.partition("::")
    packet: OpOverloadPacket = getattr(getattr(ops, namespace), name)
    return packet


def define(schema: Schema, tags: Any) -> OpOverload:
    namespace, name = schema.name.split("::")
    packet = vars(getattr(ops, namespace)).setdefault(name, OpOverloadPacket(namespace, name))
    op = OpOverload(packet, schema, [tags] if isinstance(tags, Tag) else tags or ())
    if op._overloadname in packet._overloads:
        raise RuntimeError(f"Tried to register an operator ({schema}) that is defined already")
    packet._overloads[op._overloadname] = op
    return op


def undefine(op: OpOverload) -> None:
    packet = op.overloadpacket
    if packet._overloads.get(op._overloadname) is op:
        del packet._overloads[op._overloadname]
        if not packet._overloads:
            delattr(getattr(ops, op.namespace), op._opname)


_lazy.complete(__name__)
