"""Moving many tensors in few messages."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight._core._types import dtype
from rushlight.distributed import _transfers
from rushlight.distributed._group import ProcessGroup
from rushlight.distributed._reductions import SHARE_BYTES, ReduceOp, Reduction
from rushlight.distributed._work import Steps


class Buckets:
    """Packs tensors of one dtype together, up to `capacity` bytes. Devices play no part in it."""

    def __init__(self, group: ProcessGroup, capacity: int) -> None:
        self._group = group
        self._capacity = capacity

    def average(self, tensors: Iterable[Tensor], count: int) -> Steps:
        """Sum over the ranks, and divide by `count`."""

        def move(flat: Tensor) -> Steps:
            return Reduction("average", ReduceOp.AVG, flat.dtype, count).run(self._group, flat)

        return self._each(tensors, move, writes=True)

    def broadcast(self, tensors: Iterable[Tensor], root: int) -> Steps:
        move = functools.partial(_transfers.broadcast, self._group, root=root)
        return self._each(tensors, move, writes=self._group.rank() != root)

    def _pack(self, tensors: Iterable[Tensor]) -> Iterator[list[Tensor]]:
        filling: dict[dtype, tuple[list[Tensor], int]] = {}
        for tensor in tensors:
            if tensor.nbytes >= SHARE_BYTES * self._group.size():  # a whole message already
                yield [tensor]
                continue
            bucket, size = filling.get(tensor.dtype, ([], 0))
            if bucket and size + tensor.nbytes > self._capacity:
                yield bucket
                bucket, size = [], 0
            bucket.append(tensor)
            filling[tensor.dtype] = bucket, size + tensor.nbytes
        yield from (bucket for bucket, _ in filling.values())

    def _each(
        self, tensors: Iterable[Tensor], move: Callable[[Tensor], Steps], writes: bool
    ) -> Steps:
        for bucket in self._pack(tensors):
            first = bucket[0]
            if len(bucket) == 1:
                flat = _transfers.writable(first) if writes else _transfers.flattened(first)
            else:
                flat = _C.cat([x.data.reshape(-1).to(first.device) for x in bucket]).cpu()
            yield from move(flat)
            if writes:
                parts = flat.to(first.device).split([tensor.numel() for tensor in bucket])
                for tensor, part in zip(bucket, parts, strict=True):
                    _transfers.write_back(tensor, part)
