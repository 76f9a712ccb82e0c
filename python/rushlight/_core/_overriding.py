"""The Python side of Note [The call seam]: ops written in Python, and switching hooks off."""

from __future__ import annotations

from rushlight import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])

_ON, _ONLY_MODES, _OFF = range(3)


def _behind_gate(function: Any, depth: int) -> Any:
    op = _C._Overridable(function, depth)
    vars(op).update(__doc__=function.__doc__, __module__=function.__module__)
    return op


def overridable(function: _Function) -> _Function:
    """Makes a Python function an op, which `__torch_function__` sees in place of what it calls."""
    op: _Function = _behind_gate(function, 1)
    return op


def factory(function: _Function) -> _Function:
    """The same for a function that makes a tensor from any data, which only modes see."""
    op: _Function = _behind_gate(function, -1)
    return op


def seen_property(read: Callable[[Any], Any], write: Any = None) -> Any:
    """A property that `__torch_function__` sees as its `__get__` and its `__set__`."""
    getter, setter = _behind_gate(read, 0), write and _behind_gate(write, 0)
    made = property(getter, setter)
    getter._seen_as = made.__get__
    if setter:
        setter._seen_as = made.__set__
    return made


def respell(op: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, Any]:
    """A call as PyTorch's Python ops pass it on: what has a default by name, and the rest by place.

    A call that is wrong is left for the op to refuse.
    """
    function = getattr(op, "__wrapped__", None)
    if function is None or function.__code__.co_flags & 0x04:  # it takes *args
        return args, keywords
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
    given = dict(zip(names, args, strict=False))
    required = names[: len(names) - len(defaults)]
    if len(args) > len(names) or given.keys() & keywords or set(required) - {*given, *keywords}:
        return args, keywords
    named = {name: defaults[name] for name in names[len(required) :]}
    named |= (function.__kwdefaults__ or {}) | given | keywords
    # The initialisers name everything.
    placed = () if function.__module__ == "rushlight.nn.init" else required
    return tuple(named.pop(name) for name in placed), named


class DisableTorchFunction:
    """Inside the block, no mode and no `__torch_function__` is called."""

    _state = _OFF

    def __enter__(self) -> None:
        self._outer = _C._exchange_hook_state(self._state)
        if self._outer > self._state:
            _C._exchange_hook_state(self._outer)

    def __exit__(self, *exception: object) -> None:
        _C._exchange_hook_state(self._outer)


class DisableTorchFunctionSubclass(DisableTorchFunction):
    """Inside the block, ops treat subclasses as plain tensors. Modes are still called."""

    _state = _ONLY_MODES


def call_with_hooks_on(function: Callable[..., Any], *args: Any) -> Any:
    """Calls the function as if outside those blocks."""
    outer = _C._exchange_hook_state(_ON)
    try:
        return function(*args)
    finally:
        _C._exchange_hook_state(outer)


class _DisableTorchDispatch:
    """Inside the block, ops run on the own memory of classes that define `__torch_dispatch__`."""

    def __enter__(self) -> None:
        self._outer = _C._exchange_dispatch_refusal(False)

    def __exit__(self, *exception: object) -> None:
        _C._exchange_dispatch_refusal(self._outer)


def _disabled_torch_dispatch_impl(*args: Any, **keywords: Any) -> Any:
    """As a class's `__torch_dispatch__`, it says that the class has none."""
    return NotImplemented


vars(_C).update(
    DisableTorchFunction=DisableTorchFunction,
    DisableTorchFunctionSubclass=DisableTorchFunctionSubclass,
    _DisableTorchDispatch=_DisableTorchDispatch,
    _disabled_torch_dispatch_impl=_disabled_torch_dispatch_impl,
)
