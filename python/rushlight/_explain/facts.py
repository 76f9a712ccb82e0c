"""What `explain` says, in a form that both text and pictures can show."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, pairwise, product

from rushlight import _C
from rushlight._core import _types
from rushlight._core._tensor import Tensor
from rushlight._explain import words
from rushlight._explain.placement import Block, Index, Placement, blocks_of

_WHOLE_MAP = 48  # a block of up to this many positions is shown in full
_WINDOW_LETTERS = 72  # and of a longer one, about as many as fit in this
_OVERVIEW_PARTS = 60
_GRID_ROWS, _GRID_LETTERS = 6, 48
_MOST_PAIRS = 10


@dataclass
class TensorFacts:
    name: str
    lines: list[str]
    # A corner of the tensor as a matrix: each element's position, and whether it is shared.
    grid: list[list[tuple[int, bool]]]
    has_more_rows: bool
    has_more_columns: bool
    cells: list[str]  # the index of the element at each of the block's shown positions
    overview: list[bool]  # for each part of a long block, whether any element lies there


@dataclass
class BlockFacts:
    title: str
    tensors: list[TensorFacts]
    positions: range
    overview_title: str
    sharing: list[str]

    def is_shared(self, cell: int) -> bool:
        return sum(bool(tensor.cells[cell]) for tensor in self.tensors) > 1


def gather(tensors: Sequence[tuple[str, Tensor]], known: Mapping[int, str]) -> list[BlockFacts]:
    """`known` has the names of other tensors, by their ids."""
    lines = {Placement(name, tensor): _describe(tensor, known) for name, tensor in tensors}
    blocks = blocks_of(list(lines))
    return [
        _block_facts(f"storage {number}" if len(blocks) > 1 else "storage", block, lines)
        for number, block in enumerate(blocks, 1)
    ]


def _describe(tensor: Tensor, known: Mapping[int, str]) -> list[str]:
    kind = words.tensor_type(tensor.dtype, tensor.shape)
    layout = f"{kind}, strides {tensor.stride()}, offset {tensor.storage_offset()}"
    if (base := tensor._base) is not None:
        unnamed = f"an unnamed {words.tensor_type(base.dtype, base.shape)}"
        layout += f", a view of {known.get(id(base), unnamed)}"
    return [layout, _contiguity(tensor), _place_in_autograd(tensor)]


def _contiguity(tensor: Tensor) -> str:
    if tensor.is_contiguous():
        return "contiguous"
    shape, strides = tensor.shape, tensor.stride()
    needed = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    dim = max(d for d, size in enumerate(shape) if size > 1 and strides[d] != needed[d])
    return (
        f"not contiguous ({_kind_of_layout(tensor)}): "
        f"dimension {dim} has stride {strides[dim]}, not {needed[dim]}"
    )


def _kind_of_layout(tensor: Tensor) -> str:
    for name in ("channels_last", "channels_last_3d"):
        if tensor.is_contiguous(memory_format=getattr(_types, name)):
            return name
    moves = [(s, size) for s, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
    steps = [abs(stride) for stride, _ in moves if stride]
    span = 1 + sum(abs(stride) * (size - 1) for stride, size in moves)
    elements = math.prod(size for stride, size in moves if stride)
    traits = {
        "expanded": any(stride == 0 for stride, _ in moves),
        "reversed": any(stride < 0 for stride, _ in moves),
        "permuted": steps != sorted(steps, reverse=True),
        "with gaps": span > elements,
        "overlapping": span < elements,
    }
    return ", ".join(trait for trait, holds in traits.items() if holds) or "interleaved"


def _place_in_autograd(tensor: Tensor) -> str:
    try:
        origin = _C._describe_origin(tensor)
    except RuntimeError:
        return "autograd refuses it: its base was written, and this view cannot follow"
    if origin is None:
        text = "needs no gradient"
    elif tensor.is_leaf:
        text = f"a leaf that requires grad; its grad is {'None' if tensor.grad is None else 'set'}"
    else:
        name, place, _ = origin
        text = f"made by {words.printable(name)} at {words.locate(place)}"
        text += "; retains its grad" if tensor.retains_grad else ""
    writes = tensor._version
    return f"{text}; written in place {words.count(writes, 'time')}" if writes else text


def _block_facts(title: str, block: Block, lines: Mapping[Placement, list[str]]) -> BlockFacts:
    members = block.members
    pairs = [
        (one, other, _C.shares_memory(one.bytes, other.bytes))
        for one, other in combinations(members, 2)
    ]
    sharing = [_sharing(block, one, other) for one, other, _ in pairs[:_MOST_PAIRS]]
    if rest := pairs[_MOST_PAIRS:]:
        shared = sum(shares for _, _, shares in rest)
        sharing.append(f"of {words.count(len(rest), 'more pair')}, {shared:,} share memory")

    positions, edges = range(block.length), []
    if block.length > _WHOLE_MAP:
        focus = _focus(block, [(one, other) for one, other, shares in pairs if shares])
        window = _WINDOW_LETTERS // (len(str(block.length)) + 2)
        start = max(0, min(focus - 2, block.length - window))
        positions = range(start, start + window)
        parts = min(_OVERVIEW_PARTS, block.length)
        edges = [block.length * part // parts for part in range(parts + 1)]
    tensors = [
        TensorFacts(
            member.name,
            lines[member],
            *_corner(block, member),
            [_cell(member, *block.span(p, p + 1)) for p in positions],
            [member.touches(*block.span(*part)) for part in pairwise(edges)],
        )
        for member in members
    ]
    size = f"{words.count(block.length, 'position')} of {words.count(block.unit, 'byte')}"
    return BlockFacts(
        f"{title}: {size} ({words.byte_size(block.nbytes)}) on {members[0].storage.device}",
        tensors,
        positions,
        f"the whole storage, in {len(edges) - 1} parts" if edges else "",
        sharing,
    )


def _focus(block: Block, sharing: Sequence[tuple[Placement, Placement]]) -> int:
    """The position most worth a close look: a shared one, or else where the last tensor starts."""
    for one, other in reversed(sharing):
        if (index := other.first_index_in(one.bytes)) is not None:
            return block.position(other.address(index))
    return block.position(block.members[-1].lowest_address)


def _cell(member: Placement, start: int, end: int) -> str:
    found = member.indices_at(start, end)
    if found is None:
        return ""
    index, has_others = found
    shown = map(str, index) if len(index) <= 6 else ("..", *map(str, index[-3:]))
    return (",".join(shown) or "()") + ("+" if has_others else "")


def _corner(block: Block, member: Placement) -> tuple[list[list[tuple[int, bool]]], bool, bool]:
    if member.is_empty:
        return [], False, False
    others = [other for other in block.members if other is not member]

    def element(index: Index) -> tuple[int, bool]:
        address = member.address(index[: len(member.shape)])
        is_shared = any(other.touches(address, address + member.width) for other in others)
        return block.position(address), is_shared

    *outer, length = member.shape or (1,)
    columns = min(length, _GRID_LETTERS // (len(str(block.length)) + 2))
    rows = islice(product(*(range(min(size, _GRID_ROWS)) for size in outer)), _GRID_ROWS)
    grid = [[element((*row, column)) for column in range(columns)] for row in rows]
    return grid, math.prod(outer) > _GRID_ROWS, length > columns


def _sharing(block: Block, one: Placement, other: Placement) -> str:
    both = f"{one.name} and {other.name}"
    index = other.first_index_in(one.bytes)
    if index is None:
        return f"{both} share nothing"
    address = other.address(index)
    match = one.indices_at(address, address + other.width)
    assert match is not None
    alike = one.width == other.width == block.unit
    amount = "memory"
    if (nbytes := block.shared_bytes(one, other)) is not None:
        amount = words.count(*((nbytes // one.width, "element") if alike else (nbytes, "byte")))
    example = f"{_element(other, index)} {'is' if alike else 'overlaps'} {_element(one, match[0])}"
    return f"{both} share {amount}: {example}"


def _element(member: Placement, index: Index) -> str:
    return f"{member.name}{list(index)}" if index else member.name
