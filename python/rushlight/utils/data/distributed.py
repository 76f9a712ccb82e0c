"""Shares a dataset out among several training processes."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from typing import TYPE_CHECKING, Generic, TypeVar

import rushlight
from rushlight import _C
from rushlight.utils.data.sampler import Sampler, _batch_count, _permutation

if TYPE_CHECKING:
    import typing_extensions

    _Unused = typing_extensions.TypeVar("_Unused", default=int)
else:
    _Unused = TypeVar("_Unused")


class DistributedSampler(Sampler[int], Generic[_Unused]):  # PyTorch's takes a subscript
    """The share of process `rank`. Shares are made equal by repeats, or else by `drop_last`."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None:
            num_replicas = rushlight.distributed.get_world_size()
        if rank is None:
            rank = rushlight.distributed.get_rank()
        if not 0 <= rank < num_replicas:
            raise ValueError(f"DistributedSampler: Invalid rank {rank} of {num_replicas} replicas")
        self.dataset = dataset
        self.num_replicas = num_replicas
        self.rank = rank
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        self.num_samples = _batch_count(len(dataset), num_replicas, drop_last)
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle, which is the same in every process."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        size = len(self.dataset)
        generator = _C.Generator().manual_seed(self.seed + self.epoch)
        order = _permutation(size, generator) if self.shuffle else range(size)
        return (order[at % size] for at in range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples
