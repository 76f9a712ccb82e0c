"""Saving memory by running part of a model again in the backward pass.

Note [Checkpoints] in src/graph/checkpoint.h says how, for `use_reentrant=False`.
"""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any, NoReturn

from rushlight import _C, autograd
from rushlight._core import _tree
from rushlight._core._devices import DeviceFamily
from rushlight._core._grad_mode import enable_grad
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy
from rushlight.amp.autocast_mode import autocast, get_autocast_dtype, is_autocast_enabled
from rushlight.autograd.function import Function, once_differentiable

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "check_backward_validity",
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_checkpoint_early_stop",
    "set_device_states",
]

_Context = AbstractContextManager[Any]


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function did not save what the first did."""


class _Recomputed(BaseException):
    """Ends a second run that has saved all that backward needs, past any `except Exception`."""


class _Overrides(threading.local):
    early_stop: bool | None = None


_overrides = _Overrides()


@contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Overrides `early_stop=` for the checkpoints whose first run is inside the block."""
    before, _overrides.early_stop = _overrides.early_stop, enable
    try:
        yield
    finally:
        _overrides.early_stop = before


def noop_context_fn() -> tuple[_Context, _Context]:
    """The default `context_fn`: nothing around the first run, and nothing around the second."""
    return nullcontext(), nullcontext()


def _overwritten(x: Tensor, saved_at: Any) -> RuntimeError:
    from rushlight._explain import words

    events = {"saved at": saved_at, "overwritten at": _C._describe_writer(x)}
    return RuntimeError(
        f"checkpoint: an input ({words.tensor_type(x.dtype, x.shape)}) is needed for gradient"
        " computation, but has been modified by an inplace operation; clone() it first"
        + "".join(f"\n  {event} {words.cite(place)}" for event, place in events.items() if place)
    )


class _Conditions:
    """What a second run must find as the first did: random streams, autocast and the device."""

    def __init__(self, arguments: Any, preserve_rng_state: bool) -> None:
        caches = _C.is_autocast_cache_enabled()
        self.autocasts = [
            (kind, get_autocast_dtype(kind), is_autocast_enabled(kind), caches)
            for kind in ("cpu", "cuda", "opencl")
        ]
        self.default_device = _C._exchange_default_device(None)
        _C._exchange_default_device(self.default_device)
        tensors = [x for x in _tree.leaves(arguments) if isinstance(x, Tensor)]
        devices = {x.device for x in tensors if x.device.type not in ("cpu", "meta")}
        generators = [DeviceFamily(device.type)._generator(device) for device in devices]
        generators = [_C.default_generator, *generators] if preserve_rng_state else []
        self.streams = [(generator, generator.get_state()) for generator in generators]

    @contextmanager
    def restored(self) -> Iterator[None]:
        with ExitStack() as stack:
            for generator, state in self.streams:
                stack.callback(generator.set_state, generator.get_state())
                generator.set_state(state)
            for setting in self.autocasts:
                stack.enter_context(autocast(*setting))
            outer_device = _C._exchange_default_device(self.default_device)
            stack.callback(_C._exchange_default_device, outer_device)
            with enable_grad():
                yield


def check_backward_validity(inputs: Iterable[Any]) -> None:
    """Warns if no input requires a gradient."""
    if not any(isinstance(x, Tensor) and x.requires_grad for x in inputs):
        warnings.warn(
            "None of the inputs have requires_grad=True, so no gradient will", stacklevel=2
        )


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The indices of the GPUs that hold these tensors, and the states of their random streams."""
    tensors = [x for x in _tree.leaves(args) if isinstance(x, Tensor)]
    devices = [x.device for x in tensors if x.device.type not in ("cpu", "meta")]
    states = [DeviceFamily(device.type).get_rng_state(device) for device in devices]
    return [device.index or 0 for device in devices], states


def set_device_states(
    devices: Iterable[int], states: Iterable[Tensor], *, device_type: str | None = None
) -> None:
    """Puts back what `get_device_states` gave."""
    for device, state in zip(devices, states, strict=True):
        DeviceFamily(device_type or "cuda").set_rng_state(state, device)


def _save_arguments(ctx: Any, args: tuple[Any, ...]) -> None:
    ctx.others = {i: x for i, x in enumerate(args) if not isinstance(x, Tensor)}
    ctx.classes = [type(x) for x in args]
    ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in args))


def _saved_arguments(ctx: Any) -> tuple[Any, ...]:
    return tuple(
        ctx.others[i] if x is None else x if type(x) is cls else x.as_subclass(cls)
        for i, (x, cls) in enumerate(zip(ctx.saved_tensors, ctx.classes, strict=True))
    )


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The values, with each tensor as a new leaf that requires grad if the tensor does."""
    return tuple(
        x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs
    )


class CheckpointFunction(Function):
    """`use_reentrant=True`: one node, whose backward runs the function and a pass of its own."""

    @staticmethod
    def forward(ctx: Any, function: Any, preserve_rng_state: bool, *args: Any) -> Any:
        ctx.function, ctx.conditions = function, _Conditions(args, preserve_rng_state)
        _save_arguments(ctx, args)
        return function(*args)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        if _C._is_backward_selective():
            raise RuntimeError(
                "checkpoint: use_reentrant=True is incompatible with autograd.grad and with"
                " backward(inputs=), since its own pass reaches every leaf; pass"
                " use_reentrant=False"
            )
        with ctx.conditions.restored():
            args = detach_variable(_saved_arguments(ctx))
            result = ctx.function(*args)
        outputs = result if isinstance(result, tuple) else (result,)
        seeds = [
            (output, grad)
            for output, grad in zip(outputs, grad_outputs, strict=True)
            if isinstance(output, Tensor) and output.requires_grad
        ]
        if not seeds:
            raise RuntimeError("checkpoint: none of output has requires_grad=True; call it plainly")
        autograd.backward(*zip(*seeds, strict=True))
        return None, None, *(x.grad if isinstance(x, Tensor) else None for x in args)


class _Arguments(Function):
    """Saves the arguments of a checkpoint inside another, or inside hooks, which can pack them."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, args: tuple[Any, ...]) -> Tensor:
        _save_arguments(ctx, args)
        return anchor.detach()


class _Repeat:
    """The second run, for `use_reentrant=False`. C++ calls its methods."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        conditions: _Conditions,
        context: _Context,
    ) -> None:
        self._function, self._conditions, self._context = function, conditions, context
        self._saver: Any = None
        if _C._is_packing():
            anchor = _C.empty(0, device="cpu", requires_grad=True)
            self._saver, args = _Arguments.apply(anchor, args).grad_fn, ()
        self._args = args
        # A tensor in a container or a keyword may be a cache, which is meant to change.
        self._versions = [
            (x, x._version, _C._watch_writes(x)) for x in args if isinstance(x, Tensor)
        ]

    def run(self) -> None:
        for x, version, place in self._versions:
            if x._version != version:
                raise _overwritten(x, place)
        with suppress(_Recomputed), self._conditions.restored(), self._context:
            self._function(*(_saved_arguments(self._saver) if self._saver else self._args))

    def stop(self) -> NoReturn:
        raise _Recomputed

    def refuse(self, message: str) -> NoReturn:
        raise CheckpointError(message)


def checkpoint(
    function: Callable[..., Any] | None = None,
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[_Context, _Context]] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which keeps only its arguments and runs again for backward.

    With `use_reentrant=True` it takes no keywords, runs first without recording, and has a gradient
    only if one of `args` requires one. `context_fn` gives a context manager for each of the two
    runs. Without a function, this returns a decorator.
    """
    if debug:
        raise NotImplementedError("checkpoint: debug=True is not supported")
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint: {determinism_check=} must be 'default' or 'none'")
    if function is None:
        settings = {
            "use_reentrant": use_reentrant,
            "preserve_rng_state": preserve_rng_state,
            "context_fn": context_fn,
            "determinism_check": determinism_check,
            "early_stop": early_stop,
        }
        return lambda wrapped: _decorated(wrapped, **settings)
    if _C._dual_levels():  # tangents need at once what a checkpoint would drop
        return function(*args, **kwargs)
    if use_reentrant is None:
        warnings.warn("checkpoint: use_reentrant defaults to True; pass False", stacklevel=2)
    if use_reentrant is None or use_reentrant:
        if kwargs or context_fn is not noop_context_fn:
            names = ", ".join(kwargs) or "context_fn"
            raise ValueError(f"Unexpected keyword arguments: {names}; pass use_reentrant=False")
        if not any(isinstance(x, Tensor) and x.requires_grad for x in args):
            warnings.warn(
                "checkpoint: None of the inputs have requires_grad=True, so the result has no"
                " gradient; pass use_reentrant=False",
                stacklevel=2,
            )
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    run = functools.partial(function, **kwargs)
    if not _C.is_grad_enabled():
        return run(*args)
    first, second = context_fn()
    repeat = _Repeat(run, args, _Conditions((args, kwargs), preserve_rng_state), second)
    stops_early = early_stop if _overrides.early_stop is None else _overrides.early_stop
    with first:
        _C._enter_checkpoint(repeat, bool(stops_early), determinism_check == "default")
        try:
            return run(*args)
        finally:
            _C._leave_checkpoint()


def _decorated(function: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        return checkpoint(function, *args, **settings, **kwargs)

    return checkpointed


def _chain(functions: list[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs a Sequential or a list in equal segments, and checkpoints each but the last."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(f"checkpoint_sequential: {segments=} must be from 1 to {len(steps)}")
    length = len(steps) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        segment = functools.partial(_chain, steps[start : start + length])
        input = checkpoint(
            segment, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state
        )
    return _chain(steps[last:], input)


_lazy.complete(__name__)
