"""The element-wise ops that leave a zero as it is, and sums and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._core import _types
from rushlight._core._tensor import Tensor
from rushlight._sparse._conversion import assign, cast, clone
from rushlight._sparse._entries import (
    OPS,
    Entries,
    entries,
    has_history,
    is_sparse,
    keys_of,
    make,
    merged,
    rank_of,
    refuse,
    serves,
)
from rushlight._sparse._whole_gradients import linear

_LINEAR = "neg negative positive conj conj_physical resolve_conj real imag deg2rad rad2deg"
_KEEPING_ZERO = """
    abs absolute angle arcsin arcsinh arctan arctanh asin asinh atan atanh ceil erf erfinv expm1 fix
    floor frac isinf isnan isneginf isposinf log1p nan_to_num relu round sgn sign signbit sin sinh
    sqrt square tan tanh trunc
"""


def _on_values(name: str, take_apart: Callable[[Tensor], Entries]) -> Callable[..., Tensor]:
    def apply(input: Tensor, *args: Any, **keywords: Any) -> Tensor:
        own = take_apart(input)
        return own.with_values(getattr(_C, name)(own.values, *args, **keywords))

    return apply


OPS.update({name: _on_values(name, entries) for name in _LINEAR.split()})
OPS.update({name: _on_values(name, merged) for name in _KEEPING_ZERO.split()})
OPS.update(__neg__=OPS["neg"], __pos__=OPS["positive"], __abs__=OPS["abs"])


def _if_zero_stays(name: str) -> Callable[..., Tensor]:
    """An op with numbers as its other operands, which decide whether its result is sparse."""

    def apply(input: Tensor, *args: Any, **keywords: Any) -> Tensor:
        operands = [x for x in (*args, *keywords.values()) if isinstance(x, Tensor)]
        if not is_sparse(input) or any(x.ndim or is_sparse(x) for x in operands):
            raise RuntimeError(
                f"{name}: a sparse tensor takes only a scalar or zero-dim dense operand"
            )
        op = getattr(_C, name)
        zero = _C.zeros((), dtype=input.dtype, device=input.device)
        if name in ("pow", "clamp", "clip") and op(zero, *args, **keywords) != 0:
            raise RuntimeError(
                f"{name}: with these arguments it would make a sparse tensor dense; call"
                " to_dense() first"
            )
        is_linear = name in ("div", "divide", "true_divide") and not keywords.get("rounding_mode")
        own = entries(input) if is_linear else merged(input)
        return own.with_values(op(own.values, *args, **keywords))

    return apply


OPS.update(
    {
        name: _if_zero_stays(name)
        for name in ("div", "divide", "true_divide", "floor_divide", "pow", "clamp", "clip")
    }
)
OPS.update(__truediv__=OPS["div"], __floordiv__=OPS["floor_divide"], __pow__=OPS["pow"])


def scaled(tensor: Tensor, factor: Any) -> Tensor:
    if not isinstance(factor, Tensor) and factor == 1:
        return tensor
    return mul(tensor, factor) if is_sparse(tensor) else tensor * factor


@serves("add __add__ __radd__")
def add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
        raise RuntimeError("add(sparse, number) would be dense; call to_dense() first")
    other = scaled(other, alpha)
    dtype = _C.promote_types(input.dtype, other.dtype)
    if is_sparse(input) and is_sparse(other):
        parts = [cast(input, dtype), cast(other, dtype)]
        if input.shape == other.shape and rank_of(input) != rank_of(other):
            # A tensor with no entries is zero, however it splits its dimensions.
            empty, full = sorted(parts, key=lambda x: len(_C._sparse_stored(x)))
            if not len(_C._sparse_stored(empty)) and not has_history(empty):
                return clone(full)
        return _C._sparse_add(*parts)
    sparse, dense = (input, other) if is_sparse(input) else (other, input)
    return _add_(
        dense.to(dtype).expand(sparse.shape).clone(memory_format=_types.contiguous_format), sparse
    )


@serves("sub subtract __sub__")
def sub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    return add(input, other, alpha=-alpha)


@serves("__rsub__")
def _rsub(input: Tensor, other: Any) -> Tensor:
    return sub(other, input)


@serves("add_ __iadd__")
def _add_(input: Tensor, other: Any, *, alpha: Any = 1) -> Tensor:
    if not is_sparse(other):
        raise RuntimeError(
            "add(sparse, dense) cannot be stored in the sparse tensor; use dense + sparse"
        )
    other = scaled(other, alpha)
    if is_sparse(input):
        return assign(input, add(input, other))
    if has_history(other):  # as in PyTorch, its gradient is dense
        return input.add_(_C._sparse_stand_for(_C._sparse_to_dense(other.detach()), other))
    if not _C.can_cast(other.dtype, input.dtype):
        raise RuntimeError(f"add_: result type {other.dtype} can't be cast to {input.dtype}")
    return _C._sparse_add_(input, other)


@serves("sub_ subtract_ __isub__")
def _sub_(input: Tensor, other: Any, *, alpha: Any = 1) -> Tensor:
    return _add_(input, other, alpha=-alpha)


def _intersection(input: Tensor, other: Tensor) -> Tensor:
    first, second = merged(input), merged(other)
    if input.shape != other.shape or len(first.indices) != len(second.indices):
        raise RuntimeError(
            f"mul: sparse tensors do not broadcast, but the shapes are {list(input.shape)} and"
            f" {list(other.shape)}"
        )
    shared = _C.isin(keys_of(first.indices, input.shape), keys_of(second.indices, input.shape))
    product = first._replace(values=first.values * _C._sparse_values_at(other, first.model))
    return make(*product.kept(shared), input.shape, first.form)


@serves("mul multiply __mul__ __rmul__")
def mul(input: Any, other: Any) -> Tensor:
    if is_sparse(input) and is_sparse(other):
        return _intersection(input, other)
    sparse, factor = (input, other) if is_sparse(input) else (other, input)
    if isinstance(factor, (int, float)):
        return linear(sparse, lambda x: _times(x, factor), lambda grad: grad * factor)
    return _times(sparse, factor)


def _times(sparse: Tensor, factor: Any) -> Tensor:
    own = entries(sparse)
    if isinstance(factor, Tensor) and factor.ndim:
        if factor.ndim > sparse.ndim or any(
            n not in (1, m) for n, m in zip(factor.shape[::-1], sparse.shape[::-1], strict=False)
        ):
            refuse("mul", f" that broadcasts {list(sparse.shape)} against {list(factor.shape)}")
        factor = _picked(factor[(None,) * (sparse.ndim - factor.ndim)], own.indices)
    return own.with_values(own.values * factor)


def _picked(dense: Tensor, indices: Tensor) -> Tensor:
    """The elements at the entries, without expanding, whose gradient would be of the full size."""
    places = [
        row if size > 1 else _C.zeros_like(row)
        for row, size in zip(indices, dense.shape, strict=False)
    ]
    return dense[tuple(places)] if places else dense[None]


def in_place(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place form of an op. The values are replaced, as other tensors may share them."""

    def apply(input: Tensor, *args: Any, **keywords: Any) -> Tensor:
        if not is_sparse(input):
            raise RuntimeError(
                "the result of this op is sparse, so a dense tensor cannot take it in place"
            )
        return assign(input, op(input, *args, **keywords))

    return apply


OPS.update(
    __imul__=in_place(mul),
    __itruediv__=in_place(OPS["div"]),
    __ifloordiv__=in_place(OPS["floor_divide"]),
    __ipow__=in_place(OPS["pow"]),
)
