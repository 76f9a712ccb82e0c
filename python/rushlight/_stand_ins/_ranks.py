"""The few names that programs take from deep inside PyTorch's `distributed`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import rushlight


def Join(joinables: Sequence[Any], *args: Any, **options: Any) -> AbstractContextManager[None]:
    """The `join` of one DistributedDataParallel."""
    if len(joinables) != 1 or not hasattr(joinables[0], "require_backward_grad_sync"):
        raise NotImplementedError("Join: only a list of one DistributedDataParallel is supported")
    divides = options.pop("divide_by_initial_world_size", True)
    context: AbstractContextManager[None] = joinables[0].join(divides, *args, **options)
    return context


def _rank_not_in_group(group: object) -> bool:
    return group == rushlight.distributed.GroupMember.NON_GROUP_MEMBER


class Placement:
    """How a DTensor would lie over ranks. Models describe themselves with these."""

    def is_shard(self, dim: int | None = None) -> bool:
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicate(self) -> bool:
        return isinstance(self, Replicate)

    def is_partial(self, reduce_op: str | None = None) -> bool:
        return isinstance(self, Partial) and reduce_op in (None, self.reduce_op)


@dataclass(frozen=True)
class Shard(Placement):
    dim: int


@dataclass(frozen=True)
class Replicate(Placement):
    pass


@dataclass(frozen=True)
class Partial(Placement):
    reduce_op: str = "sum"
