"""Making and ending groups, and asking about them."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qsl, urlparse

import rushlight
from rushlight._core import _ranks
from rushlight.distributed import _job
from rushlight.distributed._errors import DistBackendError
from rushlight.distributed._group import ProcessGroup
from rushlight.distributed._work import seconds_in

Group = ProcessGroup | Literal[-100] | None
default_pg_timeout = timedelta(minutes=30)
_groups: list[ProcessGroup] = []  # the first is the default


class Backend(str):
    """The names of backends. MPI serves them all."""

    GLOO, MPI, NCCL, UCC, UNDEFINED, XCCL = "gloo", "mpi", "nccl", "ucc", "undefined", "xccl"
    default_device_backend_map: ClassVar = {"cpu": GLOO, "cuda": NCCL}

    def __new__(cls, name: str) -> Any:
        if not isinstance(name, str):
            raise ValueError(f"a backend's name must be a string, not {name!r}")
        if not is_backend_available(name) and name.lower() != cls.UNDEFINED:
            raise ValueError(f"Invalid backend {name!r}; give 'gloo', 'nccl', 'mpi' or None")
        return name.lower()


class _Groups(type):
    @property
    def WORLD(cls) -> ProcessGroup | None:
        return _groups[0] if _groups else None


class GroupMember(metaclass=_Groups):
    """`WORLD` is the default group. `new_group` gives `NON_GROUP_MEMBER` to outsiders."""

    NON_GROUP_MEMBER: Literal[-100] = -100


def is_backend_available(backend: str) -> bool:
    """Whether `init_process_group` takes this name, which may be like "cpu:gloo,cuda:nccl"."""
    known = Backend.GLOO, Backend.MPI, Backend.NCCL, Backend.UCC, Backend.XCCL
    return all(part.rpartition(":")[2] in known for part in backend.lower().split(","))


def get_default_backend_for_device(device: Any) -> str:
    """The name that PyTorch would choose."""
    return Backend.GLOO if rushlight.device(device).type == "cpu" else Backend.NCCL


def _refuse_options(name: str, **options: object) -> None:
    for option, value in options.items():
        if value is not None:
            raise NotImplementedError(f"{name}: MPI connects the ranks, so leave out {option}")


def _read_address(init_method: str | None, rank: int, world_size: int) -> tuple[str, int, int]:
    """What names the job, and the rank and size, which the address or the environment may give."""
    url = urlparse(init_method or "env://")
    if url.scheme not in ("env", "tcp", "file"):
        raise ValueError(f"init_process_group: {init_method=} is not env://, tcp:// or file://")
    query = dict(parse_qsl(url.query))
    if world_size == -1:
        place = _ranks.place()
        world_size = (
            place.size if place else int(query.get("world_size", os.environ.get("WORLD_SIZE", 1)))
        )
    if rank == -1 and not _ranks.place():
        rank = int(query.get("rank", os.environ.get("RANK", -1))) if world_size > 1 else 0
    port = url.port if url.scheme == "tcp" else os.environ.get("MASTER_PORT")
    address = os.path.abspath(url.path) if url.scheme == "file" else f"port {port}" if port else ""
    return address, rank, world_size


def _find_place(
    init_method: str | None, rank: int, world_size: int, seconds: float
) -> tuple[int, int]:
    """This process's rank and the world's size, which must be what the caller believes."""
    address, rank, world_size = _read_address(init_method, rank, world_size)
    place = _ranks.place()
    if world_size < 1 or not -1 <= rank < world_size:
        raise ValueError(f"init_process_group: there is no rank {rank} in a world of {world_size}")
    if world_size == 1 and not (place and place.size > 1):
        return 0, 1
    if place is None:
        if rank == -1 or not address:
            missing = "RANK" if rank == -1 else "MASTER_PORT"
            raise ValueError(f"init_process_group: the environment variable {missing} is not set")
        if int(os.environ.get("LOCAL_WORLD_SIZE", world_size)) != world_size:
            raise DistBackendError(
                "init_process_group: ranks on several machines must be started by MPI, with"
                f" `{_ranks.HOW_TO_START.format(world_size)}`"
            )
        _job.gather(address, rank, world_size, seconds)
        return rank, world_size
    if world_size != place.size or rank not in (-1, place.rank):
        raise ValueError(
            f"init_process_group: got {rank=} and {world_size=}, but this is rank {place.rank} of"
            f" {place.size}; leave both out, or read them from RANK and WORLD_SIZE"
        )
    return place.rank, place.size


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: None = None,
    group_name: str = "",
    pg_options: None = None,
    device_id: Any = None,
) -> None:
    """Joins the other ranks: those of mpiexec, or those on this machine with this `init_method`.

    MPI serves every backend and device. `timeout` limits each wait, here and in later calls.
    """
    if _groups:
        raise ValueError("trying to initialize the default process group twice; destroy it first")
    _refuse_options("init_process_group", store=store, pg_options=pg_options)
    backend = Backend(backend or Backend.UNDEFINED)
    seconds = seconds_in(default_pg_timeout if timeout is None else timeout)
    rank, world_size = _find_place(init_method, rank, world_size, seconds)
    if world_size > 1:
        _job.join(seconds)
    world = ProcessGroup(range(world_size), rank, backend, seconds)
    world._connect("init_process_group")
    _groups.append(world)


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: None = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
    sort_ranks: bool = True,
) -> ProcessGroup | Any:
    """A group of these global ranks, or of all. Only its members wait for one another.

    A rank outside it gets `GroupMember.NON_GROUP_MEMBER`.
    """
    world = _get_default_group()
    world._check_usable("new_group")
    _refuse_options("new_group", pg_options=pg_options)
    members = list(map(operator.index, world._ranks if ranks is None else ranks))
    if len(set(members)) < len(members) or not set(members) <= set(world._ranks):
        raise ValueError(f"new_group: {members} must be distinct ranks below {world.size()}")
    backend = Backend(backend or world._backend)
    seconds = seconds_in(default_pg_timeout if timeout is None else timeout)
    if world.rank() not in members:
        return GroupMember.NON_GROUP_MEMBER
    group = ProcessGroup(sorted(members) if sort_ranks else members, world.rank(), backend, seconds)
    group._connect("new_group")
    _groups.append(group)
    return group


def destroy_process_group(group: Group = None) -> None:
    """End one group, or by default all of them. `init_process_group` may then be called again."""
    if (found := find_group(group)) is None:
        return
    if found not in _groups:
        raise ValueError("destroy_process_group: the process group has already been destroyed")
    for ended in _groups[::-1] if found is _groups[0] else [found]:
        _groups.remove(ended)
        ended._destroy()


def is_initialized() -> bool:
    """Whether there is a default group."""
    return bool(_groups)


def _get_default_group() -> ProcessGroup:
    if not _groups:
        raise ValueError("Default process group has not been initialized; call init_process_group")
    return _groups[0]


def find_group(group: Group) -> ProcessGroup | None:
    """The group that an argument stands for, or None if this rank is outside it."""
    if group is None:
        return _get_default_group()
    if not isinstance(group, ProcessGroup) and group != GroupMember.NON_GROUP_MEMBER:
        raise TypeError(f"group must be a ProcessGroup or None, not {type(group).__name__}")
    return group if isinstance(group, ProcessGroup) else None


def group_for(name: str, group: Group) -> ProcessGroup | None:
    """Like `find_group`, for a call that an outsider skips with a warning."""
    if (found := find_group(group)) is None:
        warnings.warn(f"{name}: rank {get_rank()} does not belong to the given group", stacklevel=3)
    return found


def own_group(name: str, group: Group) -> ProcessGroup:
    """Like `find_group`, for a call that an outsider may not make."""
    if (found := find_group(group)) is None:
        raise ValueError(f"{name}: rank {get_rank()} does not belong to the given group")
    return found


def member(name: str, group: ProcessGroup, global_rank: int | None, group_rank: int | None) -> int:
    """The rank within the group of a source or destination, which is given in one of two ways."""
    if global_rank is not None and group_rank is None:
        if global_rank not in group._ranks:
            raise ValueError(f"{name}: rank {global_rank} is not in the group {list(group._ranks)}")
        return group._ranks.index(global_rank)
    if group_rank is None or global_rank is not None:
        raise ValueError(f"{name}: give either the other rank's global rank or its group rank")
    if group_rank not in range(group.size()):
        raise ValueError(f"{name}: there is no rank {group_rank} in a group of {group.size()}")
    return operator.index(group_rank)


def get_rank(group: Group = None) -> int:
    """This process's rank in the group, or -1 if it is outside it."""
    return found.rank() if (found := find_group(group)) else -1


def get_world_size(group: Group = None) -> int:
    """The number of ranks in the group, or -1 if this process is outside it."""
    return found.size() if (found := find_group(group)) else -1


def get_backend(group: Group = None) -> str:
    """The name that the group was made with, although MPI serves it."""
    return own_group("get_backend", group).name()


def get_process_group_ranks(group: Group) -> list[int]:
    """The global ranks of the members, in order."""
    return list(own_group("get_process_group_ranks", group)._ranks)


def get_group_rank(group: Group, global_rank: int) -> int:
    """A member's rank within the group."""
    return member("get_group_rank", own_group("get_group_rank", group), global_rank, None)


def get_global_rank(group: Group, group_rank: int) -> int:
    """A member's rank in the world."""
    found = own_group("get_global_rank", group)
    return found._ranks[member("get_global_rank", found, None, group_rank)]


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's rank among those on its machine."""
    if (rank := os.environ.get("LOCAL_RANK", fallback_rank)) is None:
        raise RuntimeError("get_node_local_rank: LOCAL_RANK is not set; give a fallback_rank")
    return int(rank)
