"""`__cuda_array_interface__`, through which CuPy, Numba and others share a device's memory."""

from __future__ import annotations

import operator
from typing import Any

from rushlight import _C
from rushlight._core import _dtypes, _types
from rushlight._core._tensor import Tensor
from rushlight.utils.dlpack import _OUR_STREAM

# NumPy's codes, without the byte order. It has none for bfloat16, which passes as two raw bytes.
_DTYPES = {
    "b1": _dtypes.bool,
    "i1": _dtypes.int8,
    "i2": _dtypes.int16,
    "i4": _dtypes.int32,
    "i8": _dtypes.int64,
    "u1": _dtypes.uint8,
    "u2": _dtypes.uint16,
    "u4": _dtypes.uint32,
    "u8": _dtypes.uint64,
    "V2": _dtypes.bfloat16,
    "f2": _dtypes.float16,
    "f4": _dtypes.float32,
    "f8": _dtypes.float64,
    "c8": _dtypes.complex64,
    "c16": _dtypes.complex128,
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def describe(tensor: Tensor) -> dict[str, Any]:
    """Raises AttributeError where there is nothing to describe, so that `hasattr` says so."""
    if (
        not tensor.is_cuda
        or tensor.layout != _types.strided
        or not _C._has_true_addresses(tensor.device)
    ):
        raise AttributeError(
            f"only a dense tensor in CUDA's memory has __cuda_array_interface__, and this one is"
            f" {tensor.layout} on {tensor.device}"
        )
    if tensor.requires_grad:
        raise RuntimeError("__cuda_array_interface__: the tensor requires grad; use detach()")
    if tensor.dtype not in _CODES:
        raise TypeError(f"__cuda_array_interface__ has no code for {tensor.dtype}; use DLPack")
    size = tensor.element_size()
    is_read_only = _C._expose(tensor)
    return {
        "typestr": ("|" if size == 1 else "<") + _CODES[tensor.dtype],
        "shape": tuple(tensor.shape),
        "strides": None if tensor.is_contiguous() else tuple(size * n for n in tensor.stride()),
        "data": (tensor.data_ptr() if tensor.numel() else 0, is_read_only),
        "version": 2,
    }


def share(array: Any) -> Tensor:
    """A tensor over the memory of an object that has the interface, which it keeps alive."""
    facts = array.__cuda_array_interface__
    if missing := {"typestr", "shape", "data"} - set(facts):
        raise TypeError(f"__cuda_array_interface__ lacks {sorted(missing)}")
    order, code = facts["typestr"][:1], facts["typestr"][1:]
    if code not in _DTYPES or order not in "<|=":
        raise TypeError(f"__cuda_array_interface__: no dtype has the code {facts['typestr']!r}")
    if facts.get("mask") is not None:
        raise TypeError("__cuda_array_interface__: a tensor cannot have a mask")
    dtype, strides = _DTYPES[code], facts.get("strides") or ()
    if any(stride % dtype.itemsize for stride in strides):
        raise ValueError(
            f"__cuda_array_interface__: the strides {strides} are not whole elements of {dtype}"
        )
    address, is_read_only = facts["data"]
    steps = [stride // dtype.itemsize for stride in strides]
    tensor = _C._from_device_memory(
        array, operator.index(address), dtype, facts["shape"], steps, bool(is_read_only)
    )
    if facts.get("stream") not in (None, _OUR_STREAM):
        _C._wait_for_stream(tensor.device, facts["stream"])
    return tensor
