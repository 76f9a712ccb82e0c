"""The handles that remove hooks."""

from __future__ import annotations

import itertools
import weakref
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
