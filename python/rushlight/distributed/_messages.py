"""Messages from one rank to another.

An envelope goes first, under the caller's tag. It describes the tensor, and names the tag under
which the data follows, so a tensor that does not fit is an error and upsets no later message.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence

from rushlight import _C
from rushlight._core import _types
from rushlight._core._tensor import Tensor
from rushlight.distributed import _job
from rushlight.distributed._errors import DistBackendError
from rushlight.distributed._group import SPARE_TAGS, ProcessGroup
from rushlight.distributed._transfers import check_tensors, flattened, pieces, writable, write_back
from rushlight.distributed._work import Steps, Wait, Work, have_left, pending_waits, wait_for_peers
from rushlight.distributed._world import Group, group_for, member, own_group


def _check_route(name: str, group: ProcessGroup, peer: int | None, tag: int) -> None:
    group._check_usable(name)
    if peer == group.rank() or group.size() == 1:
        raise ValueError(f"{name}: a rank cannot exchange messages with itself")
    if not 0 <= tag <= (highest := _job.MPI.COMM_WORLD.Get_attr(_job.MPI.TAG_UB)):
        raise ValueError(f"{name}: the tag must be from 0 to {highest}, not {tag}")


def _sending(group: ProcessGroup, flat: Tensor, peer: int, tag: int) -> Steps:
    data_tag = 1 + next(group._message_numbers) % SPARE_TAGS
    envelope = array("q", [data_tag, _types.DTYPES.index(flat.dtype), len(flat)])
    announced = group._envelopes.Issend(envelope, peer, tag)
    requests = [group._data.Isend(piece, peer, data_tag) for piece in pieces(flat)]
    yield wait_for_peers([announced], [group._ranks[peer]])
    yield Wait(requests)


class _Arrival:
    """Whether an envelope has come that is this receive's, and no older one's.

    It probes, since across machines MPICH 5.0 may never complete an `Irecv` from any source.
    """

    def __init__(self, group: ProcessGroup, peer: int | None, tag: int) -> None:
        self._group, self._peer, self._tag = group, peer, tag
        self.status = _job.MPI.Status()

    def _takes(self, group: ProcessGroup, source: int, tag: int) -> bool:
        return group is self._group and tag == self._tag and self._peer in (None, source)

    def __call__(self) -> bool:
        source = _job.MPI.ANY_SOURCE if self._peer is None else self._peer
        if not self._group._envelopes.Iprobe(source, self._tag, self.status):
            return False
        rivals = (wait.until for wait in pending_waits() if isinstance(wait.until, _Arrival))
        return self is next(
            r for r in rivals if r._takes(self._group, self.status.source, self._tag)
        )


def _receiving(
    name: str, group: ProcessGroup, tensor: Tensor, flat: Tensor, peer: int | None, tag: int
) -> Steps:
    arrival = _Arrival(group, peer, tag)
    senders = [r for at, r in enumerate(group._ranks) if at != group.rank() and peer in (None, at)]
    yield Wait(
        [],
        lambda: senders if have_left(senders) == senders else [],
        senders if len(senders) == 1 else (),
        until=arrival,
    )
    source, envelope = int(arrival.status.source), array("q", [0, 0, 0])
    yield Wait([group._envelopes.Irecv(envelope, source, tag)])
    data_tag, dtype_number, count = envelope
    element = _types.DTYPES[dtype_number]
    fits = (element, count) == (flat.dtype, len(flat))
    target = flat if fits else _C.empty(count, dtype=element, device="cpu")
    yield Wait([group._data.Irecv(piece, source, data_tag) for piece in pieces(target)])
    if not fits:
        raise DistBackendError(
            f"{name}: rank {group._ranks[source]} sent {count} elements of {element}, but the"
            f" tensor has {len(flat)} of {flat.dtype}"
        )
    write_back(tensor, flat)
    return source


def start_send(name: str, group: ProcessGroup, tensor: Tensor, peer: int, tag: int) -> Work:
    check_tensors(name, tensor)
    _check_route(name, group, peer, tag)
    return Work(name, _sending(group, flattened(tensor), peer, tag), group._seconds)


def start_receive(
    name: str, group: ProcessGroup, tensor: Tensor, peer: int | None, tag: int
) -> Work:
    check_tensors(name, tensor)
    _check_route(name, group, peer, tag)
    steps = _receiving(name, group, tensor, writable(tensor), peer, tag)
    return Work(name, steps, group._seconds, [tensor])


def source_in(name: str, group: ProcessGroup, src: int | None, group_src: int | None) -> int | None:
    return None if src is group_src is None else member(name, group, src, group_src)


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Begin a `send`."""
    if not (found := group_for("isend", group)):
        return None
    _job.check_thread("isend", in_background=True)
    peer = member("isend", found, dst, group_dst)
    return start_send("isend", found, tensor, peer, tag).in_background()


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Begin a `recv`."""
    if not (found := group_for("irecv", group)):
        return None
    _job.check_thread("irecv", in_background=True)
    peer = source_in("irecv", found, src, group_src)
    return start_receive("irecv", found, tensor, peer, tag).in_background()


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Send a tensor to rank `dst`, and wait until that rank has asked for it."""
    if found := group_for("send", group):
        start_send("send", found, tensor, member("send", found, dst, group_dst), tag).wait()


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Fill a tensor with a message of this tag, from rank `src` or any. Returns the sender."""
    if not (found := group_for("recv", group)):
        return -1
    work = start_receive("recv", found, tensor, source_in("recv", found, src, group_src), tag)
    return found._ranks[work.source_rank()]


class P2POp:
    """An `isend` or `irecv` for `batch_isend_irecv` to begin."""

    def __init__(
        self,
        op: Callable[..., Work | None],
        tensor: Tensor,
        peer: int | None = None,
        group: Group = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"P2POp: op must be isend or irecv, not {op!r}")
        self.op, self.tensor, self.tag = op, tensor, tag
        self.group = own_group("P2POp", group)
        self.group_peer = member("P2POp", self.group, peer, group_peer)
        self.peer = self.group._ranks[self.group_peer]


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Begin each of the operations."""
    if not all(isinstance(each, P2POp) for each in p2p_op_list):
        raise ValueError("batch_isend_irecv: expected a list of P2POp")
    works = [each.op(each.tensor, each.peer, each.group, each.tag) for each in p2p_op_list]
    return [work for work in works if work]
