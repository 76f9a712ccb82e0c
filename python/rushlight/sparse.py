"""Ops on sparse tensors. The gradient of a sparse operand has only that operand's entries."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _C
from rushlight._core import _typed_tensors, _types
from rushlight._core._grad_mode import _decorate
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy
from rushlight._sparse import _making, _products, _reductions
from rushlight._sparse._entries import COO, CSC, CSR, is_sparse, spans, unhooked

__all__ = [
    "addmm",
    "as_sparse_gradcheck",
    "check_sparse_tensor_invariants",
    "from_scipy",
    "log_softmax",
    "mm",
    "sampled_addmm",
    "softmax",
    "spdiags",
    "sum",
    "to_scipy",
]


@unhooked
def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """A matrix product. `reduce` may also combine each row's terms by "mean", "amax" or "amin"."""
    if reduce == "sum":
        return _products.product(mat1, mat2)
    return _products.reduced_product(mat1, mat2, reduce)


@unhooked
def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * mat + alpha * mm(mat1, mat2)`."""
    return _products.added(mat, _products.product(mat1, mat2), beta, alpha)


@unhooked
def sampled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    """`beta * input + alpha * mat1 @ mat2`, computed only at the entries of the sparse input."""
    return _products.sampled(input, mat1, mat2, beta, alpha)


@unhooked
def sum(
    input: Tensor, dim: int | Sequence[int] | None = None, dtype: _types.dtype | None = None
) -> Tensor:
    """The sums along `dim`. They are dense if no sparse dimension is left."""
    return _reductions.total(input, dim, dtype=dtype)


@unhooked
def softmax(input: Tensor, dim: int, *, dtype: _types.dtype | None = None) -> Tensor:
    """The softmax of the stored entries: the others count as minus infinity."""
    return _reductions.softmax(input, dim, dtype, logarithm=False)


@unhooked
def log_softmax(input: Tensor, dim: int, *, dtype: _types.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, at the stored entries."""
    return _reductions.softmax(input, dim, dtype, logarithm=True)


def spdiags(
    diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: _types.layout | None = None
) -> Tensor:
    """A matrix whose diagonal `offsets[i]` holds `diagonals[i, j]` in column j."""
    diagonals, offsets = _C.atleast_2d(diagonals), offsets.reshape(-1)
    if diagonals.ndim != 2 or len(shape) != 2 or len(offsets.unique()) != len(diagonals) != 0:
        raise RuntimeError(
            "spdiags: needs a row of diagonals for each distinct offset, and a matrix's shape"
        )
    starts = offsets.clamp(min=0)
    ends = (offsets + shape[0]).clamp(max=min(shape[1], diagonals.shape[1]))
    which, columns = spans(starts, (ends - starts).clamp(min=0))
    indices = _C.stack([columns - offsets[which], columns])
    return _making.sparse_coo_tensor(indices, diagonals[which, columns], shape).to_sparse(
        layout=layout
    )


def from_scipy(matrix: Any) -> Tensor:
    """A copy of a SciPy sparse array or matrix: as CSR or CSC if it is, and otherwise as COO."""
    if matrix.format in ("csr", "csc") and matrix.ndim == 2:
        starts, places, values = map(_C.tensor, (matrix.indptr, matrix.indices, matrix.data))
        return _making.sparse_compressed_tensor(
            starts, places, values, matrix.shape, layout=CSR if matrix.format == "csr" else CSC
        )
    coo = matrix.tocoo()
    coordinates = coo.coords if coo.ndim != 2 else (coo.row, coo.col)
    return _making.sparse_coo_tensor(
        _C.stack(list(map(_C.tensor, coordinates))), _C.tensor(coo.data), coo.shape
    )


def to_scipy(input: Tensor) -> Any:
    """A copy of a sparse matrix, as a SciPy array in the same format."""
    import scipy.sparse  # type: ignore[import-untyped]

    if not is_sparse(input) or input.ndim != 2 or input.dense_dim():
        raise RuntimeError(
            f"to_scipy: needs a sparse matrix of scalars, not a {input.layout} tensor of shape"
            f" {list(input.shape)}"
        )
    own: Any = input.detach().cpu()
    *indices, values = (part.numpy().copy() for part in own._parts().values())
    if input.layout is COO:
        return scipy.sparse.coo_array((values, tuple(indices[0])), shape=tuple(input.shape))
    kind = scipy.sparse.csr_array if input.layout is CSR else scipy.sparse.csc_array
    return kind((values, *indices[::-1]), shape=tuple(input.shape))


class check_sparse_tensor_invariants:
    """PyTorch's switch for checking indices. Here they are checked whatever it says."""

    _is_enabled = False

    def __init__(self, enable: bool = True) -> None:
        self._wanted = enable

    @staticmethod
    def is_enabled() -> bool:
        """What was last asked for."""
        return check_sparse_tensor_invariants._is_enabled

    @staticmethod
    def enable() -> None:
        """Sets the switch."""
        check_sparse_tensor_invariants._is_enabled = True

    @staticmethod
    def disable() -> None:
        """Clears the switch."""
        check_sparse_tensor_invariants._is_enabled = False

    def __enter__(self) -> None:
        self._before = self.is_enabled()
        check_sparse_tensor_invariants._is_enabled = self._wanted

    def __exit__(self, *exception: object) -> None:
        check_sparse_tensor_invariants._is_enabled = self._before

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _decorate(lambda: type(self)(self._wanted), function)


def as_sparse_gradcheck(gradcheck: Callable[..., bool]) -> Callable[..., bool]:
    """`gradcheck` for a function of sparse tensors, which moves only their stored values."""

    @functools.wraps(gradcheck)
    def check(
        func: Callable[..., Any], inputs: Any, *, masked: bool = False, **options: Any
    ) -> bool:
        given = tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)
        models = [
            _C._sparse_coalesce(x.detach()) if is_sparse(x) and x.requires_grad else None
            for x in given
        ]

        def of_values(*args: Any) -> Any:
            pairs = zip(models, args, strict=True)
            result = func(
                *(x if model is None else _C._sparse_like(model, x) for model, x in pairs)
            )
            results = result if isinstance(result, (tuple, list)) else (result,)
            return tuple(y.to_dense() if isinstance(y, Tensor) else y for y in results)

        values = [
            x if model is None else _C._sparse_stored(model).clone().requires_grad_()
            for model, x in zip(models, given, strict=True)
        ]
        return gradcheck(of_values, values, **options)

    return check


class _SparseType(type):
    """An older way to make a COO tensor, and to test for one, such as `sparse.FloatTensor`."""

    dtype: _types.dtype

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return _making.construct(cls.dtype, args, device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return is_sparse(instance) and instance.is_sparse and instance.dtype is cls.dtype


def _sparse_type(dense: Any) -> Any:
    return _SparseType(
        dense.__name__, (), {"dtype": dense.dtype, "_dense": dense, "__doc__": _SparseType.__doc__}
    )


BFloat16Tensor = _sparse_type(_typed_tensors.BFloat16Tensor)
ByteTensor = _sparse_type(_typed_tensors.ByteTensor)
CharTensor = _sparse_type(_typed_tensors.CharTensor)
DoubleTensor = _sparse_type(_typed_tensors.DoubleTensor)
FloatTensor = _sparse_type(_typed_tensors.FloatTensor)
HalfTensor = _sparse_type(_typed_tensors.HalfTensor)
IntTensor = _sparse_type(_typed_tensors.IntTensor)
LongTensor = _sparse_type(_typed_tensors.LongTensor)
ShortTensor = _sparse_type(_typed_tensors.ShortTensor)

_lazy.complete(__name__)
