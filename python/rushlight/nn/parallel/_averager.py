"""Averages a model's gradients over the ranks, at the end of each backward pass."""

from __future__ import annotations

import itertools
import weakref
import zlib
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import _C
from rushlight._core import _tree
from rushlight._core._tensor import Tensor
from rushlight.autograd.function import Function
from rushlight.distributed import _job
from rushlight.distributed._group import ProcessGroup
from rushlight.distributed._reductions import ReduceOp, Reduction
from rushlight.distributed._work import Steps
from rushlight.nn.parallel._buckets import Buckets
from rushlight.nn.parallel._joining import Step

NAME = "DistributedDataParallel"


class _Tie(Function):
    """A copy of a tensor, through which backward also reaches `leaf`."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, leaf: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, Tensor]:
        return grad, _C.zeros(0, dtype=rushlight.float32, device="cpu")


def _is_result(value: object) -> bool:
    return isinstance(value, Tensor) and value.grad_fn is not None


_numbers = itertools.count()
# The models that backward has reached. Every rank averages them in the order of their making.
_written: weakref.WeakValueDictionary[int, Averager] = weakref.WeakValueDictionary()


def _average_written() -> None:
    for number in sorted(_written):
        if averager := _written.pop(number, None):
            averager._average_if_due()


class Averager:
    def __init__(
        self, parameters: dict[str, Tensor], group: ProcessGroup, buckets: Buckets, lenient: bool
    ) -> None:
        self._names = list(parameters)
        self._parameters = list(parameters.values())
        self._group = group
        self._buckets = buckets
        self._is_lenient = lenient  # about parameters that get no gradient
        self._unwatched = set(range(len(parameters)))
        self._handles: list[Any] = []
        self._due: Step | None = None
        self._reached: set[int] = set()  # on this rank, since the last average
        self._missed: set[int] | None = None  # on any rank, by every average since the last forward
        # Backward reaches this even on a rank that used no parameter.
        self._anchor = _C.zeros(0, dtype=rushlight.float32, device="cpu", requires_grad=True)
        self._anchor.register_post_accumulate_grad_hook(self._hook(Averager._note_written))
        self._number = next(_numbers)
        self._watch()
        birth = _job.collectives_begun[group._key]  # which tells two like models apart
        self._identity = zlib.crc32(repr([birth, *(p.shape for p in self._parameters)]).encode())

    def __del__(self) -> None:
        for handle in self._handles:
            handle.remove()

    def _hook(self, method: Callable[..., None], *args: object) -> Callable[[Tensor], None]:
        """It holds this object weakly, so that dropping the wrapper frees the model of it."""
        owner = weakref.ref(self)

        def hook(_: Tensor) -> None:
            if averager := owner():
                method(averager, *args)

        return hook

    def before_forward(self) -> None:
        _written.pop(self._number, None)  # by a pass that failed
        missed, self._missed = self._missed, None
        if missed and not self._is_lenient:
            names = [self._names[index] for index in sorted(missed)]
            listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")
            raise RuntimeError(
                "Expected to have finished reduction in the prior iteration, but on some rank these"
                f" parameters got no gradient: {listed}. If that is intended, give {NAME}"
                " find_unused_parameters=True"
            )
        self._watch()

    def _watch(self) -> None:
        """Hook each parameter that can be, which a frozen one cannot."""
        for index in [i for i in self._unwatched if self._parameters[i].requires_grad]:
            self._unwatched.remove(index)
            parameter = self._parameters[index]
            self._handles += [
                parameter.register_hook(self._hook(Averager._note_reached, index)),
                parameter.register_post_accumulate_grad_hook(self._hook(Averager._note_written)),
            ]

    def after_forward(self, output: Any, step: Step) -> Any:
        self._due = step if step.averages else None
        results = list(filter(_is_result, _tree.leaves(output))) if step.averages else []
        if results and self._is_lenient:
            tied = {id(result): _Tie.apply(result, self._anchor) for result in results}
            output = _tree.mapped(lambda leaf: tied.get(id(leaf), leaf), output)
        for result in results:  # for a second backward pass, or one that follows a later forward
            result.register_hook(self._hook(Averager._make_due, step))
        return output

    def _make_due(self, step: Step) -> None:
        self._due = step

    def _note_reached(self, index: int) -> None:
        self._reached.add(index)

    def _note_written(self) -> None:
        _written[self._number] = self
        _C._call_after_backward(_average_written, outermost=True)

    def _average_if_due(self) -> None:
        step, self._due = self._due, None
        if step:
            self._average(step, is_idle=False)

    def stand_in(self, step: Step) -> None:
        """For a rank without a batch: add zeros to the others' gradients, and keep nothing."""
        self._reached.clear()
        self._average(step, is_idle=True)

    def _average(self, step: Step, is_idle: bool) -> None:
        details = f"averaging {len(self._parameters)} gradients (model {self._identity:08x})"
        self._group._begin(NAME, details, self._averaging(step, is_idle)).wait()

    def _averaging(self, step: Step, is_idle: bool) -> Steps:
        group, parameters = self._group, self._parameters
        reached, self._reached = self._reached, set()
        flags = [i in reached and p.grad is not None for i, p in enumerate(parameters)]
        sparse = [p.grad is not None and p.grad.is_sparse for p in parameters]
        counts = _C.tensor([flags, sparse], dtype=rushlight.int32, device="cpu")
        yield from Reduction(NAME, ReduceOp.SUM, counts.dtype).run(group, counts)
        users, sparse_users = counts.tolist()
        grads, missed = [], set()
        for index, (parameter, count) in enumerate(zip(parameters, users, strict=True)):
            if count < step.active_count and (count or parameter.requires_grad):
                missed.add(index)
            if not count:
                continue
            grad = None if is_idle else parameter.grad
            grads.append(_C.zeros_like(parameter) if grad is None else grad.to_dense())
            if grads[-1] is not grad and not is_idle:
                parameter.grad = grads[-1]
        self._missed = missed if self._missed is None else self._missed & missed
        if group.size() > 1:
            yield from self._buckets.average(grads, step.divisor)
        for parameter, count in zip(parameters, sparse_users, strict=True):
            if count and not is_idle and parameter.grad is not None:  # it travelled as a dense one
                parameter.grad = parameter.grad.to_sparse(1)
