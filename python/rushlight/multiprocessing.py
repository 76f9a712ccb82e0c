"""Python's `multiprocessing`, which shares each tensor that it sends."""

import multiprocessing as _standard
from collections.abc import Callable
from multiprocessing import *  # noqa: F403
from multiprocessing.reduction import ForkingPickler as _ForkingPickler
from typing import Any

import rushlight
from rushlight import _copying, _sending
from rushlight._core import _ranks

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
    if place is None or place.size == 1 or place.local_size != nprocs:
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


def spawn(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Runs `fn(rank, *args)` in `nprocs` processes, and waits. If one fails, the rest are ended.

    If mpiexec has already started that many ranks on this machine, they are the processes.
    """
    from multiprocessing.connection import wait

    if not join:
        raise NotImplementedError("spawn: join=False is not supported; use Process")
    if _run_as_rank(fn, args, nprocs):
        return
    context: Any = _standard.get_context(start_method)
    running = {}
    try:
        for rank in range(nprocs):
            process = context.Process(target=fn, args=(rank, *args), daemon=daemon)
            process.start()
            running[process.sentinel] = rank, process
        while running:
            rank, process = running.pop(wait(list(running))[0])
            process.join()
            if process.exitcode != 0:
                raise RuntimeError(f"process {rank} terminated with exit code {process.exitcode}")
    finally:
        for _, process in running.values():
            process.kill()
            process.join()


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(_standard, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_standard, name)
