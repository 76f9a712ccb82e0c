"""PyTorch's small submodules, such as `optim.adam`, for names that share a file here."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class _Submodule(ModuleType):
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """Importing `nn.utils.weight_norm` binds the module over the function of that name."""
        return getattr(self, self.__name__.rpartition(".")[2])(*args, **keywords)


def add_submodule(package: str, name: str, **members: object) -> ModuleType:
    """Make `package.name` importable, holding these members."""
    path = f"{package}.{name}"
    module = sys.modules[path] = _Submodule(path, f"PyTorch's path to {', '.join(members)}.")
    vars(module).update(members)
    vars(sys.modules[package]).setdefault("__path__", [])
    vars(sys.modules[package]).setdefault(name, module)
    return module


def adopt(module: str, members: Iterable[str]) -> None:
    """Make `module` the home of classes that it imported. Pickles record that path."""
    for member in members:
        getattr(sys.modules[module], member).__module__ = module


def add_submodules(package: str, **contents: tuple[str, ...]) -> None:
    """Make `package.name` for each keyword, as the home of these classes of the package."""
    parent = sys.modules[package]
    for name, members in contents.items():
        module = add_submodule(package, name, **{key: getattr(parent, key) for key in members})
        adopt(module.__name__, members)
