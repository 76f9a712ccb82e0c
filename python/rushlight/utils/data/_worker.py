"""What runs in a worker process. It answers each request with a batch, an end or a failure."""

from __future__ import annotations

import enum
import multiprocessing
import os
import pickle
import random
import signal
import socket
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import numpy.random

from rushlight import _C
from rushlight.utils.data import _fetching, _resuming
from rushlight.utils.data._channel import Channel, pack


class Reply(enum.Enum):
    BATCH = 1
    END = 2
    FAILURE = 3


def _failure(error: Exception, worker_id: int) -> list[bytes]:
    """The exception's type and text, since the exception itself may not survive pickling."""
    kind = type(error)
    text = f"Caught {kind.__name__} in DataLoader worker process {worker_id}.\nOriginal "
    text += "".join(traceback.format_exception(error))
    if not isinstance(error, StopIteration):  # which would end the caller's loop in silence
        with suppress(pickle.PicklingError, AttributeError):
            return pack((Reply.FAILURE, (kind, text), {}))
    return pack((Reply.FAILURE, (RuntimeError, text), {}))


def _generate_state(base_seed: int, worker_id: int) -> Any:
    entropy = [worker_id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
    return numpy.random.SeedSequence(entropy).generate_state(4)


def _seed(base_seed: int, worker_id: int) -> None:
    random.seed(base_seed + worker_id)
    _C.manual_seed(base_seed + worker_id)
    numpy.random.seed(_generate_state(base_seed, worker_id))


class _Reader:
    """One loop, as a worker sees it; see Note [Resuming a loader]."""

    def __init__(self, fetcher: _fetching.Fetcher, position: Any, keys: Any) -> None:
        self._streams: Any = None
        # The generators of a stream's dataset, which go on from loop to loop in a lasting worker.
        self._holders = holders = [fetcher.dataset] * fetcher.is_stream
        if position:
            _resuming.set_own_states(holders, position["generators"], in_full=False)
        self._generators = _resuming.own_states(holders, in_full=False)
        if position is None:
            self._fetcher = fetcher.started()
            return
        if position["first_streams"]:
            _resuming.set_global_streams(position["first_streams"])
        self._fetcher = fetcher.started_at(position["dataset"])
        if position["dataset"] is None:
            self._fetcher.skip(position["batches"], keys)
        if position["streams"] and position["batches"]:
            _resuming.set_global_streams(position["streams"])

    def answer(self, keys: Any) -> list[bytes]:
        """The batch, and how this worker's position has changed."""
        try:
            reply, batch = Reply.BATCH, self._fetcher.fetch(keys)
        except StopIteration:
            if not self._fetcher.is_stream:
                raise
            reply, batch = Reply.END, None
        changes = {"dataset": self._fetcher.dataset_state()}
        if self._streams is None:
            changes["generators"] = self._generators
        if reply is Reply.END:
            changes["last_generators"] = _resuming.own_states(self._holders, in_full=False)
        if not _resuming.are_equal(streams := _resuming.global_streams(), self._streams):
            changes["streams"] = self._streams = streams
        return pack((reply, batch, changes))


class _Mailbox:
    """Threads move the messages, so that neither process waits for the other to finish its work."""

    def __init__(self, end: socket.socket) -> None:
        self.requests: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self.replies: SimpleQueue[list[bytes]] = SimpleQueue()
        self.is_open = True
        self._parent = os.getppid()
        self._channel = Channel(end, self._leave_if_orphaned)
        for task in (self._receive, self._send):
            threading.Thread(target=self._run, args=(task,), daemon=True).start()

    def _leave_if_orphaned(self) -> None:
        parent = multiprocessing.parent_process()
        if os.getppid() != self._parent or (parent and not parent.is_alive()):
            os._exit(1)

    def _receive(self) -> None:
        self.requests.put(self._channel.receive())

    def _send(self) -> None:
        self._channel.send(self.replies.get())

    def _run(self, task: Callable[[], None]) -> None:
        try:
            with suppress(ConnectionError):
                while True:
                    task()
        finally:
            self.is_open = False
            self.requests.put(None)


def serve(
    end: socket.socket,
    fetcher: _fetching.Fetcher,
    worker_id: int,
    worker_count: int,
    base_seed: int,
    initialize: Callable[[int], object] | None,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the loader's process decides what Ctrl-C does
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    mailbox = _Mailbox(end)
    _C.set_num_threads(1)
    _seed(base_seed, worker_id)
    _fetching.this_worker = _fetching.WorkerInfo(
        worker_id, worker_count, base_seed + worker_id, fetcher.dataset
    )
    failed_start = None
    try:
        if initialize is not None:
            initialize(worker_id)
    except Exception as error:
        failed_start = _failure(error, worker_id)

    readers: dict[int, _Reader] = {}  # one for each loop that is going on
    while (request := mailbox.requests.get()) and mailbox.is_open:
        try:
            loop, open_loops, keys, position = request()
            readers = {number: x for number, x in readers.items() if number in open_loops}
            if loop not in readers and not failed_start:
                readers[loop] = _Reader(fetcher, position, keys)
            reply = failed_start or readers[loop].answer(keys)
        except Exception as error:
            reply = _failure(error, worker_id)
        mailbox.replies.put(reply)
