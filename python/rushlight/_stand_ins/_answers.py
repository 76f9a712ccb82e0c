"""Questions about machinery that Rushlight lacks, whose true answer is always the same."""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rushlight as rushlight
from rushlight._core import _types

NONE, FALSE = None, False
_Argument = typing.TypeVar("_Argument")
Function = Callable[[_Argument], Any]


def nothing(*args: object, **keywords: object) -> None:
    """None, whatever it is given."""


def no(*args: object, **keywords: object) -> bool:
    """False, whatever it is given."""
    return False


def yes(*args: object, **keywords: object) -> bool:
    """True, whatever it is given."""
    return True


def zero(*args: object, **keywords: object) -> int:
    """0, whatever it is given."""
    return 0


def empty_list(*args: object, **keywords: object) -> list[Any]:
    """An empty list, whatever it is given."""
    return []


def itself(value: Any, /, *args: object, **keywords: object) -> Any:
    """Its first argument. As a decorator, it changes nothing."""
    return value


def decorator(*args: object, **keywords: object) -> Any:
    """A decorator that changes nothing."""
    return itself


@contextmanager
def block(*args: object, **keywords: object) -> Iterator[None]:
    """A `with` block, or a decorator, that changes nothing."""
    yield


def _get_privateuse1_backend_name() -> str:
    return "privateuseone"


# Programs compare a tensor's layout with these. No tensor has one.
jagged, sparse_bsc, sparse_bsr = map(_types.layout, ["jagged", "sparse_bsc", "sparse_bsr"])

# Libraries keep tables of dtypes. No tensor can have one of these.
_DTYPE_SIZES = {
    **{f"{sign}int{bits}": 1 for sign in ("", "u") for bits in range(1, 8)},
    **{"bits1x8": 1, "bits2x4": 1, "bits4x2": 1, "bits8": 1, "bits16": 2},
    **{"bcomplex32": 4, "float4_e2m1fn_x2": 1, "quint2x4": 1},
}
# An op that is given one names its class in the error.
_AbsentDtype = type("one that Rushlight lacks", (_types.dtype,), {"__module__": "rushlight"})
for _name, _size in _DTYPE_SIZES.items():
    _kind = 3 if "float" in _name else 4 if "complex" in _name else 2
    globals()[_name] = _AbsentDtype(_name, _name, _size, _kind)
