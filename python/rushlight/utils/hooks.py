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

    def __init__(self, hooks_dict: MutableMapping[int, Any], *, extra_dict: Any = None) -> None:
        self.id = next(_ids)
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or ()
        self._tables = [weakref.ref(table) for table in (hooks_dict, *extras)]

    def remove(self) -> None:
        """Takes the hook away, and its entries in `extra_dict`. A second call changes nothing."""
        for table in self._live_tables():
            table.pop(self.id, None)

    def hooks_dict_ref(self) -> MutableMapping[int, Any] | None:
        """The table of hooks, while it lives."""
        return self._tables[0]()

    def _live_tables(self) -> list[MutableMapping[int, Any]]:
        return [table for held in self._tables if (table := held()) is not None]

    def __getstate__(self) -> tuple[Any, ...]:
        """So a module's copy has a handle to its own hooks, and not to the original's."""
        hooks, *extras = self._live_tables() or [OrderedDict()]
        return hooks, self.id, tuple(extras)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        hooks, self.id, *extras = state
        self._tables = [weakref.ref(table) for table in (hooks, *itertools.chain(*extras))]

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
