"""Turns samples into tensors, keeping the dicts, lists and named tuples around them."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from rushlight import _C
from rushlight._core import _dtypes
from rushlight._core._tensor import Tensor


def _is_numpy_data(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, (numpy.ndarray, numpy.generic)):
        return False
    return value.dtype.kind in "biufc"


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


def default_collate(batch: Any) -> Any:
    """One sample's structure, with each tensor or number stacked over the batch. Strings stay."""
    first = batch[0]
    if isinstance(first, Tensor):
        return _C.stack(batch)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, float):
        return _C.tensor(batch, dtype=_dtypes.float64)
    if isinstance(first, int):
        return _C.tensor(batch)
    if _is_numpy_data(first):
        if isinstance(first, sys.modules["numpy"].generic):
            return _C.tensor(batch)
        return _C.stack([_C.as_tensor(array) for array in batch])
    if isinstance(first, Mapping):
        fields = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _mapping_like(first, fields)
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                "default_collate: the lists in a batch should be of equal size, but the"
                f" lengths are {sorted(lengths)}; pad them, or give the loader a collate_fn"
            )
        return _sequence_like(first, [default_collate(field) for field in zip(*batch, strict=True)])
    raise TypeError(
        "default_collate: batch must contain tensors, arrays, numbers, dicts or lists, not"
        f" {getattr(first, 'dtype', type(first))}; convert it, or give the loader a collate_fn"
    )
