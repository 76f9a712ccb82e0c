"""Making a module whose values will be loaded."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight.nn.modules.module import Module

__all__ = ["skip_init"]

_Module = TypeVar("_Module", bound=Module)


def skip_init(module_cls: type[_Module], *args: Any, **kwargs: Any) -> _Module:
    """Makes the module without moving the random stream. Its values are arbitrary."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"skip_init: expected a Module class, not {module_cls}")
    device = kwargs.pop("device", "cpu")
    return module_cls(*args, **kwargs, device="meta").to_empty(device=device)
