"""Time training on two ranks beside one process, and calculate what 64 machines would give."""

import argparse
import functools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from workloads import PEER_PYTHON

ROUND_SECONDS, ROUNDS = 0.3, 5
BATCHES = {"MLP": 512, "CNN": 128, "Transformer": 16}
ALL_REDUCES = {"4 B": 4, "1 MiB": 2**20, "64 MiB": 2**26}
MACHINES, BUCKET_BYTES = 64, 25 * 2**20
# Bytes a second in each direction, and seconds for a message.
NETWORKS = {"1 Gbit/s": (1e9 / 8, 100e-6), "10 Gbit/s": (1e10 / 8, 50e-6)}


def build(torch: Any, name: str, batch: int) -> tuple[Any, Any]:
    """A classifier of ten classes, and its inputs."""
    nn = torch.nn
    if name == "MLP":
        layers = [nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()]
        return nn.Sequential(*layers, nn.Linear(1024, 10)), torch.randn(batch, 784)
    if name == "CNN":
        layers = []
        for channels in ((3, 32), (32, 64), (64, 128)):
            layers += [nn.Conv2d(*channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        inputs = torch.randn(batch, 3, 32, 32)
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 10)), inputs
    layers = [nn.TransformerEncoderLayer(256, 4, 1024, 0.0, batch_first=True) for _ in range(4)]
    head = nn.AdaptiveAvgPool2d((1, None)), nn.Flatten(), nn.Linear(256, 10)
    return nn.Sequential(*layers, *head), torch.randn(batch, 128, 256)


def measure() -> None:
    """What each process runs. The first prints the seconds for each job, and each model's bytes."""
    import torch
    import torch.distributed as dist

    size = int(os.environ.get("WORLD_SIZE", 1))

    def seconds(job: Callable[[], object], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            job()
        taken = torch.tensor((time.perf_counter() - start) / repeats)
        if size > 1:
            dist.all_reduce(taken, dist.ReduceOp.MAX)
        return taken.item()

    def best(job: Callable[[], object]) -> float:
        seconds(job, 2)
        repeats = max(round(ROUND_SECONDS / seconds(job, 2)), 2)
        return min(seconds(job, repeats) for _ in range(ROUNDS))

    def train(name: str, batch: int) -> dict[str, float]:
        model, inputs = build(torch, name, batch)
        if size > 1:
            model = torch.nn.parallel.DistributedDataParallel(model)
        targets, optimizer = torch.randint(10, (batch,)), torch.optim.SGD(model.parameters(), 1e-3)

        def step() -> None:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), targets).backward()
            optimizer.step()

        return {name: best(step), f"{name} bytes": sum(p.nbytes for p in model.parameters())}

    results = {}
    if size > 1:
        dist.init_process_group("gloo")
        for name, count in ALL_REDUCES.items():
            results[name] = best(functools.partial(dist.all_reduce, torch.zeros(count // 4)))
    for name, batch in BATCHES.items():
        results |= train(name, batch // size)
    if size > 1:
        dist.destroy_process_group()
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(results))


def run(command: list[str], threads: int) -> dict[str, float]:
    variables = os.environ | {"OMP_NUM_THREADS": str(threads)}
    output = subprocess.check_output([*command, __file__, "--measure"], env=variables)
    return json.loads(output.splitlines()[-1])


def estimate(step: float, size: float, bandwidth: float, latency: float) -> float:
    """The speed-up over one rank, if each machine has a rank on one core, and a whole batch.

    An all-reduce halves and then doubles its way through the ranks. Two small ones come first.
    """
    messages = 2 * math.log2(MACHINES) * (2 + math.ceil(size / BUCKET_BYTES))
    all_reduce = messages * latency + 2 * size * (1 - 1 / MACHINES) / bandwidth
    return MACHINES * step / (step + all_reduce)


def print_table(headings: list[str], rows: dict[str, list[str]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def report(times: dict[str, dict[str, float]]) -> None:
    def in_ms(name: str, setups: list[str]) -> list[str]:
        return [f"{times[setup][name] * 1e3:.3g} ms" for setup in setups]

    core, threads, ranks = times["1 core"], times["2 threads"], times["2 ranks"]
    print_table(
        ["Model", *times, "2 ranks over 1 core", "2 ranks over 2 threads"],
        {
            name: in_ms(name, list(times))
            + [f"{t[name] / ranks[name]:.2f}x" for t in (core, threads)]
            for name in BATCHES
        },
    )
    pairs = list(times)[2:]
    print_table(["`all_reduce`", *pairs], {name: in_ms(name, pairs) for name in ALL_REDUCES})
    rows = {}
    for name in BATCHES:
        size = ranks[f"{name} bytes"]
        gains = [f"{estimate(core[name], size, *network):.0f}x" for network in NETWORKS.values()]
        rows[name] = [f"{size / 1e6:.1f} MB", *gains]
    print_table([f"Estimate for {MACHINES} machines", "Gradients", *NETWORKS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="report the median of this many")
    parser.add_argument("--peer", action="store_true", help="also time PyTorch on gloo")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure()
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    if not (mpiexec := shutil.which("mpiexec", path=path)):
        parser.error("there is no mpiexec; run `pip install mpi4py mpich`")
    launcher = [sys.executable, "-m", "rushlight"]
    setups = {
        "1 core": (launcher, 1),
        "2 threads": (launcher, 2),
        "2 ranks": ([mpiexec, "-n", "2", *launcher], 1),
    }
    if args.peer:
        peer = subprocess.check_output([PEER_PYTHON], text=True).strip()
        torchrun = [peer, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        setups["PyTorch, 2 ranks"] = [*torchrun, "--master-addr=127.0.0.1"], 1
    runs = [{name: run(*setup) for name, setup in setups.items()} for _ in range(args.runs)]
    report(
        {
            name: {job: statistics.median(each[name][job] for each in runs) for job in jobs}
            for name, jobs in runs[0].items()
        }
    )


if __name__ == "__main__":
    main()
