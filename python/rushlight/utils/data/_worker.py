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
from rushlight.utils.data import _fetching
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
            return pack((Reply.FAILURE, (kind, text)))
    return pack((Reply.FAILURE, (RuntimeError, text)))


def _seed(base_seed: int, worker_id: int) -> None:
    random.seed(base_seed + worker_id)
    _C.manual_seed(base_seed + worker_id)
    entropy = [worker_id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
    numpy.random.seed(numpy.random.SeedSequence(entropy).generate_state(4))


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

    fetchers: dict[int, _fetching.Fetcher] = {}  # one for each loop that is going on
    while (request := mailbox.requests.get()) and mailbox.is_open:
        try:
            loop, open_loops, keys = request()
            fetchers = {number: x for number, x in fetchers.items() if number in open_loops}
            if loop not in fetchers and not failed_start:
                fetchers[loop] = fetcher.started()
            reply = failed_start or pack((Reply.BATCH, fetchers[loop].fetch(keys)))
        except Exception as error:
            has_ended = isinstance(error, StopIteration) and fetcher.is_stream
            reply = pack((Reply.END, None)) if has_ended else _failure(error, worker_id)
        mailbox.replies.put(reply)
