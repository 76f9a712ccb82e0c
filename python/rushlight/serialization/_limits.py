"""Keeps the time and memory that a pickle can demand in proportion to its size.

A pickle shares what it has built, so 200 bytes can make a tuple that unfolds to 2**60 items, or ask
for `bytearray(2**40)`. Building the tuple is cheap, but hashing or printing it never ends.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable
from typing import IO, Any, ClassVar

MOST_NESTING = 100
_ITEMS_FOR_FREE = 1 << 20
_ITEMS_PER_BYTE = 16
_CONTAINERS = (tuple, list, dict, set, frozenset)


def checked_first(
    dispatch: dict[int, Any], checks: dict[bytes, Callable[[Any], object]]
) -> dict[int, Any]:
    """An unpickler's table of opcodes, in which some now run a check before they act."""

    def both(check: Callable[[Any], object], act: Callable[[Any], None]) -> Callable[[Any], None]:
        def run(unpickler: Any) -> None:
            check(unpickler)
            act(unpickler)

        return run

    return dispatch | {code[0]: both(check, dispatch[code[0]]) for code, check in checks.items()}


class Unpickler(pickle._Unpickler):
    """Python's own unpickler, since the compiled one has no place for checks."""

    stack: list[Any]  # since the last mark
    read: Callable[[int], bytes]

    def __init__(self, file: IO[bytes], size: int, **options: Any) -> None:
        super().__init__(file, **options)
        self._size = size
        self._allowance = _ITEMS_FOR_FREE + _ITEMS_PER_BYTE * size

    def spend(self, items: int) -> None:
        self._allowance -= items
        if self._allowance < 0:
            raise ValueError(f"it unfolds to far more items than its {self._size} bytes could hold")

    def unfold(self, values: Iterable[Any]) -> None:
        """Pays for all the items in `values`, which are about to be hashed or copied."""
        for _ in range(MOST_NESTING + 1):
            containers = [value for value in values if isinstance(value, _CONTAINERS)]
            if not containers:
                return
            self.spend(sum(map(len, containers)))
            values = [item for container in containers for item in container]
            values += [item for c in containers if isinstance(c, dict) for item in dict.values(c)]
        raise ValueError(f"a key or an argument is nested over {MOST_NESTING} deep")

    def _check_callable(self, function: Any) -> None:
        if not callable(function):  # Python's own complaint might print it
            raise TypeError(f"it calls a {type(function).__name__} as if it were a function")

    def load_bytearray8(self) -> None:
        # Python would clear all the memory that the length claims, before it reads any.
        length = int.from_bytes(self.read(8), "little")
        self.spend(length)
        self.stack.append(bytearray(self.read(length)))

    dispatch: ClassVar[Any] = checked_first(
        {**pickle._Unpickler.dispatch, pickle.BYTEARRAY8[0]: load_bytearray8},
        {
            pickle.SETITEM: lambda self: self.unfold(self.stack[-2:-1]),
            pickle.SETITEMS: lambda self: self.unfold(self.stack[::2]),
            pickle.DICT: lambda self: self.unfold(self.stack[::2]),
            pickle.ADDITEMS: lambda self: self.unfold(self.stack),
            pickle.FROZENSET: lambda self: self.unfold(self.stack),
            pickle.REDUCE: lambda self: self._check_callable(self.stack[-2]),
            pickle.BINPERSID: lambda self: self.unfold(self.stack[-1:]),
        },
    )
