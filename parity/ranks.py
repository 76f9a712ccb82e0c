"""Run one program on three ranks of PyTorch's gloo and of Rushlight, and compare the results."""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

RANKS = 3
INTEGERS = "bool", "uint8", "int8", "int32", "int64"
PEER_PYTHON = Path(__file__).resolve().parents[1] / "tools" / "peer-python"
Facts = Iterator[tuple[str, Any]]


def reductions(torch: Any, dist: Any, rank: int) -> Facts:
    for dtype in (*INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64"):
        for op in ("SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"):
            if (dtype, op) == ("complex64", "PRODUCT"):  # which only PyTorch refuses
                continue
            x = (torch.tensor([0, 1, rank, -5, 4 - rank]) * 3).to(getattr(torch, dtype))
            try:
                dist.all_reduce(x, getattr(dist.ReduceOp, op))
                yield f"{op} of {dtype}", (torch.view_as_real(x) if x.is_complex() else x).tolist()
            except (RuntimeError, ValueError) as error:
                yield f"{op} of {dtype}", type(error).__name__


def collectives(torch: Any, dist: Any, rank: int) -> Facts:
    def others(x: Any) -> list[Any]:
        return [torch.zeros_like(x) for _ in range(RANKS - 1)]

    mine = torch.arange(6.0) + 10 * rank
    calls = {
        "all_reduce": lambda x: dist.all_reduce(x, async_op=True).wait(),
        "broadcast": lambda x: dist.broadcast(x, 1),
        "all_gather": lambda x: dist.all_gather([*others(x), x], mine),
        "all_gather_into_tensor": lambda x: dist.all_gather_into_tensor(x, mine[:2]),
        "gather": lambda x: dist.gather(mine, [*others(x), x] if rank == 0 else None),
        "scatter": lambda x: dist.scatter(x, [mine, -mine, mine * 2] if rank == 2 else None, 2),
        "reduce_scatter": lambda x: dist.reduce_scatter(x, [mine, -mine, mine * 2]),
        "reduce_scatter_tensor": lambda x: dist.reduce_scatter_tensor(x[:2], mine),
        "all_to_all_single": lambda x: dist.all_to_all_single(x, mine),
        "recv": lambda x: dist.recv(x, (rank + 1) % 2) if rank == 1 else rank or dist.send(x, 1),
    }
    for name, call in calls.items():
        x = mine + 1
        yield name, [call(x), x.tolist(), x._version > 0]
    pair = dist.new_group([2, 0])
    yield "group", [dist.get_rank(pair), dist.get_world_size(pair), dist.get_backend()]


def samplers(torch: Any, dist: Any, rank: int) -> Facts:
    for length in range(8):
        for shuffle in (False, True):
            for drop_last in (False, True):
                options = {"shuffle": shuffle, "drop_last": drop_last, "seed": 5}
                sampler = torch.utils.data.DistributedSampler(range(length), **options)
                sampler.set_epoch(2)
                yield f"sampler of {length} with {options}", [len(sampler), list(sampler)]


def training(torch: Any, dist: Any, rank: int) -> Facts:
    nn = torch.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.trunk = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.2))
            self.heads = nn.ModuleList(nn.Linear(4, 1) for _ in range(3))

        def forward(self, x: Any, heads: list[int]) -> Any:
            return sum(self.heads[head](self.trunk(x)).square().mean() for head in heads)

    for options in (
        {},
        {"broadcast_buffers": False},
        {"forward_sync_buffers": False},
        {"init_sync": False},
        {"gradient_as_bucket_view": True},
        {"find_unused_parameters": True},
    ):
        torch.manual_seed(rank)
        module = Model()
        module.trunk[1].running_mean.fill_(rank)
        model = nn.parallel.DistributedDataParallel(module, **options)
        optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=0.1)
        for step in range(6):
            heads = [rank * step % 2] if "find_unused_parameters" in options else [0, 1, 2]
            with model.no_sync() if step % 3 == 1 else nullcontext():
                model(torch.randn(5 + rank, 4), heads).backward()
            if step % 3 != 1:
                optimizer.step()
                optimizer.zero_grad()
        for name, value in model.state_dict().items():
            yield f"{name} with {options}", value.tolist()

    model = nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    with model.join():
        for _ in range([2, 4, 3][rank]):
            optimizer.zero_grad()
            model(torch.randn(5, 4), [0, 1, 2]).backward()
            optimizer.step()
    for name, value in model.state_dict().items():
        yield f"{name} after join", value.tolist()


def record(folder: Path) -> None:
    import torch
    import torch.distributed as dist

    warnings.simplefilter("ignore", FutureWarning)
    dist.init_process_group("gloo")
    rank, facts = dist.get_rank(), {}
    for part in (reductions, collectives, samplers, training):
        facts.update((f"rank {rank}: {name}", value) for name, value in part(torch, dist, rank))
    (folder / f"{rank}.json").write_text(json.dumps(facts))
    dist.destroy_process_group()


def recorded_by(*command: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, __file__, "--record", folder], check=True)
        files = sorted(Path(folder).iterdir())
        return {key: value for file in files for key, value in json.loads(file.read_text()).items()}


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=1e-6)
    return bool(ours == theirs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="a Python with PyTorch (default: tools/peer-python)")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.record:
        record(args.record)
        return 0
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    if not (mpiexec := shutil.which("mpiexec", path=path)):
        parser.error("there is no mpiexec; run `pip install mpi4py mpich`")
    peer = args.peer_python or subprocess.check_output([PEER_PYTHON], text=True).strip()
    torchrun = "-m", "torch.distributed.run", f"--nproc-per-node={RANKS}", "--master-addr=127.0.0.1"
    theirs = recorded_by(peer, *torchrun)
    ours = recorded_by(mpiexec, "-n", str(RANKS), sys.executable, "-m", "rushlight")
    differing = [name for name in theirs if not agree(ours.get(name), theirs[name])]
    for name in differing:
        print(f"{name}\n  PyTorch:   {theirs[name]}\n  Rushlight: {ours.get(name)}")
    print(f"{len(theirs) - len(differing)} of {len(theirs)} results agree")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
