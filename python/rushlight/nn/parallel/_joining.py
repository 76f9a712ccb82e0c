"""Which ranks still have inputs, in a loop where some run out before others."""

from __future__ import annotations

from typing import NamedTuple

import rushlight
from rushlight import _C, distributed
from rushlight.distributed import ProcessGroup


class Step(NamedTuple):
    """How the ranks communicate in one forward and backward pass."""

    shares_buffers: bool
    averages: bool
    root: int  # the rank whose buffers are shared
    active_count: int  # of the ranks that have a batch
    divisor: int  # for the sum of the gradients


class Joining:
    def __init__(self, group: ProcessGroup, divides_by_all: bool, throws: bool) -> None:
        self._group = group
        self._divides_by_all = divides_by_all
        self._throws = throws
        self.last_active = group.size() - 1

    def announce(self, mine: Step | None) -> Step | None:
        """Give None once out of inputs. Returns what every rank must do, or None if all are out."""
        size = self._group.size()
        flags = [True, mine.shares_buffers, mine.averages] if mine else [False] * 3
        everyones = _C.empty(size, 3, dtype=rushlight.bool, device="cpu")
        distributed.all_gather_into_tensor(everyones, everyones.new_tensor(flags), self._group)
        active = {rank: row[1:] for rank, row in enumerate(everyones.tolist()) if row[0]}
        if not active:
            return None
        if self._throws and len(active) < size:
            raise RuntimeError("Detected at least one rank that exhausted inputs")
        root = self.last_active = max(active)
        shares_buffers, averages = active[root]
        divisor = size if self._divides_by_all else len(active)
        return Step(shares_buffers, averages, root, len(active), divisor)
