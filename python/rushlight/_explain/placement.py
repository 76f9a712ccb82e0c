"""Where tensors' elements lie. Each answer is exact, and none reads an element."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

from rushlight import _C
from rushlight._core import _dtypes
from rushlight._core._tensor import Tensor

Index = tuple[int, ...]

_MOST_COUNTED = 1 << 24  # counting takes a byte for each position


class Placement:
    """A tensor as a set of bytes in its storage."""

    def __init__(self, name: str, tensor: Tensor) -> None:
        if tensor.dtype == _dtypes.quint4x2:
            raise NotImplementedError(
                "explain: quint4x2 packs two elements into a byte; explain its int_repr()"
            )
        self.name = name
        self.shape = tuple(tensor.shape)
        self.width: int = tensor.element_size()
        self.steps = tuple(stride * self.width for stride in tensor.stride())
        self.storage: Tensor = _C._storage_bytes(tensor)
        self.origin: int = self.storage.data_ptr()
        offset = tensor.storage_offset() * self.width
        self.start = self.origin + offset
        self.is_empty = 0 in self.shape
        # The dimensions that move through memory, and then one for the bytes of an element.
        self._moving = [d for d, size in enumerate(self.shape) if size > 1 and self.steps[d]]
        sizes = [*(self.shape[d] for d in self._moving), self.width]
        steps = [*(self.steps[d] for d in self._moving), 1]
        self.bytes = (
            self.storage[:0] if self.is_empty else self.storage.as_strided(sizes, steps, offset)
        )

    def address(self, index: Index) -> int:
        return self.start + sum(i * step for i, step in zip(index, self.steps, strict=True))

    @property
    def lowest_address(self) -> int:
        return self.start + sum(min(0, (self.shape[d] - 1) * self.steps[d]) for d in self._moving)

    def _between(self, start: int, end: int) -> Tensor:
        return self.storage[max(start - self.origin, 0) : max(end - self.origin, 0)]

    def touches(self, start: int, end: int) -> bool:
        """Whether an element has a byte at an address from `start` up to `end`."""
        return _C.shares_memory(self.bytes, self._between(start, end))

    def first_index_in(self, memory: Tensor, *, from_end: bool = False) -> Index | None:
        """The first element in row-major order that shares a byte with `memory`."""
        part = self.bytes
        if not _C.shares_memory(part, memory):
            return None
        index = [size - 1 if from_end else 0 for size in self.shape]
        for dim in self._moving:
            part = part[::-1] if from_end else part
            skipped = _rows_before(part, memory)
            index[dim] = len(part) - 1 - skipped if from_end else skipped
            part = part[skipped]
        return tuple(index)

    def indices_at(self, start: int, end: int) -> tuple[Index, bool] | None:
        """The first element with a byte in a range, and whether there are others."""
        memory = self._between(start, end)
        first = self.first_index_in(memory)
        if first is None:
            return None
        return first, first != self.first_index_in(memory, from_end=True)


def _rows_before(part: Tensor, memory: Tensor) -> int:
    return bisect_left(
        range(len(part)), True, key=lambda last: _C.shares_memory(part[: last + 1], memory)
    )


class Block:
    """A run of memory, and the tensors in it. It is one storage, or several over one array."""

    def __init__(self, members: list[Placement]) -> None:
        self.members = members
        self.origin = min(member.origin for member in members)
        self.nbytes = max(member.origin + len(member.storage) for member in members) - self.origin

    @cached_property
    def unit(self) -> int:
        """The bytes in a position: the most that divides every element."""
        starts = (member.start - self.origin for member in self.members)
        return math.gcd(*(member.width for member in self.members), *starts)

    @property
    def length(self) -> int:
        return -(-self.nbytes // self.unit)

    def position(self, address: int) -> int:
        return (address - self.origin) // self.unit

    def span(self, start: int, end: int) -> tuple[int, int]:
        """The addresses of a range of positions."""
        return self.origin + start * self.unit, self.origin + end * self.unit

    def shared_bytes(self, one: Placement, other: Placement) -> int | None:
        """How many bytes two members have in common; None if they are too large to count."""
        if max(self.length, one.bytes.numel() // self.unit, other.bytes.numel() // self.unit) > (
            _MOST_COUNTED
        ):
            return None
        return int(_C.count_nonzero(self._mask(one) & self._mask(other))) * self.unit

    def _mask(self, member: Placement) -> Tensor:
        mask = _C.zeros(self.length, dtype=_dtypes.bool, device="cpu")
        sizes = [*member.bytes.shape[:-1], member.width // self.unit]
        strides = [*(step // self.unit for step in member.bytes.stride()[:-1]), 1]
        mask.as_strided(sizes, strides, self.position(member.start)).fill_(True)
        return mask


def blocks_of(placements: Sequence[Placement]) -> list[Block]:
    """Groups tensors whose storages overlap, in the order given."""
    groups: list[list[int]] = []
    for number, placement in enumerate(placements):
        joined = [
            group
            for group in groups
            if any(_C.shares_memory(placement.storage, placements[i].storage) for i in group)
        ]
        groups = [group for group in groups if group not in joined]
        groups.append(sorted([number, *(i for group in joined for i in group)]))
    return [Block([placements[i] for i in group]) for group in sorted(groups)]
