"""What a checkpoint's pickle names: PyTorch's paths, and what each may be given."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight import _C, _utils
from rushlight._core import _dtypes, _typed_tensors, _types
from rushlight._core._script_object import ScriptObject
from rushlight._core._tensor import Tensor
from rushlight.storage import TypedStorage, UntypedStorage
from rushlight.torch_version import TorchVersion


@dataclass(frozen=True)
class StorageType:
    """Stands for a class such as `torch.FloatStorage`, by which a file gives a storage's dtype."""

    dtype: _types.dtype


STORAGE_PREFIXES = {
    _dtypes.bool: "Bool",
    _dtypes.uint8: "Byte",
    _dtypes.int8: "Char",
    _dtypes.int16: "Short",
    _dtypes.int32: "Int",
    _dtypes.int64: "Long",
    _dtypes.float16: "Half",
    _dtypes.bfloat16: "BFloat16",
    _dtypes.float32: "Float",
    _dtypes.float64: "Double",
    _dtypes.complex64: "ComplexFloat",
    _dtypes.complex128: "ComplexDouble",
    _dtypes.quint8: "QUInt8",
    _dtypes.qint8: "QInt8",
    _dtypes.qint32: "QInt32",
    _dtypes.quint4x2: "QUInt4x2",
}
STORAGE_TYPES = {dtype: StorageType(dtype) for dtype in STORAGE_PREFIXES}


def find_layout(name: str) -> _types.layout:
    for layout in (_types.strided, _types.sparse_coo, _types.sparse_csr, _types.sparse_csc):
        if name == str(layout):
            return layout
    raise ValueError(
        f"it has a tensor of layout {name}, which is not supported; save it as COO or CSR"
    )


def _encode_bytes(text: str, encoding: str) -> bytes:
    """How protocol 2 writes bytes. Another encoding would import a module of the file's choice."""
    if encoding != "latin1":
        raise ValueError(f"bytes are encoded as {encoding!r} instead of 'latin1'")
    return text.encode("latin1")


_CONSTANTS = {
    str(value): value
    for value in vars(_types).values()
    if isinstance(value, (_types.memory_format, _types.qscheme))
}

BY_PATH: dict[str, object] = {
    "torch._utils._rebuild_tensor": _utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": _utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": _utils._rebuild_tensor_v3,
    "torch._utils._rebuild_meta_tensor_no_storage": _utils._rebuild_meta_tensor_no_storage,
    "torch._utils._rebuild_qtensor": _utils._rebuild_qtensor,
    "torch._utils._rebuild_sparse_tensor": _utils._rebuild_sparse_tensor,
    "torch._utils._rebuild_parameter": _utils._rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": _utils._rebuild_parameter_with_state,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": (
        _utils._rebuild_device_tensor_from_cpu_tensor
    ),
    "torch._tensor._rebuild_from_type_v2": _utils._rebuild_from_type_v2,
    "torch.serialization._get_layout": find_layout,
    "torch.storage.UntypedStorage": UntypedStorage,
    "torch.torch_version.TorchVersion": TorchVersion,
    "torch._C.Generator": _C.Generator,
    "torch.ScriptObject": ScriptObject,
    "torch.Size": _C.Size,
    "torch.Tensor": Tensor,
    "torch.device": _types.device,
    **{f"torch.{name}": getattr(_typed_tensors, name) for name in _typed_tensors.__all__},
    **{f"torch.{name}Storage": STORAGE_TYPES[dtype] for dtype, name in STORAGE_PREFIXES.items()},
    **{str(dtype): dtype for dtype in _types.DTYPES},
    **_CONSTANTS,
}

# Python's own types that any file may use.
PLAIN_DATA: dict[str, object] = {
    "_codecs.encode": _encode_bytes,
    "builtins.bytearray": bytearray,
    "builtins.bytes": bytes,
    "builtins.complex": complex,
    "builtins.set": set,
    "collections.Counter": collections.Counter,
    "collections.OrderedDict": collections.OrderedDict,
}


def refuse_tensors(what: str, values: Iterable[object]) -> None:
    """A tensor's shape costs a file nothing, but iterating over it or computing with it may."""
    if any(isinstance(value, Tensor) for value in values):
        raise TypeError(f"it makes {what} out of Tensor")


def check_arguments(function: object, arguments: Sequence[Any]) -> None:
    """Refuses calls that `save` never writes, which would make memory of any size at all."""
    if function in (
        _utils._rebuild_tensor,
        _utils._rebuild_tensor_v2,
        _utils._rebuild_tensor_v3,
        _utils._rebuild_qtensor,
    ):
        refuse_tensors("a tensor's layout", arguments)
    if not isinstance(function, type) or not arguments:
        return
    if issubclass(function, Tensor) and function is not Tensor:  # Parameter, which only wraps
        return
    first = arguments[0]
    refuse_tensors(function.__name__, arguments)
    if function is collections.OrderedDict and isinstance(first, Collection):
        refuse_tensors("a pair", first)
    is_memory = function in (Tensor, UntypedStorage) or type(function) is _typed_tensors.tensortype
    is_length = function in (bytes, bytearray) and isinstance(first, int)
    if is_memory or is_length or isinstance(first, (TypedStorage, UntypedStorage)):
        raise TypeError(f"it makes {function.__name__} out of {type(first).__name__}")
