"""The few names that ordinary scripts take from deep inside PyTorch's `distributed`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from rushlight._imports import _absent
from rushlight._imports._submodules import add_submodule
from rushlight.distributed._world import _get_default_group

REMEDY = "docs/cluster.md says what there is"
_Function = TypeVar("_Function")


def record(fn: _Function) -> _Function:
    """The function itself, since a rank's error is always reported."""
    return fn


def Join(joinables: Sequence[Any], *args: Any, **options: Any) -> AbstractContextManager[None]:
    """The `join` of one DistributedDataParallel."""
    if len(joinables) != 1 or not hasattr(joinables[0], "require_backward_grad_sync"):
        raise NotImplementedError("Join: only a list of one DistributedDataParallel is supported")
    divides = options.pop("divide_by_initial_world_size", True)
    context: AbstractContextManager[None] = joinables[0].join(divides, *args, **options)
    return context


def _add(package: str, path: str, **members: object) -> None:
    """Make `package.path` and the modules on the way to it. Their other names are absent."""
    for name in path.split("."):
        if (full_name := f"{package}.{name}") not in sys.modules:
            add_submodule(package, name)
            vars(sys.modules[full_name])["__getattr__"] = _absent.names_in(full_name, REMEDY)
        package = full_name
    vars(sys.modules[package]).update(members)


def add_to(package: str, own_names: dict[str, object]) -> None:
    _add(package, "distributed_c10d", _get_default_group=_get_default_group, **own_names)
    _add(package, "elastic.multiprocessing.errors", record=record)
    _add(package, "algorithms", Join=Join)
    _add(package, "algorithms.join", Join=Join)
