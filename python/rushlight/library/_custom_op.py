"""`custom_op`, which makes an op of an annotated function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from rushlight import _C, _ops
from rushlight._registry._inference import infer_schema
from rushlight._registry._overload import (
    ANY_DEVICE,
    DEVICE_KEYS,
    Formula,
    Kernel,
    OpOverload,
    tensors_in,
)
from rushlight._registry._schema import Schema

DeviceTypes = str | Iterable[str] | None
_defined: dict[str, CustomOpDef] = {}


def keys_for(device_types: DeviceTypes) -> list[str]:
    kinds = [device_types or "default"] if isinstance(device_types, str | None) else device_types
    return [ANY_DEVICE if kind == "default" else DEVICE_KEYS.get(kind, kind) for kind in kinds]


def set_formula(op: OpOverload, backward: Kernel, setup_context: Kernel | None) -> None:
    schema = op._schema
    if schema.is_mutable or any(result.may_alias for result in schema.returns):
        raise RuntimeError(
            f"Cannot register autograd formula for non-functional operator {schema}; make the op"
            " return new tensors, and write none"
        )
    if any(x.kwarg_only and "Tensor" in x.type for x in schema.arguments):
        raise NotImplementedError(f"register_autograd: {schema} has a tensor that is keyword-only")
    op._formula = Formula(op, backward, setup_context)


def memory_of(values: Any) -> list[int]:
    return [_C._storage_id(x) for x in tensors_in(values)]


def registering(register: Callable[[Kernel], object], fn: Kernel | None) -> Any:
    """Registers `fn`, or else the function that the result decorates."""

    def decorate(function: Kernel) -> Kernel:
        register(function)
        return function

    return decorate if fn is None else decorate(fn)


class CustomOpDef:
    """What `custom_op` returns: the op, with methods that tell it more."""

    _opoverload: OpOverload

    def __init__(self, name: str, schema: str, fn: Kernel, tags: Any) -> None:
        namespace, separator, self._name = name.partition("::")
        if not separator:
            raise ValueError(f"custom_op: the name must be like 'mylib::scale', not {name!r}")
        self._namespace, self._qualname, self._init_fn = namespace, name, fn
        parsed = Schema(self._name + schema, namespace)
        if name in _defined:  # as when a notebook's cell runs again
            _ops.undefine(_defined[name]._opoverload)
        op = self._opoverload = _ops.define(parsed, tags)
        _defined[name] = self
        self._disabled: dict[str, Kernel] = {}
        op._formula = Formula(op, self._refuse_backward, None)
        op._kernels["Meta"] = self._refuse_meta if parsed.returns else lambda *args, **kwargs: None
        functools.update_wrapper(self, fn, updated=())

    @staticmethod
    def _of(op: OpOverload) -> CustomOpDef | None:
        return _defined.get(op.name())

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._qualname})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_defined, (self._qualname,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    def _refuse_backward(self, *args: object) -> NoReturn:
        raise RuntimeError(
            f"{self._opoverload} is in the graph, but no autograd formula was registered for it;"
            " give it one with register_autograd"
        )

    def _refuse_meta(self, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(
            f"There was no fake impl registered for {self}, so it cannot run on the meta device;"
            " say what it returns with register_fake"
        )

    def _checked(self, fn: Kernel) -> Kernel:
        """Autograd cannot see inside a kernel, so it is told of writes, and must share nothing."""
        schema = self._opoverload._schema

        def kernel(*args: Any, **kwargs: Any) -> Any:
            result = fn(*args, **kwargs)
            made = memory_of(result)
            is_shared = len(set(made)) < len(made) or not set(made).isdisjoint(
                memory_of((args, kwargs))
            )
            if is_shared and not any(each.may_alias for each in schema.returns):
                raise RuntimeError(
                    f"{self._qualname}: an output may not alias an input or another output; return"
                    " a clone() of it"
                )
            if schema.is_mutable:
                bound = schema.bind(args, kwargs)
                for written in tensors_in([bound[x.name] for x in schema.arguments if x.is_write]):
                    _C._increment_version(written)
            return result

        return kernel

    def register_kernel(self, device_types: DeviceTypes, fn: Kernel | None = None, /) -> Any:
        """Sets what runs on these types of device; None means all. It may be a decorator."""
        kernels = self._opoverload._kernels
        return registering(
            lambda f: kernels.update(dict.fromkeys(keys_for(device_types), self._checked(f))), fn
        )

    def register_fake(self, fn: Kernel, /) -> Kernel:
        """Sets what runs on the meta device, which says the shapes and dtypes of the results."""
        self._opoverload._kernels["Meta"] = fn
        return fn

    def register_autograd(
        self, backward: Kernel, /, *, setup_context: Kernel | None = None
    ) -> None:
        """Sets `backward(ctx, *grads)`, and `setup_context(ctx, inputs, output)` to save for it."""
        set_formula(self._opoverload, backward, setup_context)

    def register_autocast(self, device_type: str, cast_inputs: Any) -> None:
        """Under autocast on this type of device, casts the floating-point inputs to one dtype."""
        self._opoverload._casts[device_type] = cast_inputs

    def register_vmap(self, func: Kernel | None = None) -> Any:
        """Accepts a rule that only adds speed: `vmap` gets the same results by calling the op."""
        return registering(lambda rule: None, func)

    def register_torch_dispatch(
        self, torch_dispatch_class: type, fn: Kernel | None = None, /
    ) -> Any:
        """Accepts a rule for a class whose instances every op here refuses."""
        return registering(lambda rule: None, fn)

    @contextmanager
    def set_kernel_enabled(self, device_type: str, enabled: bool = True) -> Iterator[None]:
        """Inside the block, a device whose kernel is not enabled uses the one for all devices."""
        (key,) = keys_for(device_type)
        places = self._opoverload._kernels, self._disabled
        source, target = places[::-1] if enabled else places
        if is_moved := key in source:
            target[key] = source.pop(key)
        try:
            yield
        finally:
            if is_moved:
                source[key] = target.pop(key)


def _find_defined(name: str) -> CustomOpDef:
    return _defined[name]


def custom_op(
    name: str,
    fn: Kernel | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """Makes an op, such as "mylib::scale", of a function with annotations. It may be a decorator.

    Autograd does not look inside: `mutates_args` names the tensors that the function writes, and
    `register_autograd` gives the derivative.
    """

    def decorate(function: Kernel) -> CustomOpDef:
        op = CustomOpDef(
            name, schema or infer_schema(function, mutates_args=mutates_args), function, tags
        )
        declared = {x.name for x in op._opoverload._schema.arguments if x.is_write}
        if mutates_args != "unknown" and declared != set(mutates_args):
            raise ValueError(
                f"custom_op: the schema writes {sorted(declared)}, but {mutates_args=}"
            )
        op.register_kernel(device_types, function)
        return op

    return decorate if fn is None else decorate(fn)
