"""Each collective, against the same arithmetic on every rank's tensor in one process."""

import functools
import time
from datetime import timedelta
from unittest import mock

import pytest

import rushlight as torch
import rushlight.distributed as dist
from helpers import COMPLEXES, DTYPES, INEXACT
from rushlight.distributed import ReduceOp, _transfers

FOLDS = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
LAYOUTS = [
    lambda x: x,
    lambda x: x.T.contiguous().T,
    lambda x: x.repeat_interleave(2, 1)[:, ::2],
    lambda x: x.flip(0)[::-1],
]


def held_by(rank, dtype=torch.float32, shape=(2, 3)):
    """Small integers, whose sums and products every dtype holds exactly or wraps."""
    values = (torch.arange(torch.Size(shape).numel()).view(shape) * (rank + 1) + rank) % 7 - 3
    return (values * (1 + 1j) if dtype.is_complex else values).to(dtype)


def same(actual, expected):
    assert (actual.dtype, actual.tolist()) == (expected.dtype, expected.tolist()), (
        actual,
        expected,
    )


def check_each_reduction_of_each_dtype(rank, size):
    for dtype in DTYPES:
        for op, fold in FOLDS.items():
            x = held_by(rank, dtype)
            if dtype in COMPLEXES and op not in (ReduceOp.SUM, ReduceOp.PRODUCT):
                with pytest.raises(ValueError, match="complex"):
                    dist.all_reduce(x, op)
            elif dtype in INEXACT and op.name.startswith("B"):
                with pytest.raises(RuntimeError, match="integral"):
                    dist.all_reduce(x, op)
            else:
                dist.all_reduce(x, op)
                same(x, functools.reduce(fold, [held_by(r, dtype) for r in range(size)]))


def check_every_rank_sees_nan_as_the_extreme(rank, size):
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        held = torch.linspace(-3, 3, size * (size + 1)).to(dtype).view(size, size + 1)
        held.fill_diagonal_(torch.nan)
        for op, fold in ((ReduceOp.MAX, torch.amax), (ReduceOp.MIN, torch.amin)):
            dist.all_reduce(x := held[rank].clone(), op)
            assert x[:size].isnan().all()
            same(x[size], fold(held[:, size]))


def check_integers_wrap(rank, size):
    for dtype in (torch.uint8, torch.int8, torch.int16):
        x = torch.full((1000,), torch.iinfo(dtype).max, dtype=dtype)
        expected = x * size
        dist.all_reduce(x)
        same(x, expected)


def check_averages(rank, size):
    large = torch.full((3,), 60000.0, dtype=torch.float16)
    dist.all_reduce(large, ReduceOp.AVG)
    assert large.tolist() == [60000] * 3
    x = torch.ones(2)
    dist.all_reduce(x, ReduceOp.PREMUL_SUM(rank))
    assert x.tolist() == [sum(range(size))] * 2
    with pytest.raises(RuntimeError, match="floating"):
        dist.all_reduce(x.long(), ReduceOp.AVG)


def each_collective(rank, size, dtype, shape, layout):
    def of(holder):
        return layout(held_by(holder, dtype, shape))

    def blanks():
        return [layout(torch.zeros(shape, dtype=dtype)) for _ in range(size)]

    last, everyones = size - 1, torch.stack([of(r) for r in range(size)])
    total = functools.reduce(torch.add, everyones)
    dist.all_reduce(x := of(rank))
    same(x, total)
    dist.reduce(x := of(rank), last)
    same(x, total if rank == last else of(rank))
    dist.broadcast(x := of(rank), last)
    same(x, of(last))
    dist.all_gather(parts := blanks(), of(rank))
    same(torch.stack(parts), everyones)
    dist.all_gather_into_tensor(whole := layout(torch.cat(blanks())), of(rank))
    same(whole, everyones.flatten(0, 1))
    dist.gather(of(rank), (parts := blanks()) if rank == last else None, last)
    if rank == last:
        same(torch.stack(parts), everyones)
    dist.scatter(x := of(9), list(everyones) if rank == 0 else None)
    same(x, of(rank))
    inputs = [of(rank + 10 * to) for to in range(size)]
    mine = torch.stack([of(r + 10 * rank) for r in range(size)])
    dist.reduce_scatter(x := of(9), inputs)
    same(x, functools.reduce(torch.add, mine))
    dist.reduce_scatter_tensor(y := of(9), torch.cat(inputs))
    same(y, x)
    dist.all_to_all(parts := blanks(), inputs)
    same(torch.stack(parts), mine)
    dist.all_to_all_single(whole := layout(torch.cat(blanks())), torch.cat(inputs))
    same(whole, mine.flatten(0, 1))
    same(inputs[rank], of(11 * rank))
    if size > 1:
        sending = dist.isend(of(rank), (rank + 1) % size)
        x = of(9)
        assert dist.recv(x) == (rank - 1) % size
        sending.wait()
        same(x, of((rank - 1) % size))


def check_dtypes_layouts_and_empty_tensors(rank, size):
    for dtype in DTYPES:
        each_collective(rank, size, dtype, (2, 3), LAYOUTS[0])
    for layout in LAYOUTS:
        for shape in ((2, 3), (0, 3), (1, 1)):
            each_collective(rank, size, torch.float32, shape, layout)


def check_tensors_that_travel_in_pieces(rank, size):
    with mock.patch.object(_transfers, "PIECE_BYTES", 16):
        each_collective(rank, size, torch.float32, (5, 3), LAYOUTS[0])
    each_collective(rank, size, torch.float32, (3, 20_000), LAYOUTS[0])


def check_uneven_sizes(rank, size):
    parts = [torch.empty(r) for r in range(size)]
    dist.all_gather(parts, torch.full((rank,), float(rank)))
    assert [part.tolist() for part in parts] == [[r] * r for r in range(size)]
    result = torch.empty(rank * size, 2)
    given = torch.full((sum(range(size)), 2), float(rank))
    dist.all_to_all_single(result, given, [rank] * size, list(range(size)))
    assert result[:, 0].tolist() == [r for r in range(size) for _ in range(rank)]


def check_what_autograd_sees(rank, size):
    weight = torch.zeros((), requires_grad=True)
    loss = weight.exp()
    dist.all_reduce(loss)
    dist.broadcast(weight, 0)
    loss.backward()
    assert (loss.item(), loss._version, weight._version) == (size, 0, 0)
    dist.all_gather(parts := [torch.empty(()) for _ in range(size)], loss)
    assert parts[0]._version == 1 and not parts[0].requires_grad
    with torch.inference_mode():
        dist.all_reduce(count := torch.ones(1))
    assert count.item() == size


def check_read_only_memory_is_kept(rank, size):
    source = bytes([1])
    with pytest.warns(UserWarning, match="not writable"):
        x = torch.frombuffer(source, dtype=torch.uint8)
    dist.all_reduce(x)
    assert (x.item(), source[0]) == (size, 1)


def check_objects(rank, size):
    def of(holder):
        return {"text": "x" * 1000 * holder, "tensor": torch.tensor(holder)}

    everyones = [of(r) for r in range(size)]
    for safely in (False, True):
        dist.all_gather_object(found := [None] * size, of(rank), weights_only=safely)
        assert found == everyones
    dist.gather_object(of(rank), found := [None] * size if rank == 0 else None)
    assert found == (everyones if rank == 0 else None)
    dist.broadcast_object_list(found := [of(rank), rank], size - 1)
    assert found == [of(size - 1), size - 1]
    dist.scatter_object_list(found := [None], everyones if rank == 0 else None)
    assert found == [of(rank)]
    if rank == 1:
        dist.send_object_list(everyones, 0)
    elif rank == 0 and size > 1:
        assert dist.recv_object_list(found := [None] * size) == 1 and found == everyones


def check_work_in_flight(rank, size):
    tensors = [torch.full((50_000,), float(i)) for i in range(4)]
    works = [dist.all_reduce(x, async_op=True) for x in tensors]
    if rank == 0 and size > 1:  # which must also move the collectives along
        dist.recv(torch.empty(1), 1)
    while not works[-1].is_completed():
        pass
    assert all(work.wait() for work in works) and works[1].result()[0] is tensors[1]
    assert [x[-1].item() for x in tensors] == [i * size for i in range(4)]
    if rank == 1:
        dist.send(torch.empty(1), 0)


def check_tags_and_order(rank, size):
    tags = [5, 5, 70_000, 5, 0]
    if rank == 1:
        sends = [dist.P2POp(dist.isend, torch.tensor(i), 0, tag=t) for i, t in enumerate(tags)]
        assert all(work.wait() for work in dist.batch_isend_irecv(sends))
    elif rank == 0 and size > 1:
        found = torch.empty(5, dtype=torch.int64)
        for slot, tag in zip(found, sorted(tags), strict=True):
            dist.recv(slot, 1, tag=tag)
        assert found.tolist() == [4, 0, 1, 3, 2]


def check_older_receives_are_served_first(rank, size):
    sources = [None, 1, 1, None] * 10
    if rank == 0 and size > 1:
        found = torch.empty(len(sources), dtype=torch.int64)
        works = [dist.irecv(slot, source) for slot, source in zip(found, sources, strict=True)]
    dist.barrier()
    if rank == 1:
        for i in range(len(sources)):
            dist.send(torch.tensor(i), 0)
    elif rank == 0 and size > 1:
        assert all(work.source_rank() == 1 for work in reversed(works))
        assert found.tolist() == list(range(len(sources)))


def check_groups(rank, size):
    members = sorted({0, size - 1})
    group = dist.new_group(members[::-1])
    x = torch.tensor([rank + 1.0])
    if rank in members:
        assert dist.get_process_group_ranks(group) == members
        assert dist.get_global_rank(group, dist.get_rank(group)) == rank
        dist.broadcast(x, size - 1, group)
        assert x.item() == size
        dist.destroy_process_group(group)
        with pytest.raises(ValueError, match="destroyed"):
            dist.barrier(group)
    else:
        assert dist.get_rank(group) == dist.get_world_size(group) == -1
        with pytest.warns(UserWarning, match="does not belong"):
            dist.all_reduce(x, group=group)
    dist.monitored_barrier(dist.group.WORLD)


def check_disagreements_are_errors_on_every_rank(rank, size):
    if size == 1:
        return
    odd = rank == size - 1
    x = torch.ones(2, 3)
    calls = {
        r"float32\[3, 2\]": lambda: dist.all_reduce(x.T if odd else x),
        "int32": lambda: dist.broadcast(x.int() if odd else x, 0),
        "MAX": lambda: dist.all_reduce(x, ReduceOp.MAX if odd else ReduceOp.SUM),
        "barrier": lambda: dist.barrier() if odd else dist.all_reduce(x),
        "from rank 1": lambda: dist.broadcast(x, int(odd)),
        "room for": lambda: dist.all_to_all_single(*torch.ones(2, size * (1 + odd))),
    }
    for detail, call in calls.items():
        with pytest.raises(dist.DistBackendError, match=f"rank {size - 1}: .*{detail}"):
            call()
    if odd:
        dist.send(torch.ones(100_000), 0)
        dist.send(x, 0)
    elif rank == 0:
        with pytest.raises(dist.DistBackendError, match="sent 100000 elements"):
            dist.recv(x)
        dist.recv(x)
    dist.all_reduce(x)
    assert x.sum() == 6 * size


def check_timeouts(rank, size):
    brief = timedelta(seconds=0.1)
    group = dist.new_group()
    if rank == 0 and size > 1:
        late = dist.barrier(async_op=True)
        with pytest.raises(dist.DistBackendError, match="Timed out"):
            late.wait(brief)
        start = time.monotonic()
        with pytest.raises(dist.DistBackendError, match="Timed out"):
            dist.barrier(group, timeout=brief)
        assert time.monotonic() - start >= 0.1
        with pytest.raises(dist.DistBackendError, match="out of step"):
            dist.barrier(group)
        for other in range(1, size):
            dist.send(torch.ones(1), other)
        assert late.wait()
    elif size > 1:
        dist.recv(torch.ones(1), 0)
        dist.barrier()
