"""One signature of an op, and the steps of a call: hooks, autocast, autograd, a kernel."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import rushlight
from rushlight import _C
from rushlight._core import _tree
from rushlight._core._tensor import Tensor
from rushlight._registry._schema import Schema
from rushlight.amp.autocast_mode import autocast, is_autocast_enabled
from rushlight.autograd.function import Function

Kernel = Callable[..., Any]
DEVICE_KEYS = {"cpu": "CPU", "cuda": "CUDA", "meta": "Meta", "opencl": "OpenCL"}
COMPOSED = "CompositeImplicitAutograd"
ANY_DEVICE = "CompositeExplicitAutograd"


def fallthrough_kernel() -> NoReturn:
    """Registered as a kernel, it makes a call go on to the next step."""
    raise NotImplementedError("fallthrough_kernel is for registering, not for calling")


class _Steps(threading.local):
    skips_autograd = False


_steps = _Steps()


class BelowAutograd:
    """Inside the block, ops record nothing, and those that a program defined run their kernels."""

    def __enter__(self) -> None:
        self._outer = _steps.skips_autograd, _C._exchange_grad_mode(False)
        _steps.skips_autograd = True

    def __exit__(self, *exception: object) -> None:
        _steps.skips_autograd = self._outer[0]
        _C._exchange_grad_mode(self._outer[1])


def tensors_in(values: Any) -> list[Tensor]:
    return [x for x in _tree.leaves(values) if isinstance(x, Tensor)]


def is_overridden(args: Any, keywords: Any) -> list[Any] | None:
    """The arguments, with the items of lists, if `__torch_function__` should get the call."""
    given = [*args, *keywords.values()]
    flat = [x for item in given for x in (item if isinstance(item, list | tuple) else (item,))]
    return flat if _C._has_torch_function(flat) else None


def _flattened(values: Iterable[Any]) -> list[Any]:
    return [x for item in values for x in (item if _holds_tensors(item) else (item,))]


def _holds_tensors(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(x, Tensor) for x in value)


def _lengths(values: Iterable[Any]) -> list[int | None]:
    return [len(x) if _holds_tensors(x) else None for x in values]


def _grouped(flat: Iterable[Any], lengths: list[int | None]) -> tuple[Any, ...]:
    rest = iter(flat)
    return tuple(next(rest) if n is None else [next(rest) for _ in range(n)] for n in lengths)


class Formula:
    """A backward function as an `autograd.Function`, which takes no lists of tensors itself."""

    def __init__(self, op: OpOverload, backward: Kernel, setup_context: Kernel | None) -> None:
        self._op, self._backward, self._setup_context = op, backward, setup_context
        name = f"GeneratedBackwardFor_{op.namespace}_{op.__name__.replace('.', '_')}"
        members = {
            "forward": staticmethod(self._run),
            "backward": staticmethod(self._differentiate),
        }
        self._function: Any = type(name, (Function,), members)

    def __call__(self, bound: dict[str, Any]) -> Any:
        lengths: list[int | None] = []  # of the results, which `_run` fills in
        inputs = _flattened(self._op._schema.split(bound)[0])
        results = _grouped(self._function.apply(bound, lengths, *inputs), lengths)
        return results[0] if len(self._op._schema.returns) < 2 else results

    def _run(self, ctx: Any, bound: dict[str, Any], lengths: list[int | None], *_: Any) -> Any:
        inputs, keywords = self._op._schema.split(bound)
        ctx._lengths = _lengths(inputs), lengths
        ctx.needs_input_grad = _grouped(ctx.needs_input_grad[2:], ctx._lengths[0])
        output = self._op._run_kernel(bound)
        if self._setup_context:
            named = {"keyword_only_inputs": keywords} if keywords else {}
            self._setup_context(ctx=ctx, inputs=inputs, output=output, **named)
        results = (output,) if len(self._op._schema.returns) < 2 else output
        lengths += _lengths(results)
        return tuple(_flattened(results))

    def _differentiate(self, ctx: Any, *grads: Any) -> Any:
        inputs, results = ctx._lengths
        returned = self._backward(ctx, *_grouped(grads, results))
        returned = returned if isinstance(returned, tuple) else (returned,)
        flat: list[Any] = []
        for length, grad in zip(inputs, returned, strict=False):
            flat += [grad] if length is None else [None] * length if grad is None else grad
        # The gradients of the last arguments may be left out if those have defaults.
        rest = self._op._schema.arguments[len(returned) : len(inputs)]
        omitted = [
            None for x in rest if x.has_default_value() and not ctx.needs_input_grad[len(returned)]
        ]
        return None, None, *flat, *omitted, *returned[len(inputs) :]


class OpOverload:
    """One signature of an op of `torch.ops`, with its kernels."""

    def __init__(self, packet: Any, schema: Schema, tags: Iterable[Any] = ()) -> None:
        self.overloadpacket, self._schema, self.tags = packet, schema, list(tags)
        self._overloadname = schema.overload_name or "default"
        self.namespace, self._opname = schema.name.split("::")
        self.__name__ = f"{self._opname}.{self._overloadname}"
        self._qualified_name = f"{self.namespace}.{self.__name__}"
        self._kernels: dict[str, Kernel] = {}
        self._formula: Formula | None = None
        self._casts: dict[str, Any] = {}  # by type of device

    def name(self) -> str:
        """Such as "mylib::scale", or "mylib::scale.out"."""
        return f"{self._schema.name}.{self._schema.overload_name}".rstrip(".")

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"

    def __str__(self) -> str:
        return self._qualified_name

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.overloadpacket, self._overloadname)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (relevant := is_overridden(args, kwargs)) is not None:
            return _C._handle_torch_function(self, relevant, args, kwargs)
        return self._run(self._schema.bind(args, kwargs))

    def _find_kernel(self, *keys: str) -> Kernel | None:
        found = (self._kernels.get(key) for key in keys)
        return next((x for x in found if x not in (None, fallthrough_kernel)), None)

    def _device_type(self, bound: dict[str, Any]) -> str:
        kinds = {x.device.type for x in tensors_in(bound)}
        if not kinds:
            return str((bound.get("device") or rushlight.get_default_device()).type)
        return "meta" if "meta" in kinds else min(kinds - {"cpu"}, default="cpu")

    def _run(self, bound: dict[str, Any]) -> Any:
        kind = self._device_type(bound)
        key = DEVICE_KEYS[kind]
        caster = self._find_kernel(f"Autocast{key}")
        if (caster or kind in self._casts) and is_autocast_enabled(kind):
            with autocast(kind, enabled=False):
                if caster:
                    return self._schema.call(caster, bound)
                return self._run(_cast(bound, kind, self._casts[kind]))
        recorder = self._find_kernel(f"Autograd{key}", "Autograd")
        if recorder and not _steps.skips_autograd and not _C.is_inference_mode_enabled():
            return self._schema.call(recorder, bound)
        if (
            self._formula
            and _C.is_grad_enabled()
            and any(x.requires_grad for x in tensors_in(bound))
        ):
            return self._formula(bound)
        return self._run_kernel(bound)

    def _run_kernel(self, bound: dict[str, Any]) -> Any:
        kind = self._device_type(bound)
        kernel = self._find_kernel(DEVICE_KEYS[kind], ANY_DEVICE, COMPOSED)
        if kernel is None:
            remedy = "register_fake" if kind == "meta" else "register_kernel"
            raise NotImplementedError(
                f"Could not run '{self.name()}' on {kind}, for which it has no kernel; give it one"
                f" with library.{remedy}"
            )
        return self._schema.checked_result(self._schema.call(kernel, bound))


def _cast(bound: dict[str, Any], kind: str, dtype: Any) -> dict[str, Any]:
    def cast(x: Any) -> Any:
        if isinstance(x, list):
            return list(map(cast, x))
        is_eligible = isinstance(x, Tensor) and x.is_floating_point() and x.device.type == kind
        return x.to(dtype) if is_eligible and x.dtype is not rushlight.float64 else x

    return {name: cast(value) for name, value in bound.items()}
