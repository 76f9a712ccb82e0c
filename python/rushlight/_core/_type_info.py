"""The limits of dtypes."""

from __future__ import annotations

import math

from rushlight import _C
from rushlight._core import _dtypes, _types

# The bits of the exponent, and those stored of the significand.
_FLOAT_BITS = {"float16": (5, 10), "bfloat16": (8, 7), "float32": (8, 23), "float64": (11, 52)}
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
        if self.dtype not in _FLOAT_BITS:
            raise TypeError(f"finfo requires a floating point input type, not {type}; see iinfo")
        exponent, significand = _FLOAT_BITS[self.dtype]
        bias = 2 ** (exponent - 1) - 1
        self.bits = 1 + exponent + significand
        self.eps = math.ldexp(1, -significand)
        self.max = math.ldexp(2 - self.eps, bias)
        self.min = -self.max
        self.smallest_normal = self.tiny = math.ldexp(1, 1 - bias)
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
