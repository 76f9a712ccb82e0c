"""Pickles an object as PyTorch would: under `torch.*` paths, with its storages left outside."""

from __future__ import annotations

import io
import pickle
import sys
from collections import OrderedDict
from types import FunctionType
from typing import Any, NamedTuple

from rushlight import _C, _copying, _utils
from rushlight._core import _dtypes, _types
from rushlight._core._tensor import Tensor
from rushlight.serialization import _format
from rushlight.storage import TypedStorage, UntypedStorage
from rushlight.torch_version import TorchVersion

_PATHS = {id(value): path for path, value in _format.BY_PATH.items()}


def _op_path(op: Any) -> str | None:
    """The op table is flat: `linalg.norm` is its `linalg_norm`."""
    for home in ("", ".linalg", ".special", ".fft", ".nn.functional"):
        name = op.__name__.removeprefix(f"{home[1:]}_")
        if getattr(sys.modules.get(f"rushlight{home}"), name, None) is op:
            return f"torch{home}.{name}"
    return None


def _torch_path(obj: Any) -> str | None:
    """PyTorch's path for one of our classes, functions or constants. It names no private module."""
    if id(obj) in _PATHS:
        return _PATHS[id(obj)]
    if type(obj) is type(_C.add):
        return _op_path(obj)
    if not isinstance(obj, (type, FunctionType, _C._Overridable)):
        return None
    package, *parts = (obj.__module__ or "").split(".")
    if package not in ("rushlight", "torch"):  # a few of our classes claim PyTorch's module
        return None
    homes = [
        parts[:depth]
        for depth in range(len(parts) + 1)
        if not any(part.startswith("_") for part in parts[:depth])
        and getattr(sys.modules.get(".".join(["rushlight", *parts[:depth]])), obj.__name__, None)
        is obj
    ]
    if not homes:
        return f"{obj.__module__}.{obj.__name__}" if package == "torch" else None
    # Allow-lists know a class by the module that defines it.
    return ".".join(["torch", *homes[-1 if isinstance(obj, type) else 0], obj.__name__])


class Record(NamedTuple):
    """One storage in a checkpoint."""

    key: str
    bytes: Tensor
    dtype: _types.dtype | None  # PyTorch reads a record as one dtype only: the first

    def length(self) -> int:
        """The elements, or the bytes if there is no dtype."""
        return len(self.bytes) // (self.dtype.itemsize if self.dtype else 1)


class _Pickler(pickle._Pickler):
    """Python's own pickler, since the compiled one cannot write a path that it cannot import."""

    def __init__(self, file: io.BytesIO, protocol: int, is_legacy: bool) -> None:
        super().__init__(file, protocol)
        self._is_legacy = is_legacy
        self.records: dict[int, Record] = {}

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        base: Any = super()
        # It goes as a plain value, since a cautious `load` would refuse to call `str`.
        if type(obj) is TorchVersion:
            obj = str(obj)
        elif type(obj) is _copying._Memory:  # from a subclass's own `__reduce_ex__`
            obj = UntypedStorage._over(obj.bytes)
        if (path := _torch_path(obj)) is None or id(obj) in vars(self)["memo"]:
            base.save(obj, save_persistent_id)
            return
        module, _, name = path.rpartition(".")
        vars(self)["write"](pickle.GLOBAL + f"{module}\n{name}\n".encode())
        base.memoize(obj)

    def _record(self, storage: UntypedStorage, dtype: _types.dtype | None) -> Record:
        if dtype not in _format.STORAGE_TYPES or (dtype and len(storage) % dtype.itemsize):
            dtype = None
        record = Record(str(len(self.records)), storage._values, dtype)
        return self.records.setdefault(_C._storage_id(storage._values), record)

    def persistent_id(self, obj: Any) -> tuple[Any, ...] | None:
        reference = self._reference(obj)
        if reference is None or not self._is_legacy:
            return reference
        # The old format counts in each record's one dtype, and has a place for a part's bounds.
        storage = obj.untyped()
        record = self._record(storage, None)
        kind = _format.STORAGE_TYPES[record.dtype or _dtypes.uint8]
        return "storage", kind, record.key, str(obj.device), record.length(), None

    def _reference(self, obj: Any) -> tuple[Any, ...] | None:
        if isinstance(obj, TypedStorage):
            record = self._record(obj.untyped(), obj.dtype)
            if record.dtype is not obj.dtype:
                return self._reference(obj.untyped())
            count = record.length()
            return "storage", _format.STORAGE_TYPES[obj.dtype], record.key, str(obj.device), count
        if isinstance(obj, UntypedStorage):
            return "storage", UntypedStorage, self._record(obj, None).key, str(obj.device), len(obj)
        return None

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return self._reduce_tensor(obj)
        if isinstance(obj, _types.layout):
            return _format.find_layout, (str(obj),)
        if isinstance(obj, _C.Size):
            return _C.Size, (tuple(obj),)
        if isinstance(obj, _C.Generator):
            return _C.Generator, (obj.device,), (obj.initial_seed(), None, obj.get_state())
        return NotImplemented

    def _reduce_tensor(self, tensor: Tensor) -> Any:
        state = _copying._state_of(tensor)
        parameters = sys.modules.get("rushlight.nn.parameter")
        if parameters and parameters.is_lazy(tensor):
            return NotImplemented
        if parameters and issubclass(type(tensor), parameters.Parameter):
            data = Tensor._make_subclass(Tensor, tensor)
            if state is None:
                return _utils._rebuild_parameter, (data, tensor.requires_grad, OrderedDict())
            arguments: Any = (data, tensor.requires_grad, OrderedDict(), state)
            return _utils._rebuild_parameter_with_state, arguments
        if type(tensor).__reduce_ex__ is not Tensor.__reduce_ex__:
            return NotImplemented
        rebuild, arguments = self._parts(tensor)
        if type(tensor) is Tensor and state is None:
            return rebuild, arguments
        return _utils._rebuild_from_type_v2, (rebuild, type(tensor), arguments, state)

    def _parts(self, tensor: Tensor) -> tuple[Any, tuple[Any, ...]]:
        if tensor.is_meta:
            return _utils.reduce_meta(tensor)
        if tensor.is_quantized:
            return _utils._rebuild_qtensor, _utils.quantized_arguments(tensor)
        data = Tensor._make_subclass(Tensor, tensor)
        if any(step < 0 for step in data.stride()):
            data = data.clone(memory_format=_types.contiguous_format)
        storage = data.untyped_storage()
        geometry = (data.storage_offset(), tuple(data.shape), data.stride())
        arguments: Any = (*geometry, tensor.requires_grad, OrderedDict())
        if self._record(storage, data.dtype).dtype is data.dtype:
            return _utils._rebuild_tensor_v2, (data.storage(), *arguments)
        return _utils._rebuild_tensor_v3, (storage, *arguments, data.dtype)


def dump(obj: object, module: Any, protocol: int, is_legacy: bool) -> tuple[bytes, list[Record]]:
    """The pickle, and each storage that it refers to."""
    if protocol == 0:
        raise ValueError("save: pickle_protocol 0 cannot refer to storages; use 2 or later")
    pickler_type: Any = _Pickler
    if module is not pickle:
        if not issubclass(module.Pickler, pickle._Pickler):
            raise NotImplementedError(
                f"save: {module.__name__} cannot write PyTorch's class paths; use pickle or dill"
            )
        pickler_type = type("Pickler", (_Pickler, module.Pickler), {})
    file = io.BytesIO()
    pickler = pickler_type(file, protocol, is_legacy)
    pickler.dump(obj)
    return file.getvalue(), list(pickler.records.values())
