"""Rushlight runs every op eagerly, so compiling leaves a model as it is."""

from typing import Any


def compile(model: Any = None, **options: object) -> Any:
    """The model or function itself. Without one, a decorator. The options have no effect."""
    if model is None:
        return compile
    if not callable(model):
        raise TypeError(f"compile: needs a module or a function, not {type(model).__name__}")
    return model


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return compile(fn)


def is_compiling() -> bool:
    """Always False."""
    return False


is_dynamo_compiling = is_exporting = is_compiling


def allow_in_graph(fn: Any) -> Any:
    """A decorator that changes nothing."""
    return fn


def reset() -> None:
    """There is nothing compiled to forget."""


cudagraph_mark_step_begin = reset
