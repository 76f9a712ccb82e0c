"""The handles that remove hooks."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable, MutableMapping
from typing import Any

__all__ = ["RemovableHandle"]

_ids = itertools.count()


class RemovableHandle:
    """Removes the hook that `hooks_dict` holds under `id`, on request or after a `with` block."""

    def __init__(self, hooks_dict: MutableMapping[int, Any]) -> None:
        self.id = next(_ids)
        self._hooks = weakref.ref(hooks_dict)

    def remove(self) -> None:
        """Takes the hook away. A second call changes nothing."""
        if (hooks := self._hooks()) is not None:
            hooks.pop(self.id, None)

    def __getstate__(self) -> tuple[Any, ...]:
        """So a module's copy has a handle to its own hooks, and not to the original's."""
        hooks = self._hooks()
        return OrderedDict() if hooks is None else hooks, self.id

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._hooks, self.id = weakref.ref(state[0]), state[1]

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _GraphHandle(RemovableHandle):
    """For the hook of a tensor or a node, which C++ holds."""

    def __init__(self, remove: Callable[[], None]) -> None:
        self.id = next(_ids)
        self._remove = remove

    def remove(self) -> None:
        self._remove()

    def __reduce__(self) -> tuple[Any, ...]:
        """A tensor's copy has no hooks, so its handle removes nothing."""
        return RemovableHandle, (OrderedDict(),)
