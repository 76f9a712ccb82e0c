"""Signatures in PyTorch's notation, such as `scale(Tensor x, float by=2.0) -> Tensor`."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from numbers import Number
from typing import Any, NamedTuple

from rushlight import _C
from rushlight._core import _dtypes, _types
from rushlight._core._tensor import Tensor

_WHOLE = re.compile(r"(?:(\w+)::)?(\w+)(?:\.(\w+))?\s*\((.*)\)\s*->\s*(.+)", re.DOTALL)
_ARGUMENT = re.compile(r"(\w+(?:\([^)]*\)|\[\d*\]|\?)*)\s*(\w*)\s*(?:=\s*(.+))?", re.DOTALL)
_ALIASING = re.compile(r"\([^)]*\)")
_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|\([^)]*\)|\[[^]]*\]|[^,])+""")
_REQUIRED: Any = object()


def _instance_of(*classes: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, classes):
            raise TypeError
        return value

    return check


def _number(value: Any) -> Any:
    is_boxed = hasattr(value, "item") and getattr(value, "ndim", None) == 0
    return _instance_of(Number)(value.item() if is_boxed else value)


_READERS: dict[str, Callable[[Any], Any]] = {
    "Any": lambda value: value,
    "Device": _types.device,
    "Generator": _instance_of(_C.Generator),
    "Layout": _instance_of(_types.layout),
    "MemoryFormat": _instance_of(_types.memory_format),
    "Scalar": _number,
    "ScalarType": _instance_of(_types.dtype),
    "SymBool": lambda value: bool(_number(value)),
    "SymFloat": lambda value: float(_number(value)),
    "SymInt": operator.index,
    "Tensor": _instance_of(Tensor),
    "bool": lambda value: bool(_number(value)),
    "complex": lambda value: complex(_number(value)),
    "float": lambda value: float(_number(value)),
    "int": operator.index,
    "str": _instance_of(str),
}


def _read(kind: str, value: Any) -> Any:
    """The value as a kernel gets it. Raises TypeError if it is not of this kind."""
    if kind.endswith("?"):
        return None if value is None else _read(kind[:-1], value)
    if not kind.endswith("]"):
        return _READERS[kind](value)
    item, _, length = kind[:-1].rpartition("[")
    if length and not isinstance(value, list | tuple):
        value = [value] * int(length)
    return [_read(item, each) for each in _instance_of(list, tuple)(value)]


def _constant(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):  # a dtype, a layout, a device or an infinity
        known = {"inf": float("inf"), "-inf": -float("inf"), "nan": float("nan")}
        return (known | vars(_types) | vars(_dtypes)).get(text.removeprefix("torch."), text)


class Argument(NamedTuple):
    name: str
    type: str  # without its note on aliasing
    is_write: bool
    may_alias: bool
    kwarg_only: bool
    default_value: Any

    def has_default_value(self) -> bool:
        return self.default_value is not _REQUIRED


def _arguments(text: str, schema: str) -> list[Argument]:
    found, by_name = [], False
    for item in filter(None, map(str.strip, _ITEM.findall(text))):
        if item == "*":
            by_name = True
            continue
        parts = _ARGUMENT.fullmatch(item)
        if parts is None or re.split(r"\W", parts[1])[0] not in _READERS:
            raise RuntimeError(
                f"cannot read {item!r} in the schema {schema!r}; write a type and a name, where the"
                f" type is one of {', '.join(_READERS)}, with [] for a list and ? for None"
            )
        kind = _ALIASING.sub("", parts[1])
        default = _REQUIRED if parts[3] is None else _read(kind, _constant(parts[3]))
        found.append(Argument(parts[2], kind, "!" in parts[1], "(" in parts[1], by_name, default))
    return found


class Schema:
    def __init__(self, text: str, namespace: str) -> None:
        if (parts := _WHOLE.fullmatch(text.strip())) is None:
            raise RuntimeError(f"cannot read the schema {text!r}; write name(Tensor x) -> Tensor")
        if parts[1] not in (None, namespace):
            raise RuntimeError(f"the schema {text!r} is not in the namespace {namespace!r}")
        self.name, self.overload_name = f"{namespace}::{parts[2]}", parts[3] or ""
        self.arguments = _arguments(parts[4], text)
        self.returns = _arguments(parts[5][1:-1] if parts[5][0] == "(" else parts[5], text)
        self.is_mutable = any(argument.is_write for argument in self.arguments)
        self._positional = [x.name for x in self.arguments if not x.kwarg_only]
        self._text = f"{namespace}::{text.strip()[parts.start(2) :]}"

    def __repr__(self) -> str:
        return self._text

    def _refusal(self, problem: str) -> RuntimeError:
        return RuntimeError(f"{self.name}() {problem}. It is declared as {self}")

    def bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """Every argument, by name and in order."""
        if len(args) > len(self._positional):
            raise self._refusal(f"takes at most {len(self._positional)} positional arguments")
        given = dict(zip(self._positional, args, strict=False))
        if repeated := given.keys() & keywords:
            raise self._refusal(f"got multiple values for argument {min(repeated)!r}")
        given |= keywords
        bound = {}
        for argument in self.arguments:
            if (value := given.pop(argument.name, argument.default_value)) is _REQUIRED:
                raise self._refusal(f"is missing value for argument {argument.name!r}")
            try:
                bound[argument.name] = _read(argument.type, value)
            except TypeError:
                raise self._refusal(
                    f"Expected a value of type {argument.type!r} for argument {argument.name!r},"
                    f" not {type(value).__name__}"
                ) from None
        if given:
            raise self._refusal(f"got an unexpected keyword argument {min(given)!r}")
        return bound

    def split(self, bound: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional arguments, and the others."""
        by_name = {x.name: bound[x.name] for x in self.arguments if x.kwarg_only}
        return tuple(bound[name] for name in self._positional), by_name

    def call(self, kernel: Callable[..., Any], bound: dict[str, Any]) -> Any:
        """As in PyTorch, a kernel is not given the last arguments if they are the defaults."""
        usual = {
            x.name
            for x in self.arguments
            if not isinstance(value := bound[x.name], Tensor)
            and (not value or "Tensor" not in x.type)
            and value == x.default_value
        }
        args, keywords = self.split(bound)
        while args and self._positional[len(args) - 1] in usual:
            args = args[:-1]
        return kernel(*args, **{name: x for name, x in keywords.items() if name not in usual})

    def checked_result(self, result: Any) -> Any:
        kinds = [each.type for each in self.returns]
        try:
            if len(kinds) == 1:
                return _read(kinds[0], result)
            if kinds or result is not None:
                items = _instance_of(list, tuple)(result)
                return tuple(_read(kind, x) for kind, x in zip(kinds, items, strict=True)) or None
        except (TypeError, ValueError):
            raise self._refusal(
                f"has a kernel that returned {type(result).__name__}, which does not fit"
            ) from None
        return None
