"""Memory that processes share. It belongs to the storage, and sending a tensor shares it."""

import io
import os
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest

import rushlight as torch
from rushlight import multiprocessing, nn

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

FORK = multiprocessing.get_context("fork")


def in_child(work):
    child = FORK.Process(target=work)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def sent(value):
    queue = FORK.SimpleQueue()
    queue.put(value)
    return queue.get()


def test_every_view_follows_the_storage():
    model = nn.Linear(1, 2, bias=False)
    earlier = model.state_dict()["weight"].zero_()
    model.weight.data.share_memory_()
    assert earlier.is_shared() and model.weight.untyped_storage().is_shared()
    in_child(lambda: earlier[1].add_(1))
    assert model.weight.tolist() == [[0], [1]]


def test_spawned_processes_write_to_their_arguments(python, tmp_path):
    (tmp_path / "program.py").write_text("""
import torch
def fill(rank, results, tail):
    results[rank] = rank + 1
    tail[rank + 1] = 7
if __name__ == "__main__":
    results = torch.zeros(4)
    torch.multiprocessing.spawn(fill, args=(results, results.data[1:]), nprocs=2)
    print(results.tolist())
""")
    assert python("-m", "rushlight", "program.py").stdout == "[1.0, 2.0, 7.0, 7.0]\n"


def test_views_cost_no_copy_and_one_descriptor_in_all():
    table = sent(torch.zeros(30, 100))
    before = len(os.listdir("/dev/fd"))
    rows = [sent(row) for row in table]
    table += 1
    assert [row[0].item() for row in rows] == [1] * 30
    assert len(os.listdir("/dev/fd")) <= before + 2


@pytest.mark.parametrize("kind", [FORK.Queue, FORK.SimpleQueue])
def test_a_tensor_outlives_the_process_that_sent_it(kind):
    queue, shared = kind(), torch.zeros(1).share_memory_()
    in_child(lambda: queue.put([torch.arange(3), shared]))
    own, forwarded = queue.get()
    assert own.tolist() == [0, 1, 2] and forwarded.add_(1) == shared == 1


def test_a_sent_tensor_keeps_its_kind():
    parameter, leaf = sent([nn.Parameter(torch.ones(2)), torch.ones(1, requires_grad=True)])
    assert (type(parameter), type(leaf)) == (nn.Parameter, torch.Tensor)
    assert parameter.requires_grad and leaf.requires_grad
    with pytest.raises(RuntimeError, match="non-leaf"):
        sent(leaf * 2)


def test_a_devices_memory_cannot_be_shared(gpu):
    for share in (sent, torch.Tensor.share_memory_):
        with pytest.raises(RuntimeError, match=r"(?i)cpu"):
            share(torch.ones(1, device=gpu))


def test_a_gradient_handed_over_as_underscore_grad():
    shared = nn.Parameter(torch.zeros(1))
    shared._grad = torch.tensor([3.0])
    torch.optim.SGD([shared], lr=1.0).step()
    assert shared.item() == -3


def test_a_sent_conjugate_writes_to_its_source():
    x = torch.zeros(1, 2, dtype=torch.complex64)
    sent(x.mH)[1] = 1j
    assert x.tolist() == [[0, -1j]]


def test_a_programs_own_forking_pickler_shares():
    x, file = torch.zeros(1), io.BytesIO()
    ForkingPickler(file).dump(x)
    pickle.loads(file.getvalue()).add_(1)
    assert x == 1
