"""Taking a sparse tensor apart and putting one together, and the table of sparse ops.

The table's functions run with `__torch_function__` off. So they read a sparse tensor's shape at no
cost, but must call each other by name, since an operator on one would reach a dense op.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

from rushlight import _C
from rushlight._core import _dtypes, _types
from rushlight._core._overriding import DisableTorchFunctionSubclass
from rushlight._core._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

# In the order of the C++ enumerators.
LAYOUTS = COO, CSR, CSC = _types.sparse_coo, _types.sparse_csr, _types.sparse_csc
OPS: dict[str, Callable[..., Any]] = {}


def serves(names: str) -> Callable[[_Function], _Function]:
    """Enters a function in the table, under each of these names."""

    def enter(function: _Function) -> _Function:
        OPS.update(dict.fromkeys(names.split(), function))
        return function

    return enter


def unhooked(function: _Function) -> _Function:
    """Lets a program call one of the table's functions directly."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        with DisableTorchFunctionSubclass():
            return function(*args, **keywords)

    return call  # type: ignore[return-value]


def refuse(op: str, detail: str = "") -> NoReturn:
    raise NotImplementedError(
        f"{op} has no sparse form{detail}; call to_dense() first, or apply it to values()"
    )


def is_sparse(value: object) -> bool:
    return getattr(type(value), "_has_entries", False)


class Form(NamedTuple):
    """All that describes a sparse tensor but its shape, indices and values."""

    layout: _types.layout = COO
    is_coalesced: bool = False
    index_dtype: _types.dtype = _dtypes.int64


def form_of(tensor: Tensor) -> Form:
    layout, is_coalesced, index_size = _C._sparse_describe(tensor)
    index_dtype = _dtypes.int32 if index_size == 4 else _dtypes.int64
    return Form(LAYOUTS[layout], bool(is_coalesced), index_dtype)


def rank_of(tensor: Tensor) -> int:
    """How many dimensions the indices name, counting a compressed tensor's batch."""
    return len(_C._sparse_indices(tensor))


def make(
    indices: Tensor,
    values: Tensor,
    shape: Sequence[int],
    form: Form,
    *,
    check: bool = False,
    infers: bool = True,
) -> Tensor:
    """A compressed tensor is put in order, if `form` does not say that it is.

    If it `infers`, fewer than two entries count as coalesced.
    """
    layout, is_coalesced, index_dtype = form
    is_coalesced = is_coalesced or (infers and indices.shape[-1] < 2)
    made: Tensor = _C._sparse_make(
        indices, values, shape, LAYOUTS.index(layout), is_coalesced, index_dtype, not check
    )
    return made if layout is COO else _C._sparse_coalesce(made)


class Entries(NamedTuple):
    """The indices of a sparse tensor, and its values with their history."""

    model: Tensor
    indices: Tensor
    values: Tensor

    @property
    def form(self) -> Form:
        return form_of(self.model)

    def with_values(self, values: Tensor) -> Tensor:
        made: Tensor = _C._sparse_like(self.model, values)
        return made

    def kept(self, flags: Tensor) -> tuple[Tensor, Tensor]:
        """The indices and values of the entries that are flagged."""
        places = _C.where(flags)[0]
        return self.indices[:, places], self.values[places]


def merged(tensor: Tensor) -> Entries:
    """Each entry once, in order."""
    model = _C._sparse_coalesce(tensor)
    return Entries(model, _C._sparse_indices(model), _C._sparse_values_at(model, model))


def has_history(tensor: Tensor) -> bool:
    return (tensor.requires_grad and _C.is_grad_enabled()) or _C._may_have_tangent(tensor)


def entries(tensor: Tensor) -> Entries:
    """For a linear op, to which repeats make no difference."""
    if has_history(tensor):
        return merged(tensor)
    return Entries(tensor, _C._sparse_indices(tensor), _C._sparse_stored(tensor))


def keys_of(indices: Tensor, sizes: Sequence[int]) -> Tensor:
    """A number for each column of indices, which grows in row-major order."""
    keys = indices.new_zeros(indices.shape[1])
    for row, size in zip(indices, sizes, strict=False):
        keys = keys * size + row
    return keys


def spans(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """For runs of these lengths, end to end: each element's run, and its place from `starts`."""
    owners = _C.repeat_interleave(counts)
    shifts = starts - (counts.cumsum(0) - counts)
    return owners, _C.arange(len(owners), device=counts.device) + shifts[owners]


def wrap_dim(op: str, dim: int, rank: int) -> int:
    if not -max(rank, 1) <= dim < max(rank, 1):
        raise IndexError(f"{op}: Dimension out of range: {dim} for a tensor of {rank} dimensions")
    return dim % max(rank, 1)
