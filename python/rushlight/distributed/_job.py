"""The life of an MPI job: joining it, leaving it, and ending it when this rank fails.

Note [Farewells]
MPI lets a rank wait for ever on one that has finished its program. So a rank that exits tells the
others how many collectives it began in each group, and stays until all have done the same. Whoever
waits in a later collective, or for a message, then knows that the wait is in vain.
"""

from __future__ import annotations

import atexit
import faulthandler
import importlib.util
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from rushlight._core import _ranks
from rushlight._imports._lazy import load
from rushlight.distributed._errors import DistBackendError
from rushlight.distributed._meeting import Meeting

FAREWELL_TAG = 0
_CLEAN_UP_SECONDS = 5.0  # for a failed rank's threads and exit handlers
_LOOK_SECONDS = 0.25  # between looks for a rank that has died
_OUTPUT_SECONDS = 0.25  # for mpiexec to pass on what was printed, which an abort would drop


class Farewell(NamedTuple):
    heard_at: float
    collectives: Counter[str]


MPI: Any = None
control: Any = None  # a communicator of all ranks, for farewells and roll calls
lock = threading.RLock()  # held for each call of MPI
collectives_begun: Counter[str] = Counter()
_farewells: dict[int, Farewell] = {}
_status = 0
_meeting: Meeting | None = None  # if the ranks started themselves
_lost: dict[int, float] = {}
_next_look = 0.0


def _lacking_mpi(error: object) -> DistBackendError:
    return DistBackendError(
        f"several ranks need mpi4py and an MPI library ({error}). Run"
        " `pip install mpi4py mpich`, or `pip install 'rushlight[mpi]'` to use a cluster's own MPI"
    )


def _load_mpi() -> Any:
    try:
        import mpi4py

        mpi4py.rc.finalize = False  # which a forked child would do too
        first = sys.modules.get("mpi4py.MPI")
        if _meeting is not None and first is not None and first.Is_initialized():
            MPI = load("distributed._second_mpi").load_beside(first)
        else:
            MPI = importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise _lacking_mpi(error) from None
    if not MPI.Is_initialized():
        MPI.Init_thread()
    return MPI


def join(seconds: float | None = None) -> None:
    """Start MPI, if that has not been done. It returns once every rank has called it."""
    global MPI, control
    place = _ranks.place()
    if control is not None or place is None:
        return
    if seconds is not None:  # nothing gentler can interrupt MPI's start
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        MPI = _load_mpi()
        if MPI.COMM_WORLD.size != place.size:
            raise DistBackendError(
                f"{place.size} ranks were started, but MPI sees {MPI.COMM_WORLD.size}. Use the"
                " mpiexec of the MPI library that mpi4py loads, or give srun --mpi=pmix or pmi2."
                " Any other launcher needs MPICH, from `pip install mpich`"
            )
        control = MPI.COMM_WORLD.Dup()
        os.environ.setdefault("MASTER_ADDR", control.bcast(MPI.Get_processor_name()))
    finally:
        if seconds is not None:
            faulthandler.cancel_dump_traceback_later()
    atexit.register(_leave)


def gather(address: str, rank: int, size: int, seconds: float) -> None:
    """Joins ranks that no launcher of MPI's started; see Note [Ranks that start themselves]."""
    global _meeting
    if importlib.util.find_spec("mpi4py") is None:
        raise _lacking_mpi("No module named 'mpi4py'")
    _meeting = Meeting(address, rank, size, seconds)
    _ranks.settle(rank, size)
    pmi = {"PMI_FD": _meeting.questions.fileno(), "PMI_RANK": rank, "PMI_SIZE": size}
    # Only these transports are local. MPI would listen on the network too.
    variables = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"} | {k: str(v) for k, v in pmi.items()}
    before = dict(os.environ)
    os.environ.update(variables | {k: before[k] for k in variables.keys() - pmi & before.keys()})
    try:
        join(seconds)
    finally:
        for name in variables.keys() - before.keys():  # a child must not take them for its own
            del os.environ[name]
    # A process that `multiprocessing` forked ends without `atexit`.
    multiprocessing.util.Finalize(None, _leave, exitpriority=0)


def allows_threads() -> bool:
    """Whether threads may take turns to call MPI. A program's own MPI.Init may forbid it."""
    return control is None or bool(MPI.Query_thread() >= MPI.THREAD_SERIALIZED)


def check_thread(name: str, in_background: bool) -> None:
    if not allows_threads() and (in_background or not MPI.Is_thread_main()):
        what = "an operation that goes on in the background" if in_background else "this thread"
        raise DistBackendError(
            f"{name}: {what} needs MPI_THREAD_SERIALIZED, which MPI has not granted. Start MPI with"
            " MPI.Init_thread(), or use a build of it that supports threads"
        )


def is_running() -> bool:
    return control is not None and _ranks.place() is not None and not MPI.Is_finalized()


def farewells() -> dict[int, Farewell]:
    """The ranks that have finished their program. See Note [Farewells]."""
    for news in _meeting.news() if _meeting else ():
        if news.get("lost"):
            _lost.setdefault(news["rank"], time.monotonic())
        else:
            _farewells[news["rank"]] = Farewell(time.monotonic(), Counter(news["farewell"]))
    while message := control.improbe(tag=FAREWELL_TAG):
        rank, collectives = message.recv()
        _farewells[rank] = Farewell(time.monotonic(), collectives)
    return _farewells


def lost() -> list[int]:
    """The ranks that died a moment ago with no farewell. mpiexec would have ended the job."""
    global _next_look
    if _meeting is None or (now := time.monotonic()) < _next_look:
        return []
    _next_look = now + _LOOK_SECONDS
    farewells()
    return [rank for rank, moment in _lost.items() if moment < now]


def _leave() -> None:
    global control
    if not is_running():
        return
    if _meeting is not None:  # whoever started the others may be waiting for this one to exit
        load("distributed._work").finish_all(lambda: True)
        with lock, suppress(OSError):
            _meeting.tell(farewell=collectives_begun)
            control = None
        return
    if _status:
        _abort()
    others = [rank for rank in range(control.size) if rank != control.rank]
    with lock:
        sent = [control.isend((control.rank, collectives_begun), to, FAREWELL_TAG) for to in others]
    finish_all = load("distributed._work").finish_all
    finish_all(lambda: MPI.Request.Testall(sent) & (len(farewells()) == len(others)))
    lock.acquire()  # for good, since a daemon thread may still be waiting
    MPI.Finalize()


def _abort() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    time.sleep(_OUTPUT_SECONDS)
    if is_running():
        MPI.COMM_WORLD.Abort(_status)
        os._exit(_status)
    elif control is None:  # MPICH ends a job that has yet to start MPI only for a signal
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def fail(status: int) -> None:
    """End every rank, once this one has cleaned up. Call it as the program ends."""
    global _status
    _status = status
    if control is None:
        atexit.register(_abort)
    deadline = threading.Timer(_CLEAN_UP_SECONDS, _abort)
    deadline.daemon = True
    deadline.start()


def run(program: Callable[[], None]) -> None:
    """Run a rank's program. MPI starts first, so that the job ends however early it fails."""
    with suppress(DistBackendError):  # which init_process_group repeats, if it is ever called
        join()
    try:
        program()
    except SystemExit as error:
        if error.code not in (None, 0) and is_running():
            fail(error.code if isinstance(error.code, int) else 1)
        raise
