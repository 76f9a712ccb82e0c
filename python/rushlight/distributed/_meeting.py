"""A rank's side of Note [Ranks that start themselves]."""

from __future__ import annotations

import hashlib
import json
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from rushlight.distributed import _host
from rushlight.distributed._errors import DistBackendError, DistNetworkError

_RETRY_SECONDS = 0.01


def _start_host(name: bytes, address: str, size: int) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(name)
        except OSError:
            raise DistNetworkError(
                f"init_process_group: EADDRINUSE: another job is gathering at {address}; choose"
                " another port or file"
            ) from None
        listener.listen(2 * size)
        command = [sys.executable, "-I", "-S", _host.__file__, str(listener.fileno()), str(size)]
        _hosts.append(
            subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        )


_hosts: list[subprocess.Popen[bytes]] = []  # kept, since a dropped one warns that it still runs


class Meeting:
    """Made once every rank has come to `address`, which only names the job: no port is opened."""

    def __init__(self, address: str, rank: int, size: int, seconds: float) -> None:
        self._deadline, self._unread = time.monotonic() + seconds, b""
        self._timeout = DistBackendError(
            f"init_process_group: Timed out after {seconds:g} s of waiting for {size} ranks at"
            f" {address}. Ranks on several machines must be started by mpiexec or srun"
        )
        name = f"\0rushlight-{os.getuid()}-{hashlib.sha256(address.encode()).hexdigest()}".encode()
        if rank == 0:
            _start_host(name, address, size)
        self._news = self._connect(name)
        self.tell(rank=rank, size=size)
        self.questions = self._connect(name)
        self.questions.sendall(b'{"questions": true}\n')
        os.register_at_fork(after_in_child=self._news.close)  # or a child would hide this one's end
        while not (message := next(self.news(self._time_left()), {})).get("begin"):
            if message:
                problem = message.get("refused", f"rank {message.get('rank')} has exited")
                self._news.close()
                raise DistBackendError(f"init_process_group: {problem}")

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self._timeout
        return left

    def _connect(self, name: bytes) -> socket.socket:
        while (connection := socket.socket(socket.AF_UNIX)).connect_ex(name):
            connection.close()
            time.sleep(min(_RETRY_SECONDS, self._time_left()))
        if not _host.is_same_user(connection):
            raise DistNetworkError("init_process_group: another user's process has this address")
        return connection

    def tell(self, **message: object) -> None:
        self._news.sendall(json.dumps(message).encode() + b"\n")

    def news(self, patience: float = 0) -> Iterator[dict[str, Any]]:
        """The messages that have come."""
        waiting = select.poll()
        waiting.register(self._news, select.POLLIN)
        if b"\n" not in self._unread and waiting.poll(1000 * patience):
            self._unread += self._news.recv(1 << 16) or b'{"rank": 0, "lost": true}\n'
        while b"\n" in self._unread:
            line, _, self._unread = self._unread.partition(b"\n")
            yield json.loads(line)
