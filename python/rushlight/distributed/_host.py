"""Introduces the ranks of one machine to each other, in the place of mpiexec.

Note [Ranks that start themselves]
torchrun, `mp.spawn` and libraries start their own processes, which MPI then knows nothing of. So
rank 0 runs this file as a script, and each rank connects to it twice. One connection speaks PMI,
by which MPICH and its relatives ask a launcher for each other's addresses. The other tells each
rank when another has left. The data still travel by MPI, through shared memory.

It imports nothing of the package, so that it starts at once.
"""

from __future__ import annotations

import json
import os
import selectors
import socket
import struct
import sys
from contextlib import suppress


def is_same_user(connection: socket.socket) -> bool:
    """Anyone can connect to an abstract socket, or take its name."""
    layout = struct.Struct("3i")
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)
    return bool(layout.unpack(peer)[1] == os.getuid())


def _say(connection: socket.socket, line: str) -> None:
    with suppress(OSError):  # the end of its stream will tell that it has gone
        connection.sendall(f"{line}\n".encode())


class _Host:
    def __init__(self, listener: socket.socket, size: int) -> None:
        self._listener, self._size = listener, size
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)
        self._unread: dict[socket.socket, bytes] = {}
        self._ranks: dict[socket.socket, int] = {}  # by the connection that carries news
        self._questioners: list[socket.socket] = []
        self._at_barrier: list[socket.socket] = []
        self._values = {"PMI_process_mapping": f"(vector,(0,1,{size}))"}
        self._has_begun = False

    def serve(self) -> None:
        """Until every rank that came has gone."""
        has_seen_first = False
        while self._ranks or not has_seen_first:
            for key, _ in self._selector.select(timeout=1):
                if key.fileobj is not self._listener:
                    self._read(key.fileobj)  # type: ignore[arg-type]
                elif not self._has_begun:
                    self._accept()
            has_seen_first |= 0 in self._ranks.values()
            if not has_seen_first and os.getppid() != _PARENT:
                return

    def _accept(self) -> None:
        connection = self._listener.accept()[0]
        if not is_same_user(connection):
            return connection.close()
        self._selector.register(connection, selectors.EVENT_READ)
        self._unread[connection] = b""

    def _read(self, connection: socket.socket) -> None:
        data = b""
        with suppress(OSError):
            data = connection.recv(1 << 16)
        *lines, self._unread[connection] = (self._unread[connection] + data).split(b"\n")
        for line in lines:
            if line.startswith(b"cmd="):
                self._answer(
                    connection, dict(word.partition("=")[::2] for word in line.decode().split())
                )
            else:
                self._hear(connection, json.loads(line))
        if not data:
            self._selector.unregister(connection)
            self._tell_others(connection, {"lost": True})
            connection.close()

    def _tell_others(self, leaver: socket.socket, news: dict[str, object]) -> None:
        if (rank := self._ranks.pop(leaver, None)) is not None:
            for connection in self._ranks:
                _say(connection, json.dumps(news | {"rank": rank}))

    def _hear(self, connection: socket.socket, message: dict[str, object]) -> None:
        rank, size = message.get("rank"), message.get("size")
        if "farewell" in message:
            self._tell_others(connection, message)
        elif "questions" in message:
            self._questioners.append(connection)
        elif size != self._size or rank in self._ranks.values():
            problem = f"rank {rank} of {size} does not fit a job of {self._size} with the ranks"
            _say(connection, json.dumps({"refused": f"{problem} {sorted(self._ranks.values())}"}))
        else:
            self._ranks[connection] = int(str(rank))
        if not self._has_begun and len(self._ranks) == len(self._questioners) == self._size:
            self._has_begun = True
            self._selector.unregister(self._listener)
            self._listener.close()  # the address is free for another job
            for member in self._ranks:
                _say(member, json.dumps({"begin": True}))

    def _answer(self, connection: socket.socket, request: dict[str, str]) -> None:
        command = request["cmd"]
        if command == "barrier_in":
            self._at_barrier.append(connection)
            if len(self._at_barrier) == self._size:
                for waiting in self._at_barrier:
                    _say(waiting, "cmd=barrier_out")
                self._at_barrier = []
            return
        if command == "put":
            self._values[request["key"]] = request["value"]
        value = self._values.get(request.get("key", ""))
        answers = {
            "init": "response_to_init rc=0 pmi_version=1 pmi_subversion=1",
            "get_maxes": "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024",
            "get_appnum": "appnum rc=0 appnum=0",
            "get_my_kvsname": f"my_kvsname rc=0 kvsname=rushlight_{os.getpid()}",
            "get_universe_size": f"universe_size rc=0 size={self._size}",
            "put": "put_result rc=0",
            "get": "get_result rc=-1 msg=absent"
            if value is None
            else f"get_result rc=0 value={value}",
            "finalize": "finalize_ack rc=0",
        }
        _say(connection, f"cmd={answers.get(command, command + '_result rc=-1')}")


_PARENT = os.getppid()
if __name__ == "__main__":
    _Host(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])).serve()
