"""Defining ops of your own, which `torch.ops` then holds."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from rushlight._registry._inference import infer_schema
from rushlight._registry._overload import Kernel, fallthrough_kernel
from rushlight.library._custom_op import (
    CustomOpDef,
    DeviceTypes,
    custom_op,
    keys_for,
    registering,
    set_formula,
)
from rushlight.library._library import Library, find_op
from rushlight.library._opcheck import opcheck

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "fallthrough_kernel",
    "get_ctx",
    "impl",
    "impl_abstract",
    "infer_schema",
    "opcheck",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_torch_dispatch",
    "register_vmap",
]


@functools.cache
def _lasting_library(namespace: str) -> Library:
    return Library(namespace, "FRAGMENT")


@contextmanager
def _scoped_library(ns: str, kind: str, dispatch_key: str = "") -> Iterator[Library]:
    library = Library(ns, kind, dispatch_key)
    try:
        yield library
    finally:
        library._destroy()


def define(qualname: Any, schema: str, *, lib: Library | None = None, tags: Any = ()) -> Any:
    """Adds the op "namespace::name", with a schema such as "(Tensor x) -> Tensor".

    Given a Library in place of the name, it decorates the op's kernel.
    """
    if isinstance(qualname, Library):
        return registering(lambda kernel: qualname.impl(qualname.define(schema), kernel), None)
    namespace, separator, name = qualname.partition("::")
    if not separator or not schema.startswith("("):
        raise ValueError(
            "define: needs a name like 'mylib::scale', and a schema like '(Tensor x) -> Tensor'"
        )
    (lib or _lasting_library(namespace)).define(name + schema, tags=tags)
    return None


def impl(qualname: Any, types: Any, func: Any = None, *, lib: Library | None = None) -> Any:
    """Gives an op its kernel for types of device, or "default". It may be a decorator.

    So may the older form, `impl(library, name, dispatch_key)`.
    """
    if isinstance(qualname, Library):
        return registering(lambda kernel: qualname.impl(types, kernel, func or ""), None)
    op = find_op(qualname)

    def register(kernel: Kernel) -> None:
        for key in keys_for(types):
            (lib or _lasting_library(op.namespace)).impl(op, kernel, key)

    return registering(register, func)


def register_kernel(
    op: Any, device_types: DeviceTypes, func: Kernel | None = None, /, *, lib: Library | None = None
) -> Any:
    """Sets what an op runs on these types of device; None means all. It may be a decorator."""
    if (custom := CustomOpDef._of(find_op(op))) is not None:
        return custom.register_kernel(device_types, func)
    return impl(op, device_types, func, lib=lib)


def register_fake(
    op: Any,
    func: Kernel | None = None,
    /,
    *,
    lib: Library | None = None,
    _stacklevel: int = 1,
    allow_override: bool = True,
) -> Any:
    """Sets what an op runs on the meta device, to say what it returns. It may be a decorator."""
    found = find_op(op)
    library = lib or _lasting_library(found.namespace)
    return registering(
        lambda kernel: library.impl(found, kernel, "Meta", allow_override=allow_override), func
    )


impl_abstract = register_fake


def register_autograd(
    op: Any, backward: Kernel, /, *, setup_context: Kernel | None = None, lib: Library | None = None
) -> None:
    """Sets `backward(ctx, *grads)`, and `setup_context(ctx, inputs, output)` to save for it."""
    found = find_op(op)
    earlier = found._formula
    set_formula(found, backward, setup_context)
    if lib:
        lib._undoing.append(lambda: setattr(found, "_formula", earlier))


def register_autocast(
    op: Any, device_type: str, cast_inputs: Any, /, *, lib: Library | None = None
) -> None:
    """Under autocast on this type of device, casts an op's floating-point inputs to one dtype."""
    casts = find_op(op)._casts
    casts[device_type] = cast_inputs
    if lib:
        lib._undoing.append(lambda: casts.pop(device_type, None))


def register_vmap(op: Any, func: Kernel | None = None, /, *, lib: Library | None = None) -> Any:
    """Accepts a rule that only adds speed: `vmap` gets the same results by calling the op."""
    return registering(lambda rule: find_op(op), func)


def register_torch_dispatch(
    op: Any,
    torch_dispatch_class: type,
    func: Kernel | None = None,
    /,
    *,
    lib: Library | None = None,
) -> Any:
    """Accepts a rule for a class whose instances every op here refuses."""
    return registering(lambda rule: find_op(op), func)


def get_ctx() -> NoReturn:
    """In a fake kernel, PyTorch's gives sizes that depend on values. The meta device has none."""
    raise NotImplementedError("get_ctx: a shape that depends on values cannot be found on meta")
