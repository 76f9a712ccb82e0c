"""Older and rarer top-level ops, each in terms of a common one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import _C
from rushlight._core._overriding import factory, overridable
from rushlight._core._tensor import Tensor

_Ints = int | Sequence[int]


@overridable
def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """`linalg.multi_dot`."""
    if len(matrices) == 1:
        return (
            matrices[0].clone() if out is None else out.resize_as_(matrices[0]).copy_(matrices[0])
        )
    return _C.linalg_multi_dot(matrices, out=out)


@overridable
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: _Ints,
    padding: _Ints,
    dilation: _Ints,
    transposed: bool,
    output_padding: _Ints,
    groups: int,
) -> Any:
    """Any of the convolutions, with the rank of the weight."""
    rank = weight.ndim - 2
    if transposed:
        settings = stride, padding, output_padding, groups, dilation
        return getattr(_C, f"conv_transpose{rank}d")(input, weight, bias, *settings)
    return getattr(_C, f"conv{rank}d")(input, weight, bias, stride, padding, dilation, groups)


@overridable
def norm_except_dim(v: Tensor, pow: float = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, or with -1 of the whole."""
    if dim == -1:
        return _C.linalg_vector_norm(v, pow)
    others = [d for d in range(v.ndim) if d != dim % v.ndim]
    return _C.linalg_vector_norm(v, pow, others, True) if others else v.abs()


@overridable
def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / norm_except_dim(v, 2, dim))


@factory
def from_file(
    filename: str | os.PathLike[str],
    shared: bool | None = None,
    size: int | None = 0,
    *,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """A vector over a file's first `size` elements. With `shared`, writes reach the file."""
    result = _C.empty(0, dtype=dtype, layout=layout, device=device or "cpu")
    if not result.is_cpu:
        raise RuntimeError(f"from_file: a file can be mapped only on the CPU, not on {device}")
    storage = rushlight.UntypedStorage.from_file(
        filename, bool(shared), (size or 0) * result.itemsize
    )
    return result.set_(storage).requires_grad_(requires_grad)


@overridable
def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest solutions of `A x = value B x`, for symmetric A and definite B.

    They are found directly, to full precision, so the settings of the iteration have no effect.
    """
    count = k or (1 if X is None else X.size(-1))
    if B is None:
        values, vectors = _C.linalg_eigh(A)
    else:
        root = _C.linalg_cholesky(B)
        half = _C.linalg_solve_triangular(root, A, upper=False)
        values, vectors = _C.linalg_eigh(_C.linalg_solve_triangular(root, half.mH, upper=False))
        vectors = _C.linalg_solve_triangular(root.mH, vectors, upper=True)
    if largest is not False:
        values, vectors = values.flip(-1), vectors.flip(-1)
    return values[..., :count], vectors[..., :count]
