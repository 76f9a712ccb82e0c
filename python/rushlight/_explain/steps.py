"""An autograd graph as a list of steps that is short enough to read."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._explain import words

_MOST_LISTED = 4


# These two have the fields that python/bindings/inspection.cpp gives, in its order.
class _Saved(NamedTuple):
    dtype: object
    shape: Sequence[int]
    is_result: bool
    is_overwritten: bool
    writer: words.Place
    storage: int
    storage_bytes: int


class _Node(NamedTuple):
    number: int  # which grows with time
    name: str
    place: words.Place
    is_leaf: bool
    outputs: Sequence[tuple[object, Sequence[int]]]
    edges: Sequence[tuple[int, int] | None]  # a node's number, and which of its outputs
    saved: Sequence[tuple[Any, ...] | None]
    is_freed: bool
    freed_by: words.Place


@dataclass
class Step:
    """A node, or all the nodes of one kind that one line made. Its text is printable."""

    names: str
    op: str
    is_leaf: bool
    is_root: bool
    types: str
    location: str
    source: str
    inputs: list[tuple[int, int]]  # the number of a step, and which of its outputs
    has_hidden_inputs: bool
    saved: list[str]
    problems: list[str]


def outline(
    roots: Sequence[Tensor], names: Mapping[int, Sequence[str]], limit: int | None
) -> tuple[list[str], dict[int, Step]]:
    """A summary, and the steps by their numbers, oldest first. `names` goes by nodes' numbers."""
    nodes = sorted(map(_Node._make, _C._describe_graph(roots)), key=lambda node: node.number)
    leaves = sum(node.is_leaf for node in nodes)
    held = {saved.storage: saved.storage_bytes for node in nodes for saved in _saved_by(node)}
    summary = [
        f"{words.count(len(nodes) - leaves, 'op')} on {words.count(leaves, 'leaf', 'leaves')};"
        f" saved tensors hold {words.byte_size(sum(held.values()))}"
    ]
    limit = len(nodes) if limit is None else limit
    groups = _fold(nodes, names, limit)
    if len(groups) < len(nodes):
        summary.append("Nodes of one kind from one line are shown as one step.")
    group_of = {node.number: i for i, group in enumerate(groups) for node in group}
    inputs = [
        [(group_of[edge[0]], edge[1]) for node in group for edge in node.edges if edge]
        for group in groups
    ]
    root_groups = [group_of[node_number(root)] for root in roots]
    shown = _choose(groups, inputs, root_groups, limit)
    if hidden := len(groups) - len(shown):
        summary.append(f"Left out: {words.count(hidden, 'step')}. A larger limit= shows more.")
    numbers = {group: number for number, group in enumerate(sorted(shown), 1)}

    steps = {}
    for i, number in numbers.items():
        group, first = groups[i], groups[i][0]
        kept = [(numbers[source], output) for source, output in inputs[i] if source in numbers]
        its_names = [name for node in group for name in names.get(node.number, ())]
        op = "leaf" if first.is_leaf else words.printable(first.name)
        steps[number] = Step(
            ", ".join(words.first_few(its_names, _MOST_LISTED)),
            op if len(group) == 1 else f"{len(group):,} x {op}",
            first.is_leaf,
            i in root_groups,
            _types(group),
            words.locate(first.place),
            words.source(first.place),
            kept if len(group) == 1 else list(dict.fromkeys(kept)),
            len(kept) < len(inputs[i]),
            *_notes(group),
        )
    return summary, steps


def node_number(tensor: Tensor) -> int:
    """That of the node to which the tensor's gradient goes."""
    _, _, (number, _) = _C._describe_origin(tensor)
    return int(number)


def _saved_by(node: _Node) -> list[_Saved]:
    return [_Saved._make(saved) for saved in node.saved if saved]


def _fold(nodes: Sequence[_Node], named: Container[int], limit: int) -> list[list[_Node]]:
    """Puts together the nodes that a line repeats, as finely as the limit allows."""
    keys: list[Callable[[_Node], object]] = [
        lambda node: node.number,
        lambda node: node.number if node.number in named else (node.name, node.place, node.outputs),
        lambda node: node.number if node.number in named else (node.name, node.place),
        lambda node: (node.name, node.place),
    ]
    for key in keys:
        groups: dict[object, list[_Node]] = {}
        for node in nodes:
            groups.setdefault(key(node), []).append(node)
        if len(groups) <= limit:
            break
    return list(groups.values())


def _choose(
    groups: Sequence[Sequence[_Node]],
    inputs: Sequence[Sequence[tuple[int, int]]],
    roots: Sequence[int],
    limit: int,
) -> list[int]:
    """The roots, then the groups where backward would fail, then those nearest to the roots."""
    nearest = dict.fromkeys(roots)
    waiting = deque(nearest)
    while waiting:
        for source, _ in inputs[waiting.popleft()]:
            if source not in nearest:
                nearest[source] = None
                waiting.append(source)
    overwritten = [
        i
        for i in nearest
        if any(saved.is_overwritten for node in groups[i] for saved in _saved_by(node))
    ]
    return list(dict.fromkeys([*roots, *overwritten, *nearest]))[:limit]


def _types(group: Sequence[_Node]) -> str:
    if len(group) == 1:
        listed = [words.tensor_type(*output) for output in group[0].outputs]
        return ", ".join(words.first_few(listed, _MOST_LISTED))
    distinct = dict.fromkeys(output for node in group for output in node.outputs)
    return " or ".join(words.first_few((words.tensor_type(*t) for t in distinct), _MOST_LISTED))


def _notes(group: Sequence[_Node]) -> tuple[list[str], list[str]]:
    """What the nodes saved, and what has since become of that."""
    every = [saved for node in group for saved in _saved_by(node)]

    def kind(saved: _Saved) -> str:
        role = "result " if saved.is_result else ""
        return role + words.tensor_type(saved.dtype, saved.shape)

    saved = [
        f"saved {what}" if times == 1 else f"saved {times:,} x {what}"
        for what, times in Counter(map(kind, every)).items()
    ]
    writes = dict.fromkeys((kind(s), s.writer) for s in every if s.is_overwritten)
    frees = dict.fromkeys(node.freed_by for node in group if node.is_freed)
    problems = [f"{what} overwritten at {words.cite(place)}" for what, place in writes]
    problems += [f"saved tensors freed at {words.cite(place)}" for place in frees]
    return words.first_few(saved, _MOST_LISTED), words.first_few(problems, _MOST_LISTED)
