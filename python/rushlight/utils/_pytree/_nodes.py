"""The kinds of container that a tree is made of. Anything else is a leaf."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from rushlight import _C
from rushlight._core import _tree

Context = Any
FlattenFn = Callable[[Any], tuple[list[Any], Context]]
UnflattenFn = Callable[[Any, Context], Any]


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """A step to an item of a sequence."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        """Takes the step."""
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """A step to a value of a mapping."""

    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        """Takes the step."""
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """A step to an attribute."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        """Takes the step."""
        return getattr(obj, self.name)


class NodeDef(NamedTuple):
    """How to take one kind of container apart, and put it together."""

    type: Any
    flatten_fn: FlattenFn
    unflatten_fn: UnflattenFn
    flatten_with_keys_fn: Callable[[Any], tuple[list[tuple[Any, Any]], Context]] | None


class _SerializeNodeDef(NamedTuple):
    typ: Any
    serialized_type_name: str | None
    to_dumpable_context: Callable[[Context], Any] | None
    from_dumpable_context: Callable[[Any], Context] | None


SUPPORTED_NODES: dict[Any, NodeDef] = {}
SUPPORTED_SERIALIZED_TYPES: dict[Any, _SerializeNodeDef] = {}


def _register_pytree_node(
    cls: Any,
    flatten_fn: FlattenFn,
    unflatten_fn: UnflattenFn,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: Any = None,
) -> None:
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError("give both to_dumpable_context and from_dumpable_context, or neither")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)
    if isinstance(cls, type) and cls.__module__ not in ("builtins", "collections"):
        _tree.REGISTERED[cls] = SUPPORTED_NODES[cls]
    SUPPORTED_SERIALIZED_TYPES[cls] = _SerializeNodeDef(
        cls, serialized_type_name, to_dumpable_context, from_dumpable_context
    )


def register_pytree_node(
    cls: Any, flatten_fn: FlattenFn, unflatten_fn: UnflattenFn, **options: Any
) -> None:
    """Makes a class a container: `unflatten_fn(*flatten_fn(x))` must rebuild `x`.

    The options are `flatten_with_keys_fn`, for paths, and `serialized_type_name`,
    `to_dumpable_context` and `from_dumpable_context`, for `treespec_dumps`.
    """
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as pytree node")
    _register_pytree_node(cls, flatten_fn, unflatten_fn, **options)


def _deregister_pytree_node(cls: Any) -> None:
    _tree.REGISTERED.pop(cls, None)
    del SUPPORTED_NODES[cls], SUPPORTED_SERIALIZED_TYPES[cls]


def register_dataclass(
    cls: Any,
    *,
    field_names: Sequence[str] | None = None,
    drop_field_names: Sequence[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Makes a dataclass a container of its fields. Those that are None or dropped have no leaf."""
    dropped = list(drop_field_names or ())
    names = field_names or [field.name for field in dataclasses.fields(cls) if field.init]

    def flatten(obj: Any) -> tuple[list[Any], Context]:
        held = [name for name in names if name not in dropped and getattr(obj, name) is not None]
        empty = [name for name in dict.fromkeys([*names, *dropped]) if name not in held]
        return [getattr(obj, name) for name in held], [held, empty]

    def unflatten(values: Iterable[Any], context: Context) -> Any:
        return cls(**dict(zip(context[0], values, strict=True)), **dict.fromkeys(context[1]))

    _register_pytree_node(
        cls,
        flatten,
        unflatten,
        serialized_type_name=serialized_type_name,
        flatten_with_keys_fn=_with_keys(flatten, lambda obj: map(GetAttrKey, flatten(obj)[1][0])),
    )


def is_namedtuple_class(cls: Any) -> bool:
    """Whether `collections.namedtuple` made this class, or a base of it."""
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_make")


def is_structseq_class(cls: Any) -> bool:
    """Whether this is a named tuple of C's, such as `max` returns."""
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "n_sequence_fields")


def _get_node_type(tree: Any) -> Any:
    kind = type(tree)
    if kind not in SUPPORTED_NODES and isinstance(tree, tuple):
        if is_namedtuple_class(kind):
            return namedtuple
        if is_structseq_class(kind) and kind.__module__.endswith(".return_types"):
            _add_sequence(kind, f"torch.return_types.{kind.__name__}")
    return kind


def _with_keys(flatten: FlattenFn, keys_of: Callable[[Any], Iterable[Any]]) -> Any:
    def flatten_with_keys(node: Any) -> tuple[list[tuple[Any, Any]], Context]:
        values, context = flatten(node)
        return list(zip(keys_of(node), values, strict=True)), context

    return flatten_with_keys


def _add(cls: Any, name: str, flatten: FlattenFn, unflatten: UnflattenFn, keys_of: Any) -> NodeDef:
    keyed = _with_keys(flatten, keys_of)
    _register_pytree_node(
        cls, flatten, unflatten, serialized_type_name=name, flatten_with_keys_fn=keyed
    )
    return SUPPORTED_NODES[cls]


def _positions(node: Any) -> Iterable[SequenceKey]:
    return map(SequenceKey, range(len(node)))


def _keys(node: Any) -> Iterable[MappingKey]:
    return map(MappingKey, node)


def _add_sequence(cls: Any, name: str) -> NodeDef:
    return _add(cls, name, lambda x: (list(x), None), lambda values, _: cls(values), _positions)


def _add_mapping(cls: Any, name: str) -> NodeDef:
    def unflatten(values: Iterable[Any], keys: Context) -> Any:
        return cls(zip(keys, values, strict=True))

    return _add(cls, name, lambda x: (list(x.values()), list(x.keys())), unflatten, _keys)


_, _tuple_flatten, _tuple_unflatten, _tuple_flatten_with_keys = _add_sequence(
    tuple, "builtins.tuple"
)
_, _list_flatten, _list_unflatten, _list_flatten_with_keys = _add_sequence(list, "builtins.list")
_, _dict_flatten, _dict_unflatten, _dict_flatten_with_keys = _add_mapping(dict, "builtins.dict")
_add_sequence(_C.Size, "torch.Size")
_add_mapping(OrderedDict, "collections.OrderedDict")
_add(
    namedtuple,
    "collections.namedtuple",
    lambda x: (list(x), type(x)),
    lambda values, cls: cls(*values),
    lambda x: map(GetAttrKey, x._fields),
)
_add(
    defaultdict,
    "collections.defaultdict",
    lambda x: (list(x.values()), [x.default_factory, list(x)]),
    lambda values, context: defaultdict(context[0], zip(context[1], values, strict=True)),
    _keys,
)
_add(deque, "collections.deque", lambda x: (list(x), x.maxlen), deque, _positions)
