"""Python objects, which travel as pickles: first the length, then the bytes."""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import rushlight
from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.distributed import _messages, _transfers
from rushlight.distributed._group import ProcessGroup
from rushlight.distributed._work import Steps
from rushlight.distributed._world import Group, group_for, member


def _packed(value: object, weights_only: bool) -> Tensor:
    file = io.BytesIO()
    rushlight.save(value, file) if weights_only else pickle.dump(value, file)
    return _C.frombuffer(file.getbuffer(), dtype=rushlight.uint8)


def _unpacked(data: Tensor, weights_only: bool) -> Any:
    file = io.BytesIO(_C._to_bytes(data))
    return rushlight.load(file, weights_only=True) if weights_only else pickle.load(file)


def _length(count: int = 0) -> Tensor:
    return _C.tensor([count], dtype=rushlight.int64, device="cpu")


def _room(length: Tensor) -> Tensor:
    return _C.empty(int(length), dtype=rushlight.uint8, device="cpu")


def _run(name: str, group: ProcessGroup, details: str, weights_only: bool, steps: Steps) -> Any:
    work = group._begin(name, f"{details} with {weights_only=}", steps)
    work.wait()
    return work._value


def _exchange(group: ProcessGroup, sends: Mapping[int, Tensor], sources: Sequence[int]) -> Steps:
    lengths = {rank: _length() for rank in sources}
    yield from _transfers.exchange(group, {r: _length(len(x)) for r, x in sends.items()}, lengths)
    receives = {rank: _room(length) for rank, length in lengths.items()}
    yield from _transfers.exchange(group, sends, receives)
    return list(receives.values())


def _check_list(name: str, values: Sequence[object] | None, length: int) -> None:
    if values is None or len(values) < length:
        given = None if values is None else len(values)
        raise ValueError(f"{name}: expected a list of {length} entries, not {given}")


def all_gather_object(
    object_list: list[Any], obj: object, group: Group = None, weights_only: bool = False
) -> None:
    """Set `object_list[r]` to the object of rank r, on every rank."""
    name = "all_gather_object"
    if not (found := group_for(name, group)):
        return
    _check_list(name, object_list, found.size())
    data = _packed(obj, weights_only)

    def steps() -> Steps:
        lengths = yield from _transfers.all_gather(found, _length(len(data)), [1] * found.size())
        whole = yield from _transfers.all_gather(found, data, lengths.tolist())
        return whole.split(lengths.tolist())

    for rank, part in enumerate(_run(name, found, "", weights_only, steps())):
        object_list[rank] = _unpacked(part, weights_only)


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
    weights_only: bool = False,
) -> None:
    """On rank `dst`, by default 0, set `object_gather_list[r]` to the object of rank r."""
    name = "gather_object"
    if not (found := group_for(name, group)):
        return
    root = member(name, found, 0 if dst is group_dst is None else dst, group_dst)
    sources = range(found.size() if found.rank() == root else 0)
    if sources:
        _check_list(name, object_gather_list, found.size())
    elif object_gather_list:
        raise ValueError(f"{name}: only rank {found._ranks[root]} may give the list")
    steps = _exchange(found, {root: _packed(obj, weights_only)}, sources)
    parts = _run(name, found, f"to rank {found._ranks[root]}", weights_only, steps)
    if object_gather_list:
        object_gather_list[: len(parts)] = [_unpacked(part, weights_only) for part in parts]


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
    weights_only: bool = False,
) -> None:
    """Give every rank's list the entries that it has on rank `src`, by default 0."""
    name = "broadcast_object_list"
    if not (found := group_for(name, group)):
        return
    root = member(name, found, 0 if src is group_src is None else src, group_src)
    given = _packed(list(object_list), weights_only) if found.rank() == root else None

    def steps() -> Steps:
        length = _length(0 if given is None else len(given))
        yield from _transfers.broadcast(found, length, root)
        data = _room(length) if given is None else given
        yield from _transfers.broadcast(found, data, root)
        return data

    details = f"of {len(object_list)} from rank {found._ranks[root]}"
    data = _run(name, found, details, weights_only, steps())
    if given is None:
        object_list[:] = _unpacked(data, weights_only)


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Sequence[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
    weights_only: bool = False,
) -> None:
    """Set the first output of each rank r to input r of rank `src`, by default 0."""
    name = "scatter_object_list"
    if not (found := group_for(name, group)):
        return
    root = member(name, found, 0 if src is group_src is None else src, group_src)
    _check_list(name, scatter_object_output_list, 1)
    sends = {}
    if found.rank() == root:
        inputs = scatter_object_input_list or ()
        if len(inputs) != found.size():
            raise ValueError(f"{name}: expected {found.size()} inputs, not {len(inputs)}")
        sends = {rank: _packed(value, weights_only) for rank, value in enumerate(inputs)}
    steps = _exchange(found, sends, [root])
    [part] = _run(name, found, f"from rank {found._ranks[root]}", weights_only, steps)
    scatter_object_output_list[0] = _unpacked(part, weights_only)


def send_object_list(
    object_list: Sequence[Any],
    dst: int | None = None,
    group: Group = None,
    device: Any = None,
    group_dst: int | None = None,
    use_batch: bool = False,
    weights_only: bool = False,
) -> None:
    """Send the entries of a list to rank `dst`."""
    name = "send_object_list"
    if found := group_for(name, group):
        peer = member(name, found, dst, group_dst)
        data = _packed(list(object_list), weights_only)
        for part in (_length(len(data)), data):
            _messages.start_send(name, found, part, peer, 0).wait()


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
    use_batch: bool = False,
    weights_only: bool = False,
) -> int:
    """Fill a list from the `send_object_list` of rank `src`, or of any. Returns the sender."""
    name = "recv_object_list"
    if not (found := group_for(name, group)):
        return -1
    length, peer = _length(), _messages.source_in(name, found, src, group_src)
    peer = _messages.start_receive(name, found, length, peer, 0).source_rank()
    data = _room(length)
    _messages.start_receive(name, found, data, peer, 0).wait()
    values = _unpacked(data, weights_only)
    if len(values) != len(object_list):
        raise ValueError(f"{name}: {len(values)} objects came, for a list of {len(object_list)}")
    object_list[:] = values
    return found._ranks[peer]
