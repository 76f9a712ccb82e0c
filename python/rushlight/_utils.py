"""The functions by which pickles and checkpoints rebuild tensors, under PyTorch's names for them.

Stored files call these, so their parameters can never change.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import _C
from rushlight._core import _dtypes, _types
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy
from rushlight.storage import TypedStorage, UntypedStorage

_MOST_EXPANDED_CODES = 1 << 16


def _typed(storage: object, dtype: _types.dtype | None = None) -> TypedStorage:
    if isinstance(storage, TypedStorage):
        return TypedStorage(wrap_storage=storage.untyped(), dtype=dtype or storage.dtype)
    if isinstance(storage, UntypedStorage):
        return TypedStorage(wrap_storage=storage, dtype=dtype or _dtypes.uint8)
    raise TypeError(f"a tensor needs a storage, not {type(storage).__name__}")


def _converted(tensor: Tensor, convert: Callable[[Tensor], Tensor]) -> Tensor:
    """Converts what is stored, which is less than the elements if the tensor is expanded."""
    stored = tensor.untyped_storage().nbytes() // tensor.element_size()
    if tensor.numel() <= stored:
        return convert(tensor)
    values = convert(tensor.as_strided([stored], [1], 0))
    return values.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).data


def _rebuild_tensor_v3(
    storage: object,
    offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool,
    hooks: object,
    dtype: _types.dtype | None,
    flags: dict[str, bool] | None = None,
) -> Tensor:
    # as_strided checks the bounds, and `data` gives the tensor a version count of its own.
    values = _typed(storage, dtype)._values
    tensor = values.as_strided(size, stride, values.storage_offset() + offset).data
    if flags and flags.get("conj"):
        tensor = _converted(tensor, _C.conj)
    if flags and flags.get("neg"):
        tensor = _converted(tensor, _C.neg)
    return tensor.requires_grad_(requires_grad)


def _rebuild_tensor_v2(
    storage: object,
    offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool = False,
    hooks: object = None,
    flags: dict[str, bool] | None = None,
) -> Tensor:
    return _rebuild_tensor_v3(storage, offset, size, stride, requires_grad, hooks, None, flags)


def _rebuild_tensor(
    storage: object, offset: int, size: tuple[int, ...], stride: tuple[int, ...]
) -> Tensor:
    return _rebuild_tensor_v2(storage, offset, size, stride)


def _rebuild_qtensor(
    storage: object,
    offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    quantizer: tuple[Any, ...],
    requires_grad: bool,
    hooks: object,
) -> Tensor:
    typed = _typed(storage)
    codes = typed._values
    if typed.dtype is _dtypes.quint4x2:
        codes = _C.stack([codes & 15, codes >> 4], 1).flatten()
    scales, zero_points = (
        _C.as_tensor(
            part, dtype=_dtypes.float64 if isinstance(part, float) else None, device=codes.device
        )
        for part in quantizer[1:3]
    )
    axis = None if quantizer[0] is _types.per_tensor_affine else quantizer[3]
    codes = codes.as_strided(size, stride, offset)
    for part in (codes, scales, zero_points):  # each is copied in full
        if part.numel() > max(part.untyped_storage().nbytes(), _MOST_EXPANDED_CODES):
            raise ValueError(f"a quantized tensor is expanded to {part.numel()} elements")
    return _C._from_codes(codes, typed.dtype, scales, zero_points, axis)


def _rebuild_sparse_tensor(layout: _types.layout, data: tuple[Any, ...]) -> Tensor:
    for part in data:  # each is read in full
        if isinstance(part, Tensor) and part.numel() > max(
            part.untyped_storage().nbytes(), _MOST_EXPANDED_CODES
        ):
            raise ValueError(f"a part of a sparse tensor is expanded to {part.numel()} elements")
    if layout is not _types.sparse_coo:
        return rushlight.sparse_compressed_tensor(*data, layout=layout)
    indices, values, size, *flags = data
    return rushlight.sparse_coo_tensor(indices, values, size, is_coalesced=any(flags))


def _set_obj_state(tensor: Tensor, state: Any) -> Tensor:
    if hasattr(tensor, "__setstate__"):
        tensor.__setstate__(state)
        return tensor
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(tensor).update({} if attributes is None else attributes.items())
    for name, value in slots.items():
        setattr(tensor, name, value)
    return tensor


def _with_class(cls: type[Tensor], data: Tensor, requires_grad: bool, state: object) -> Tensor:
    tensor: Tensor = Tensor._make_subclass(cls, data, requires_grad)
    if state is not None:
        _set_obj_state(tensor, state)
    return tensor


def _rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object) -> Tensor:
    return _rebuild_parameter_with_state(data, requires_grad, hooks, None)


def _rebuild_parameter_with_state(
    data: Tensor, requires_grad: bool, hooks: object, state: object
) -> Tensor:
    return _with_class(rushlight.nn.Parameter, data, requires_grad, state)


def _rebuild_from_type_v2(rebuild: Any, cls: type[Tensor], arguments: Any, state: object) -> Tensor:
    data = rebuild(*arguments)
    return _with_class(cls, data, data.requires_grad, state)


def _rebuild_meta_tensor_no_storage(
    dtype: _types.dtype, size: tuple[int, ...], stride: tuple[int, ...], requires_grad: bool
) -> Tensor:
    return _C.empty_strided(size, stride, dtype=dtype, device="meta", requires_grad=requires_grad)


def reduce_meta(tensor: Tensor) -> tuple[Any, tuple[Any, ...]]:
    strides = tuple(map(abs, tensor.stride()))
    description = tensor.dtype, tuple(tensor.shape), strides, tensor.requires_grad
    return _rebuild_meta_tensor_no_storage, description


def _rebuild_device_tensor_from_cpu_tensor(
    data: Tensor, dtype: _types.dtype, device: object, grad: bool
) -> Tensor:
    """For devices whose tensors PyTorch saves through the CPU. They stay where they loaded."""
    return _converted(data, lambda values: values.to(dtype)).requires_grad_(grad)


def quantized_arguments(tensor: Tensor) -> tuple[Any, ...]:
    """Those of `_rebuild_qtensor`."""
    codes, scales, zero_points = _C._to_codes(tensor)
    quantizer: tuple[Any, ...]
    if scales.ndim:
        quantizer = (_types.per_channel_affine, scales, zero_points, tensor.q_per_channel_axis())
    else:
        quantizer = (_types.per_tensor_affine, scales.item(), zero_points.item())
    stored = codes
    if tensor.dtype is _dtypes.quint4x2:
        # Two codes go in a byte, and yet PyTorch may ask for a byte for each.
        codes = codes.contiguous()
        pairs = _C.cat([codes.flatten(), codes.new_zeros(codes.numel())]).view(codes.numel(), 2)
        stored = pairs[:, 0] | pairs[:, 1] << 4
    storage = TypedStorage(wrap_storage=stored.untyped_storage(), dtype=tensor.dtype)
    geometry = (0, tuple(codes.shape), codes.stride())
    return storage, *geometry, quantizer, False, OrderedDict()


def follow_alias() -> None:
    """Once `torch` is Rushlight, makes `pickle` write PyTorch's paths for these functions."""
    if sys.modules.get("torch") is not rushlight or _set_obj_state.__module__ != __name__:
        return
    builders = _rebuild_meta_tensor_no_storage, _rebuild_parameter, _rebuild_qtensor
    for function in (*builders, _rebuild_sparse_tensor, _rebuild_tensor_v3, _set_obj_state):
        function.__module__ = "torch._utils"
    rushlight.storage._load_from_bytes.__module__ = "torch.storage"
    Tensor._make_subclass.__module__ = "torch"


_lazy.complete(__name__)
