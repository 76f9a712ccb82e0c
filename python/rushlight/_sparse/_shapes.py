"""Rearranging, joining and picking entries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._sparse._conversion import assign, in_layout
from rushlight._sparse._entries import (
    COO,
    CSC,
    CSR,
    OPS,
    Form,
    entries,
    is_sparse,
    make,
    rank_of,
    refuse,
    serves,
    spans,
    wrap_dim,
)
from rushlight._sparse._whole_gradients import linear


def _with(items: Sequence[int], place: int, *replacements: int) -> list[int]:
    return [*items[:place], *replacements, *items[place + 1 :]]


@serves("permute")
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    if dims is None:
        dims = order[0] if order and isinstance(order[0], Sequence) else order
    moved = [wrap_dim("permute", dim, input.ndim) for dim in dims]
    back = sorted(range(len(moved)), key=moved.__getitem__)
    return linear(input, lambda x: _permuted(x, moved), lambda grad: grad.permute(back))


def _permuted(input: Tensor, moved: list[int]) -> Tensor:
    own = entries(input)
    rank, form = len(own.indices), own.form
    if sorted(moved) != list(range(input.ndim)):
        raise RuntimeError(f"permute: {moved} must name each of the {input.ndim} dimensions once")
    if any(dim >= rank for dim in moved[:rank]):
        raise RuntimeError("permute: a sparse dimension cannot change places with a dense one")
    if form.layout is not COO and moved[:rank] == [*range(rank - 2), rank - 1, rank - 2]:
        form = form._replace(layout=CSR if form.layout is CSC else CSC)
    elif moved[:rank] != list(range(rank)):
        form = form._replace(is_coalesced=False)
    values = own.values.permute(0, *(dim - rank + 1 for dim in moved[rank:]))
    return make(own.indices[moved[:rank]], values, [input.shape[dim] for dim in moved], form)


@serves("transpose swapaxes swapdims")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(max(input.ndim, 1)))
    first, second = (wrap_dim("transpose", dim, input.ndim) for dim in (dim0, dim1))
    order[first], order[second] = second, first
    return permute(input, order[: input.ndim])


@serves("t")
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(
            f"t: expects a tensor with <= 2 dimensions, not {input.ndim}; use transpose"
        )
    return transpose(input, 0, -1)


OPS.update(
    T=lambda input: permute(input, range(input.ndim)[::-1]),
    mT=lambda input: transpose(input, -2, -1),
    H=lambda input: OPS["conj"](t(input)),
    mH=lambda input: OPS["conj"](transpose(input, -2, -1)),
    adjoint=lambda input: OPS["mH"](input),
)


@serves("unsqueeze")
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    dim = wrap_dim("unsqueeze", dim, input.ndim + 1)
    own = entries(in_layout(input, COO))
    _, indices, values = own
    if dim <= len(indices):
        indices = _C.cat([indices[:dim], indices.new_zeros(1, len(values)), indices[dim:]])
    else:
        values = values.unsqueeze(dim - len(indices) + 1)
    return make(indices, values, [*input.shape[:dim], 1, *input.shape[dim:]], own.form)


@serves("narrow_copy narrow")
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    dim = wrap_dim("narrow_copy", dim, input.ndim)
    start += input.shape[dim] * (start < 0)
    if not 0 <= start <= start + length <= input.shape[dim]:
        raise RuntimeError(
            f"narrow_copy: {length} from {start} is out of range for size {input.shape[dim]}"
        )
    own = entries(input)
    if dim < len(own.indices):
        indices, values = own.kept(
            (own.indices[dim] >= start) & (own.indices[dim] < start + length)
        )
        indices[dim] -= start
    else:
        indices = own.indices
        values = own.values.narrow(dim - len(indices) + 1, start, length).clone()
    return make(indices, values, _with(input.shape, dim, length), own.form)


@serves("select select_copy")
def select(input: Tensor, dim: int, index: int) -> Tensor:
    dim = wrap_dim("select", dim, input.ndim)
    if not input.ndim or not -input.shape[dim] <= index < input.shape[dim]:
        raise IndexError(
            f"select: index {index} is out of range for dimension {dim} of {list(input.shape)}"
        )
    own = entries(input)
    rank, form, shape = len(own.indices), own.form, _with(input.shape, dim)
    if dim >= rank:
        return make(own.indices, own.values.select(dim - rank + 1, index), shape, form)
    indices, values = own.kept(own.indices[dim] == index % input.shape[dim])
    if rank == 1:
        return values.sum(0, dtype=values.dtype)
    if dim >= rank - 2:
        form = form._replace(layout=COO)
    return make(indices[_with(range(rank), dim)], values, shape, form)


@serves("__getitem__")
def _getitem(input: Tensor, key: Any) -> Tensor:
    dim = 0
    items = key if isinstance(key, tuple) else (key,)
    for place, item in enumerate(items):
        if not is_sparse(input):
            return input[(slice(None),) * dim + items[place:]]
        if item is None:
            input, dim = unsqueeze(input, dim), dim + 1
        elif item is Ellipsis:
            dim = input.ndim - sum(later is not None for later in items[place + 1 :])
        elif isinstance(item, slice) and item.step in (None, 1):
            start, stop, _ = item.indices(input.shape[dim])
            input, dim = narrow_copy(input, dim, start, max(stop - start, 0)), dim + 1
        elif isinstance(item, int) or (isinstance(item, Tensor) and item.ndim == 0):
            input = select(input, dim, int(item))
        else:
            refuse(
                "a subscript", " but with integers and plain slices, and index_select for tensors"
            )
    return input


@serves("unbind")
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(select(input, dim, index) for index in range(input.shape[dim]))


@serves("__iter__")
def _iterate(input: Tensor) -> Iterator[Tensor]:
    return iter(unbind(input))


@serves("index_select")
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    dim = wrap_dim("index_select", dim, input.ndim)
    if not is_sparse(input) or is_sparse(index) or index.ndim != 1 or index.is_floating_point():
        raise IndexError("index_select: the index must be a dense vector of integers")
    own, size = entries(input), input.shape[dim]
    shape = _with(input.shape, dim, len(index))
    if ((index < -size) | (index >= size)).any():
        raise IndexError(
            f"index_select: an index is out of range for dimension {dim} of size {size}"
        )
    index = index.long() % max(size, 1)
    if dim >= len(own.indices):
        return make(
            own.indices, own.values.index_select(dim - len(own.indices) + 1, index), shape, own.form
        )
    rows, order = own.indices[dim].sort(stable=True)
    starts = _C.searchsorted(rows, index)
    owners, places = spans(starts, _C.searchsorted(rows, index, right=True) - starts)
    indices = own.indices[:, order[places]]
    indices[dim] = owners
    return make(indices, own.values[order[places]], shape, own.form._replace(is_coalesced=False))


@serves("cat concat concatenate")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if not all(map(is_sparse, tensors)):
        raise RuntimeError("cat: sparse and dense tensors cannot be joined; convert one kind first")
    dim = wrap_dim("cat", dim, tensors[0].ndim)
    parts = [entries(x) for x in tensors]
    rank = len(parts[0].indices)
    if len({(*_with(x.model.shape, dim), x.model.ndim, len(x.indices)) for x in parts}) > 1:
        raise RuntimeError(
            f"cat: the shapes must be the same but in dimension {dim}:"
            f" {[list(x.shape) for x in tensors]}"
        )
    length, start = sum(x.shape[dim] for x in tensors), 0
    all_indices, all_values = [], []
    for model, indices, values in parts:
        if dim < rank:
            indices = indices.clone()
            indices[dim] += start
        else:
            around = (start, length - start - model.shape[dim])
            values = _C.constant_pad_nd(values, (0, 0) * (model.ndim - 1 - dim) + around)
        all_indices.append(indices)
        all_values.append(values)
        start += model.shape[dim]
    form = parts[0].form._replace(is_coalesced=False)
    return make(
        _C.cat(all_indices, 1), _C.cat(all_values), _with(tensors[0].shape, dim, length), form
    )


@serves("stack")
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat([unsqueeze(x, dim) if is_sparse(x) else x for x in tensors], dim)


OPS.update(
    vstack=lambda tensors: cat([unsqueeze(x, 0) if x.ndim < 2 else x for x in tensors]),
    hstack=lambda tensors: cat(tensors, int(tensors[0].ndim > 1)),
)


def resized(
    input: Tensor, size: Sequence[int], sparse_dim: int, dense_dim: int, keeps_entries: bool
) -> Tensor:
    own = entries(input)
    if sparse_dim + dense_dim != len(size):
        raise RuntimeError(
            f"sparse_resize_: {list(size)} does not have {sparse_dim} + {dense_dim} dimensions"
        )
    values = own.values.new_zeros(len(own.values) if keeps_entries else 0, *size[sparse_dim:])
    if not len(values):
        return assign(input, make(own.indices.new_zeros(sparse_dim, 0), values, size, Form()))
    if (sparse_dim, len(size)) != (len(own.indices), input.ndim) or any(
        map(int.__lt__, size, input.shape)
    ):
        raise RuntimeError(
            "sparse_resize_: a tensor that has entries can only grow; use sparse_resize_and_clear_"
        )
    values[tuple(map(slice, own.values.shape))] = own.values
    return assign(input, make(own.indices, values, size, own.form))


@serves("resize_as_")
def _resize_as_(input: Tensor, the_template: Tensor) -> Tensor:
    if not (is_sparse(input) and is_sparse(the_template)):
        raise RuntimeError("resize_as_: both tensors must be sparse, or neither")
    shape, rank = the_template.shape, rank_of(the_template)
    return resized(input, shape, rank, len(shape) - rank, keeps_entries=True)
