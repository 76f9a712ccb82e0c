"""The calls that every rank of a group makes together.

Each checks its arguments at once, and queues the rest as steps; see Note [Steps].
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from rushlight import _C
from rushlight._core._dtypes import int64
from rushlight._core._tensor import Tensor
from rushlight.distributed import _job, _transfers
from rushlight.distributed._group import ProcessGroup
from rushlight.distributed._reductions import ReduceOp, Reduction, ScaledSum
from rushlight.distributed._transfers import (
    blank,
    check_tensors,
    describe,
    fill,
    flattened,
    writable,
    write_back,
)
from rushlight.distributed._work import Steps, Work, seconds_in
from rushlight.distributed._world import Group, group_for, member

Op = ReduceOp | ScaledSum


def _ended(work: Work, async_op: bool) -> Work | None:
    if async_op and _job.allows_threads():
        return work.in_background()
    work.wait()
    return work if async_op else None


def _check_dtypes(name: str, first: Tensor, *others: Tensor) -> None:
    check_tensors(name, first, *others)
    for other in others:
        if other.dtype != first.dtype:
            raise ValueError(f"{name}: tensors must share a dtype, not {first.dtype} {other.dtype}")


def _one_each(name: str, group: ProcessGroup, tensors: object, like: Tensor) -> list[Tensor]:
    """Checks a list with an entry for each rank, of which this rank's has the size of `like`."""
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name}: expected a list of tensors, not {type(tensors).__name__}")
    if len(tensors) != group.size():
        raise ValueError(f"{name}: expected a list of {group.size()} tensors, not {len(tensors)}")
    _check_dtypes(name, like, *tensors)
    _check_count(name, tensors[group.rank()], like.numel())
    return list(tensors)


def _list_at_root(
    name: str, group: ProcessGroup, root: int, tensors: Sequence[Tensor] | None, like: Tensor
) -> list[Tensor]:
    check_tensors(name, like)
    if bool(tensors) != (group.rank() == root):
        raise ValueError(f"{name}: rank {group._ranks[root]}, and no other, must give the list")
    found = _one_each(name, group, tensors, like) if tensors else []
    for tensor in found:
        _check_count(name, tensor, like.numel())
    return found


def _check_count(name: str, tensor: Tensor, count: int) -> None:
    if tensor.numel() != count:
        raise RuntimeError(
            f"{name}: invalid tensor size {list(tensor.shape)}; it needs {count} elements"
        )


def barrier(
    group: Group = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: timedelta | None = None,
) -> Work | None:
    """Wait until every rank has called this. It uses no device."""
    if not (found := group_for("barrier", group)):
        return None
    seconds = None if timeout is None else seconds_in(timeout)
    return _ended(found._begin("barrier", "", seconds=seconds), async_op)


def monitored_barrier(
    group: Group = None, timeout: timedelta | None = None, wait_all_ranks: bool = False
) -> None:
    """A barrier at which, on a timeout, the first rank's error names every rank that is late."""
    if (found := group_for("monitored_barrier", group)) and found.size() > 1:
        found._check_usable("monitored_barrier")
        seconds = found._seconds if timeout is None else seconds_in(timeout)
        patience = 2 if found.rank() else 1  # so that the first rank is the one to speak
        Work("monitored_barrier", found._roll_call(), seconds * patience).wait()


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Give every rank's tensor the values that it has on rank `src`."""
    if not (found := group_for("broadcast", group)):
        return None
    check_tensors("broadcast", tensor)
    root = member("broadcast", found, src, group_src)
    flat = flattened(tensor) if found.rank() == root else writable(tensor)

    def steps() -> Steps:
        yield from _transfers.broadcast(found, flat, root)
        if found.rank() != root:
            write_back(tensor, flat)

    details = f"of {describe(tensor)} from rank {found._ranks[root]}"
    return _ended(found._begin("broadcast", details, steps(), [tensor]), async_op)


def _reduce(name: str, group: ProcessGroup, tensor: Tensor, op: Op, root: int | None) -> Work:
    check_tensors(name, tensor)
    reduction = Reduction(name, op, tensor.dtype)
    receives = root in (None, group.rank())
    flat = writable(tensor) if receives else flattened(tensor)

    def steps() -> Steps:
        yield from reduction.run(group, flat, root)
        if receives:
            write_back(tensor, flat)

    target = "" if root is None else f" to rank {group._ranks[root]}"
    details = f"{reduction.op.name} of {describe(tensor)}{target}"
    return group._begin(name, details, steps(), [tensor])


def all_reduce(
    tensor: Tensor, op: Op = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Combine the ranks' tensors element by element, and leave the result in each of them."""
    if not (found := group_for("all_reduce", group)):
        return None
    return _ended(_reduce("all_reduce", found, tensor, op, None), async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: Op = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Like `all_reduce`, but only the tensor of rank `dst` changes."""
    if not (found := group_for("reduce", group)):
        return None
    root = member("reduce", found, dst, group_dst)
    return _ended(_reduce("reduce", found, tensor, op, root), async_op)


def _all_gather(
    name: str, group: ProcessGroup, outputs: list[Tensor], tensor: Tensor, counts: list[int]
) -> Work:
    flat = flattened(tensor)

    def steps() -> Steps:
        whole = yield from _transfers.all_gather(group, flat, counts)
        fill(outputs, whole.split([output.numel() for output in outputs]))

    is_even = len(set(counts)) == 1
    details = f"of {describe(tensor)}" if is_even else f"of {counts} elements of {tensor.dtype}"
    return group._begin(name, details, steps(), outputs)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill `tensor_list[r]` with the tensor of rank r, on every rank. Their sizes may differ."""
    if not (found := group_for("all_gather", group)):
        return None
    outputs = _one_each("all_gather", found, tensor_list, tensor)
    counts = [output.numel() for output in outputs]
    return _ended(_all_gather("all_gather", found, outputs, tensor, counts), async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill the output with every rank's input, joined or stacked along the first dimension."""
    name = "all_gather_into_tensor"
    if not (found := group_for(name, group)):
        return None
    _check_dtypes(name, output_tensor, input_tensor)
    counts = [input_tensor.numel()] * found.size()
    _check_count(name, output_tensor, sum(counts))
    return _ended(_all_gather(name, found, [output_tensor], input_tensor, counts), async_op)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """On rank `dst`, by default 0, fill `gather_list[r]` with the tensor of rank r."""
    if not (found := group_for("gather", group)):
        return None
    root = member("gather", found, 0 if dst is group_dst is None else dst, group_dst)
    outputs = _list_at_root("gather", found, root, gather_list, tensor)
    flat = flattened(tensor)

    def steps() -> Steps:
        parts = [blank(output) for output in outputs]
        yield from _transfers.exchange(found, {root: flat}, dict(enumerate(parts)))
        fill(outputs, parts)

    details = f"of {describe(tensor)} to rank {found._ranks[root]}"
    return _ended(found._begin("gather", details, steps(), outputs), async_op)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Fill the tensor of each rank r with `scatter_list[r]` of rank `src`, by default 0."""
    if not (found := group_for("scatter", group)):
        return None
    root = member("scatter", found, 0 if src is group_src is None else src, group_src)
    parts = list(map(flattened, _list_at_root("scatter", found, root, scatter_list, tensor)))

    def steps() -> Steps:
        flat = blank(tensor)
        yield from _transfers.exchange(found, dict(enumerate(parts)), {root: flat})
        write_back(tensor, flat)

    details = f"of {describe(tensor)} from rank {found._ranks[root]}"
    return _ended(found._begin("scatter", details, steps(), [tensor]), async_op)


def _reduce_scatter(
    name: str, group: ProcessGroup, output: Tensor, parts: Sequence[Tensor], op: Op
) -> Work:
    reduction = Reduction(name, op, output.dtype)
    flats = list(map(flattened, parts))

    def steps() -> Steps:
        mine = flats[group.rank()] = flats[group.rank()].clone()
        for root, flat in enumerate(flats):
            yield from reduction.run(group, flat, root)
        fill([output], [mine])

    details = f"{reduction.op.name} of {[len(flat) for flat in flats]} elements of {output.dtype}"
    return group._begin(name, details, steps(), [output])


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: Op = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Combine `input_list[r]` over the ranks, into the output of rank r."""
    if not (found := group_for("reduce_scatter", group)):
        return None
    parts = _one_each("reduce_scatter", found, input_list, output)
    return _ended(_reduce_scatter("reduce_scatter", found, output, parts, op), async_op)


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: Op = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Like `reduce_scatter`, with the inputs joined or stacked along the first dimension."""
    name = "reduce_scatter_tensor"
    if not (found := group_for(name, group)):
        return None
    _check_dtypes(name, output, input)
    _check_count(name, input, output.numel() * found.size())
    parts = flattened(input).split([output.numel()] * found.size())
    return _ended(_reduce_scatter(name, found, output, parts, op), async_op)


def _all_to_all(
    name: str, group: ProcessGroup, outputs: Sequence[Tensor], inputs: Sequence[Tensor]
) -> Work:
    flats = list(map(flattened, inputs))

    def steps() -> Steps:
        counts = _C.tensor([len(flat) for flat in flats], dtype=int64, device="cpu")
        coming = _C.empty_like(counts)
        yield from _transfers.exchange(
            group, dict(enumerate(counts.split(1))), dict(enumerate(coming.split(1)))
        )
        room = [output.numel() for output in outputs]
        verdict = "with room for what is sent"
        if room != coming.tolist():
            verdict = f"to rank {group.rank()} of {coming.tolist()} elements, with room for {room}"
        yield from group._agree(f"{name} {verdict}")
        parts = [blank(output) for output in outputs]
        yield from _transfers.exchange(group, dict(enumerate(flats)), dict(enumerate(parts)))
        fill(outputs, parts)

    return group._begin(name, f"of {outputs[0].dtype}", steps(), outputs)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Send entry r of the inputs to rank r, and fill entry r of the outputs from rank r."""
    if not (found := group_for("all_to_all", group)):
        return None
    if len(input_tensor_list) != found.size():
        raise ValueError(
            f"all_to_all: expected {found.size()} inputs, not {len(input_tensor_list)}"
        )
    outputs = _one_each("all_to_all", found, output_tensor_list, input_tensor_list[found.rank()])
    _check_dtypes("all_to_all", *input_tensor_list)
    return _ended(_all_to_all("all_to_all", found, outputs, input_tensor_list), async_op)


def _split_rows(tensor: Tensor, sizes: Sequence[int] | None, count: int) -> Sequence[Tensor]:
    rows = len(tensor)
    shares = [rows // count] * count if sizes is None or not len(sizes) else list(map(int, sizes))
    if len(shares) != count or sum(shares) != rows:
        how = f"into {shares}" if sizes else "equally"
        raise RuntimeError(f"all_to_all_single: {rows} rows do not split {how} for {count} ranks")
    return tensor.data.split(shares)  # as in PyTorch, autograd does not see the write


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Like `all_to_all`, on tensors that are split along the first dimension, equally or not."""
    name = "all_to_all_single"
    if not (found := group_for(name, group)):
        return None
    _check_dtypes(name, output, input)
    outputs = _split_rows(output, output_split_sizes, found.size())
    inputs = _split_rows(input, input_split_sizes, found.size())
    _check_count(name, outputs[found.rank()], inputs[found.rank()].numel())
    work = _all_to_all(name, found, outputs, inputs)
    work._outputs = [output]
    return _ended(work, async_op)
