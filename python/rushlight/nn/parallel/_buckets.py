"""Moving many tensors in few messages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from rushlight import _C
from rushlight._tensor import Tensor
from rushlight._types import dtype
from rushlight.distributed import _transfers
from rushlight.distributed._work import Steps

# From this size on, copying a tensor in and out of a bucket costs more than a message of its own.
_ALONE_BYTES = 1 << 20


def buckets(tensors: Iterable[Tensor], capacity: float) -> Iterator[list[Tensor]]:
    """Lists of one dtype and at most `capacity` bytes, or of one tensor. Devices play no part."""
    filling: dict[dtype, tuple[list[Tensor], int]] = {}
    for tensor in tensors:
        if tensor.nbytes >= _ALONE_BYTES:
            yield [tensor]
            continue
        bucket, size = filling.get(tensor.dtype, ([], 0))
        if bucket and size + tensor.nbytes > capacity:
            yield bucket
            bucket, size = [], 0
        bucket.append(tensor)
        filling[tensor.dtype] = bucket, size + tensor.nbytes
    yield from (bucket for bucket, _ in filling.values())


def in_buckets(
    tensors: Iterable[Tensor], capacity: float, move: Callable[[Tensor], Steps], writes: bool = True
) -> Steps:
    """Apply `move` to each bucket as one flat tensor. If it `writes`, copy the values back."""
    for bucket in buckets(tensors, capacity):
        if len(bucket) == 1:
            flat = (_transfers.writable if writes else _transfers.flattened)(bucket[0])
            yield from move(flat)
            if writes:
                _transfers.write_back(bucket[0], flat)
            continue
        home = bucket[0].device
        flat = _C.cat([tensor.data.reshape(-1).to(home) for tensor in bucket]).cpu()
        yield from move(flat)
        if writes:
            parts = flat.to(home).split([tensor.numel() for tensor in bucket])
            for tensor, part in zip(bucket, parts, strict=True):
                tensor.data.copy_(part.view(tensor.shape))
