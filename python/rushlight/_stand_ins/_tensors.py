"""PyTorch's private helpers for tensors, modules and optimizers."""

from __future__ import annotations

import copy
import enum
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import ref

import rushlight
from rushlight import _C
from rushlight._core import _grad_mode, _types
from rushlight._core._tensor import Tensor

HASH_REGEX = re.compile(r"-([0-9a-f]*)\.")
np_str_obj_array_pattern = re.compile("[SaUO]")


def _parse_to(*args: Any, **keywords: Any) -> tuple[Any, Any, bool, Any]:
    """The device, dtype, non_blocking and memory_format that the arguments of `to` name."""
    given = rushlight.nn.modules._conversion._read_target(*args, **keywords)
    device = None if given.get("device") is None else _types.device(given["device"])
    return device, given.get("dtype"), given.get("non_blocking", False), given.get("memory_format")


def _get_accelerator() -> _types.device:
    return rushlight.accelerator.current_accelerator() or _types.device("cpu")


def default_device_name() -> str:
    return _C.get_default_device().type


def _get_torch_home() -> str:
    return str(Path(rushlight.hub.get_dir()).parent)


def _int_mm(input: Tensor, mat2: Tensor) -> Tensor:
    return input.int() @ mat2.int()


class _DatasetKind:
    Map, Iterable = range(2)


def _get_available_device_type() -> str | None:
    return "cuda" if rushlight.cuda.is_available() else None


def _get_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    place = _types.device("cuda" if device is None else device)
    if place.type == "cpu" and allow_cpu:
        return -1
    if place.type == "cpu" or (place.index is None and not optional):
        raise ValueError(f"Expected a GPU with an index, not {device}")
    return int(rushlight.cuda.current_device()) if place.index is None else place.index


def _element_size(dtype: _types.dtype) -> int:
    return dtype.itemsize


def _shape_as_tensor(input: Tensor) -> Tensor:
    return _C.tensor(input.shape, dtype=rushlight.int64, device="cpu")


def _is_alias_of(first: Tensor, second: Tensor) -> bool:
    return _C._storage_id(first) == _C._storage_id(second)


def _has_compatible_shallow_copy_type(first: Tensor, second: Tensor) -> bool:
    return first.is_meta == second.is_meta


def _is_any_autocast_enabled() -> bool:
    return any(map(rushlight.is_autocast_enabled, ("cpu", "cuda", "opencl")))


def _len_torch_function_stack() -> int:
    return len(rushlight.overrides._get_current_function_mode_stack())


def _softmax_backward_data(grad: Tensor, output: Tensor, dim: int, dtype: _types.dtype) -> Tensor:
    return (output * (grad - (grad * output).sum(dim, True))).to(dtype)


def _convert_indices_from_coo_to_csr(input: Tensor, size: int, out_int32: bool = False) -> Tensor:
    return _C.searchsorted(input, _C.arange(size + 1, device=input.device), out_int32=out_int32)


def _flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0].flatten() if len(tensors) == 1 else _C.cat([x.flatten() for x in tensors])


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    pieces = flat.split([x.numel() for x in tensors])
    return tuple(piece.view(x.shape) for piece, x in zip(pieces, tensors, strict=True))


def _group_tensors_by_device_and_dtype(
    tensorlistlist: Sequence[Sequence[Tensor | None]], with_indices: bool = False
) -> dict[Any, tuple[list[list[Any]], list[int]]]:
    places = defaultdict(list)
    for index, leader in enumerate(tensorlistlist[0]):
        places[leader.device, leader.dtype].append(index)  # type: ignore[union-attr]
    return {
        key: ([[row[i] for i in at if row] for row in tensorlistlist], at if with_indices else [])
        for key, at in places.items()
    }


def _default_to_fused_or_foreach(*args: object, **keywords: object) -> tuple[bool, bool]:
    return False, False


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    def in_mode(self: Any, *args: Any, **keywords: Any) -> Any:
        with _grad_mode.set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **keywords)

    return in_mode


def _no_grad_uniform_(tensor: Tensor, a: float, b: float, generator: Any = None) -> Tensor:
    return rushlight.nn.init.uniform_(tensor, a, b, generator)


def _no_grad_normal_(tensor: Tensor, mean: float, std: float, generator: Any = None) -> Tensor:
    return rushlight.nn.init.normal_(tensor, mean, std, generator)


def _get_activation_fn(activation: str) -> Any:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"activation should be relu/gelu, not {activation}")
    return getattr(rushlight.nn.functional, activation)


def _get_clones(module: Any, N: int) -> Any:
    return rushlight.nn.ModuleList(copy.deepcopy(module) for _ in range(N))


def swap_tensor(module: Any, name: str, tensor: Any, allow_missing: bool = False) -> Any:
    """Puts any tensor in the place of a module's member, and returns what was there."""
    for members in (module._parameters, module._buffers):
        if name in members:
            before, members[name] = members[name], tensor
            return before
    before = getattr(module, name, None) if allow_missing else getattr(module, name)
    setattr(module, name, tensor)
    return before


def _reparametrize_module(
    module: Any, parameters_and_buffers: dict[str, Tensor], tie_weights: bool = False
) -> AbstractContextManager[None]:
    tensors, functional = parameters_and_buffers, rushlight.func._modules
    return functional.replacing(module, tensors, tie_weights, strict=False)


class OptState(enum.Enum):
    """How far a GradScaler is with one optimizer's step."""

    READY = 0
    UNSCALED = 1
    STEPPED = 2


class _DecoratorContextManager:
    """A subclass defines `__enter__` and `__exit__`, and then serves as a decorator too."""

    def __call__(self, orig_func: Callable[..., Any]) -> Callable[..., Any]:
        return _grad_mode._decorate(self.clone, orig_func)

    def clone(self) -> Any:
        return type(self)()


def context_decorator(ctx: Any, func: Callable[..., Any]) -> Callable[..., Any]:
    return _grad_mode._decorate(ctx if callable(ctx) else lambda: ctx, func)


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """Holds its keys weakly, and tells them apart by identity, as tensors need."""

    def __init__(self, dict: Mapping[Any, Any] | None = None) -> None:
        self._entries: Any = {}
        self.update(dict or {})

    def __getitem__(self, key: object) -> Any:
        return self._entries[id(key)][1]

    def __setitem__(self, key: object, value: Any) -> None:
        number, owner = id(key), ref(self)
        watch = ref(key, lambda _: getattr(owner(), "_entries", {}).pop(number, None))
        self._entries[number] = watch, value

    def __delitem__(self, key: object) -> None:
        del self._entries[id(key)]

    def __iter__(self) -> Iterator[Any]:
        keys = [watch() for watch, _ in list(self._entries.values())]
        return (key for key in keys if key is not None)

    def __len__(self) -> int:
        return len(self._entries)


def _print_options() -> dict[str, Any]:
    names = "precision", "threshold", "edgeitems", "linewidth"
    return dict(zip(names, _C._get_printoptions(), strict=True))


class _PrintOptions:
    """The options that `set_printoptions` has set."""

    def __getattr__(self, name: str) -> Any:
        return getattr(SimpleNamespace(**_print_options()), name)


PRINT_OPTS = _PrintOptions()


@contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    before = _print_options()
    rushlight.set_printoptions(**options)
    try:
        yield
    finally:
        rushlight.set_printoptions(**before)


def _tensor_str(tensor: Tensor, indent: int) -> str:
    """The values as printing shows them, with later lines indented by this much."""
    text = repr(tensor.detach().as_subclass(Tensor).cpu()).removeprefix("tensor(")
    values = re.split(r",\s+(?:size|dtype)=|\)$", text)[0]
    return values.replace("\n" + " " * len("tensor("), "\n" + " " * indent)


def _add_suffixes(text: str, suffixes: Sequence[str], indent: int, force_newline: bool) -> str:
    return text + "".join(f", {suffix}" for suffix in suffixes) + ")"


def device_types() -> list[str]:
    return ["cpu", "cuda", "opencl"]
