"""Tuples, lists and dicts, nested to any depth. Everything else is a leaf."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, (tuple, list)):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same form, with `function(leaf)` for each leaf."""
    if isinstance(tree, dict):
        items = {key: mapped(function, branch) for key, branch in tree.items()}
        if isinstance(tree, defaultdict):
            return defaultdict(tree.default_factory, items)
        return type(tree)(items)
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([mapped(function, branch) for branch in tree])
    return function(tree)


def filled(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same form, with these leaves."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)


def spread(prefix: Any, tree: Any) -> list[Any] | None:
    """For each leaf of `tree`, the leaf of `prefix` at or above its place; None if they differ."""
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
