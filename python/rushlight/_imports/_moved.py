"""Pickles of Rushlight 0.1.0 name functions by private modules that then lay at the top."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_MOVED = {
    "_core": "_devices _grad_mode _queries _settings _type_info _types _unique",
    "_imports": "_alias",
    "_python_ops": "_asarray _foreach _histogram _layer_ops _lowrank _lu _old_ops _shapes",
}


class FormerPaths:
    """Finds and loads them. It is asked only for modules that nothing else has found."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        from importlib.machinery import ModuleSpec

        package, _, module = name.partition(".")
        for folder, modules in _MOVED.items():
            if package == "rushlight" and module in modules.split():
                return ModuleSpec(name, self, loader_state=f"{package}.{folder}.{module}")  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = module.__spec__.loader_state  # type: ignore[union-attr]
        __import__(home)
        sys.modules[module.__name__] = sys.modules[home]
