"""Reading a schema from a function's annotations."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import rushlight
from rushlight._core import _types
from rushlight._core._tensor import Tensor

_NAMES: dict[Any, str] = {
    Tensor: "Tensor",
    _types.device: "Device",
    _types.dtype: "ScalarType",
    bool: "bool",
    float: "float",
    int: "SymInt",
    str: "str",
}
# For annotations that are text, and name what only a type checker imports.
_USUAL_NAMES = {**vars(typing), "Sequence": Sequence, "Tensor": Tensor, "torch": rushlight}


def _spell(annotation: Any, place: str) -> str:
    origin, parts = typing.get_origin(annotation), set(typing.get_args(annotation))
    if origin in (typing.Union, types.UnionType):
        optional = "?" if type(None) in parts else ""
        parts.discard(type(None))
        if parts >= {int, float} and parts <= {int, float, bool, complex}:
            return f"Scalar{optional}"
        if len(parts) == 1:
            return _spell(parts.pop(), place) + optional
    elif origin in (list, Sequence) and len(parts) == 1:
        return f"{_spell(parts.pop(), place)}[]"
    elif annotation in _NAMES:
        return _NAMES[annotation]
    raise ValueError(
        f"infer_schema: {place} has unsupported type {annotation}; use Tensor, int, float, bool,"
        " str, dtype or device, a list of one of these, or an optional one"
    )


def _spell_result(annotation: Any) -> str:
    if annotation is type(None):
        return "()"
    if typing.get_origin(annotation) is not tuple:
        return _spell(annotation, "the result")
    return f"({', '.join(_spell(part, 'the result') for part in typing.get_args(annotation))})"


def _spell_default(value: object) -> str:
    is_text = isinstance(value, str | _types.device)
    return (
        f'"{value}"'
        if is_text
        else str(list(value) if isinstance(value, tuple) else value).removeprefix("torch.")
    )


def infer_schema(
    prototype_function: Callable[..., Any],
    /,
    *,
    mutates_args: str | Iterable[str],
    op_name: str | None = None,
    tags: object = (),
) -> str:
    """The schema that a function's annotations give. `mutates_args` may be "unknown", for all."""
    function = inspect.unwrap(prototype_function)
    hints = typing.get_type_hints(function, _USUAL_NAMES | getattr(function, "__globals__", {}))
    parameters = inspect.signature(prototype_function).parameters
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueError("infer_schema: mutates_args must be a sequence of names, or 'unknown'")
    if missing := [name for name in (*parameters, "return") if name not in hints]:
        raise ValueError(f"infer_schema: {missing[0]} must have a type annotation")
    kinds = {name: _spell(hints[name], f"the parameter {name}") for name in parameters}
    tensors = {name for name, kind in kinds.items() if kind.startswith("Tensor")}
    written = tensors if mutates_args == "unknown" else set(mutates_args)
    if others := written - tensors:
        raise ValueError(
            f"infer_schema: {sorted(others)} in mutates_args are not tensor parameters"
        )
    items: list[str] = []
    for place, (name, parameter) in enumerate(parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise ValueError(f"infer_schema: an op cannot take {parameter}; name each parameter")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in items:
            items.append("*")
        kind = (
            kinds[name].replace("Tensor", f"Tensor(a{place}!)") if name in written else kinds[name]
        )
        default = (
            "" if parameter.default is parameter.empty else f"={_spell_default(parameter.default)}"
        )
        items.append(f"{kind} {name}{default}")
    return f"{op_name or ''}({', '.join(items)}) -> {_spell_result(hints['return'])}"
