"""Rushlight runs every op eagerly, so compiling does not change how a model runs."""

import sys
from typing import Any

from rushlight._imports import _lazy


def compile(model: Any = None, **options: object) -> Any:
    """A wrapper of a module, as in PyTorch, or a function itself. Without either, a decorator.

    The options have no effect.
    """
    if model is None:
        return compile
    if not callable(model):
        raise TypeError(f"compile: needs a module or a function, not {type(model).__name__}")
    modules = sys.modules.get("rushlight.nn.modules.module")
    if modules is None or not isinstance(model, modules.Module):
        return model
    from rushlight.nn.modules._compiled import OptimizedModule

    return model if isinstance(model, OptimizedModule) else OptimizedModule(model)


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return disable if fn is None else fn


def is_compiling() -> bool:
    """Always False."""
    return False


is_dynamo_compiling = is_exporting = is_compiling


def allow_in_graph(fn: Any) -> Any:
    """A decorator that changes nothing."""
    return fn


assume_constant_result = allow_in_graph


def reset() -> None:
    """There is nothing compiled to forget."""


cudagraph_mark_step_begin = reset


_lazy.complete(__name__)
