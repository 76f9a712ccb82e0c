"""Changing what ops do, for a class of arguments or inside a block: `__torch_function__`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rushlight import _C
from rushlight._core._tensor import UNWRAPPED_RESULTS, Tensor
from rushlight._imports import _lazy

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "enable_reentrant_dispatch",
    "get_default_nowrap_functions",
    "get_ignored_functions",
    "get_overridable_functions",
    "get_testing_overrides",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "redispatch_function",
    "resolve_name",
    "wrap_torch_function",
]

_Function = Callable[..., Any]
_NAMESPACES = ("", ".nn.functional", ".nn.init", ".linalg", ".fft", ".special", ".autograd")
# The operators and built-in methods that hooks never hear of.
_UNSEEN_MEMBERS = ("__dict__", "__hash__", "__iter__", "__new__", "__delitem__")


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode is on, or one of these objects has a `__torch_function__` that is."""
    return _C._has_torch_function(relevant_args)


def has_torch_function_unary(argument: object) -> bool:
    """`has_torch_function` of one object."""
    return _C._has_torch_function((argument,))


def has_torch_function_variadic(*arguments: object) -> bool:
    """`has_torch_function` of the arguments."""
    return _C._has_torch_function(arguments)


def handle_torch_function(
    public_api: _Function, relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Gives a call to the innermost mode, and then to the hooks of `relevant_args`."""
    return _C._handle_torch_function(public_api, relevant_args, args, kwargs)


def redispatch_function(func: _Function, types: Any, args: Any, kwargs: Any) -> Any:
    """Runs `func` itself from a hook, which stays on for what `func` calls."""
    return _C._redispatch(func, types, args, kwargs)


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[[Any], Any]:
    """A decorator that lets a function be overridden by the arguments that `dispatcher` returns."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def op(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(op, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return op

    return decorate


def is_tensor_like(inp: object) -> bool:
    """Whether the object is a tensor, or has a `__torch_function__`."""
    return hasattr(inp, "__torch_function__")


class TorchFunctionMode:
    """Inside `with mode:`, every op of this thread goes to the mode's `__torch_function__`.

    That includes factories. The mode is off while its hook runs, so the hook may call the op.
    """

    def __torch_function__(
        self, func: _Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self) -> Self:
        _C._push_on_torch_function_stack(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _C._pop_torch_function_stack()


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that runs each op as it is."""

    def __torch_function__(
        self, func: _Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return func(*args, **(kwargs or {}))


def _get_current_function_mode_stack() -> list[TorchFunctionMode]:
    return list(_C._torch_function_stack())


def _get_current_function_mode() -> TorchFunctionMode | None:
    return next(reversed(_C._torch_function_stack()), None)


@contextmanager
def enable_reentrant_dispatch() -> Iterator[None]:
    """Changes nothing: ops that a hook calls are always recorded as usual."""
    yield


def _is_seen(member: object) -> bool:
    return isinstance(member, _C._Overridable) or _C._is_seen(member)


def _members_of_tensor() -> Iterator[tuple[Any, str, Any, bool]]:
    for name in dir(Tensor):
        member = getattr(Tensor, name, None)
        if isinstance(member, property) or inspect.isgetsetdescriptor(member):
            is_seen = _is_seen(member.fget) if isinstance(member, property) else name[:2] != "__"
            if is_seen:
                yield member, f"torch.Tensor.{name}.__get__", member.__get__, True
                yield None, f"torch.Tensor.{name}.__set__", member.__set__, True
        elif inspect.isroutine(member):
            owner = getattr(member, "__objclass__", None)
            is_built_in = owner in (Tensor, _C.TensorBase) and name not in _UNSEEN_MEMBERS
            yield Tensor, f"torch.Tensor.{name}", member, is_built_in or _is_seen(member)


@functools.cache
def _census() -> list[tuple[Any, str, Any, bool]]:
    """For each function: its namespace, its name, itself, and whether hooks see it."""
    found = list(_members_of_tensor())
    for path in _NAMESPACES:
        module = _lazy.load(path[1:]) if path else __import__("rushlight")
        for name in getattr(module, "__all__", None) or dir(module):
            if name[0] != "_" and inspect.isroutine(member := getattr(module, name)):
                found.append((module, f"torch{path}.{name}", member, _is_seen(member)))
    return found


@functools.cache
def _names() -> dict[Any, str]:
    """An op that has several names goes by its own."""
    rows = sorted(_census(), key=lambda row: row[1].endswith(f".{row[2].__name__}"))
    return {member: name for _, name, member, _ in rows}


def resolve_name(f: Any) -> str | None:
    """The public name of an op, such as "torch.Tensor.add"; None if it is not one."""
    return _names().get(f) or getattr(f, "_qualified_name", None)


def _describe(function: Any) -> str:
    return resolve_name(function) or getattr(function, "__qualname__", None) or repr(function)


def get_overridable_functions() -> dict[Any, list[_Function]]:
    """The ops that hooks see, by the module, class or property that holds them."""
    functions: dict[Any, list[_Function]] = {}
    for namespace, _, member, is_seen in _census():
        if is_seen and namespace is not None:
            functions.setdefault(namespace, []).append(member)
    return functions


def get_ignored_functions() -> set[_Function]:
    """The public functions that hooks never see."""
    return {member for _, _, member, is_seen in _census() if not is_seen}


def get_default_nowrap_functions() -> set[_Function]:
    """The ops whose results Tensor's own `__torch_function__` leaves in their class."""
    return set(UNWRAPPED_RESULTS)


def _dummy_for(op: _Function) -> _Function:
    def dummy(*args: Any, **kwargs: Any) -> int:
        return -1

    return functools.update_wrapper(dummy, op, updated=())


def get_testing_overrides() -> dict[_Function, _Function]:
    """For each op that hooks see, a function with its signature that returns -1."""
    return {op: _dummy_for(op) for ops in get_overridable_functions().values() for op in ops}


@functools.cache
def _methods() -> set[_Function]:
    return set(get_overridable_functions()[Tensor])


def is_tensor_method_or_property(func: _Function) -> bool:
    """Whether a hook's `func` is a method of Tensor, or the reading of one of its properties."""
    return func in _methods() or getattr(func, "__name__", None) == "__get__"
