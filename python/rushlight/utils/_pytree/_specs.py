"""The form of a tree, without its leaves."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rushlight.utils._pytree._nodes import (
    SUPPORTED_NODES,
    SUPPORTED_SERIALIZED_TYPES,
    Context,
    _get_node_type,
)


class TreeSpec:
    """A container's type and context, and the forms of its children. A leaf's type is None."""

    def __init__(self, type: Any, context: Context, children_specs: Sequence[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        self.num_children = len(children_specs)
        self.num_nodes: int = 1 + sum(child.num_nodes for child in children_specs)
        self.num_leaves: int = sum(child.num_leaves for child in children_specs) + (type is None)

    def is_leaf(self) -> bool:
        """Whether the tree is a single leaf."""
        return self.type is None

    def children(self) -> list[TreeSpec]:
        """The forms of the children."""
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        """The form of one child."""
        return self.children_specs[index]

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """A tree of this form."""
        values = list(leaves)
        if len(values) != self.num_leaves:
            raise ValueError(f"unflatten: {len(values)} leaves were given for {self.num_leaves}")
        return self._build(iter(values))

    def _build(self, leaves: Any) -> Any:
        if self.type is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """What lies at each of this form's leaves in a tree, which may go deeper."""
        if self.type is None:
            return [tree]
        kind = _get_node_type(tree)
        if self.type is dict and isinstance(tree, Mapping) and set(tree) == set(self.context):
            children = [tree[key] for key in self.context]
        elif kind is not self.type:
            raise ValueError(f"Node type mismatch: {kind} is in the place of {self.type}")
        else:
            children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
            if len(children) != self.num_children or context != self.context:
                raise ValueError(f"Node mismatch: {tree!r} does not have the form {self}")
        parts = map(TreeSpec.flatten_up_to, self.children_specs, children)
        return list(itertools.chain.from_iterable(parts))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        return (self.type, self.context, self.children_specs) == (
            other.type,
            other.context,
            other.children_specs,
        )

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    def __repr__(self) -> str:
        if self.type is None:
            return "*"
        children = ",\n".join(map(repr, self.children_specs)).replace("\n", "\n  ")
        return f"TreeSpec({self.type.__name__}, {self.context}, [{children}])"


class LeafSpec(TreeSpec):
    """The form of a single leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, [])


def _dumpable(spec: TreeSpec) -> dict[str, Any]:
    if spec.type is None:
        return {"type": None, "context": None, "children_spec": []}
    _, name, to_dumpable, _ = SUPPORTED_SERIALIZED_TYPES[spec.type]
    if name is None:
        raise NotImplementedError(f"{spec.type} was registered with no serialized_type_name")
    context = (to_dumpable or json.dumps)(spec.context)
    return {"type": name, "context": context, "children_spec": [*map(_dumpable, spec.children())]}


def _from_dumpable(node: dict[str, Any]) -> TreeSpec:
    if node["type"] is None:
        return LeafSpec()
    for kind, name, _, from_dumpable in SUPPORTED_SERIALIZED_TYPES.values():
        if name == node["type"]:
            context = (from_dumpable or json.loads)(node["context"])
            return TreeSpec(kind, context, [*map(_from_dumpable, node["children_spec"])])
    raise NotImplementedError(f"no class is registered with the name {node['type']}")


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    """The form as PyTorch's JSON."""
    if protocol not in (None, 1):
        raise ValueError(f"treespec_dumps: the only protocol is 1, not {protocol}")
    return json.dumps([1, _dumpable(treespec)])


def treespec_loads(serialized: str) -> TreeSpec:
    """The inverse of `treespec_dumps`."""
    protocol, root = json.loads(serialized)
    if protocol != 1:
        raise ValueError(f"treespec_loads: the only protocol is 1, not {protocol}")
    return _from_dumpable(root)


def treespec_pprint(treespec: TreeSpec) -> str:
    """The tree as it prints, with a star for each leaf."""
    return repr(treespec.unflatten([LeafSpec()] * treespec.num_leaves))
