"""Switching autograd's recording on and off, for one thread."""

from __future__ import annotations

from rushlight._C import _exchange_grad_mode, _exchange_inference_mode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any, TypeVar, overload

    from typing_extensions import Self

    _Function = TypeVar("_Function", bound=Callable[..., Any])
    _Mode = Callable[..., Any]  # makes a context manager


def _call_in_mode(mode: _Mode, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    with mode():
        return function(*args, **keywords)


def _resume_in_mode(mode: _Mode, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Run a generator's own code in `mode`, and its consumer's in whatever that has."""
    resume: Callable[[Any], Any] = generator.send
    received = None
    while True:
        try:
            value = _call_in_mode(mode, resume, received)
        except StopIteration as end:
            return end.value
        try:
            resume, received = generator.send, (yield value)
        except GeneratorExit:
            _call_in_mode(mode, generator.close)
            raise
        except BaseException as error:
            resume, received = generator.throw, error


def _decorate(mode: _Mode, function: _Function) -> _Function:
    import functools
    import inspect

    def call(*args: Any, **keywords: Any) -> Any:
        return _call_in_mode(mode, function, *args, **keywords)

    def generate(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        return (yield from _resume_in_mode(mode, function(*args, **keywords)))

    wrapper: Any = generate if inspect.isgeneratorfunction(function) else call
    return functools.wraps(function)(wrapper)  # type: ignore[return-value]


class _FixedMode:
    """A context manager and a decorator, with or without parentheses."""

    _mode: bool
    _previous: tuple[bool, ...] = ()

    if TYPE_CHECKING:

        @overload
        def __new__(cls, function: None = None) -> Self: ...
        @overload
        def __new__(cls, function: _Function) -> _Function: ...  # type: ignore[misc]

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return object.__new__(cls) if function is None else _decorate(cls, function)

    def __enter__(self) -> None:
        self._previous += (_exchange_grad_mode(self._mode),)

    def __exit__(self, *exception: object) -> None:
        _exchange_grad_mode(self._previous[-1])
        self._previous = self._previous[:-1]

    def __call__(self, function: _Function) -> _Function:
        return _decorate(type(self), function)


class no_grad(_FixedMode):
    """Stops ops from being recorded, inside a `with` block or a decorated function."""

    _mode = False


class enable_grad(_FixedMode):
    """Records ops again, inside a `with` block or a decorated function."""

    _mode = True


class set_grad_enabled:
    """Sets the mode at once. As a context manager or a decorator, it also restores it."""

    def __init__(self, mode: bool) -> None:
        self._mode = mode
        self._previous = _exchange_grad_mode(mode)

    def __enter__(self) -> None:
        _exchange_grad_mode(self._mode)

    def __exit__(self, *exception: object) -> None:
        _exchange_grad_mode(self._previous)

    def __call__(self, function: _Function) -> _Function:
        _exchange_grad_mode(self._previous)
        return _decorate(enable_grad if self._mode else no_grad, function)


class inference_mode:
    """Like `no_grad`, except that `enable_grad` has no effect inside it.

    `inference_mode(False)` leaves the mode, and turns gradients on.
    """

    _previous: tuple[tuple[bool, bool], ...] = ()

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Any:
        return _decorate(cls, mode) if callable(mode) else object.__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        inference = _exchange_inference_mode(self.mode)
        self._previous += ((inference, _exchange_grad_mode(not self.mode)),)

    def __exit__(self, *exception: object) -> None:
        inference, grad = self._previous[-1]
        self._previous = self._previous[:-1]
        _exchange_inference_mode(inference)
        _exchange_grad_mode(grad)

    def __call__(self, function: _Function) -> _Function:
        return _decorate(lambda: inference_mode(self.mode), function)
