"""Python's `multiprocessing`, which shares each tensor that it sends."""

import multiprocessing as _standard
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import *  # noqa: F403
from multiprocessing.reduction import ForkingPickler as _ForkingPickler
from typing import Any

import rushlight
from rushlight import _copying, _sending
from rushlight._core import _ranks
from rushlight._imports import _lazy

_MOST_REPORTED = 15_000  # characters, which fit in a pipe that nobody reads yet
_SECONDS_TO_END = 30.0
_STRATEGIES = {"file_descriptor", "file_system"}
# `_copying.is_sending` knows this pickler's `dumps`, but not a program's own call of `dump`.
_ForkingPickler.register(_copying._Memory, _sending.reduce_memory)


def set_sharing_strategy(new_strategy: str) -> None:
    """Has no effect: shared memory always travels as a file descriptor."""
    if new_strategy not in _STRATEGIES:
        raise ValueError(f"set_sharing_strategy: {new_strategy!r} is not in {sorted(_STRATEGIES)}")


def _joins_processes(argument: object) -> bool:
    if isinstance(argument, rushlight.nn.Module):
        return any(map(_joins_processes, argument.parameters()))
    if isinstance(argument, (list, tuple)):
        return any(map(_joins_processes, argument))
    if isinstance(argument, rushlight.Tensor):
        return argument.is_cpu and argument.is_shared()
    return type(argument).__module__.startswith("multiprocessing.")


def _run_as_rank(fn: Callable[..., object], args: tuple[Any, ...], nprocs: int) -> bool:
    place = _ranks.place()
    if place is None or not _ranks.expects_mpi() or place.local_size != nprocs:
        return False
    from rushlight import distributed

    if distributed.is_initialized():  # a rank that is at work, and wants helpers
        return False
    for argument in filter(_joins_processes, args):
        raise RuntimeError(
            f"spawn: under mpiexec each rank would have a {type(argument).__name__} of its own, and"
            " not a shared one; pass results through `distributed`, or run without mpiexec"
        )
    fn(place.local_rank, *args)
    if distributed.is_initialized():  # as if the process had ended
        distributed.destroy_process_group()
    distributed.init_process_group()  # which waits for the others
    distributed.destroy_process_group()
    return True


class ProcessException(Exception):
    """A process that `spawn` started has failed."""

    def __init__(self, msg: str, error_index: int, pid: int | None) -> None:
        super().__init__(msg, error_index, pid)
        self.msg, self.error_index, self.pid = msg, error_index, pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException, RuntimeError):
    """It raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException, RuntimeError):
    """It exited with a status, or was killed."""

    exit_code: int
    signal_name: str | None


def _run_reporting(fn: Callable[..., object], index: int, args: Any, report: Any) -> None:
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent has had it too
    except Exception:
        report.send(traceback.format_exc()[-_MOST_REPORTED:])
        sys.exit(1)


class ProcessContext:
    """The processes that `spawn` has started."""

    def __init__(self) -> None:
        self.processes: list[Any] = []
        self._reports: list[Any] = []

    def pids(self) -> list[int]:
        """Their process numbers."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits for any to end, and says whether all have. If one fails, the rest are ended."""
        from multiprocessing.connection import wait

        if (
            not any(statuses := [process.exitcode for process in self.processes])
            and None in statuses
        ):
            running = [
                x for x, status in zip(self.processes, statuses, strict=True) if status is None
            ]
            for process in running:
                if process.sentinel in wait([x.sentinel for x in running], timeout):
                    process.join()
                timeout = 0
            statuses = [process.exitcode for process in self.processes]
        for index, status in enumerate(statuses):
            if status:
                self._end(grace_period or 0)
                raise self._failure(index, status)
        return None not in statuses

    def _end(self, grace_period: float) -> None:
        for wait, signal_name in (grace_period, "terminate"), (_SECONDS_TO_END, "kill"):
            deadline = time.monotonic() + wait
            for process in self.processes:
                process.join(max(deadline - time.monotonic(), 0))
                getattr(process, signal_name)()
        for process in self.processes:
            process.join()

    def _failure(self, index: int, status: int) -> ProcessException:
        pid, report = self.processes[index].pid, self._reports[index]
        with suppress(EOFError):
            if report.poll():
                text = f"process {index} terminated with the following error:\n{report.recv()}"
                return ProcessRaisedException(text, index, pid)
        name = signal.Signals(-status).name if status < 0 else None
        how = f"signal {name}" if name else f"exit code {status}"
        error = ProcessExitedException(f"process {index} terminated with {how}", index, pid)
        error.exit_code, error.signal_name = status, name
        return error


def start_processes(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Runs `fn(rank, *args)` in `nprocs` processes, and waits unless `join` is false.

    If mpiexec has already started that many ranks on this machine, they are the processes.
    """
    started = ProcessContext()
    if _run_as_rank(fn, args, nprocs):
        return None if join else started
    context: Any = _standard.get_context(start_method)
    try:
        for rank in range(nprocs):
            reading, writing = context.Pipe(duplex=False)
            with writing:
                process = context.Process(
                    target=_run_reporting, args=(fn, rank, args, writing), daemon=daemon
                )
                process.start()
            started.processes.append(process)
            started._reports.append(reading)
        while join and not started.join():
            pass
    except BaseException:
        started._end(0)
        raise
    return None if join else started


spawn = start_processes


def get_sharing_strategy() -> str:
    """Always "file_descriptor"."""
    return "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """What `set_sharing_strategy` takes."""
    return set(_STRATEGIES)


def __getattr__(name: str) -> Any:
    is_standard = not name.startswith("_") and hasattr(_standard, name)
    return getattr(_standard, name) if is_standard else _lazy.find_more(__name__, name)


__path__: list[str] = []
