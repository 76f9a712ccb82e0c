"""State that a model keeps by assignment, as in `self.total = self.total + x`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._tracing._graph import Graph, Line, Step, Value, refuse, substituted
from rushlight._tracing._numbers import Number, Shape, plain
from rushlight._tracing._recorder import Recorder
from rushlight.nn.modules.module import Module


class _Slot(NamedTuple):
    path: str
    holder: dict[str, Any]
    name: str
    old: Tensor
    is_buffer: bool

    @property
    def new(self) -> Any:
        return self.holder.get(self.name)

    def keeps_its_form(self) -> bool:
        new, old = self.new, self.old
        return isinstance(new, Tensor) and (new.shape, new.dtype) == (old.shape, old.dtype)


def _overlap(x: Tensor, y: Tensor) -> bool:
    return not (x.is_sparse or y.is_sparse) and _C._may_overlap(x, y)


def _read_from_copies(graph: Graph, weights: list[Value], news: list[Value]) -> None:
    """Has the program begin by copying these weights, and use the copies in their place.

    So whatever views one, be it an output or a tensor saved for backward, keeps its old elements.
    """
    copies = {weight: replace(weight) for weight in weights}

    def find(value: Value) -> Value:
        return copies.get(value, value)

    for step in graph.steps:
        step.args = {name: substituted(term, find) for name, term in step.args.items()}
    graph.outputs, news[:] = list(map(find, graph.outputs)), map(find, news)
    graph.steps[:0] = [Step("clone", {"input": old}, [copy]) for old, copy in copies.items()]


class Attributes:
    """The tensors that a module's buffers and plain attributes hold, before it runs."""

    def __init__(self, root: Module | None) -> None:
        self._modules = list(root.modules()) if root is not None else []
        self._parameters = list(root.named_parameters()) if root is not None else []
        self._slots = [
            _Slot(f"{path}.{name}".lstrip("."), holder, name, tensor, holder is module._buffers)
            for path, module in (root.named_modules() if root is not None else ())
            for holder in (module._buffers, vars(module))
            for name, tensor in holder.items()
            if isinstance(tensor, Tensor)
        ]

    def record_assignments(self, recorder: Recorder) -> None:
        """Records each as a write to the old tensor, which is put back.

        A tensor that was replaced without being read is a cache, and is left as it is.
        """
        graph = recorder.graph
        changed = [slot for slot in self._slots if slot.new is not slot.old]
        used = {value for step in graph.steps for value in step.operands()} | {*graph.outputs}
        # One slot's old tensor may have moved to another, which reads it too.
        moved = {id(slot.new) for slot in changed}
        for slot in changed:
            used.update([recorder.value_of(slot.old)] if id(slot.old) in moved else ())
        read = {id(tensor): value for value, tensor in graph.weights.values() if value in used}
        assigned = [
            slot
            for slot in changed
            if (id(slot.old) in read or (slot.is_buffer and slot.keeps_its_form()))
        ]
        try:
            for slot in assigned:
                self._check_assignment(slot, graph)
            news = [recorder.value_of(slot.new) for slot in assigned]
            _read_from_copies(graph, [read[id(s.old)] for s in assigned if id(s.old) in read], news)
            for slot, new in zip(assigned, news, strict=True):
                old = read.get(id(slot.old)) or recorder.value_of(slot.old)
                step = Step("copy_", {"input": old, "other": new}, [replace(old)], Line.current())
                graph.steps.append(replace(step, no_grad=True, writes=("input",)))
        finally:
            self.put_back(slot.old for slot in assigned)

    def _check_assignment(self, slot: _Slot, graph: Graph) -> None:
        """Writing to the old tensor must do just what replacing it does."""
        if not slot.keeps_its_form():
            raise refuse(f"it reads {slot.path}, and replaces it with another shape or dtype")
        others = [each for each in self._slots if each is not slot]
        held = [(each.path, each.old) for each in others]
        held += [(name, x) for name, (_, x) in graph.weights.items() if x is not slot.old]
        held += [(name, x) for name, x in self._parameters if x is slot.old]
        for name, tensor in held:
            if _overlap(slot.old, tensor):
                raise refuse(
                    f"it replaces {slot.path}, which shares its elements with {name}; give it a"
                    " clone() to start from"
                )
        written = graph.written_memory()
        afterwards = [(each.path, each.old, each.new) for each in others]
        afterwards += [(name, x, x) for name, x in self._parameters]
        for name, old, new in afterwards:
            is_written = not written.isdisjoint(map(_C._storage_id, (slot.old, old)))
            if is_written and isinstance(new, Tensor) and _overlap(slot.new, new):
                raise refuse(
                    f"it leaves {slot.path} sharing its elements with {name}, and writes to one"
                    " of them in place; assign a clone()"
                )

    def settle_numbers(self) -> None:
        """Sizes that the model has kept become plain again, for its later calls."""
        for attributes in map(vars, self._modules):
            traced = {name: x for name, x in attributes.items() if type(x) in (Number, Shape)}
            attributes.update({name: plain(x) for name, x in traced.items()})

    def put_back(self, tensors: Iterable[Tensor]) -> None:
        wanted = set(map(id, tensors))
        for slot in self._slots:
            if id(slot.old) in wanted:
                slot.holder[slot.name] = slot.old
