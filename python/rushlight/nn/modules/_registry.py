"""The dictionaries in which a Module keeps its parameters, buffers and children.

Note [Cached members]. These dictionaries are the truth, and scripts write to them directly. But
reaching them through `__getattr__` costs as much as a small op, so the first look-up of a member
copies it into the module's `__dict__`, and whatever replaces or removes it drops that copy.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping
from typing import Any

REGISTRIES = ("_parameters", "_buffers", "_modules")


class Registry(dict[str, Any]):
    """A dictionary that keeps its owner's cached members up to date."""

    __slots__ = ("owner",)

    def __init__(self, owner: object, members: Mapping[str, Any]) -> None:
        super().__init__(members)
        self.owner = weakref.ref(owner)

    def forget(self, names: Iterable[str]) -> None:
        """Drops the owner's cached attributes of these names."""
        if (owner := self.owner()) is not None:
            forget(owner, self, names)

    def __setitem__(self, name: str, value: Any) -> None:
        self.forget([name])
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        self.forget([name])
        super().__delitem__(name)

    def pop(self, name: str, /, *default: Any) -> Any:
        self.forget([name])
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        self.forget(self)
        return super().popitem()

    def clear(self) -> None:
        self.forget(self)
        super().clear()

    def update(self, /, *args: Any, **keywords: Any) -> None:
        self.forget(self)
        super().update(*args, **keywords)

    def __ior__(self, other: Any) -> Registry:  # type: ignore[misc, override]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


def forget(module: object, members: Mapping[str, Any], names: Iterable[str]) -> None:
    """Drops the copies that `module` has cached of some of `members`."""
    cache = vars(module)
    for name in names:
        if name in cache and name in members and cache[name] is members[name]:
            del cache[name]
