"""What `compile` returns for a module."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight.nn.modules.module import Module


class OptimizedModule(Module):
    """Runs the module `_orig_mod`, and passes on the reading and setting of its attributes."""

    def __init__(self, mod: Module) -> None:
        super().__init__()
        del vars(self)["training"]
        self._modules["_orig_mod"] = mod

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._modules["_orig_mod"](*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        original = vars(self)["_modules"]["_orig_mod"]
        return original if name == "_orig_mod" else getattr(original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod" or name in vars(self) or hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if name in vars(self):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]

    def __iter__(self) -> Any:
        return iter(self._orig_mod)

    def __reduce__(self) -> tuple[Any, ...]:
        hooks = {name: table for name, table in vars(self).items() if "hook" in name and table}
        return rushlight.compile, (self._orig_mod,), hooks or None
