"""A group of ranks, and how its members keep in step."""

from __future__ import annotations

import hashlib
import itertools
import os
import weakref
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core._tensor import Tensor
from rushlight.distributed import _job
from rushlight.distributed._errors import DistBackendError
from rushlight.distributed._work import Steps, Wait, Work, is_quiet, wait_for_peers

SPARE_TAGS = 32767  # every MPI has the tags from 1 to this
_DESCRIPTION_BYTES = 400
_groups_made: Counter[tuple[int, ...]] = Counter()


class ProcessGroup:
    """Ranks that communicate. `init_process_group` and `new_group` make one."""

    def __init__(self, ranks: Sequence[int], global_rank: int, backend: str, seconds: float):
        self._ranks = tuple(ranks)
        self._rank = self._ranks.index(global_rank)
        self._backend = backend
        self._seconds = seconds
        self._pid = os.getpid()
        self._is_destroyed = False
        self._latest: Callable[[], Work | None] = lambda: None  # weak, to free its tensors
        self._message_numbers = itertools.count()
        _groups_made[self._ranks] += 1
        self._key = f"{self._ranks} {_groups_made[self._ranks]}"  # the same on every member
        # A group of one has neither communicator, and so needs no MPI.
        self._data: Any = None
        self._envelopes: Any = None

    def rank(self) -> int:
        """This process's number within the group."""
        return self._rank

    def size(self) -> int:
        """The number of members."""
        return len(self._ranks)

    def name(self) -> str:
        """The backend that was asked for."""
        return self._backend

    def __deepcopy__(self, memo: object) -> ProcessGroup:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("a ProcessGroup cannot be pickled; save the model's state_dict()")

    def _connect(self, name: str) -> None:
        if self.size() == 1:
            return
        Work(name, self._roll_call(), self._seconds).wait()  # so that MPI will not block for long
        with _job.lock:
            everyone = _job.control.Get_group()
            members = everyone.Incl(self._ranks)
            self._data = _job.control.Create_group(members)
            self._envelopes = self._data.Dup()
            members.Free()
            everyone.Free()

    def _destroy(self) -> None:
        self._is_destroyed = True
        if self._data is None or not _job.is_running():
            return
        if (latest := self._latest()) and not latest._is_done:
            latest.wait()
        with _job.lock:
            if is_quiet():  # otherwise some operation may need the communicators
                self._data.Free()
                self._envelopes.Free()

    def _check_usable(self, name: str) -> None:
        if self._is_destroyed:
            raise ValueError(f"{name}: the process group has been destroyed")
        if self.size() > 1 and not _job.is_running():
            why = "MPI has ended" if self._pid == os.getpid() else "this is a child of a rank"
            raise RuntimeError(f"{name}: cannot communicate, since {why}")

    def _roll_call(self) -> Steps:
        """Every member reports to the first, which answers once all have. It knows who is late."""
        first, *others = self._ranks
        tag = 1 + zlib.crc32(self._key.encode()) % SPARE_TAGS
        control, nothing = _job.control, bytearray()
        if self._rank == 0:
            yield wait_for_peers([control.Irecv(nothing, r, tag) for r in others], others, True)
            yield Wait([control.Isend(nothing, rank, tag) for rank in others])
        else:
            yield Wait([control.Isend(nothing, first, tag)])
            yield wait_for_peers([control.Irecv(nothing, first, tag)], [first], True)

    def _agree(self, description: str, number: int = 0) -> Steps:
        """Wait for every member, and raise on all of them unless they describe the same call.

        A member that has exited after beginning fewer than `number` collectives will not come.
        """
        if self.size() == 1:
            return
        text = description.encode()
        digest = int.from_bytes(hashlib.blake2b(text, digest_size=7).digest(), "little")
        extremes = array("q", [digest, -digest])

        def deserters() -> list[int]:
            return [
                rank
                for rank, farewell in _job.farewells().items()
                if rank in self._ranks and farewell.collectives[self._key] < number
            ]

        yield Wait([self._data.Iallreduce(_job.MPI.IN_PLACE, extremes, _job.MPI.MAX)], deserters)
        if extremes[0] != -extremes[1]:
            yield from self._report_disagreement(text)

    def _report_disagreement(self, text: bytes) -> Steps:
        width = _DESCRIPTION_BYTES
        mine, everyones = text[:width].ljust(width), bytearray(width * self.size())
        yield Wait([self._data.Iallgather(mine, everyones)])
        calls: dict[str, int] = {}
        for place, rank in enumerate(self._ranks):
            call = everyones[place * width : (place + 1) * width].decode(errors="replace")
            calls.setdefault(call.rstrip(), rank)
        lines = "".join(f"\n  rank {rank}: {call}" for call, rank in calls.items())
        raise DistBackendError(f"the ranks must make the same call, but they differ:{lines}")

    def _begin(
        self,
        name: str,
        details: str,
        steps: Steps | None = None,
        outputs: Sequence[Tensor] = (),
        seconds: float | None = None,
    ) -> Work:
        """Queue a collective. Its steps run once all members have given this name and details."""

        def agreed(number: int) -> Steps:
            yield from self._agree(f"{name} {details}", number)
            return (yield from steps or ())

        self._check_usable(name)
        with _job.lock:
            _job.collectives_begun[self._key] += 1
            checked = agreed(_job.collectives_begun[self._key])
            work = Work(name, checked, seconds or self._seconds, outputs, self._latest())
            self._latest = weakref.ref(work)
        return work
