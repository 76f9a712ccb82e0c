"""Turns samples into tensors, keeping the dicts, lists and named tuples around them."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from rushlight import _C
from rushlight._core import _dtypes
from rushlight._core._tensor import Tensor


class _NumPyKind(type):
    def __instancecheck__(cls, value: object) -> bool:
        numpy = sys.modules.get("numpy")
        return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


class _NumPyData(metaclass=_NumPyKind):
    """Stands for NumPy's arrays and scalars, without importing it."""


def _is_numpy_data(value: Any) -> bool:
    is_numpy: bool = isinstance(value, _NumPyData)
    return is_numpy and value.dtype.kind in "biufc"


def _mapping_like(model: Mapping[Any, Any], items: dict[Any, Any]) -> Any:
    try:
        if not isinstance(model, MutableMapping):
            return type(model)(items)  # type: ignore[call-arg]
        result = copy.copy(model)  # which keeps a subclass's attributes
        result.update(items)
    except TypeError:
        return items
    return result


def _sequence_like(model: Sequence[Any], items: list[Any]) -> Any:
    kind: Any = type(model)
    if isinstance(model, tuple):
        return kind(*items) if hasattr(model, "_fields") else items
    if isinstance(model, list):
        result = copy.copy(model)
        result[:] = items
        return result
    try:
        return kind(items)
    except TypeError:
        return items


def default_convert(data: Any) -> Any:
    """The sample, with its NumPy arrays as tensors."""
    if _is_numpy_data(data):
        return _C.as_tensor(data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _sequence_like(data, [default_convert(item) for item in data])
    return data


def collate_tensor_fn(batch: Any, *, collate_fn_map: Any = None) -> Any:
    """Stacks tensors."""
    return _C.stack(batch)


def _collate_numpy(batch: Any, *, collate_fn_map: Any = None) -> Any:
    if not _is_numpy_data(batch[0]):
        raise _refusal(batch[0].dtype)
    if isinstance(batch[0], sys.modules["numpy"].generic):
        return _C.tensor(batch)
    return collate([_C.as_tensor(array) for array in batch], collate_fn_map=collate_fn_map)


def _collate_floats(batch: Any, *, collate_fn_map: Any = None) -> Any:
    return _C.tensor(batch, dtype=_dtypes.float64)


def _collate_integers(batch: Any, *, collate_fn_map: Any = None) -> Any:
    return _C.tensor(batch)


def _collate_strings(batch: Any, *, collate_fn_map: Any = None) -> Any:
    return batch


# A program may add to this. A sample's own class is looked up first, and then each entry in turn.
default_collate_fn_map: dict[Any, Callable[..., Any]] = {
    Tensor: collate_tensor_fn,
    float: _collate_floats,
    int: _collate_integers,
    str: _collate_strings,
    bytes: _collate_strings,
    _NumPyData: _collate_numpy,
}


def _refusal(kind: object) -> TypeError:
    return TypeError(
        "default_collate: batch must contain tensors, arrays, numbers, dicts or lists, not"
        f" {kind}; convert it, or give the loader a collate_fn"
    )


def collate(batch: Any, *, collate_fn_map: Any = None) -> Any:
    """One sample's dicts and lists, with each leaf joined by the map's function for its class."""
    first, table = batch[0], collate_fn_map or {}
    kind = (
        type(first)
        if type(first) in table
        else next((k for k in table if isinstance(first, k)), None)
    )
    if kind is not None:
        return table[kind](batch, collate_fn_map=table)
    if isinstance(first, Mapping):
        fields = {key: collate([x[key] for x in batch], collate_fn_map=table) for key in first}
        return _mapping_like(first, fields)
    if not isinstance(first, Sequence) or isinstance(first, str):
        raise _refusal(type(first))
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(
            "default_collate: the lists in a batch should be of equal size, but the"
            f" lengths are {sorted(lengths)}; pad them, or give the loader a collate_fn"
        )
    columns = zip(*batch, strict=True)
    return _sequence_like(first, [collate(column, collate_fn_map=table) for column in columns])


def default_collate(batch: Any) -> Any:
    """One sample's structure, with each tensor or number stacked over the batch. Strings stay."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
