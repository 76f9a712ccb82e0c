"""For parts of PyTorch that programs import whether or not they go on to use them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

_remedies: dict[str, str] = {}


class Absent(type):
    """The type of each such name. A class also serves in annotations and in `isinstance`."""

    _path: str
    _remedy: str

    def __call__(cls, *args: object, **keywords: object) -> NoReturn:
        path = cls._path.replace("rushlight.vision", "torchvision").replace("rushlight", "torch")
        raise NotImplementedError(f"Rushlight does not have {path}; {cls._remedy}")

    def __getattr__(cls, name: str) -> Absent:
        return _member(cls._path, cls._remedy, name)


@cache
def _member(owner: str, remedy: str, name: str) -> Absent:
    if name.startswith("_"):
        raise AttributeError(f"{owner!r} has no attribute {name!r}")
    return Absent(name, (), {"_path": f"{owner}.{name}", "_remedy": remedy, "__module__": owner})


class _Submodules:
    """Finds and loads any submodule of a module whose names are absent."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name.rpartition(".")[0] not in _remedies:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        remedy = _remedies[module.__name__.rpartition(".")[0]]
        vars(module)["__getattr__"] = names_in(module.__name__, remedy)


def names_in(module: str, remedy: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. Any public name or submodule imports, and raises when called."""
    if not _remedies:
        sys.meta_path.append(_Submodules())
    _remedies[module] = remedy
    vars(sys.modules[module]).setdefault("__path__", [])
    return lambda name: _member(module, remedy, name)


def is_absent(value: object) -> bool:
    """Whether this is such a name, or such a submodule."""
    loader = value.__loader__ if isinstance(value, ModuleType) else None
    return isinstance(value, Absent) or isinstance(loader, _Submodules)
