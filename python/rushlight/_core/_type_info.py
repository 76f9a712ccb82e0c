"""The limits of dtypes."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core import _dtypes, _types

# The bits in all, those stored of the significand, the least exponent, and the largest number.
_FLOATS = {
    "float8_e4m3fn": (8, 3, -6, 448.0),
    "float8_e4m3fnuz": (8, 3, -7, 240.0),
    "float8_e5m2": (8, 2, -14, 57344.0),
    "float8_e5m2fnuz": (8, 3, -15, 57344.0),  # it stores 2, but PyTorch gives the eps of 3
    "float8_e8m0fnu": (8, 0, -127, 2.0**127),
    "float16": (16, 10, -14, 65504.0),
    "bfloat16": (16, 7, -126, float.fromhex("0x1.fep127")),
    "float32": (32, 23, -126, float.fromhex("0x1.fffffep127")),
    "float64": (64, 52, -1022, float.fromhex("0x1.fffffffffffffp1023")),
}
_REAL_PART = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
_PYTHON_TYPES = {int: _dtypes.int64, float: _dtypes.float64, complex: _dtypes.complex128}


def _name_of(given: _types.dtype | type) -> str:
    dtype = _PYTHON_TYPES.get(given) if isinstance(given, type) else given
    return dtype._name if isinstance(dtype, _types.dtype) else ""


class _Limits:
    _shown: tuple[str, ...]
    dtype: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        fields = "".join(f"{name}={getattr(self, name):g}, " for name in self._shown)
        return f"{type(self).__name__}({fields}dtype={self.dtype})"


class finfo(_Limits):
    """The limits of a floating-point dtype, or of a complex one's parts."""

    _shown = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")

    def __init__(self, type: _types.dtype | type | None = None) -> None:
        name = _name_of(_C.get_default_dtype() if type is None else type)
        self.dtype = _REAL_PART.get(name, name)
        if self.dtype not in _FLOATS:
            raise TypeError(f"finfo requires a floating point input type, not {type}; see iinfo")
        self.bits, significand, least_exponent, self.max = _FLOATS[self.dtype]
        self.eps = math.ldexp(1, -significand)
        self.smallest_normal = self.tiny = math.ldexp(1, least_exponent)
        self.min = -self.max if significand else self.tiny
        self.resolution = float(f"1e-{int(significand * math.log10(2))}")


class iinfo(_Limits):
    """The limits of an integer or quantized dtype."""

    _shown = ("min", "max")

    def __init__(self, type: _types.dtype | type) -> None:
        self.dtype = _name_of(type)
        sign, found, width = self.dtype.removeprefix("q").partition("int")
        if not found:
            raise TypeError(f"iinfo requires an integer input type, not {type}; see finfo")
        value_bits = int(width.partition("x")[0])
        self.bits = max(value_bits, 8)
        self.min = 0 if sign == "u" else -(1 << (value_bits - 1))
        self.max = self.min + (1 << value_bits) - 1
