"""Ranks that torchrun or the program starts, with no mpiexec."""

import importlib.util
import os

import pytest

pytestmark = pytest.mark.once

PROGRAM = """
import os, sys, datetime, torch, torch.distributed as dist

def train(rank=-1, size=-1, address=None, fault=None):
    dist.init_process_group("gloo", address, datetime.timedelta(seconds=30), size, rank)
    rank, size = dist.get_rank(), dist.get_world_size()
    if fault and rank == 1:
        eval(fault)
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    model(torch.full((1, 2), float(rank))).sum().backward()
    total = dist.all_reduce(torch.ones(1 << 20), async_op=True).get_future().wait()[0]
    if rank == 0:
        print(model.module.weight.grad.tolist(), total.mean().item(), sys.argv[1:])
    dist.destroy_process_group()

if __name__ == "__main__":
    {}
"""


@pytest.fixture
def run(python, tmp_path, need):
    need("mpi", importlib.util.find_spec("mpi4py") is not None)

    def run(main, *launcher, arguments=(), **options):
        (tmp_path / "train.py").write_text(PROGRAM.format(main))
        port = str(20000 + os.getpid() % 10000)
        words = "-m", "rushlight", *launcher, "train.py", *arguments
        return python(*words, PATH="", MASTER_PORT=port, **options)

    return run


def test_ranks_that_have_each_started_mpi_alone(run):
    as_in_conda = "import os; vars(os).pop('memfd_create', None); "
    main = as_in_conda + "from mpi4py import MPI; train(); assert MPI.COMM_WORLD.allreduce(1) == 1"
    done = run(main, "-m", "torch.distributed.run", "--nproc-per-node=2")
    assert done.stdout == "[[0.5, 0.5]] 2.0 []\n"


@pytest.mark.parametrize(
    ("method", "address"), [("spawn", None), ("fork", "tcp://localhost:1"), ("spawn", "file://x")]
)
def test_spawned_ranks_train_together(run, tmp_path, method, address):
    address = address and address.replace("x", f"{tmp_path}/x", address.startswith("file"))
    main = f"torch.multiprocessing.spawn(train, (3, {address!r}), 3, start_method={method!r})"
    assert run(main).stdout == "[[1.0, 1.0]] 3.0 []\n"


@pytest.mark.parametrize(
    ("module", "given"), [("run", ["--lr", "1"]), ("launch", ["--local-rank=0", "--lr", "1"])]
)
def test_torchrun(run, module, given):
    launcher = "-m", f"torch.distributed.{module}", "--standalone", "--nproc_per_node=2"
    done = run("train()", *launcher, arguments=["--lr", "1"])
    assert done.stdout == f"[[0.5, 0.5]] 2.0 {given}\n"


def test_the_first_rank_may_start_the_others_and_wait_for_them(run):
    main = "other = torch.multiprocessing.Process(target=train, args=(1, 2)); other.start()"
    assert run(f"{main}; train(0, 2); other.join()").stdout == "[[0.5, 0.5]] 2.0 []\n"


@pytest.mark.parametrize(
    ("fault", "words"), [("os._exit(0)", "rank 1 died"), ("sys.exit()", "rank 1 exited without")]
)
def test_a_rank_does_not_wait_for_one_that_has_gone(run, fault, words):
    done = run(f"torch.multiprocessing.spawn(train, (2, None, {fault!r}), 2)", status=1)
    assert "ProcessRaisedException: process 0" in done.stderr and words in done.stderr


def test_torchrun_ends_the_job_when_a_rank_fails(run):
    launcher = "-m", "torch.distributed.run", "--nproc-per-node", "2", "--max-restarts=1"
    errors = run("train(fault='1 / 0')", *launcher, status=1).stderr
    assert errors.count("ZeroDivisionError") == 2 and "failed with exitcode 1" in errors


def test_a_rank_that_never_comes_is_a_timeout(run):
    main = "dist.init_process_group(rank=0, world_size=2, timeout=datetime.timedelta(seconds=0.3))"
    assert "Timed out after 0.3 s of waiting for 2 ranks" in run(main, status=1).stderr


def test_several_machines_need_mpi_s_launcher(run):
    assert "mpiexec -n" in run("", "-m", "torch.distributed.run", "--nnodes=2", status=1).stderr
