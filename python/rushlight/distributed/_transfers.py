"""Moving the bytes of tensors. All that MPI sees is a flat, contiguous tensor on the CPU."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.distributed import _job
from rushlight.distributed._group import ProcessGroup
from rushlight.distributed._work import Steps, Wait

PIECE_BYTES = 1 << 30  # before version 4, MPI counts in 32 bits
_EXCHANGE_TAG = 0  # the others are for messages


def check_tensors(name: str, *tensors: object) -> None:
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name}: expected a Tensor, not {type(tensor).__name__}")
        if tensor.is_quantized:
            raise TypeError(f"{name}: a quantized tensor cannot travel; dequantize() it")


def describe(tensor: Tensor) -> str:
    """What ranks must agree on. Dimensions of one entry do not affect which elements meet."""
    return f"{tensor.dtype}{[size for size in tensor.shape if size != 1] or [1]}"


def flattened(tensor: Tensor) -> Tensor:
    """The elements in order. This is the tensor's own memory if that will do."""
    return tensor.data.cpu().contiguous().view(-1)


def blank(like: Tensor, count: int | None = None) -> Tensor:
    return _C.empty(like.numel() if count is None else count, dtype=like.dtype, device="cpu")


def writable(tensor: Tensor) -> Tensor:
    """Like `flattened`, for MPI to write to. `write_back` must follow."""
    flat = flattened(tensor)
    flat[:0].zero_()  # which copies memory that is read-only
    return flat


def write_back(tensor: Tensor, flat: Tensor) -> None:
    """As in PyTorch, autograd does not see the write, and so a loss can be summed in place."""
    if tensor.device.type != "cpu" or flat.data_ptr() != tensor.data_ptr():
        tensor.data.copy_(flat.view(tensor.shape))


def fill(outputs: Iterable[Tensor], flats: Iterable[Tensor]) -> None:
    """Copy into separate outputs. As in PyTorch, this does count as a write."""
    for output, flat in zip(outputs, flats, strict=True):
        output.detach().copy_(flat.view(output.shape))


def pieces(flat: Tensor) -> Iterator[Any]:
    """Buffers over the tensor's bytes. They do not keep it alive."""
    start, size = flat.data_ptr(), flat.nbytes
    for offset in range(0, size, PIECE_BYTES):
        yield _job.MPI.buffer.fromaddress(start + offset, min(PIECE_BYTES, size - offset))


def broadcast(group: ProcessGroup, flat: Tensor, root: int) -> Steps:
    if group.size() > 1:
        yield Wait([group._data.Ibcast(piece, root) for piece in pieces(flat)])


def exchange(
    group: ProcessGroup, sends: Mapping[int, Tensor], receives: Mapping[int, Tensor]
) -> Steps:
    """Send to some ranks and receive from some, which may include this one."""
    me, requests = group.rank(), []
    if me in sends:
        receives[me].copy_(sends[me])
    for transfers, verb in ((receives, "Irecv"), (sends, "Isend")):
        for rank in transfers.keys() - {me}:
            start = getattr(group._data, verb)
            requests += [start(piece, rank, _EXCHANGE_TAG) for piece in pieces(transfers[rank])]
    yield Wait(requests)


def all_gather(group: ProcessGroup, flat: Tensor, counts: Sequence[int]) -> Steps:
    """Returns every rank's elements, end to end. `counts` says how many each has."""
    whole = blank(flat, sum(counts))
    if group.size() > 1 and len(set(counts)) == 1 and 0 < whole.nbytes <= PIECE_BYTES:
        yield Wait([group._data.Iallgather(*pieces(flat), *pieces(whole))])
    else:
        sends = dict.fromkeys(range(group.size()), flat)
        yield from exchange(group, sends, dict(enumerate(whole.split(list(counts)))))
    return whole
