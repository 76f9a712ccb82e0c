"""A process's place in a job that mpiexec or srun started. Finding it does not load MPI."""

from __future__ import annotations

import os
import sys

from rushlight import _C
from rushlight._imports._lazy import load

HOW_TO_START = "mpiexec -n {} python -m rushlight SCRIPT"
# A rank's children inherit its variables, and must not take themselves for ranks.
_OWNER = "RUSHLIGHT_RANK_PID"
_TORCHRUN_NAMES = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
_OPEN_MPI_NAMES = [f"OMPI_COMM_WORLD_{end}" for end in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")]
_HYDRA_NAMES = "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"
_SLURM_NAMES = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_NODEID"


class Place:
    def __init__(self, rank: int, size: int, local_rank: int, local_size: int) -> None:
        self.rank, self.size, self.local_rank, self.local_size = rank, size, local_rank, local_size
        self.pid = os.getpid()


_place: Place | None = None


def place() -> Place | None:
    """None unless this very process is a rank."""
    return _place if _place and _place.pid == os.getpid() else None


def settle(rank: int, size: int) -> None:
    """Makes this process a rank of a job that is all on this machine."""
    global _place
    _place = Place(rank, size, rank, size)


def expects_mpi() -> bool:
    """Whether there are other ranks, and the means to meet them, which a bare srun lacks."""
    found = place()
    return bool(found and found.size > 1 and {"PMI_RANK", "PMIX_RANK"} & os.environ.keys())


def _slurm_tasks_on(node: int) -> int:
    """Slurm writes two tasks on each of three nodes, and one on a fourth, as `2(x3),1`."""
    counts = []
    for run in os.environ.get("SLURM_STEP_TASKS_PER_NODE", "").split(","):
        count, _, nodes = run.rstrip(")").partition("(x")
        counts += [int(count or 1)] * int(nodes or 1)
    return counts[min(node, len(counts) - 1)]


def _read_place() -> Place | None:
    # mpiexec comes first, since inside a Slurm job it starts its helpers with srun.
    for names in (_OPEN_MPI_NAMES, _HYDRA_NAMES, _SLURM_NAMES, _HYDRA_NAMES[:2] * 2):
        if not all(os.environ.get(name, "").isdecimal() for name in names):
            continue
        rank, size, local_rank, last = (int(os.environ[name]) for name in names)
        if names is not _SLURM_NAMES:
            return Place(rank, size, local_rank, last)
        if size > 1:  # one task may be no more than an interactive shell
            return Place(rank, size, local_rank, _slurm_tasks_on(last))
    return None


def _share_of_cores(local_size: int) -> int:
    usable = _C.get_num_threads()
    if not hasattr(os, "sched_getaffinity"):
        return max(usable // local_size, 1)
    try:
        whole = os.sched_getaffinity(os.getppid())
    except OSError:
        whole = set()
    is_bound = os.sched_getaffinity(0) < whole  # the launcher has already shared some out
    return max(min(usable, (len(whole) if is_bound else usable) // local_size), 1)


def _end_job_on_exception() -> None:
    report = sys.excepthook

    def report_and_end(*details: object) -> None:
        report(*details)  # type: ignore[arg-type]
        if place():
            load("distributed._job").fail(1)

    sys.excepthook = report_and_end


def adopt() -> None:
    """If this process is a rank, prepare it as torchrun would."""
    global _place
    pid = str(os.getpid())
    if os.environ.get(_OWNER, pid) != pid or "TORCHELASTIC_RUN_ID" in os.environ:
        return
    if (found := _read_place()) is None:
        return
    _place = found
    values = found.rank, found.size, found.local_rank, found.local_size
    for name, value in zip(_TORCHRUN_NAMES, values, strict=True):
        os.environ.setdefault(name, str(value))
    os.environ[_OWNER] = pid
    os.environ.setdefault("MASTER_PORT", "29500")
    if found.local_size == found.size:  # otherwise only MPI can tell
        os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
    if found.local_size > 1 and not any(
        map(os.environ.get, ("OMP_NUM_THREADS", "MKL_NUM_THREADS"))
    ):
        _C.set_num_threads(_share_of_cores(found.local_size))
        os.environ["OMP_NUM_THREADS"] = str(_C.get_num_threads())  # for NumPy, and for children
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # whole lines, which are out before a job is ended
            stream.reconfigure(line_buffering=True, write_through=False)
    if expects_mpi():
        _end_job_on_exception()
