"""Products in which a matrix is sparse."""

from __future__ import annotations

import math
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._sparse import _pointwise, _shapes
from rushlight._sparse._conversion import cast, in_layout
from rushlight._sparse._entries import (
    COO,
    CSR,
    OPS,
    Form,
    entries,
    is_sparse,
    keys_of,
    make,
    merged,
    rank_of,
    refuse,
    serves,
    spans,
    unhooked,
)
from rushlight._sparse._making import compressed_indices
from rushlight._sparse._whole_gradients import takes_whole_gradient
from rushlight.amp import autocast_mode
from rushlight.autograd.function import Function


def _mix(sparse: Tensor, dense: Tensor, transposed: bool) -> Tensor:
    own = entries(sparse)
    return _C._sparse_mix(own.model, own.values, dense, transposed)


class _WholeProduct(Function):
    """A product that gives the sparse operand the gradient that a dense one would get."""

    @staticmethod
    @unhooked
    def forward(ctx: Any, sparse: Tensor, dense: Tensor, transposed: bool) -> Tensor:
        ctx.save_for_backward(sparse, dense)
        ctx.transposed = transposed
        return _mix(sparse, dense, transposed)

    @staticmethod
    @unhooked
    def backward(ctx: Any, *grad_outputs: Tensor) -> Any:
        (grad,), (sparse, dense) = grad_outputs, ctx.saved_tensors
        whole = other = None
        if ctx.needs_input_grad[0] and _C._will_engine_execute_node(ctx.next_functions[0][0]):
            whole = dense.conj() @ grad.T if ctx.transposed else grad @ dense.mH
        if ctx.needs_input_grad[1]:
            other = _mix(OPS["conj"](sparse), grad, not ctx.transposed)
        return whole, other, None


def _check_matrices(op: str, first: Tensor, second: Tensor) -> None:
    if first.ndim != 2 or second.ndim != 2 or first.shape[1] != second.shape[0]:
        raise RuntimeError(
            f"{op}: shapes {list(first.shape)} and {list(second.shape)} cannot be multiplied as"
            " matrices"
        )
    if first.dtype is not second.dtype:
        raise RuntimeError(
            f"{op}: both operands must have the same dtype, not {first.dtype} and {second.dtype}"
        )
    if any(is_sparse(x) and rank_of(x) != 2 for x in (first, second)):
        refuse(op, " for a tensor with dense dimensions")


def _of_sparse_matrices(first: Tensor, second: Tensor) -> Tensor:
    left, right = merged(first), merged(in_layout(second, CSR))
    starts = compressed_indices(right.model, -2)
    inner = left.indices[1]
    owners, places = spans(starts[inner], starts.diff()[inner])
    indices = _C.stack([left.indices[0][owners], right.indices[1][places]])
    terms = left.values[owners] * right.values[places]
    form = left.form._replace(is_coalesced=False)
    return _C._sparse_coalesce(make(indices, terms, (first.shape[0], second.shape[1]), form))


def _autocast(operand: Tensor) -> Tensor:
    place = operand.device.type
    is_cast = operand.is_floating_point() and operand.element_size() < 8 and place != "meta"
    if not (is_cast and autocast_mode.is_autocast_enabled(place)):
        return operand
    dtype = autocast_mode.get_autocast_dtype(place)
    return cast(operand, dtype) if is_sparse(operand) else operand.to(dtype)


def product(first: Tensor, second: Tensor, is_masked: bool = True) -> Tensor:
    """If `is_masked`, the gradient of a sparse operand has only its own entries."""
    first, second = _autocast(first), _autocast(second)
    _check_matrices("mm", first, second)
    if is_sparse(first) == is_sparse(second):
        return _of_sparse_matrices(first, second) if is_sparse(first) else first @ second
    flipped = is_sparse(second)
    sparse, dense = (second, first.T) if flipped else (first, second)
    multiply = _WholeProduct.apply if not is_masked and takes_whole_gradient(sparse) else _mix
    result: Tensor = multiply(sparse, dense, flipped)
    return result.T.contiguous() if flipped else result


def reduced_product(sparse: Tensor, dense: Tensor, reduce: str) -> Tensor:
    """Each row's terms are combined in another way than by adding. An empty row gives zeros."""
    _check_matrices("mm", sparse, dense)
    if (
        reduce not in ("mean", "amax", "amin", "max", "min")
        or not is_sparse(sparse)
        or is_sparse(dense)
    ):
        raise RuntimeError(
            "sparse.mm: reduce must be sum, mean, amax or amin, of sparse times dense, not"
            f" {reduce!r}"
        )
    _, (rows, columns), values = merged(sparse)
    if reduce == "mean":
        return (
            product(sparse, dense) / _C.bincount(rows, minlength=len(sparse)).clamp(min=1)[:, None]
        )
    blank = dense.new_zeros(len(sparse), dense.shape[1])
    return blank.index_reduce(
        0, rows, dense[columns] * values[:, None], f"a{reduce[-3:]}", include_self=False
    )


@serves("mm dsmm spmm")
def _mm(input: Tensor, mat2: Tensor) -> Tensor:
    return product(input, mat2, is_masked=False)


@serves("mv")
def _mv(input: Tensor, vec: Tensor) -> Tensor:
    if vec.ndim != 1 or is_sparse(vec):
        raise RuntimeError(
            f"mv: the second operand must be a dense vector, not of shape {list(vec.shape)}"
        )
    return _mm(input, vec[:, None])[:, 0]


def as_block_diagonal(stack: Tensor) -> Tensor:
    """The matrices of a sparse stack along the diagonal of one."""
    own = entries(stack)
    if len(own.indices) != stack.ndim:
        refuse("bmm", " for a tensor with dense dimensions")
    *batch, rows, columns = stack.shape
    which = keys_of(own.indices[:-2], batch)
    indices = _C.stack([which * rows + own.indices[-2], which * columns + own.indices[-1]])
    return make(indices, own.values, (math.prod(batch) * rows, math.prod(batch) * columns), Form())


@serves("bmm")
def _bmm(input: Tensor, mat2: Tensor) -> Tensor:
    if not is_sparse(input) or is_sparse(mat2):
        refuse("bmm", " but of a sparse stack and a dense one")
    if input.shape[:-2] != mat2.shape[:-2] or input.shape[-1] != mat2.shape[-2]:
        raise RuntimeError(
            f"bmm: shapes {list(input.shape)} and {list(mat2.shape)} cannot be multiplied"
        )
    rows = product(as_block_diagonal(input), mat2.flatten(0, -2))
    return rows.view(*input.shape[:-1], mat2.shape[-1])


@serves("matmul __matmul__ linalg_matmul")
def matmul(input: Tensor, other: Tensor) -> Tensor:
    if not is_sparse(input):
        if other.ndim != 2:
            refuse("matmul", " for a sparse second operand that is not a matrix")
        rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
        return _mm(rows, other).view(*input.shape[:-1], other.shape[1])
    if input.ndim > 2:
        return _bmm(input, other)
    if other.ndim == 1:
        return _mv(input, other)
    if other.ndim == 2 or is_sparse(other):
        return _mm(input, other)
    columns = other.movedim(-2, 0)
    return _mm(input, columns.flatten(1)).view(len(input), *columns.shape[1:]).movedim(0, -2)


OPS["__rmatmul__"] = lambda input, other: matmul(other, input)


def added(input: Tensor, terms: Tensor, beta: Any, alpha: Any) -> Tensor:
    """`beta * input + alpha * terms`. If `beta` is zero, no NaN in the input counts."""
    if is_sparse(input) or is_sparse(terms):
        return _pointwise.add(_pointwise.scaled(input, beta), terms, alpha=alpha)
    scaled = _pointwise.scaled(terms, alpha)
    return scaled if beta == 0 else _C.add(scaled, input.expand_as(terms), alpha=beta)


@serves("addmm")
def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return added(input, _mm(mat1, mat2), beta, alpha)


@serves("addmv")
def _addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return added(input, _mv(mat, vec), beta, alpha)


@serves("linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result = matmul(input, _shapes.t(weight) if is_sparse(weight) else weight.T)
    if bias is None:
        return result
    return _pointwise.add(result, bias) if is_sparse(result) else result + bias


def sampled(input: Tensor, mat1: Tensor, mat2: Tensor, beta: Any, alpha: Any) -> Tensor:
    if not is_sparse(input) or is_sparse(mat1) or is_sparse(mat2):
        raise RuntimeError("sampled_addmm: the input must be sparse, and both matrices dense")
    if mat1.ndim > 2 and input.ndim == 2:
        stack = _shapes.stack([input] * math.prod(mat1.shape[:-2]))
        _, indices, values = merged(stack)
        places = _C.stack([*_C.unravel_index(indices[0], mat1.shape[:-2]), *indices[1:]])
        input = make(places, values, (*mat1.shape[:-2], *input.shape), Form(input.layout))
    own = merged(input)
    if input.ndim == 2:
        terms = _C._sparse_sample(own.model, mat1, mat2)
    elif (*mat1.shape[:-1], mat2.shape[-1]) == input.shape and mat1.shape[:-2] == mat2.shape[:-2]:
        terms = _C._sparse_sample(
            as_block_diagonal(own.model), mat1.flatten(0, -2), mat2.mT.flatten(0, -2).T
        )
    else:
        raise RuntimeError(
            f"sampled_addmm: {list(mat1.shape)} times {list(mat2.shape)} is not {list(input.shape)}"
        )
    return own.with_values(added(own.values, terms, beta, alpha))


@serves("hspmm")
def hspmm(mat1: Tensor, mat2: Tensor) -> Tensor:
    _check_matrices("hspmm", mat1, mat2)
    _, indices, values = merged(in_layout(mat1, COO))
    rows, places = indices[0].unique_consecutive(return_inverse=True)
    packed = make(
        _C.stack([places, indices[1]]), values, (len(rows), mat1.shape[1]), Form(COO, True)
    )
    return make(rows[None], product(packed, mat2), (len(mat1), mat2.shape[1]), Form(COO, True))


@serves("smm")
def smm(input: Tensor, mat: Tensor) -> Tensor:
    _, (rows,), values = merged(hspmm(input, mat))
    places = _C.cartesian_prod(rows, _C.arange(mat.shape[1], device=rows.device)).T
    return make(places, values.flatten(), (len(input), mat.shape[1]), Form(COO, True))


@serves("sspaddmm")
def sspaddmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return added(input, smm(mat1, mat2), beta, alpha)
