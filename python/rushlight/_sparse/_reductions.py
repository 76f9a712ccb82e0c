"""Sums, norms and softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight import _C
from rushlight._core import _types
from rushlight._core._tensor import Tensor
from rushlight._sparse._entries import (
    Form,
    entries,
    is_sparse,
    keys_of,
    make,
    merged,
    refuse,
    serves,
    wrap_dim,
)
from rushlight._sparse._whole_gradients import linear

_Dims = int | Sequence[int] | None


def _dims(op: str, dim: _Dims, rank: int) -> list[int]:
    dims = [wrap_dim(op, d, rank) for d in ([dim] if isinstance(dim, int) else dim or range(rank))]
    if len(set(dims)) != len(dims):
        raise RuntimeError(f"{op}: a dim appears multiple times in {dim}")
    return dims


def total(
    input: Tensor, dim: _Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None
) -> Tensor:
    """The result is dense if no sparse dimension is left."""
    dims = _dims("sum", dim, input.ndim)
    own = entries(input)
    rank = len(own.indices)
    dense_dims = [d - rank + 1 for d in dims if d >= rank]
    if not keepdim and len(dims) - len(dense_dims) >= rank:
        return own.values.sum([0, *dense_dims], dtype=dtype)
    values = own.values[None].sum([0, *(d + 1 for d in dense_dims)], keepdim=True, dtype=dtype)[0]
    indices = own.indices.clone()
    indices[[d for d in dims if d < rank]] = 0
    shape = [1 if d in dims else size for d, size in enumerate(input.shape)]
    if keepdim:
        return _C._sparse_coalesce(
            make(indices, values, shape, own.form._replace(is_coalesced=False))
        )
    kept = [d for d in range(input.ndim) if d not in dims]
    values = values.squeeze(dense_dims) if dense_dims else values
    return _C._sparse_coalesce(
        make(indices[[d for d in kept if d < rank]], values, [shape[d] for d in kept], Form())
    )


@serves("sum")
def _sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    shape, dims = input.shape, _dims("sum", dim, input.ndim)
    kept = [1 if d in dims else size for d, size in enumerate(shape)]
    return linear(
        input,
        lambda x: total(x, dim, keepdim, dtype=dtype),
        lambda grad: grad.to_dense().reshape(kept).expand(shape),
    )


@serves("any")
def _any(input: Tensor, *args: Any, **keywords: Any) -> Tensor:
    if args or keywords:
        refuse("any", " along a dimension")
    return merged(input).values.any()


@serves("norm linalg_vector_norm vector_norm")
def _norm(
    input: Tensor,
    p: Any = 2,
    dim: _Dims = None,
    keepdim: bool = False,
    *,
    ord: Any = None,
    dtype: Any = None,
) -> Tensor:
    order = 2 if (p := p if ord is None else ord) in (None, "fro") else p
    if keepdim or len(_dims("norm", dim, input.ndim)) < input.ndim or order == "nuc":
        refuse("norm", " but that of all the elements")
    values = merged(input).values.flatten()
    # One zero stands for all that are not stored.
    padded = _C.constant_pad_nd(values, (0, int(len(values) < input.numel())))
    return _C.linalg_vector_norm(padded, order, dtype=dtype)


def softmax(input: Tensor, dim: int, dtype: _types.dtype | None, logarithm: bool) -> Tensor:
    """Entries that are not stored count as minus infinity."""
    if not is_sparse(input):
        raise NotImplementedError("sparse.softmax: the tensor is dense; use torch.softmax")
    dim = wrap_dim("softmax", dim, input.ndim)
    own = merged(input)
    values, rank = own.values.to(dtype or input.dtype), len(own.indices)
    if dim >= rank:
        return own.with_values(
            (_C.log_softmax if logarithm else _C.softmax)(values, dim - rank + 1)
        )
    others = [d for d in range(rank) if d != dim]
    distinct, groups = keys_of(own.indices[others], [input.shape[d] for d in others]).unique(
        return_inverse=True
    )
    shape = (len(distinct), *values.shape[1:])
    highest = values.new_full(shape, -math.inf).index_reduce_(0, groups, values.detach(), "amax")
    shifted = values - highest[groups]
    totals = values.new_zeros(shape).index_add(0, groups, shifted.exp())[groups]
    return own.with_values(shifted - totals.log() if logarithm else shifted.exp() / totals)
