"""`torchrun`: starts a script once for each rank on this machine, and ends all if one fails."""

from __future__ import annotations

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import rushlight
from rushlight._core import _ranks

_GRACE_SECONDS = 30.0  # for a rank to end after SIGTERM
# Those that concern meeting across machines, or only how the launcher reports.
_WITHOUT_EFFECT = (
    "local-addr",
    "monitor-interval",
    "rdzv-backend",
    "rdzv-conf",
    "role",
    "start-method",
)
_UNSUPPORTED = "local-ranks-filter", "log-dir", "redirects", "tee"


class ChildFailedError(Exception):
    """A rank has failed."""


def get_args_parser() -> argparse.ArgumentParser:
    """torchrun's options. Each may be spelled with underscores, or set as PET_NAME."""
    parser = argparse.ArgumentParser("torchrun", description=__doc__, allow_abbrev=False)

    def add(name: str, *short: str, default: Any = None, **options: Any) -> None:
        spellings = dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}", *short])
        given = os.environ.get(f"PET_{name.upper().replace('-', '_')}", default)
        parser.add_argument(*spellings, default=given, **options)

    add("nproc-per-node", "--nproc", default="1", help="a number, or cpu, gpu or auto")
    add("nnodes", default="1", help="only 1; several machines need mpiexec")
    add("node-rank", default=0, type=int, help="only 0")
    add("max-restarts", default=0, type=int, help="how often to start all again after a failure")
    add("master-addr", default="127.0.0.1", help="the ranks' MASTER_ADDR")
    add("master-port", type=int, help="their MASTER_PORT; by default, a free one")
    add("rdzv-endpoint", default="", help="another way to give those two")
    add("rdzv-id", default="none", help="their TORCHELASTIC_RUN_ID")
    add("standalone", action="store_true", help="has no effect: every job stands alone")
    add("module", "-m", action="store_true", help="the script is the name of a module")
    add("no-python", action="store_true", help="the script is any program")
    for name in (*_WITHOUT_EFFECT, *_UNSUPPORTED):
        add(name, help=argparse.SUPPRESS)
    parser.add_argument("training_script")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    return parser


def _count(wanted: str | int) -> int:
    gpus = rushlight.accelerator.device_count() if wanted in ("gpu", "auto") else 0
    if wanted == "cpu" or (wanted == "auto" and not gpus):
        return rushlight.get_num_threads()
    if (count := gpus if wanted in ("gpu", "auto") else int(wanted)) < 1:
        raise ValueError(f"torchrun: --nproc-per-node={wanted} gives no ranks")
    return count


def _check_one_machine(nnodes: object) -> None:
    if str(nnodes) not in ("1", "1:1"):
        raise ValueError(
            f"torchrun: {nnodes} machines need MPI's launcher: `{_ranks.HOW_TO_START.format('N')}`"
        )


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _variables(
    rank: int, count: int, host: str, port: object, run_id: str, restarts: int
) -> dict[str, str]:
    values = {
        **dict.fromkeys(["RANK", "LOCAL_RANK", "ROLE_RANK"], rank),
        **dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"], count),
        "GROUP_RANK": 0,
        "GROUP_WORLD_SIZE": 1,
        "MASTER_ADDR": host,
        "MASTER_PORT": port,
        "OMP_NUM_THREADS": os.environ.get(
            "OMP_NUM_THREADS", max(rushlight.get_num_threads() // count, 1)
        ),
        "TORCHELASTIC_RESTART_COUNT": restarts,
        "TORCHELASTIC_RUN_ID": run_id,
    }
    return {name: str(value) for name, value in values.items()}


def _supervise(commands: Sequence[list[str]], environments: Sequence[dict[str, str]]) -> str | None:
    """What went wrong first, if anything did."""
    processes: list[subprocess.Popen[bytes]] = []
    try:
        for command, environment in zip(commands, environments, strict=True):
            processes.append(subprocess.Popen(command, env=os.environ | environment))
        while not any(statuses := [process.poll() for process in processes]):
            if None not in statuses:
                return None
            time.sleep(0.02)
        rank = next(rank for rank, status in enumerate(statuses) if status)
        return f"rank {rank} failed with exitcode {statuses[rank]}"
    finally:
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
            process.wait()


def run(args: argparse.Namespace, passes_local_rank: bool = False) -> None:
    """Runs the job that parsed options describe. Raises ChildFailedError if it fails."""
    count = _count(args.nproc_per_node)
    _check_one_machine(args.nnodes)
    for name in _UNSUPPORTED:
        if getattr(args, name.replace("-", "_"), None) not in (None, "", "0"):
            raise NotImplementedError(f"torchrun: --{name} is not supported; redirect its output")
    is_installed = rushlight.__version__.endswith(rushlight.torch_version.LOCAL_LABEL)
    python = [sys.executable, "-u", *(() if is_installed else ("-m", "rushlight"))]
    program = [
        *([] if args.no_python else python + ["-m"] * bool(args.module)),
        args.training_script,
    ]
    commands = [
        [*program, *[f"--local-rank={rank}"] * passes_local_rank, *args.training_script_args]
        for rank in range(count)
    ]
    host, _, given_port = (args.rdzv_endpoint or "").partition(":")
    run_id = str(uuid.uuid4()) if args.rdzv_id == "none" else args.rdzv_id
    for restarts in range(int(args.max_restarts) + 1):
        port = int(given_port or args.master_port or 0) or _free_port()
        where = host or args.master_addr or "127.0.0.1", port, run_id, restarts
        if (
            problem := _supervise(
                commands, [_variables(rank, count, *where) for rank in range(count)]
            )
        ) is None:
            return
    raise ChildFailedError(f"{args.training_script}: {problem}")


def main(args: Sequence[str] | None = None, passes_local_rank: bool = False) -> None:
    """The command."""
    options = get_args_parser().parse_args(args)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # which ends the ranks
    try:
        run(options, passes_local_rank)
    except (ChildFailedError, NotImplementedError, OSError, ValueError) as error:
        sys.exit(f"torchrun: {str(error).removeprefix('torchrun: ')}")


@dataclass
class LaunchConfig:
    """The options of `elastic_launch`. Those for meeting across machines have no effect."""

    min_nodes: int
    max_nodes: int
    nproc_per_node: int
    run_id: str = ""
    role: str = "default_role"
    rdzv_endpoint: str = ""
    rdzv_backend: str = "etcd"
    rdzv_configs: dict[str, Any] = field(default_factory=dict)
    max_restarts: int = 3
    monitor_interval: float = 0.1
    start_method: str = "spawn"
    log_line_prefix_template: str | None = None


def _call_as_rank(rank: int, entrypoint: Any, args: Any, where: Any, results: Any) -> None:
    os.environ.update(_variables(rank, *where))
    results[rank] = entrypoint(*args)


def elastic_launch(config: LaunchConfig, entrypoint: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls `entrypoint` in each rank, and returns their results by rank."""
    _check_one_machine(config.max_nodes)
    processes, count = rushlight.multiprocessing, config.nproc_per_node

    def launch(*args: Any) -> dict[int, Any]:
        with processes.get_context(config.start_method).Manager() as manager:
            for restarts in range(config.max_restarts + 1):
                results, where = (
                    manager.dict(),
                    (count, "127.0.0.1", _free_port(), config.run_id, restarts),
                )
                try:
                    processes.start_processes(
                        _call_as_rank,
                        (entrypoint, args, where, results),
                        count,
                        start_method=config.start_method,
                    )
                except processes.ProcessException as error:
                    failure = error
                else:
                    return dict(results)
        raise ChildFailedError(str(failure)) from failure

    return launch


if __name__ == "__main__":
    main()
