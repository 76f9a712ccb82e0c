"""Tuples, lists, dicts and registered containers, nested to any depth. The rest are leaves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from rushlight import _C

# The NodeDef of each class that a program has given to `utils._pytree`.
REGISTERED: dict[type, Any] = {}


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, _C.TensorBase):
        return [tree]
    if type(tree) in REGISTERED:
        tree = REGISTERED[type(tree)].flatten_fn(tree)[0]
    elif isinstance(tree, dict):
        tree = tree.values()
    elif not isinstance(tree, (tuple, list)):
        return [tree]
    found = []
    for branch in tree:
        if isinstance(branch, _C.TensorBase):
            found.append(branch)
        else:
            found += leaves(branch)
    return found


def mapped(function: Callable[[Any], Any], tree: Any, mark: str = "") -> Any:
    """A tree of the same form, with `function(leaf)` for each leaf.

    A container whose class has the attribute `mark` counts as a leaf.
    """
    if isinstance(tree, _C.TensorBase) or (mark and hasattr(type(tree), mark)):
        return function(tree)
    if (node := REGISTERED.get(type(tree))) is not None:
        branches, context = node.flatten_fn(tree)
        return node.unflatten_fn([mapped(function, branch, mark) for branch in branches], context)
    if isinstance(tree, dict):
        items = {key: mapped(function, branch, mark) for key, branch in tree.items()}
        if isinstance(tree, defaultdict):
            return defaultdict(tree.default_factory, items)
        return type(tree)(items)
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))(
            [mapped(function, branch, mark) for branch in tree]
        )
    return function(tree)


def filled(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same form, with these leaves."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)


def spread(prefix: Any, tree: Any) -> list[Any] | None:
    """For each leaf of `tree`, the leaf of `prefix` at or above its place; None if they differ."""
    if (node := REGISTERED.get(type(prefix))) is not None:
        if type(tree) is not type(prefix):
            return None
        return spread(list(node.flatten_fn(prefix)[0]), list(node.flatten_fn(tree)[0]))
    if isinstance(prefix, dict):
        if not isinstance(tree, dict) or prefix.keys() != tree.keys():
            return None
        pairs = [(prefix[key], branch) for key, branch in tree.items()]
    elif isinstance(prefix, (tuple, list)):
        if not isinstance(tree, (tuple, list)) or len(prefix) != len(tree):
            return None
        pairs = list(zip(prefix, tree, strict=True))
    else:
        return [prefix] * len(leaves(tree))
    found = []
    for pair in pairs:
        if (part := spread(*pair)) is None:
            return None
        found += part
    return found
