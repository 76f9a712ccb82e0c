"""Tensors of a module that are computed from others each time that they are read."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.nn.modules.container import ModuleDict, ModuleList
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

_Module = TypeVar("_Module", bound=Module)


class _Cache(threading.local):
    values: dict[ParametrizationList, Tensor] | None = None


_cache = _Cache()


@contextmanager
def cached() -> Iterator[None]:
    """Inside the block, each parametrized tensor is computed only once."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _inverse(step: Module, value: Any) -> Any:
    """What `step` maps to `value`. One without an inverse counts as the identity."""
    try:
        with no_grad():
            return step.right_inverse(value) if hasattr(step, "right_inverse") else value
    except NotImplementedError:
        return value


def _check_like(what: str, found: object, model: Tensor, same_shape: bool = True) -> None:
    if not isinstance(found, Tensor):
        raise ValueError(f"{what} must return a tensor, not {type(found).__name__}")
    if found.dtype != model.dtype or (same_shape and found.shape != model.shape):
        raise ValueError(
            f"{what} may not change the dtype or the shape, but turns {model.dtype}"
            f"{list(model.shape)} into {found.dtype}{list(found.shape)}"
        )


class ParametrizationList(ModuleList):
    """The steps that compute a tensor, and their input: `original`, or `original0` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList requires one or more modules")
        super().__init__(modules)
        self.unsafe = unsafe
        sources = self._sources_of(original)
        self.is_tensor = isinstance(sources, Tensor)
        parts = [sources] if self.is_tensor else sources
        if not isinstance(parts, Sequence) or not all(isinstance(x, Tensor) for x in parts):
            raise ValueError("right_inverse must return a tensor or a sequence of tensors")
        self.ntensors = len(parts)
        before = original.data
        if self.is_tensor:  # it stays the same object, which an optimizer may hold
            _check_like("right_inverse", sources, original, same_shape=False)
            original.data, parts = sources, [original]
        elif isinstance(original, Parameter):
            parts = [Parameter(x, original.requires_grad) for x in parts]
        for name, part in zip(self._names(), parts, strict=True):
            if isinstance(part, Parameter):
                self.register_parameter(name, part)
            else:
                self.register_buffer(name, part)
        try:
            if not unsafe:
                _check_like("A parametrization without unsafe=True", self(), before)
        except Exception:
            original.data = before
            raise

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names()]

    def _sources_of(self, value: Tensor) -> Any:
        for step in reversed(list(self)):
            value = _inverse(step, value)
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Sets the originals so that the steps give `value`."""
        sources: Any = value
        for step in reversed(list(self)):
            if not hasattr(step, "right_inverse"):
                raise RuntimeError(f"{type(step).__name__} does not implement right_inverse")
            with no_grad():
                sources = step.right_inverse(sources)
        parts = [sources] if self.is_tensor else sources
        if not isinstance(parts, Sequence) or len(parts) != self.ntensors:
            raise ValueError(f"right_inverse must return a sequence of {self.ntensors} tensors")
        for original, part in zip(self._originals(), parts, strict=True):
            _check_like("right_inverse", part, original, same_shape=False)
        for original, part in zip(self._originals(), parts, strict=True):
            original.data = part

    def forward(self) -> Any:
        first, *rest = self
        value = first(*self._originals())
        for step in rest:
            value = step(value)
        return value


def _computed(name: str) -> property:
    def read(module: Module) -> Any:
        steps, values = module.parametrizations[name], _cache.values
        if values is None:
            return steps()
        if steps not in values:
            values[steps] = steps()
        return values[steps]

    def write(module: Module, value: Tensor) -> None:
        module.parametrizations[name].right_inverse(value)

    return property(read, write)


def _refuse_pickling(module: Module, protocol: object) -> NoReturn:
    raise RuntimeError("A parametrized module cannot be pickled; save its state_dict()")


def _duplicate(module: Module, memo: dict[int, Any]) -> Module:
    cls = _parametrized_class(type_before_parametrizations(module), list(module.parametrizations))
    twin: Module = object.__new__(cls)
    memo[id(module)] = twin
    twin.__setstate__(copy.deepcopy(module.__getstate__(), memo))
    return twin


def _parametrized_class(base: type[Module], names: list[str]) -> type[Module]:
    """A subclass for one module, since only a class can have properties."""
    members: dict[str, Any] = {name: _computed(name) for name in names}
    members["__reduce_ex__"] = _refuse_pickling
    if not hasattr(base, "__deepcopy__"):
        members["__deepcopy__"] = _duplicate
    return type(f"Parametrized{base.__name__}", (base,), members)


def _set_class(module: Module, base: type[Module]) -> None:
    names = list(module.parametrizations)
    module.__class__ = _parametrized_class(base, names) if names else base
    if not names:
        del module.parametrizations


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module, or any, is computed."""
    steps = getattr(module, "parametrizations", None)
    if not isinstance(steps, ModuleDict):
        return False
    return len(steps) > 0 if tensor_name is None else tensor_name in steps


def type_before_parametrizations(module: Module) -> type[Module]:
    """The class that the module was made with."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def _add_step(module: Module, name: str, step: Module, unsafe: bool) -> None:
    if not unsafe:
        value = getattr(module, name)
        _check_like("A parametrization without unsafe=True", step(value), value)
        _check_like("right_inverse without unsafe=True", _inverse(step, value), value)
    steps = module.parametrizations[name]
    steps.append(step)
    steps.unsafe |= unsafe


def register_parametrization(
    module: _Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Module:
    """Makes a parameter or a buffer read as `parametrization(tensor)`, after any earlier steps.

    If the parametrization has a `right_inverse`, the tensor can be assigned, and starts from the
    inverse of its value, which may be several tensors. `unsafe` lets the shape and dtype change.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        _add_step(module, tensor_name, parametrization, unsafe)
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer '{tensor_name}'")
    steps = ParametrizationList([parametrization], original, unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = steps
    _set_class(module, base)
    return module


def remove_parametrizations(
    module: _Module, tensor_name: str, leave_parametrized: bool = True
) -> _Module:
    """Makes the tensor an ordinary one again, with its computed value or else its original one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization on '{tensor_name}'")
    steps = module.parametrizations[tensor_name]
    if steps.is_tensor:
        tensor = steps.original
        if leave_parametrized:
            tensor.data = getattr(module, tensor_name)
    elif leave_parametrized:
        tensor = getattr(module, tensor_name).detach()
        if isinstance(steps.original0, Parameter):
            tensor = Parameter(tensor, steps.original0.requires_grad)
    else:
        raise ValueError(f"'{tensor_name}' has several originals; pass leave_parametrized=True")
    base = type_before_parametrizations(module)
    del module.parametrizations[tensor_name]
    _set_class(module, base)
    if isinstance(tensor, Parameter):
        module.register_parameter(tensor_name, tensor)
    else:
        module.register_buffer(tensor_name, tensor)
    return module
