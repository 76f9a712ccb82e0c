"""What a dense tensor answers when it is asked about sparse ones."""

from __future__ import annotations

from rushlight._core import _types
from rushlight._core._overriding import overridable
from rushlight._imports._lazy import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from rushlight._core._tensor import Tensor


@overridable
def to_sparse(input: Tensor, sparse_dim: int | None = None, **options: Any) -> Tensor:
    """The elements that are not zero, as COO or in another `layout`.

    The dimensions after `sparse_dim`, or the last `dense_dim`, stay dense.
    """
    return load("_sparse._conversion").to_sparse(input, sparse_dim, **options)  # type: ignore[no-any-return]


@overridable
def to_sparse_coo(input: Tensor) -> Tensor:
    """`to_sparse()`."""
    return input.to_sparse()


@overridable
def to_sparse_csr(input: Tensor, dense_dim: int | None = None) -> Tensor:
    """The elements that are not zero, grouped by row."""
    return input.to_sparse(layout=_types.sparse_csr, dense_dim=dense_dim)


@overridable
def to_sparse_csc(input: Tensor, dense_dim: int | None = None) -> Tensor:
    """The elements that are not zero, grouped by column."""
    return input.to_sparse(layout=_types.sparse_csc, dense_dim=dense_dim)


@overridable
def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    """A sparse tensor of this one's elements, at the entries that `mask` has."""
    raise RuntimeError("sparse_mask: the mask must be a sparse tensor")


def _refuse_dense(name: str) -> NoReturn:
    raise RuntimeError(
        f"{name} expected a sparse tensor layout but got Strided; call to_sparse() first"
    )


@overridable
def hspmm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """A sparse matrix times a dense one, stored as the rows that the first has entries in."""
    _refuse_dense("hspmm")


@overridable
def smm(input: Tensor, mat: Tensor) -> Tensor:
    """A sparse matrix times a dense one, as a sparse matrix."""
    _refuse_dense("smm")


@overridable
def sspaddmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * smm(mat1, mat2)`, for a sparse input."""
    _refuse_dense("sspaddmm")


@overridable
def dsmm(input: Tensor, mat2: Tensor) -> Tensor:
    """An older name for `mm`."""
    return input.mm(mat2)


@overridable
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """Another older name for `mm`."""
    return input.mm(mat2)


def only_sparse(name: str) -> Any:
    def refuse(input: Tensor, *args: Any) -> Any:
        """Only a sparse tensor has this."""
        _refuse_dense(name)

    refuse.__name__ = refuse.__qualname__ = name
    return overridable(refuse)
