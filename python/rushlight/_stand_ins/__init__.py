"""PyTorch's names that are no part of Rushlight's design, but that programs and libraries touch.

`_supplied.py` lists those that behave truly. `absent.txt` and `_absent.py` list those that can be
imported, and raise when called. Any other name does not exist, so that a library's fallback runs.
"""

from __future__ import annotations

import functools
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from rushlight._imports import _lazy
from rushlight._stand_ins import _absent
from rushlight._stand_ins._supplied import MODULES, SUPPLIED


def find(module: str, name: str) -> Any:
    """What stands for a name of one of our modules. Raises KeyError if nothing does."""
    path = module.removeprefix("rushlight").removeprefix(".")
    for source, names in SUPPLIED.get(path, {}).items():
        if name in names.split():
            return pkgutil.resolve_name(f"rushlight{source}{name if source[-1] in ':.' else ''}")
    return _absent.find(path, name)


@functools.cache
def _modules() -> set[str]:
    paths = [
        path.split(".")
        for path in [*MODULES, *SUPPLIED, *_absent.names()]
        if path not in _absent.enums()
    ]
    return {".".join(parts[: count + 1]) for parts in paths for count in range(len(parts))}


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if source := MODULES.get(module.__name__.removeprefix("rushlight.")):
            sys.modules[module.__name__] = pkgutil.resolve_name(f"rushlight{source}")
            return
        module.__doc__ = "A module of PyTorch's, of which Rushlight has at most a few names."
        _lazy.complete(module.__name__)


def find_spec(name: str) -> ModuleSpec | None:
    """That of a module that has no file, and holds only such names."""
    if name.removeprefix("rushlight.") not in _modules():
        return None
    return ModuleSpec(name, _Loader(), is_package=True)  # type: ignore[arg-type]


def is_absent(value: object) -> bool:
    """Whether this is a name that raises when called, or a module that has no file."""
    loader = value.__loader__ if isinstance(value, ModuleType) else None
    return isinstance(value, _absent.Absent) or isinstance(loader, _Loader)
