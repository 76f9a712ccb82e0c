"""Operations in flight, and waiting for them.

Note [Steps]
An operation is a generator, which starts some MPI requests and yields them in a `Wait`. Whenever
this rank waits for one operation, it advances them all. Nothing blocks inside MPI, so a wait can
time out, be interrupted, or notice that a rank has exited. While an operation is left to go on in
the background, a thread advances it, since its peers may be waiting.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Generator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from rushlight._core._tensor import Tensor
from rushlight.distributed import _job
from rushlight.distributed._errors import DistBackendError
from rushlight.futures import Future

_SPIN_SECONDS = 0.02
_NAP_SECONDS = 0.0005
_FLIGHT_SECONDS = 1.0  # for a message that its sender's farewell overtook


class Wait(NamedTuple):
    requests: list[Any]
    # If the wait is for ranks to turn up: those that never will. Otherwise data is moving.
    deserters: Callable[[], list[int]] | None = None
    peers: Sequence[int] = ()  # the global rank that each request is with, where there is one
    cancels: bool = False  # whether the requests are receives, and can be withdrawn
    until: Callable[[], bool] | None = None  # in place of requests

    def is_over(self) -> bool:
        if self.until:
            return self.until()
        return not self.requests or bool(_job.MPI.Request.Testall(self.requests))

    def laggards(self) -> list[int]:
        if self.until:
            return list(self.peers)
        pairs = zip(self.peers, self.requests, strict=False)
        return [peer for peer, request in pairs if not request.Test()]


Steps = Generator[Wait, None, Any]


def have_left(ranks: Sequence[int]) -> list[int]:
    """Those of the ranks from which no more messages will come."""
    farewells, latest = _job.farewells(), time.monotonic() - _FLIGHT_SECONDS
    return [rank for rank in ranks if rank in farewells and farewells[rank].heard_at < latest]


def wait_for_peers(requests: list[Any], peers: Sequence[int], cancels: bool = False) -> Wait:
    wait = Wait(requests, lambda: have_left(wait.laggards()), peers, cancels)
    return wait


def seconds_in(timeout: timedelta) -> float:
    if not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, not {type(timeout).__name__}")
    if timeout <= timedelta(0):
        raise ValueError(f"timeout must be positive, not {timeout}")
    return timeout.total_seconds()


def _named(ranks: Sequence[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"


class Work:
    """An operation that has begun. Leave its tensors alone until `wait` has returned."""

    def __init__(
        self,
        name: str,
        steps: Steps,
        seconds: float,
        outputs: Sequence[Tensor] = (),
        after: Work | None = None,
    ) -> None:
        self._name = name
        self._steps = steps
        self._seconds = seconds
        self._outputs = list(outputs)
        self._after = after
        self._wait = Wait([])
        self._deadline: float | None = None
        self._is_done = self._is_abandoned = False
        self._value: Any = None
        self._error: Exception | None = None
        _job.check_thread(name, in_background=False)
        with _job.lock:
            _pending.append(self)
            _advance_all()

    def in_background(self) -> Work:
        """Keeps the operation moving until it ends, whatever the caller does next."""
        global _helper
        with _job.lock:
            if not self._is_done and _helper is None:
                _helper = threading.Thread(target=_help, name="rushlight-mpi", daemon=True)
                _helper.start()
        return self

    def _finish(self, error: Exception | None = None) -> None:
        self._is_done, self._error, self._after = True, error, None
        _pending.remove(self)

    def _abandon(self, reason: str) -> None:
        if self._wait.cancels:
            for request in filter(None, self._wait.requests):
                request.Cancel()
        self._is_abandoned = True
        _abandoned.append(self)
        self._finish(DistBackendError(f"{self._name}: {reason}"))

    def _advance(self) -> None:
        if earlier := self._after:
            if earlier._is_abandoned:
                self._abandon(f"the group is out of step since this error: {earlier._error}")
            if self._is_done or not earlier._is_done:
                return
            self._after = None
        try:
            while self._wait.is_over():
                self._wait = next(self._steps)
        except StopIteration as end:
            self._value = end.value
            self._finish()
        except Exception as error:
            self._finish(error)
        except BaseException:
            self._abandon("it was interrupted")
            raise

    def _check_deadline(self) -> None:
        now = time.monotonic()
        self._deadline = self._deadline or now + self._seconds
        if not self._is_done and (lost := _job.lost()):
            self._abandon(f"{_named(lost)} died")
        if now > self._deadline and not self._is_done:
            whom = _named(late) if (late := self._wait.laggards()) else "the other ranks"
            self._abandon(f"Timed out after {self._seconds:g} s of waiting for {whom}")

    def is_completed(self) -> bool:
        """Whether the operation has ended, well or badly. Asking also moves it along."""
        with _job.lock:
            _advance_all()
            _abandon_deserted()
            self._check_deadline()
        return self._is_done

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Return True once the operation has ended, or raise its error."""
        end = time.monotonic() + seconds_in(timeout) if timeout else float("inf")

        def is_over() -> bool:
            self._check_deadline()
            return self._is_done or time.monotonic() > end

        if not self._is_done:
            _advance_until(is_over)
        if not self._is_done:
            raise DistBackendError(f"{self._name}: Timed out after a wait of {timeout}")
        if self._error:
            raise self._error
        return True

    def is_success(self) -> bool:
        """Whether the operation has not failed."""
        return self._error is None

    def exception(self) -> Exception | None:
        """The operation's error, if it has failed."""
        return self._error

    def result(self) -> list[Tensor]:
        """Wait, and return the tensors that were written."""
        self.wait()
        return self._outputs

    def source_rank(self) -> int:
        """Wait for an `irecv`, and return the sender's rank in the group."""
        self.wait()
        if not isinstance(self._value, int):
            raise RuntimeError(f"source_rank: only irecv has one, and this is {self._name}")
        return self._value

    def get_future(self) -> Future[list[Tensor]]:
        """A future of `result()`. Its callbacks may run on another thread."""
        future: Future[list[Tensor]] = Future()
        if self._is_done:
            future._set_from(self.result)
        else:
            _job.check_thread(self._name, in_background=True)
            threading.Thread(target=future._set_from, args=(self.result,), daemon=True).start()
        return future


_pending: list[Work] = []
_abandoned: list[Work] = []  # MPI may yet touch their memory
_helper: threading.Thread | None = None


def _help() -> None:
    global _helper
    while True:
        time.sleep(_NAP_SECONDS)
        with _job.lock:
            _advance_all()
            if not _pending:
                _helper = None
                return


def is_quiet() -> bool:
    return not _pending and not _abandoned


def pending_waits() -> list[Wait]:
    """What each operation in flight waits for, oldest first."""
    return [work._wait for work in _pending]


def _advance_all() -> None:
    for work in _pending.copy():
        work._advance()


def _abandon_deserted() -> None:
    for work in _pending.copy():
        if work._wait.deserters and (ranks := work._wait.deserters()):
            work._abandon(
                f"{_named(ranks)} exited without taking part. Every rank must make the same calls,"
                " and so take the same number of training steps"
            )


def _advance_until(is_over: Callable[[], bool]) -> None:
    """Spin while data moves, since MPI moves it only when called. Nap while others are late."""
    busy_at = time.monotonic()
    while True:
        with _job.lock:
            _advance_all()
            if is_over():
                return
            if any(work._wait.requests and not work._wait.deserters for work in _pending):
                busy_at = time.monotonic()
            if is_idle := time.monotonic() - busy_at > _SPIN_SECONDS:
                _abandon_deserted()
        time.sleep(_NAP_SECONDS) if is_idle else os.sched_yield()


def finish_all(and_until: Callable[[], bool]) -> None:
    """Wait for each operation that nobody has waited for."""

    def is_over() -> bool:
        for work in _pending.copy():
            work._check_deadline()
        return and_until() and not _pending

    _advance_until(is_over)
