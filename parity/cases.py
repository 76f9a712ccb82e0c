"""The corpus format, and how one case is run under any torch-like module. Needs only numpy."""

import functools
import gc
import gzip
import importlib
import os
import pickle
import re
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from invariants import SIGN_FREE, unique_parts

T = TypeVar("T")
# Functions that take their first two arguments in the opposite order to their samples.
SWAPPED = {
    "where",
    "einsum",
    "polygamma",
    "special.polygamma",
    "nn.functional.embedding",
    "nn.functional.embedding_bag",
}
# Exact stand-ins for the dtypes that NumPy lacks.
CARRIER = {"bfloat16": "float32", "complex32": "complex64"}


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: bytes

    def numpy(self) -> np.ndarray:
        return np.frombuffer(self.data, CARRIER.get(self.dtype, self.dtype)).reshape(self.shape)


class TensorArg(NamedTuple):
    storage: int  # index into Case.storages; arguments that share memory share an index
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool


class Symbol(NamedTuple):
    name: str  # "device", or an attribute of the module such as "float32" or "channels_last"


@dataclass
class Raised:
    kind: str  # the nearest built-in exception class
    message: str = field(compare=False)

    def __str__(self) -> str:
        return f"{self.kind}({self.message[:100]!r})"


@dataclass
class Case:
    op: str
    label: str
    storages: list[Array]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    elementwise: bool = False
    tolerance: tuple[float, float] = (0.0, 0.0)  # the (rtol, atol) that the OpInfo asks for, if any
    cotangent: tuple[float, ...] = ()  # repeated to fill each cotangent tensor
    exact: list[Array] = field(default_factory=list)  # the values PyTorch gives in float64
    # spelling -> aspect -> observation
    expected: dict[str, dict[str, Any]] = field(default_factory=dict)


def save(directory: Path, name: str, cases: list[Case]) -> None:
    (directory / f"{name}.pickle.gz").write_bytes(
        gzip.compress(pickle.dumps(cases, protocol=4), 4, mtime=0)
    )


def load(directory: Path, name: str) -> list[Case]:
    return list(pickle.loads(gzip.decompress((directory / f"{name}.pickle.gz").read_bytes())))


def lookup(lib: Any, name: str) -> Any:
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), lib)


def is_inplace(name: str) -> bool:
    return re.search(r"[^_]_$|\.__i(?!nvert)", name) is not None


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2]


def flatten(value: Any) -> list[Any]:
    return (
        [leaf for item in value for leaf in flatten(item)]
        if isinstance(value, (tuple, list))
        else [value]
    )


class Runner:
    """Runs cases under one module on one device, for recording and replay alike."""

    def __init__(self, lib: Any, device: str = "cpu") -> None:
        self.lib, self.device = lib, device
        # PyTorch would otherwise repeat this slow import in every forked child.
        if "torch" in sys.modules:
            importlib.import_module("torch.fx.experimental.symbolic_shapes")

    def tensor(self, values: np.ndarray, dtype: str) -> Any:
        result = self.lib.from_numpy(values.astype(CARRIER.get(dtype, dtype)))
        result = result.to(getattr(self.lib, dtype)) if dtype in CARRIER else result
        return result.clone() if self.device == "cpu" else result.to(self.device)

    def read(self, value: Any) -> Array:
        if not isinstance(value, self.lib.Tensor):
            scalar = np.asarray(value)
            return Array(scalar.dtype.name, scalar.shape, scalar.tobytes())
        dtype, value = dtype_name(value), value.detach()
        value = value.to(getattr(self.lib, CARRIER[dtype])) if dtype in CARRIER else value
        # clone() resolves a lazy conj().
        return Array(dtype, tuple(value.shape), value.cpu().clone().numpy().tobytes())

    def describe(self, value: Any) -> str:
        """Structure, dtypes and shapes, such as `(values=float32[3], indices=int64[3])`."""
        if isinstance(value, self.lib.Tensor):
            return f"{dtype_name(value)}{list(value.shape)}"
        if not isinstance(value, (tuple, list)):
            return type(value).__name__
        names = [f"{name}=" for name in getattr(value, "__match_args__", ())] or [""] * len(value)
        items = ", ".join(
            name + self.describe(item) for name, item in zip(names, value, strict=False)
        )
        return f"[{items}]" if isinstance(value, list) else f"({items})"

    def values(self, case: Case, result: Any) -> list[Array]:
        outputs = [self.read(leaf) for leaf in flatten(result) if leaf is not None]
        parts = unique_parts(case, outputs)
        return (
            outputs
            if parts is None
            else [Array(part.dtype.name, part.shape, part.tobytes()) for part in parts]
        )

    def build(
        self, case: Case, leaves: list[Any] | None = None
    ) -> tuple[list[Any], list[Any], dict[str, Any]]:
        """Fresh (storages, args, kwargs). Given `leaves`, inputs that require grad go there too."""
        storages = [self.tensor(array.numpy(), array.dtype) for array in case.storages]

        def decode(value: Any) -> Any:
            if isinstance(value, TensorArg):
                tensor = storages[value.storage].as_strided(
                    value.shape, value.strides, value.offset
                )
                if leaves is not None and value.requires_grad:
                    leaves.append(tensor.requires_grad_())
                return tensor
            if isinstance(value, Symbol):
                return self.device if value.name == "device" else getattr(self.lib, value.name)
            return type(value)(map(decode, value)) if isinstance(value, (tuple, list)) else value

        return (
            storages,
            list(decode(case.args)),
            {key: decode(value) for key, value in case.kwargs.items()},
        )

    def call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name.startswith("Tensor."):
            member = getattr(args[0], name.removeprefix("Tensor."))
            return member if isinstance(member, self.lib.Tensor) else member(*args[1:], **kwargs)
        return lookup(self.lib, name)(
            *([args[1], args[0], *args[2:]] if name in SWAPPED else args), **kwargs
        )

    def layout(self, case: Case, storages: list[Any], output: Any) -> str:
        if not isinstance(output, self.lib.Tensor) or 0 in output.shape:
            return "-"
        strides = [
            stride if size > 1 else None
            for size, stride in zip(output.shape, output.stride(), strict=False)
        ]
        for index, (storage, array) in enumerate(zip(storages, case.storages, strict=False)):
            offset = output.data_ptr() - storage.data_ptr()
            if 0 <= offset < array.shape[0] * storage.element_size():
                return f"view of input {index} at byte {offset} with strides {strides}"
        return (
            f"new memory with strides {strides}" if "memory_format" in case.kwargs else "new memory"
        )

    def observe(self, case: Case, name: str) -> Iterator[tuple[str, Any]]:
        """Yields (aspect, observation), cheapest first; the caller stops when it has enough."""
        # Outside the `try`: a failure to build must not pass for an expected error.
        storages, args, kwargs = self.build(case)
        try:
            result = self.call(name, args, kwargs)
        except Exception as error:
            kind = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
            yield "result", Raised(kind.__name__, str(error))
            return
        inplace = is_inplace(name)
        yield "result", ("self, " if inplace and result is args[0] else "") + self.describe(result)
        yield "values", self.values(case, result)
        yield (
            "aliasing",
            "; ".join(self.layout(case, storages, output) for output in flatten(result)),
        )
        yield "inputs after the call", [self.read(storage) for storage in storages[int(inplace) :]]
        yield "under autocast", self.under_autocast(case, name)
        yield "into a strided out=", self.into_strided_out(case, name, result)
        yield from self.differentiate(case, name)

    def under_autocast(self, case: Case, name: str) -> tuple[str | None, ...] | None:
        """The results' dtypes with none, the first and all of the float32 inputs as bfloat16."""
        if self.device != "cpu" or not case.label.partition("#")[0].endswith("float32 "):
            return None
        seen: list[str | None] = []
        for lowered in (0, 1, len(case.storages)):
            storages = [
                x._replace(dtype="bfloat16") if x.dtype == "float32" and i < lowered else x
                for i, x in enumerate(case.storages)
            ]
            _, args, kwargs = self.build(replace(case, storages=storages))
            try:
                with self.lib.autocast("cpu"):
                    result = flatten(self.call(name, args, kwargs))
                seen.append(" ".join(dtype_name(x) for x in result if hasattr(x, "dtype")))
            except (RuntimeError, TypeError, ValueError):
                seen.append(None)
        return tuple(seen)

    def into_strided_out(self, case: Case, name: str, result: Any) -> str | None:
        """Whether the call fills views that have gaps with its result, and leaves the gaps."""
        results = flatten(result)
        if name.startswith("Tensor.") or is_inplace(name) or not results:
            return None
        if not all(isinstance(x, self.lib.Tensor) for x in results):
            return None
        rooms = [x.new_ones((*x.shape, 2)) for x in results]
        views = tuple(room[..., 0] for room in rooms)
        _, args, kwargs = self.build(case)
        try:
            self.call(name, args, {**kwargs, "out": views if len(views) > 1 else views[0]})
        except (RuntimeError, TypeError, ValueError, IndexError):
            return None
        if not all((room[..., 1] == 1).all() for room in rooms):
            return "writes outside the view"
        pairs = zip(rooms, results, strict=True)
        same = all(self.read(room[..., 0]) == self.read(x) for room, x in pairs)
        return "fills the view" if same else "gives other values"

    def differentiate(self, case: Case, name: str) -> Iterator[tuple[str, Any]]:
        def cotangents(tensors: list[Any], shift: int) -> list[Any]:
            made = []
            for i, tensor in enumerate(tensors):
                dtype = dtype_name(tensor)
                pool = numbers if "complex" in dtype else numbers.real
                made.append(
                    self.tensor(np.resize(pool[shift + i % 8 :], tuple(tensor.shape)), dtype)
                )
            return made

        def grad(
            outputs: list[Any], inputs: list[Any], seeds: list[Any], **options: bool
        ) -> list[Any]:
            found = (
                self.lib.autograd.grad(outputs, inputs, seeds, allow_unused=True, **options)
                if outputs
                else ()
            )
            return [
                self.tensor(np.zeros(tuple(x.shape)), dtype_name(x)) if g is None else g
                for x, g in zip(inputs, found or [None] * len(inputs), strict=False)
            ]

        numbers = np.array(case.cotangent) + 1j * np.array(case.cotangent[::-1])
        leaves: list[Any] = []
        _, args, kwargs = self.build(case, leaves)
        result = flatten(
            self.call(name, [args[0].clone(), *args[1:]] if is_inplace(name) else args, kwargs)
        )
        yield "requires_grad", str([getattr(output, "requires_grad", False) for output in result])
        outputs = [
            x * x if case.op in SIGN_FREE else x
            for x in result
            if getattr(x, "requires_grad", False)
        ]
        seeds = cotangents(outputs, 0)
        yield "gradient", [self.read(g) for g in grad(outputs, leaves, seeds, retain_graph=True)]
        first = grad(outputs, leaves, [seed.requires_grad_() for seed in seeds], create_graph=True)
        kept = [
            (g, seed)
            for g, seed in zip(first, cotangents(leaves, 17), strict=False)
            if g.requires_grad
        ]
        inputs = leaves if case.op in SIGN_FREE else leaves + seeds
        yield (
            "second gradient",
            [self.read(g) for g in grad([g for g, _ in kept], inputs, [s for _, s in kept])],
        )


def isolated(work: Callable[[], Iterable[T]], seconds: int) -> tuple[list[T], str]:
    """Runs `work` in a forked child. Returns what it yielded and, if it ended early, why."""
    sys.stdout.flush()
    gc.freeze()  # or the child's collector touches, and so copies, the whole heap
    with tempfile.TemporaryFile() as channel:
        if (child := os.fork()) == 0:
            try:
                signal.alarm(seconds)
                for item in work():
                    channel.write(pickle.dumps(item))
                    channel.flush()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        channel.seek(0)
        items = []
        while channel.peek(1):
            items.append(pickle.load(channel))
    if code == -signal.SIGALRM:
        return items, f"timed out after {seconds} s"
    return (
        items,
        f"crashed ({signal.strsignal(-code)})"
        if code < 0
        else f"exited with status {code}"
        if code
        else "",
    )
