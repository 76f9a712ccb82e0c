"""Modules that hold other modules, or parameters, as a list or a dictionary does."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import TYPE_CHECKING, Any

from rushlight._core._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _position(index: int, length: int) -> int:
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for a container of {length}")
    return index % length


def _pairs(items: Any) -> Iterable[tuple[str, Any]]:
    return items.items() if isinstance(items, Mapping | ModuleDict | ParameterDict) else items


class _ModuleSequence(Module):
    """Children in order, named after their positions unless they were given names."""

    def _name_at(self, index: int) -> str:
        return list(self._modules)[_position(index, len(self))]

    def _renumber(self, modules: Iterable[Module]) -> None:
        self._modules = {str(i): module for i, module in enumerate(modules)}

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, idx: int | slice) -> Any:
        return self._modules[self._name_at(idx)] if not isinstance(idx, slice) else self._cut(idx)

    def _cut(self, part: slice) -> Self:
        return type(self)(list(self)[part])

    def __setitem__(self, idx: int, module: Module) -> None:
        setattr(self, self._name_at(idx), module)

    def __delitem__(self, idx: int | slice) -> None:
        modules = list(self._modules.values())
        del modules[idx]
        self._renumber(modules)

    def append(self, module: Module) -> Self:
        """Adds a module at the end, and returns the container."""
        self.add_module(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds modules at the end, and returns the container."""
        for module in list(modules):
            self.append(module)
        return self

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def insert(self, index: int, module: Module) -> Self:
        """Adds a module before position `index`, and returns the container."""
        self._check_member("module", str(index), module, Module)
        if abs(index) > len(self):
            raise IndexError(f"index {index} is out of range for a container of {len(self)}")
        modules = list(self._modules.values())
        modules.insert(index, module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        """Removes what is at a position or in a slice, and returns it."""
        removed = self[key]
        del self[key]
        return removed


class Sequential(_ModuleSequence):
    """Feeds each module the output of the one before. An OrderedDict gives them names."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in args[0].items() if is_named else enumerate(args):
            self.add_module(str(name), module)

    def _cut(self, part: slice) -> Self:
        return type(self)(OrderedDict(list(self._modules.items())[part]))

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"only a Sequential can be added to one, not {type(other).__name__}")
        return Sequential(*self, *other)

    def __mul__(self, other: int) -> Sequential:
        if operator.index(other) <= 0:
            raise ValueError(f"Non-positive multiplication factor {other} for a Sequential")
        return Sequential(*list(self) * other)

    __rmul__ = __mul__

    def __imul__(self, other: int) -> Self:
        return self.extend(list(self * other)[len(self) :])

    def forward(self, input: Any) -> Any:
        """Gives the input to the first module, and each one's output to the next."""
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _name_at(self, index: int) -> str:
        return str(_position(index, len(self)))

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _describe_children(self) -> list[tuple[str, str]]:
        """Neighbours that print alike are shown once."""
        described = []
        start = 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            span = f"{start}-{start + count - 1}", f"{count} x {text}"
            described.append(span if count > 1 else (str(start), text))
            start += count
        return described


class ModuleDict(Module):
    """A dictionary whose modules are children."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: str) -> bool:
        return key in self._modules

    def clear(self) -> None:
        """Removes every module."""
        self._modules.clear()

    def pop(self, key: str) -> Any:
        """Removes the module under `key`, and returns it."""
        return self._modules.pop(key)

    def keys(self) -> KeysView[str]:
        """The keys, in the order in which they were added."""
        return self._modules.keys()

    def values(self) -> ValuesView[Any]:
        """The modules, in the order in which they were added."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Any]:
        """The pairs of key and module, in the order in which they were added."""
        return self._modules.items()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Adds modules from a mapping or from pairs, replacing any under the same key."""
        for key, module in _pairs(modules):
            self[key] = module


def _promoted(value: Any) -> Any:
    is_plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if is_plain else value


def _describe(items: Iterable[tuple[Any, Any]], by_dtype: bool) -> str:
    lines = []
    for key, value in items:
        text = f"Object of type: {type(value).__name__}"
        if isinstance(value, Tensor):
            kind = "Parameter" if isinstance(value, Parameter) else "Tensor"
            size = "x".join(map(str, value.shape))
            place = "" if value.device.type in ("cpu", "meta") else f" ({value.device})"
            element = value.dtype if by_dtype else value.type()
            text = f"{kind} containing: [{element} of size {size}{place}]"
        lines.append(f"  ({key}): {text}")
    return "\n".join(lines)


class ParameterList(Module):
    """A list whose tensors are parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return type(self)(list(self)[idx])
        return getattr(self, str(_position(idx, self._size)))

    def __setitem__(self, idx: int, param: Any) -> None:
        setattr(self, str(_position(idx, self._size)), _promoted(param))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(self._size))

    def append(self, value: Any) -> Self:
        """Adds a value at the end, and returns the list. A tensor becomes a Parameter."""
        self._size += 1
        self[-1] = value
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Appends each of the values, and returns the list."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList.extend takes an iterable of tensors, not one tensor")
        for value in list(values):
            self.append(value)
        return self

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def extra_repr(self) -> str:
        return _describe(enumerate(self), by_dtype=True)


class ParameterDict(Module):
    """A dictionary whose tensors are parameters. The keys of a plain dict go in sorted."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _promoted(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __or__(self, other: Any) -> ParameterDict:
        return self.copy().__ior__(other)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """A new ParameterDict in which each key has this value."""
        return ParameterDict([(key, default) for key in keys])

    def copy(self) -> ParameterDict:
        """Another ParameterDict of the same parameters."""
        return ParameterDict(self)

    def get(self, key: str, default: Any = None) -> Any:
        """The value under `key`, or `default` if there is none."""
        return self[key] if key in self._keys else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The value under `key`, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str) -> Any:
        """Removes the value under `key`, and returns it."""
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[str, Any]:
        """Removes the last entry, and returns its key and value."""
        key, _ = dict(self._keys).popitem()
        return key, self.pop(key)

    def clear(self) -> None:
        """Removes every entry."""
        for key in list(self):
            del self[key]

    def keys(self) -> KeysView[str]:
        """The keys, in the order in which they were added."""
        return self._keys.keys()

    def values(self) -> Iterator[Any]:
        """The values, in the order of their keys."""
        return (self[key] for key in self)

    def items(self) -> Iterator[tuple[str, Any]]:
        """The pairs of key and value."""
        return ((key, self[key]) for key in self)

    def update(self, parameters: Any) -> None:
        """Adds entries from a mapping or from pairs, replacing any under the same key."""
        pairs = _pairs(parameters)
        if isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict):
            pairs = sorted(pairs, key=operator.itemgetter(0))
        for key, value in pairs:
            self[key] = value

    def extra_repr(self) -> str:
        return _describe(self.items(), by_dtype=False)
