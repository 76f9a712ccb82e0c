"""FloatTensor and its kin: constructors for one dtype, which also work with isinstance."""

from __future__ import annotations

from rushlight import _C
from rushlight._core import _dtypes, _types
from rushlight._core._tensor import Tensor

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


class tensortype(type):
    dtype: _types.dtype
    is_cuda: bool
    _device_type: str

    def __call__(cls, *args: object, **keywords: object) -> Tensor:
        return _C._construct(cls.dtype, args, {"device": cls._device_type, **keywords})

    def __instancecheck__(cls, instance: object) -> bool:
        return (
            isinstance(instance, Tensor)
            and instance.dtype is cls.dtype
            and instance.device.type == cls._device_type
        )


def typed_constructor(dtype: _types.dtype, device_type: str = "cpu") -> tensortype:
    """Makes a class like FloatTensor, for one dtype and type of device."""
    members = {
        "dtype": dtype,
        "is_cuda": device_type == "cuda",
        "_device_type": device_type,
        "__module__": "rushlight" if device_type == "cpu" else f"rushlight.{device_type}",
        "__doc__": f"Makes a {dtype} tensor from data, or an uninitialised one from sizes.",
    }
    return tensortype(dtype._constructor_name, (), members)


BFloat16Tensor = typed_constructor(_dtypes.bfloat16)
BoolTensor = typed_constructor(_dtypes.bool)
ByteTensor = typed_constructor(_dtypes.uint8)
CharTensor = typed_constructor(_dtypes.int8)
DoubleTensor = typed_constructor(_dtypes.float64)
FloatTensor = typed_constructor(_dtypes.float32)
HalfTensor = typed_constructor(_dtypes.float16)
IntTensor = typed_constructor(_dtypes.int32)
LongTensor = typed_constructor(_dtypes.int64)
ShortTensor = typed_constructor(_dtypes.int16)
