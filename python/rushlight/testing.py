"""Comparing results in tests."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight import _C
from rushlight._core import _dtypes, _types
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo, iinfo
from rushlight._imports import _lazy

__all__ = ["assert_allclose", "assert_close", "make_tensor"]

# rtol and atol. Every other dtype is compared exactly.
_TOLERANCES = {
    _dtypes.float16: (1e-3, 1e-5),
    _dtypes.bfloat16: (1.6e-2, 1e-5),
    _dtypes.float32: (1.3e-6, 1e-5),
    _dtypes.float64: (1e-7, 1e-7),
    _dtypes.complex32: (1e-3, 1e-5),
    _dtypes.complex64: (1.3e-6, 1e-5),
    _dtypes.complex128: (1e-7, 1e-7),
}
_OLD_TOLERANCES = {
    _dtypes.float16: (1e-3, 1e-3),
    _dtypes.float32: (1e-4, 1e-5),
    _dtypes.float64: (1e-5, 1e-8),
}
_NUMBER_DTYPES = {
    bool: _dtypes.bool,
    numbers.Integral: _dtypes.int64,
    numbers.Real: _dtypes.float64,
    numbers.Complex: _dtypes.complex128,
}


def _as_number(value: Any) -> Tensor | None:
    if hasattr(value, "__array_interface__") and not hasattr(value, "__len__"):
        value = value.item()
    for kind, dtype in _NUMBER_DTYPES.items():
        if isinstance(value, kind):
            return _C.tensor(value, dtype=dtype, device="cpu")
    return None


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))


def _index_of(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    index = []
    for size in reversed(shape):
        position, entry = divmod(position, size)
        index.append(entry)
    return tuple(reversed(index))


def _gaps(actual: Tensor, expected: Tensor) -> Tensor:
    """The absolute differences in float64, with integers too large for it still told apart."""
    if actual.dtype is expected.dtype is _dtypes.int64:
        high = (actual // 2**32 - expected // 2**32).double()
        return (high * 2**32 + (actual % 2**32 - expected % 2**32)).abs()
    return (_widened(actual) - _widened(expected)).abs()


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(_dtypes.complex128 if tensor.is_complex() else _dtypes.float64)


@dataclass
class _Comparison:
    allow_subclasses: bool
    tolerances: tuple[float, float] | None
    equal_nan: bool
    attributes: list[str]

    def find(self, actual: Any, expected: Any, path: str = "") -> str | None:
        """The first mismatch, in words."""
        keys: Any = ()
        problem = None
        if _is_sequence(actual) and _is_sequence(expected):
            keys = range(len(actual))
            if len(actual) != len(expected):
                problem = f"The length of the sequences mismatch: {len(actual)} != {len(expected)}"
        elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
            keys = actual.keys()
            if odd := set(actual) ^ set(expected):
                problem = f"The keys of the mappings do not match: only one has {odd}"
        elif actual is not None or expected is not None:
            problem = self._compare(*self._as_tensors(actual, expected))
        if problem:
            return problem + (f"\n\nThe failure occurred for item {path}" if path else "")
        found = (self.find(actual[key], expected[key], f"{path}[{key!r}]") for key in keys)
        return next(filter(None, found), None)

    def _as_tensors(self, actual: Any, expected: Any) -> tuple[Tensor, Tensor]:
        first, second = _as_number(actual), _as_number(expected)
        if first is not None and second is not None:
            return first, second
        related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
        if not self.allow_subclasses:
            related = type(actual) is type(expected)
        if not related or not hasattr(actual, "__array__"):
            raise TypeError(
                f"assert_close: cannot compare a {type(actual)} with a {type(expected)};"
                " give two tensors, arrays or numbers, or sequences or mappings of them"
            )
        if isinstance(actual, Tensor):
            return actual, expected
        return _C.as_tensor(actual, device="cpu"), _C.as_tensor(expected, device="cpu")

    def _compare(self, actual: Tensor, expected: Tensor) -> str | None:
        for name in self.attributes:
            one, other = (
                x.stride() if name == "stride" else getattr(x, name) for x in (actual, expected)
            )
            if one != other:
                return f"The values for attribute {name!r} do not match: {one} != {other}."
        if actual.layout is not expected.layout:
            actual, expected = actual.to_dense(), expected.to_dense()
        elif actual.layout is not _types.strided:
            (places, actual), (others, expected) = _entries(actual), _entries(expected)
            if not places.equal(others):
                return f"The sparse tensors have entries in different places:\n{places}\n{others}"
        actual, expected = (_plain_values(x) for x in (actual, expected))
        rtol, atol = self.tolerances or _loosest(actual.dtype, expected.dtype)
        gaps, sizes = _gaps(actual, expected), _widened(expected).abs()
        close = actual == expected
        if rtol or atol:
            close |= (gaps <= atol + rtol * sizes) & (gaps < float("inf"))
        if self.equal_nan:
            close |= (actual != actual) & (expected != expected)
        if close.all():
            return None
        word = "close" if rtol or atol else "equal"
        if actual.ndim == 0:
            lines = [f"Scalars are not {word}!\n", f"Expected {expected} but got {actual}."]
        else:
            wrong, count = int((~close).sum()), close.numel()
            share = f"{wrong} / {count} ({wrong / count:.1%})"
            lines = [f"Tensor-likes are not {word}!\n", f"Mismatched elements: {share}"]
        for kind, errors, limit in (("absolute", gaps, atol), ("relative", gaps / sizes, rtol)):
            counted = _C.where(close, 0, errors).reshape(-1)
            worst = int(counted.argmax())
            place = f" at index {_index_of(worst, actual.shape)}" if actual.ndim else ""
            allowed = f" (up to {limit} allowed)" if rtol or atol else ""
            lines.append(f"Greatest {kind} difference: {counted[worst]}{place}{allowed}")
        return "\n".join(lines)


def _entries(sparse: Tensor) -> tuple[Tensor, Tensor]:
    merged = sparse.detach().to_sparse().coalesce()
    return merged.indices().cpu(), merged.values()


def _plain_values(tensor: Any) -> Tensor:
    values: Tensor = tensor.dequantize() if getattr(tensor, "is_quantized", False) else tensor
    return values.detach().cpu()


def _loosest(*dtypes: _types.dtype) -> tuple[float, float]:
    rtols, atols = zip(*(_TOLERANCES.get(dtype, (0.0, 0.0)) for dtype in dtypes), strict=True)
    return max(rtols), max(atols)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    It compares tensors, arrays, numbers, and sequences and mappings of them. The tolerances, given
    both or neither, by default suit the dtype. `msg` replaces the message, or is called on it.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    checks = {
        "shape": True,
        "layout": check_layout,
        "stride": check_stride,
        "device": check_device,
        "dtype": check_dtype,
    }
    attributes = [name for name, checked in checks.items() if checked]
    comparison = _Comparison(allow_subclasses, tolerances, equal_nan, attributes)
    if problem := comparison.find(actual, expected):
        raise AssertionError(msg(problem) if callable(msg) else msg or problem)


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """The older, looser `assert_close`, which compares only values."""
    actual = _C.as_tensor(actual)
    expected = expected if isinstance(expected, Tensor) else actual.new_tensor(expected)
    if rtol is None and atol is None:
        rtol, atol = map(max, *(_OLD_TOLERANCES.get(x.dtype, (0, 0)) for x in (actual, expected)))
    assert_close(
        actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg
    )


def make_tensor(
    *shape: Any,
    dtype: _types.dtype,
    device: Any,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: _types.memory_format | None = None,
) -> Tensor:
    """Uniform values from `low` to below `high`: by default -9 to 9, within the dtype's range."""
    sizes = list(shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape)
    is_inexact = dtype.is_floating_point or dtype.is_complex
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: noncontiguous and memory_format are mutually exclusive")
    if requires_grad and not is_inexact:
        raise ValueError(f"make_tensor: a {dtype} tensor cannot have requires_grad=True")
    limits: Any = None if dtype is _dtypes.bool else (finfo if is_inexact else iinfo)(dtype)
    least, most = (limits.min, limits.max + (not is_inexact)) if limits else (0, 2)
    low, high = -9 if low is None else low, 9 + (not is_inexact) if high is None else high
    if not low <= high or high < least or low >= most or (low == high and not is_inexact):
        raise ValueError(f"make_tensor: no {dtype} value lies from {low=} to below {high=}")
    low, high = max(low, least), min(high, most, math.inf if is_inexact else 2**63 - 1)
    has_gaps = noncontiguous and math.prod(sizes) > 1
    result = _C.empty(
        [*sizes[:-1], sizes[-1] * 2] if has_gaps else sizes, dtype=dtype, device=device
    )
    if not is_inexact:
        result.random_(math.ceil(low), math.ceil(high))
    elif high - low <= most:
        (_C.view_as_real(result) if dtype.is_complex else result).uniform_(low, high)
    else:
        (_C.view_as_real(result) if dtype.is_complex else result).uniform_(low / 2, high / 2).mul_(
            2
        )
    result = result[..., 1::2] if has_gaps else result
    if memory_format is not None:
        result = result.clone(memory_format=memory_format)
    if exclude_zero:
        result[result == 0] = limits.tiny if is_inexact else 1
    return result.requires_grad_(requires_grad)


_lazy.complete(__name__)
