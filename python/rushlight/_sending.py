"""Sending a storage to another process, which shares its memory.

The pickle holds an address and a random key. The receiver calls at the address, and is given the
descriptor of the memory's file. A child process that ends before all its storages are collected
leaves a keeper behind, until they are or its parent has ended too.
"""

from __future__ import annotations

import itertools
import multiprocessing
import os
import select
import socket
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from multiprocessing.util import Finalize, is_exiting
from typing import Any

from rushlight import _C, _copying
from rushlight._core._tensor import Tensor
from rushlight.storage import UntypedStorage

_KEY_BYTES = 16
_PATIENCE_SECONDS = 5  # with a caller that says nothing
_AFTER_QUEUES = -10  # `multiprocessing` flushes its queues at priority -5, as a process ends


class _Counter:
    """Where this process hands out descriptors."""

    def __init__(self) -> None:
        folder = "\0" if sys.platform == "linux" else tempfile.gettempdir() + os.sep
        self.address = f"{folder}rushlight-{os.urandom(8).hex()}"
        self._waiting: dict[bytes, Tensor] = {}
        self._lock = threading.Lock()
        self._is_leaving = False
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.address)
        self._listener.listen(socket.SOMAXCONN)
        threading.Thread(target=self._serve, name="rushlight-sharing", daemon=True).start()
        if multiprocessing.parent_process() is not None:
            Finalize(None, self.leave_keeper, exitpriority=_AFTER_QUEUES)
        # A queue may pickle while its process ends, when the finalizers are listed already.
        self.is_late = is_exiting()

    def drop_in_fork(self) -> None:
        """Only a keeper may hold the address open, or callers would wait for ever."""
        if not self._is_leaving:
            self._listener.close()
            self._waiting.clear()

    def hold(self, all_bytes: Tensor) -> bytes:
        key = os.urandom(_KEY_BYTES)
        self._waiting[key] = all_bytes
        return key

    def _has_caller(self, milliseconds: int | None = None) -> bool:
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        return bool(poll.poll(milliseconds))

    def _answer(self) -> None:
        with suppress(OSError), self._listener.accept()[0] as caller:
            caller.settimeout(_PATIENCE_SECONDS)
            if (all_bytes := self._waiting.pop(caller.recv(_KEY_BYTES), None)) is not None:
                socket.send_fds(caller, [b"."], [_C._shared_descriptor(all_bytes)])

    def _serve(self) -> None:
        while self._has_caller():
            with self._lock:
                self._answer()

    def leave_keeper(self) -> None:
        self._lock.acquire()  # for good, so that only the keeper answers from now on
        self._is_leaving = True
        parent = multiprocessing.parent_process()
        if not self._waiting or parent is None or _fork_quietly() != 0:
            return
        try:
            kept = {_C._shared_descriptor(x) for x in self._waiting.values()}
            _close_all_but(kept | {self._listener.fileno()})
            while self._waiting:
                # This raises once the parent has gone. Its sentinel closes too early to tell that.
                os.kill(parent.pid or 0, 0)
                if self._has_caller(milliseconds=500):
                    self._answer()
        finally:
            os._exit(0)


def _fork_quietly() -> int:
    with warnings.catch_warnings():  # about threads, which the keeper has no use for
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _close_all_but(kept: set[int]) -> None:
    """Others wait for the process's pipes to close."""
    bounds = [-1, *sorted(kept), os.sysconf("SC_OPEN_MAX")]
    for below, above in itertools.pairwise(bounds):
        if above > below + 1:
            os.closerange(below + 1, above)


_counters: dict[int, _Counter] = {}  # by process


def _forget_counter() -> None:
    while _counters:
        _counters.popitem()[1].drop_in_fork()


os.register_at_fork(after_in_child=_forget_counter)


def _collect(address: str, key: bytes, size: int) -> UntypedStorage:
    with socket.socket(socket.AF_UNIX) as call:
        descriptors: list[int] = []
        with suppress(ConnectionError):
            call.connect(address)
            call.sendall(key)
            descriptors = socket.recv_fds(call, 1, 1)[1]
    if not descriptors:
        raise RuntimeError(
            "a tensor that another process sent cannot be received: that process was killed, or"
            " the message has been read before, or this process has no descriptor left"
        )
    try:
        return UntypedStorage._over(_C._map_shared(descriptors[0], size))
    finally:
        os.close(descriptors[0])


def reduce_memory(memory: _copying._Memory) -> tuple[Any, ...]:
    all_bytes = memory.bytes
    counter = _counters.get(os.getpid()) or _counters.setdefault(os.getpid(), _Counter())
    # Nobody is left to see a write to memory that only an ending process has.
    if len(all_bytes) == 0 or (counter.is_late and not all_bytes.is_shared()):
        return memory.by_value()
    _C._share_memory(all_bytes)
    if counter.is_late:
        counter = _Counter()
    key = counter.hold(all_bytes)
    if counter.is_late:
        counter.leave_keeper()
    return _collect, (counter.address, key, len(all_bytes))
