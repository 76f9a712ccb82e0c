"""Rushlight has no TorchScript. Marked code runs as it is, and other names raise when called."""

from typing import Any, TypeVar
from typing import Final as Final

from rushlight._imports import _lazy
from rushlight.nn.modules.module import Module

_Code = TypeVar("_Code")

_lazy.complete(__name__)


class ScriptModule(Module):
    """An ordinary module, for old programs that subclass this."""


def script(obj: _Code, optimize: bool | None = None, example_inputs: object = None) -> _Code:
    """The function or module itself, which runs eagerly."""
    return obj


def export(fn: _Code) -> _Code:
    """A decorator that changes nothing."""
    return fn


unused = script_method = script_if_tracing = export


def ignore(drop: Any = False) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return drop if callable(drop) else export


def annotate(the_type: object, the_value: _Code) -> _Code:
    """The value itself."""
    return the_value


def is_scripting() -> bool:
    """Always False."""
    return False


is_tracing = is_scripting
