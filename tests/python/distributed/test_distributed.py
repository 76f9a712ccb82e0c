"""Several ranks under mpiexec, and a world of one without it."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

import rushlight as torch
import rushlight.distributed as dist
from helpers import TESTS
from rushlight import nn

pytestmark = pytest.mark.once

LAUNCH = ("-m", "rushlight")
START = """
import os, sys, threading, time
import rushlight as torch
import rushlight.distributed as dist
rank = int(os.environ["RANK"])
"""
SHOW_PLACE = """
import os, rushlight
names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
print(*map(os.environ.get, names))
"""


@pytest.fixture
def mpiexec(need, tmp_path):
    """Like `python`, in several ranks. Its status is not checked if `status` is None."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    program = shutil.which("mpiexec", path=path)
    need("mpi", program and importlib.util.find_spec("mpi4py"))

    def run(count, *arguments, status=0, **variables):
        variables["PYTHONPATH"] = os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")])
        done = subprocess.run(
            [program, "-n", str(count), sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"MPIEXEC_TIMEOUT": "100"} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        is_expected = done.returncode != 0 if status is None else done.returncode == status
        assert is_expected, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def world_of_one():
    dist.init_process_group("nccl")
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("checks", "count"), [("collectives", 3), ("training", 2), ("training", 4)]
)
def test_several_ranks(checks, count, mpiexec):
    assert mpiexec(count, *LAUNCH, "-m", "ranks", checks).stdout.count("passed") == count


def test_ranks_that_mpich_treats_as_two_machines(mpiexec):
    done = mpiexec(3, *LAUNCH, "-m", "ranks", "collectives", MPIR_CVAR_NUM_CLIQUES="2")
    assert done.stdout.count("passed") == 3


@pytest.mark.parametrize("checks", ["collectives", "training"])
def test_a_world_of_one_needs_no_mpi(checks, python, tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError")
    path = os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")])
    assert "passed" in python("-m", "ranks", checks, PYTHONPATH=path).stdout


def test_tensors_on_a_gpu(gpu, mpiexec):
    program = f"""
dist.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).to("{gpu}"), [0])
model(torch.tensor([rank + 1.0])).backward()
assert model.module.weight.grad.item() == 1.5
x = torch.full((2, 3), rank + 1.0, device="{gpu}")
dist.all_reduce(x[:, 1])
dist.all_gather_into_tensor(both := x.new_empty(4, 3), x)
print(both.device.type, both[::2].tolist())
"""
    # Each rank would spend up to a minute compiling CLBlast's kernels.
    done = mpiexec(2, *LAUNCH, "-c", START + program, RUSHLIGHT_GPU_DISABLE="blas")
    assert done.stdout == f"{gpu} [[1.0, 3.0, 1.0], [2.0, 3.0, 2.0]]\n" * 2


@pytest.mark.parametrize(
    ("launch", "before", "after", "status", "message"),
    [
        (LAUNCH, "", "1 / 0", 1, "ZeroDivisionError"),
        (LAUNCH, "1 / 0", "", 1, "ZeroDivisionError"),
        (LAUNCH, "", "sys.exit(3)", 3, ""),
        (LAUNCH, "sys.exit('no data')", "", 1, "no data"),
        (LAUNCH, "", "sys.exit()", 1, "barrier: rank 1 exited without taking part"),
        (LAUNCH, "sys.exit()", "", 1, "init_process_group: rank 1 exited without taking part"),
        (LAUNCH, "", "os.kill(os.getpid(), 9)", None, ""),
        ((), "", "1 / 0", 1, "ZeroDivisionError"),
        ((), "1 / 0", "", None, "ZeroDivisionError"),
        ((), "", "sys.exit(3)", 1, "rank 1 exited"),
    ],
)
def test_a_rank_that_fails_ends_the_job(launch, before, after, status, message, mpiexec):
    program = f"""
if rank == 1: {before or "pass"}
dist.init_process_group()
if rank == 1: {after or "pass"}
dist.barrier()
"""
    done = mpiexec(2, *launch, "-c", START + program, status=status)
    assert message in done.stderr and "timed out" not in (done.stdout + done.stderr).lower()


def test_a_wait_for_a_message_ends(mpiexec):
    program = """
from datetime import timedelta
dist.init_process_group()
hasty = dist.new_group(timeout=timedelta(seconds=0.5))
if rank == 0:
    for group in (hasty, None):
        try:
            dist.recv(torch.ones(1), 1, group)
        except dist.DistBackendError as error:
            print(error)
"""
    first, second = mpiexec(2, *LAUNCH, "-c", START + program).stdout.splitlines()
    assert first == "recv: Timed out after 0.5 s of waiting for rank 1"
    assert second.startswith("recv: rank 1 exited")


def test_ranks_may_finish_apart_and_have_children(mpiexec):
    program = """
import subprocess
dist.init_process_group()
pair = dist.new_group([0, 1])
x = torch.ones(1)
for _ in range(2):
    dist.all_reduce(x, async_op=True)
if rank == 0:
    subprocess.run([sys.executable, "-m", "rushlight", "-c", "import torch.nn"], check=True)
    if os.fork() == 0:
        sys.exit()
    os.wait()
if rank < 2:
    dist.barrier(pair)
    dist.destroy_process_group()
    print(x.item())
"""
    assert mpiexec(3, *LAUNCH, "-c", START + program).stdout == "9.0\n9.0\n"


def test_ranks_know_their_place_and_share_the_cores(mpiexec):
    program = "import os, torch; print(os.environ['MASTER_ADDR'], torch.get_num_threads())"
    done = mpiexec(2, *LAUNCH, "-c", f"{program}\n{SHOW_PLACE}", OMP_NUM_THREADS="3")
    assert sorted(done.stdout.splitlines()) == ["0 2 0 2", "1 2 1 2", *["127.0.0.1 3"] * 2]


def test_cores_are_shared_out(python):
    program = "import rushlight; print(rushlight.get_num_threads())"
    cores = int(python("-c", program, OMP_NUM_THREADS="").stdout)
    share = int(python("-c", program, OMP_NUM_THREADS="", PMI_RANK="0", PMI_SIZE="2").stdout)
    assert share == max(cores // 2, 1)


def test_a_rank_keeps_the_threads_that_it_asks_for(python):
    program = """
import rushlight as torch
torch.set_num_threads(5)
torch.nn, torch.distributed
print(torch.get_num_threads())
"""
    assert python("-c", program, OMP_NUM_THREADS="", PMI_RANK="0", PMI_SIZE="2").stdout == "5\n"


def test_a_failure_before_distributed_is_imported_ends_the_job(mpiexec):
    program = """
import os, rushlight
1 / int(os.environ["RANK"])
rushlight.distributed.init_process_group()
"""
    done = mpiexec(2, "-c", program, status=None)
    assert "ZeroDivisionError" in done.stderr and "timed out" not in done.stdout.lower()


@pytest.mark.parametrize("argument", ["[torch.ones(1).share_memory_()]", "mp.Queue()"])
def test_spawn_in_ranks_refuses_what_they_cannot_share(argument, python):
    program = (
        f"import rushlight as torch; mp = torch.multiprocessing; mp.spawn(id, ({argument},), 2)"
    )
    done = python("-c", program, status=-signal.SIGTERM, PMI_RANK="0", PMI_SIZE="2")
    assert "of its own" in done.stderr


@pytest.mark.parametrize(
    ("prefix", "variables", "expected"),
    [
        ("OMPI_COMM_WORLD_", "RANK=5 SIZE=8 LOCAL_RANK=1 LOCAL_SIZE=4", "5 8 1 4"),
        ("", "PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2", "5 8 1 2"),
        (
            "SLURM_",
            "PROCID=7 STEP_NUM_TASKS=8 LOCALID=1 NODEID=2 STEP_TASKS_PER_NODE=3(x2),2",
            "7 8 1 2",
        ),
        ("SLURM_", "PROCID=0 STEP_NUM_TASKS=1 LOCALID=0 NODEID=0", "None None None None"),
    ],
)
def test_each_launcher_s_variables(prefix, variables, expected, python):
    variables = dict((prefix + setting).split("=") for setting in variables.split())
    assert python("-c", SHOW_PLACE, **variables).stdout.strip() == expected


def test_spawn_runs_in_the_ranks_or_says_how_to_start_them(mpiexec, python, tmp_path):
    (tmp_path / "train.py").write_text("""
import torch, torch.distributed as dist, torch.multiprocessing as mp
from torch.distributed.elastic.multiprocessing.errors import record

@record
def work(rank, size):
    dist.init_process_group("gloo", "env://", rank=rank, world_size=size)
    dist.all_reduce(x := torch.tensor(rank + 1))
    print(x.item())

if __name__ == "__main__":
    for _ in range(2):
        mp.spawn(work, (2,), nprocs=2)
""")
    assert mpiexec(2, *LAUNCH, "train.py").stdout == "3\n" * 4


def test_a_wrong_start_names_the_remedy(python, tmp_path):
    start = (*LAUNCH, "-c", "import torch; torch.distributed.init_process_group()")
    torchrun = {"RANK": "0", "WORLD_SIZE": "4", "TORCHELASTIC_RUN_ID": "none"}
    assert "MASTER_PORT" in python(*start, status=1, **torchrun).stderr
    (tmp_path / "mpi4py.py").write_text("raise ImportError")
    done = python(*start, status=-signal.SIGTERM, PMI_RANK="0", PMI_SIZE="2")
    assert "pip install 'rushlight[mpi]'" in done.stderr


def test_a_plain_program_loads_none_of_this(python):
    program = "import sys, torch.nn; print([m for m in sys.modules if 'distributed' in m])"
    assert python(*LAUNCH, "-c", program).stdout == "[]\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (dist.get_rank, ValueError, "has not been initialized"),
        (lambda: torch.utils.data.DistributedSampler([1]), ValueError, "init_process_group"),
        (lambda: dist.init_process_group("smoke"), ValueError, "Invalid backend"),
        (lambda: dist.init_process_group(timeout=5), TypeError, "timedelta"),
        (lambda: dist.init_process_group(timeout=timedelta(0)), ValueError, "positive"),
        (lambda: dist.init_process_group(rank=1, world_size=1), ValueError, "no rank 1"),
        (lambda: dist.init_process_group(store=object()), NotImplementedError, "store"),
    ],
)
def test_errors_without_a_group(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not dist.is_initialized()


def wrap(module=None, **options):
    return nn.parallel.DistributedDataParallel(module or nn.Linear(1, 1), **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dist.init_process_group(), ValueError, "twice"),
        (lambda x: dist.all_reduce([x]), TypeError, "not list"),
        (lambda x: dist.all_reduce(x, "sum"), TypeError, "ReduceOp"),
        (lambda x: dist.broadcast(x, 1), ValueError, "rank 1 is not in the group"),
        (lambda x: dist.broadcast(x), ValueError, "give either"),
        (lambda x: dist.all_gather([x, x], x), ValueError, "list of 1"),
        (lambda x: dist.all_gather([x.int()], x), ValueError, "dtype"),
        (lambda x: dist.all_gather_into_tensor(x[1:], x), RuntimeError, "needs 2 elements"),
        (lambda x: dist.gather(x), ValueError, "must give the list"),
        (lambda x: dist.all_to_all_single(x, x, [3]), RuntimeError, "do not split"),
        (lambda x: dist.send(x, 0), ValueError, "itself"),
        (lambda x: dist.new_group([0, 0]), ValueError, "distinct"),
        (lambda x: wrap(nn.ReLU()), RuntimeError, "not needed"),
        (lambda x: wrap(nn.LazyLinear(1)), RuntimeError, "lazy"),
        (lambda x: wrap(device_ids=[0]), ValueError, "on cpu"),
        (lambda x: wrap(mixed_precision=True), NotImplementedError, "mixed_precision"),
    ],
)
def test_bad_arguments(call, error, message, world_of_one):
    with pytest.raises(error, match=message):
        call(torch.ones(2))


def test_a_users_rank_is_kept(mpiexec):
    program = "import os, torch; print(os.environ['RANK'], os.environ['WORLD_SIZE'])"
    assert mpiexec(2, *LAUNCH, "-c", program, RANK="7").stdout.split() == ["7", "2"] * 2


def test_an_async_call_goes_on_while_its_rank_does_other_work(mpiexec, tmp_path):
    program = f"""
import pathlib, time
dist.init_process_group()
x, done = torch.ones(1 << 20), pathlib.Path({str(tmp_path / "done")!r})
work = dist.all_reduce(x, async_op=True)
while rank == 0 and not done.exists():
    time.sleep(0.01)
work.wait()
done.touch()
print(x[-1].item())
"""
    assert mpiexec(2, *LAUNCH, "-c", START + program).stdout.split() == ["2.0"] * 2


def test_an_async_call_needs_a_thread_level_that_allows_it(mpiexec):
    start = "import mpi4py; mpi4py.rc.thread_level = 'single'; import mpi4py.MPI\n"
    program = "dist.init_process_group(); dist.barrier(async_op=True); dist.irecv(torch.ones(1))"
    done = mpiexec(2, "-c", start + START + program, status=1)
    assert "MPI_THREAD_SERIALIZED" in done.stderr
