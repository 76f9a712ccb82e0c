"""Trees of containers, taken apart into their leaves and put together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import Any

from rushlight.utils._pytree._nodes import (
    SUPPORTED_NODES,
    SUPPORTED_SERIALIZED_TYPES,
    Context,
    FlattenFn,
    GetAttrKey,
    MappingKey,
    NodeDef,
    SequenceKey,
    UnflattenFn,
    _deregister_pytree_node,
    _dict_flatten,
    _dict_flatten_with_keys,
    _dict_unflatten,
    _get_node_type,
    _list_flatten,
    _list_flatten_with_keys,
    _list_unflatten,
    _register_pytree_node,
    _tuple_flatten,
    _tuple_flatten_with_keys,
    _tuple_unflatten,
    is_namedtuple_class,
    is_structseq_class,
    register_dataclass,
    register_pytree_node,
)
from rushlight.utils._pytree._specs import (
    LeafSpec,
    TreeSpec,
    treespec_dumps,
    treespec_loads,
    treespec_pprint,
)

__all__ = [
    "SUPPORTED_NODES",
    "SUPPORTED_SERIALIZED_TYPES",
    "Context",
    "FlattenFn",
    "GetAttrKey",
    "LeafSpec",
    "MappingKey",
    "NodeDef",
    "PyTree",
    "PyTreeSpec",
    "SequenceKey",
    "TreeSpec",
    "UnflattenFn",
    "_deregister_pytree_node",
    "_dict_flatten",
    "_dict_flatten_with_keys",
    "_dict_unflatten",
    "_get_node_type",
    "_list_flatten",
    "_list_flatten_with_keys",
    "_list_unflatten",
    "_register_pytree_node",
    "_tuple_flatten",
    "_tuple_flatten_with_keys",
    "_tuple_unflatten",
    "arg_tree_leaves",
    "is_namedtuple",
    "is_namedtuple_class",
    "is_namedtuple_instance",
    "is_structseq",
    "is_structseq_class",
    "is_structseq_instance",
    "key_get",
    "keystr",
    "map_only",
    "register_dataclass",
    "register_pytree_node",
    "tree_all",
    "tree_all_only",
    "tree_any",
    "tree_any_only",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_is_leaf",
    "tree_iter",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_",
    "tree_map_only",
    "tree_map_only_",
    "tree_map_with_path",
    "tree_structure",
    "tree_unflatten",
    "treespec_dumps",
    "treespec_leaf",
    "treespec_loads",
    "treespec_pprint",
]

PyTree = Any
KeyEntry = DumpableContext = Any
KeyPath = tuple[Any, ...]
PyTreeSpec = TreeSpec
_Function = Callable[..., Any]
_IsLeaf = Callable[[Any], bool] | None
_LEAF = LeafSpec()


def treespec_leaf() -> LeafSpec:
    """The form of a single leaf."""
    return _LEAF


def is_namedtuple_instance(obj: object) -> bool:
    """Whether this is a named tuple."""
    return is_namedtuple_class(type(obj))


def is_structseq_instance(obj: object) -> bool:
    """Whether this is a named tuple of C's."""
    return is_structseq_class(type(obj))


def is_namedtuple(obj: object) -> bool:
    """Whether this is a named tuple, or the class of one."""
    return is_namedtuple_class(obj) or is_namedtuple_instance(obj)


def is_structseq(obj: object) -> bool:
    """Whether this is a named tuple of C's, or the class of one."""
    return is_structseq_class(obj) or is_structseq_instance(obj)


def _node_of(tree: PyTree, is_leaf: _IsLeaf) -> NodeDef | None:
    return None if is_leaf and is_leaf(tree) else SUPPORTED_NODES.get(_get_node_type(tree))


def tree_is_leaf(tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether this is no container, or is one that `is_leaf` picks."""
    return _node_of(tree, is_leaf) is None


def tree_flatten(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves in order, and the form."""
    leaves: list[Any] = []
    return leaves, _collect(tree, is_leaf, leaves)


def _collect(tree: PyTree, is_leaf: _IsLeaf, leaves: list[Any]) -> TreeSpec:
    if (node := _node_of(tree, is_leaf)) is None:
        leaves.append(tree)
        return _LEAF
    children, context = node.flatten_fn(tree)
    return TreeSpec(node.type, context, [_collect(child, is_leaf, leaves) for child in children])


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: needs a TreeSpec second, not {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_iter(tree: PyTree, is_leaf: _IsLeaf = None) -> Iterator[Any]:
    """The leaves, one at a time."""
    if (node := _node_of(tree, is_leaf)) is None:
        yield tree
    else:
        for child in node.flatten_fn(tree)[0]:
            yield from tree_iter(child, is_leaf)


def tree_leaves(tree: PyTree, is_leaf: _IsLeaf = None) -> list[Any]:
    """The leaves in order."""
    return list(tree_iter(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """The leaves of a call's arguments."""
    return tree_leaves((args, kwargs))


def tree_structure(tree: PyTree, is_leaf: _IsLeaf = None) -> TreeSpec:
    """The form."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """A tree of `func(leaf, *others)`, where the others lie at the same place in `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """Calls `func` as `tree_map` does, and returns the tree itself."""
    leaves, spec = tree_flatten(tree, is_leaf)
    list(map(func, leaves, *map(spec.flatten_up_to, rests)))
    return tree


def _picker(wanted: Any) -> Callable[[Any], Any]:
    is_type = isinstance(wanted, (type, tuple, UnionType))
    return (lambda x: isinstance(x, wanted)) if is_type else wanted


def map_only(type_or_types_or_pred: Any, /) -> Callable[[_Function], _Function]:
    """A decorator for a function of one leaf, which then passes over all other leaves."""
    picks = _picker(type_or_types_or_pred)
    return lambda func: lambda x: func(x) if picks(x) else x


def tree_map_only(wanted: Any, /, func: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """`tree_map` over the leaves of some types, or those that a function picks."""
    return tree_map(map_only(wanted)(func), tree, is_leaf=is_leaf)


def tree_map_only_(
    wanted: Any, /, func: _Function, tree: PyTree, is_leaf: _IsLeaf = None
) -> PyTree:
    """The same for `tree_map_`."""
    return tree_map_(map_only(wanted)(func), tree, is_leaf=is_leaf)


def tree_all(pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether every leaf passes."""
    return all(map(pred, tree_iter(tree, is_leaf)))


def tree_any(pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether some leaf passes."""
    return any(map(pred, tree_iter(tree, is_leaf)))


def tree_all_only(wanted: Any, /, pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether every leaf of some types passes."""
    return all(map(pred, filter(_picker(wanted), tree_iter(tree, is_leaf))))


def tree_any_only(wanted: Any, /, pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether some leaf of some types passes."""
    return any(map(pred, filter(_picker(wanted), tree_iter(tree, is_leaf))))


def tree_leaves_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the steps that lead to it."""
    if (node := _node_of(tree, is_leaf)) is None:
        return [((), tree)]
    if node.flatten_with_keys_fn is None:
        raise ValueError(f"{node.type} was registered with no flatten_with_keys_fn")
    return [
        ((key, *path), leaf)
        for key, child in node.flatten_with_keys_fn(tree)[0]
        for path, leaf in tree_leaves_with_path(child, is_leaf)
    ]


def tree_flatten_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """`tree_leaves_with_path`, and the form."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(
    func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None
) -> PyTree:
    """`tree_map`, with each leaf's path as the first argument."""
    paths = iter(path for path, _ in tree_leaves_with_path(tree, is_leaf))
    return tree_map(lambda *leaves: func(next(paths), *leaves), tree, *rests, is_leaf=is_leaf)


def keystr(kp: KeyPath) -> str:
    """A path as Python would spell it."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What lies at the end of a path."""
    for key in kp:
        obj = key.get(obj)
    return obj


def _broadcast_to_and_flatten(
    tree: PyTree, treespec: TreeSpec, is_leaf: _IsLeaf = None
) -> list[Any] | None:
    """For each leaf of the form, the leaf of `tree` at or above its place; None if they differ."""
    leaves, prefix = tree_flatten(tree, is_leaf)
    try:
        parts = prefix.flatten_up_to(treespec.unflatten([None] * treespec.num_leaves))
    except ValueError:
        return None
    return [leaf for leaf, part in zip(leaves, parts, strict=True) for _ in tree_iter(part)]
