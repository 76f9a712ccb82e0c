"""The graph that autograd records: its nodes, its edges, and the tensors that it saves."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Literal, NamedTuple

from rushlight import _C
from rushlight._C import _Node as Node
from rushlight._core._tensor import Tensor
from rushlight._imports._lazy import load

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "node_creation_hook",
    "region_activation_memory_budget",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
    "set_override_stale_capture_stream",
    "set_warn_on_accumulate_grad_stream_mismatch",
]


class _Settings(threading.local):
    hooks_refusal: str | None = None
    node_hooks: tuple[Callable[[Node], object], ...] = ()
    is_in_node_hook = False


_settings = _Settings()


class GradientEdge(NamedTuple):
    """Where a tensor's gradient goes. `grad` and `backward` take it in the tensor's place."""

    node: Node
    output_nr: int
    ownership_token: Node | None = None


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """The edge of a tensor, which does not keep the tensor's memory."""
    if (edge := _C._gradient_edge(tensor)) is None:
        raise RuntimeError(
            "get_gradient_edge: the tensor does not require gradients, so has no edge"
        )
    return GradientEdge(*edge)


def _as_tensors(given: Any) -> Any:
    """Tensors in place of any edges in an argument of `grad` or `backward`."""
    if isinstance(given, GradientEdge):
        leaf = getattr(given.node, "variable", None)
        return _C._tensor_at_edge(given.node, given.output_nr) if leaf is None else leaf
    if given is None or isinstance(given, Tensor):
        return given
    return [_as_tensors(x) if isinstance(x, GradientEdge) else x for x in given]


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tells autograd of a write that it could not see, such as one through NumPy."""
    for each in (tensor,) if isinstance(tensor, Tensor) else tensor:
        _C._increment_version(each)


class saved_tensors_hooks:
    """Inside the block, ops keep `pack_hook(tensor)` in place of each tensor that they save.

    Backward calls `unpack_hook` on that. Only the innermost pair applies, and autograd no longer
    checks whether the tensor has been overwritten.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        if _settings.hooks_refusal is not None:
            raise RuntimeError(_settings.hooks_refusal)
        _C._push_saved_tensors_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C._pop_saved_tensors_hooks()


def _pack_to_cpu(tensor: Tensor) -> tuple[Tensor, int]:
    held = tensor.detach() if tensor.is_meta else tensor.detach().cpu()
    return held, held._version


def _unpack_from_cpu(packed: tuple[Tensor, int]) -> Tensor:
    """What was on the CPU already is not a copy, so a write may have reached it."""
    held, version = packed
    if held._version != version:
        raise RuntimeError(
            f"save_on_cpu: a saved tensor of shape {list(held.shape)} has been modified by an"
            " inplace operation; clone() it before writing"
        )
    return held


class save_on_cpu(saved_tensors_hooks):
    """Inside the block, saved tensors wait on the CPU, and go back to their device for backward."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        # With `pin_memory`, PyTorch copies even a CPU tensor, which may then be overwritten.
        def pack_copy(tensor: Tensor) -> tuple[Tensor, int]:
            return _pack_to_cpu(tensor.clone() if tensor.is_cpu else tensor)

        super().__init__(pack_copy if pin_memory else _pack_to_cpu, _unpack_from_cpu)


@contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """Makes it an error, with this message, for such hooks to be on inside the block."""
    if _C._has_saved_tensors_hooks():
        raise RuntimeError(error_message)
    outer, _settings.hooks_refusal = _settings.hooks_refusal, error_message
    try:
        yield
    finally:
        _settings.hooks_refusal = outer


def allow_mutation_on_saved_tensors() -> AbstractContextManager[None]:
    """Inside the block, ops save copies, so that a later write does not spoil their gradients."""
    return saved_tensors_hooks(_C.clone, lambda copy: copy)


def _report(nodes: tuple[Node, ...]) -> None:
    if _settings.is_in_node_hook:
        raise RuntimeError("node_creation_hook: a hook may not record a node of its own")
    _settings.is_in_node_hook = True
    try:
        for node in nodes:
            for hook in _settings.node_hooks:
                hook(node)
    finally:
        _settings.is_in_node_hook = False


@contextmanager
def node_creation_hook(hook: Callable[[Node], object]) -> Iterator[None]:
    """Calls `hook(node)` for each node of the block, when the call that made it returns."""
    outer = _settings.node_hooks
    _settings.node_hooks = (*outer, hook)
    if not outer:
        _C._set_node_reporter(_report)
    try:
        yield
    finally:
        _settings.node_hooks = outer
        if not outer:
            _C._set_node_reporter(None)


class _Gathering:
    """The gradients of several tensors, as one backward pass brings them."""

    def __init__(self, nodes: list[Node], fn: Callable[[Any], object], waits_for_all: bool) -> None:
        self._nodes, self._fn, self._waits_for_all = nodes, fn, waits_for_all
        self._by_pass: dict[int, dict[int, Tensor]] = {}

    def receive(self, place: int, grad: Tensor) -> None:
        number = _C._current_graph_task_id()
        if is_first := number not in self._by_pass:
            self._by_pass[number] = {}
            _C._call_after_backward(lambda: self._by_pass.pop(number))
        if not self._waits_for_all:
            if is_first:
                self._fn(grad)
            return
        grads = self._by_pass[number]
        grads[place] = grad
        if len(grads) == sum(map(_C._will_engine_execute_node, self._nodes)):
            self._fn([grads.pop(i, None) for i in range(len(self._nodes))])


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], object], *, mode: Literal["all", "any"] = "all"
) -> Any:
    """Calls `fn` once in each backward pass that reaches these tensors. Returns a handle.

    With "all" it gets a list of their gradients, with None for those that the pass leaves out. With
    "any" it gets the first gradient.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"register_multi_grad_hook: mode must be 'all' or 'any', not {mode!r}")
    if mode == "any":
        tensors = [x for x in tensors if x.requires_grad]
    gathering = _Gathering([get_gradient_edge(x).node for x in tensors], fn, mode == "all")
    handles = [
        x.register_hook(functools.partial(gathering.receive, i)) for i, x in enumerate(tensors)
    ]

    def remove() -> None:
        for handle in handles:
            handle.remove()

    return load("utils.hooks")._GraphHandle(remove)


def region_activation_memory_budget(budget: float) -> AbstractContextManager[None]:
    """A hint for PyTorch's compiler. Eager code ignores it, there as here."""
    if not 0 <= budget <= 1:
        raise ValueError(f"region_activation_memory_budget: {budget=} must be from 0 to 1")
    return nullcontext()


def set_warn_on_accumulate_grad_stream_mismatch(enabled: bool) -> None:
    """Has no effect: a device has one queue."""


def set_override_stale_capture_stream(enabled: bool) -> None:
    """Has no effect: a device has one queue."""
