"""Time a module beside PyTorch on the same work, in turns, and print PyTorch's time over ours.

Each library lives in a process of its own, stopped while the other is timed, so neither pays
for the other's spinning threads. Each side's best round counts, because noise only adds time.
Results are compared too: a wrong answer counts as a failure. Use a quiet machine. To see the
noise, run this file with the peer's Python and `--module torch`.
"""

import argparse
import importlib
import json
import math
import os
import signal
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from typing import Any, NamedTuple

import limits
import versus
from limits import Demand, Limits
from workloads import GROUPS, STARTUP, Workload, prepare

ALL_GROUPS = ["startup", *GROUPS, *versus.GROUPS]
DEFAULT_GROUPS = [
    "startup",
    *(group for group in GROUPS if group != "bandwidth"),
    *versus.DEFAULT_GROUPS,
]
DEVICE_GROUPS = ["small", "autograd", "bandwidth", "matmul"]
ROUNDS = 7
STARTUP_ROUNDS = 3
SECONDS_PER_ROUND = 0.04
# Unpinned, PyTorch's threads sometimes share one core and an op takes 100 times as long.
PEER_ENV = {"OMP_PROC_BIND": "spread"}
# By default glibc maps every large result afresh, and page faults are most of PyTorch's time.
TUNED_PEER_ENV = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
# Not ru_maxrss, which a new process inherits from the one that started it.
PRINT_PEAK_KIB = """
try:
    print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM:")))
except OSError:
    pass
"""


class Timing(NamedTuple):
    seconds: float
    checksum: float = 0
    peak_bytes: int | None = None
    demand: Demand | None = None


class Row(NamedTuple):
    """The best round of each side, or why there is none."""

    group: str
    name: str
    best: tuple[Timing, Timing] | None = None  # PyTorch's, then ours
    failure: str = ""

    @property
    def speed_up(self) -> float:
        return self.best[0].seconds / self.best[1].seconds if self.best else 0


def demand_of(work: Workload, statement: str, scope: dict[str, Any]) -> Demand:
    """The traffic is that of the result and of every tensor that the statement names."""
    named = [scope.get(name) for name in compile(statement, "", "exec").co_names]
    tensors = [value for value in named if isinstance(value, scope["torch"].Tensor)]
    traffic = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
    return Demand(eval(work.calls, scope), traffic, eval(work.flops, scope))


def serve(module: str, threads: int, jitter: int, device: str) -> None:
    """Answer each `[group, name]` line on standard input with one round's timing."""
    torch = importlib.import_module(module)
    torch.set_num_threads(threads)

    def seconds_for(timer: timeit.Timer, count: int) -> float:
        """Ops on a device return before they have run, so the wait for them is timed too."""
        wait = (lambda: None) if device == "cpu" else getattr(torch, device).synchronize
        wait()
        start = time.perf_counter()
        timer.timeit(count)
        wait()
        return time.perf_counter() - start

    current = None
    for line in sys.stdin:
        group, name = json.loads(line)
        try:
            if line != current:
                work = GROUPS[group][name]
                scope, statement = prepare(torch, work, jitter, device)
                exec(statement, scope)
                result = scope["r"]
                size = (
                    result
                    if isinstance(result, float)
                    else result.cpu().double().abs().sum().item()
                )
                timer = timeit.Timer(statement, globals=scope)
                count = 1
                while (taken := seconds_for(timer, count)) < SECONDS_PER_ROUND / 4:
                    count *= 4
                count, current = math.ceil(count * SECONDS_PER_ROUND / taken), line
            reply = {
                "seconds": seconds_for(timer, count) / count,
                "size": size if work.checked else 0,
                "demand": demand_of(work, statement, scope),
            }
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"[:100]}
        print(json.dumps(reply), flush=True)


class Worker:
    """One library in a long-lived process."""

    def __init__(self, python: str, module: str, args: argparse.Namespace) -> None:
        command = [python, "-B", __file__, "--serve", "--module", module]
        command += ["--threads", str(args.threads), "--jitter", str(args.jitter)]
        # PyTorch has no OpenCL, so beside that it stays on the CPU.
        command += [
            "--device",
            "cpu" if (module, args.device) == ("torch", "opencl") else args.device,
        ]
        env = dict(os.environ)
        if module == "torch":
            env |= PEER_ENV | (TUNED_PEER_ENV if args.tuned_peer else {})
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)

    def time(self, group: str, name: str) -> Timing:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([group, name]), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline() or '{"error": "the process died"}')
        self.process.send_signal(signal.SIGSTOP)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return Timing(reply["seconds"], reply["size"], demand=Demand(*reply["demand"]))

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def time_process(python: str, module: str, code: str) -> Timing:
    script = f"import {module} as torch\n{code}\n{PRINT_PEAK_KIB}"
    start = time.perf_counter()
    done = subprocess.run([python, "-c", script], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(last_words[:100] or "the script failed")
    return Timing(seconds, peak_bytes=int(done.stdout) * 1024 if done.stdout.strip() else None)


def run_group(group: str, args: argparse.Namespace) -> Iterator[Row]:
    sides = [(args.peer_python, "torch"), (sys.executable, args.module)]
    starting = group == "startup"
    names = [name for name in (STARTUP if starting else GROUPS[group]) if args.only in name]
    workers = [Worker(*side, args) for side in sides if names and not starting]
    try:
        for name in names:
            try:
                rounds = [
                    [time_process(*side, STARTUP[name]) for side in sides]
                    if starting
                    else [worker.time(group, name) for worker in workers]
                    for _ in range(STARTUP_ROUNDS if starting else ROUNDS)
                ]
                peer, ours = (
                    min(side, key=lambda t: t.seconds) for side in zip(*rounds, strict=True)
                )
                if not math.isclose(peer.checksum, ours.checksum, rel_tol=2e-3):
                    raise RuntimeError("the result differs from PyTorch's")
                yield Row(group, name, (peer, ours))
            except (RuntimeError, BrokenPipeError) as error:
                yield Row(group, name, failure=str(error))
    finally:
        for worker in workers:
            worker.close()


def describe(timing: Timing) -> str:
    scales = ((1, "s"), (1e-3, "ms"), (1e-6, "us"))
    scale, unit = next((pair for pair in scales if timing.seconds >= pair[0]), (1e-9, "ns"))
    value = timing.seconds / scale
    text = f"{value:.0f} {unit}" if value >= 100 else f"{value:#.3g} {unit}"
    return f"{text}, {timing.peak_bytes / 2**20:.0f} MiB" if timing.peak_bytes else text


def table_line(cells: list[str], markdown: bool) -> str:
    if markdown:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    return "{:11} {:40} {:>17} {:>17} {:>9} {:>14}".format(*cells)


def median_rows(group: str, args: argparse.Namespace) -> Iterator[Row]:
    """For each workload, the run with the median speed-up. A failure in any run is shown."""
    earlier = [list(run_group(group, args)) for _ in range(args.runs - 1)]
    for rows in zip(run_group(group, args), *earlier, strict=True):
        ranked = sorted(rows, key=lambda row: row.speed_up)
        yield ranked[(len(ranked) - 1) // 2 if ranked[0].best else 0]


def share_of_limit(row: Row, first: Row, machine: Limits | None) -> str:
    """A device's memory is held to PyTorch's plain copy, and the CPU to its measured limits."""
    if not (row.best and first.best):
        return ""
    ours, copy = row.best[1], first.best[0]
    if row.group == "bandwidth" and first.name == "a.clone()" and ours.demand and copy.demand:
        share = ours.demand.traffic / ours.seconds / (copy.demand.traffic / copy.seconds)
        return f"{share:.0%} copy"
    return machine.share(ours.demand, ours.seconds) if machine and ours.demand else ""


def show(row: Row, markdown: bool, share: str) -> None:
    name = f"`{row.name}`" if markdown else row.name
    if row.best:
        figures = [*map(describe, row.best), f"{row.speed_up:.2f}x", share]
    else:
        figures = ["", "", f"FAILED: {row.failure}", ""]
    print(table_line([row.group, name, *figures], markdown), flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"{', '.join(ALL_GROUPS)}")
    parser.add_argument("--module", default="rushlight")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda", "opencl"])
    parser.add_argument("--tuned-peer", action="store_true", help="let PyTorch reuse its pages")
    versus.add_options(parser)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := [group for group in args.groups if group not in ALL_GROUPS]:
        parser.error(f"no group {', '.join(unknown)}; choose from {', '.join(ALL_GROUPS)}")
    return args


def report(groups: list[str], args: argparse.Namespace) -> dict[str, list[float]]:
    ours = "Rushlight" if args.module == "rushlight" else args.module
    machine = limits.measure(args.threads) if args.device == "cpu" else None
    if machine:
        print(machine, end="\n\n")
    headings = ["Group", "Workload", "PyTorch", ours, "Speed-up", "Share of limit"]
    print(table_line(headings, args.markdown))
    if args.markdown:
        print("|---|---|--:|--:|--:|--:|")
    ratios: dict[str, list[float]] = {}
    for group in groups:
        rows: list[Row] = []
        for row in median_rows(group, args):
            rows.append(row)
            show(row, args.markdown, share_of_limit(row, rows[0], machine))
            ratios.setdefault(group, []).append(row.speed_up)
    return ratios


def main() -> int:
    args = parse_arguments()
    if args.serve:
        serve(args.module, args.threads, args.jitter, args.device)
        return 0
    groups = args.groups or (DEFAULT_GROUPS if args.device == "cpu" else DEVICE_GROUPS)
    programs = [group for group in groups if group in versus.GROUPS]
    if programs and (args.device, args.module) != ("cpu", "rushlight"):
        sys.exit(f"{', '.join(programs)} run only on the CPU, and take --ours in place of --module")
    args.peer_python = args.peer_python or versus.peer_python(with_onnx=bool(programs))
    ratios = {}
    if statements := [group for group in groups if group not in programs]:
        ratios |= report(statements, args)
    if programs:
        print()
        ratios |= versus.report(programs, args)
    return versus.summarise(ratios, args)


if __name__ == "__main__":
    sys.exit(main())
