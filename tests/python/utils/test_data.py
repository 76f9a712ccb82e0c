"""Datasets, samplers and the loader. The pinned values are PyTorch's under the same seed."""

import multiprocessing
import os
import random
import signal
import threading
import time
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import rushlight as torch
from rushlight.utils import data

SEVEN = list(range(7))
WORKERS = [0, pytest.param(2, marks=pytest.mark.once)]
Point = namedtuple("Point", "x y")


def lists(batches):
    return [batch.tolist() for batch in batches]


def next_draw():
    return round(torch.rand(1).item(), 4)


class Calls(data.Dataset):
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.function(index)


class UnevenStream(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(10 * worker.id, 14 * worker.id + 3) if worker else range(5))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("draw", "values", "following"),
    [
        (lambda: lists(data.DataLoader(SEVEN, 3)), [[0, 1, 2], [3, 4, 5], [6]], 0.0885),
        (lambda: list(data.RandomSampler(SEVEN, True)), [0, 4, 0, 4, 2, 4, 1], 0.0885),
        (lambda: list(data.SubsetRandomSampler([5, 6, 9, 1])), [5, 6, 1, 9], 0.132),
        (lambda: list(data.WeightedRandomSampler([0.1, 0.5, 2, 1], 6)), [3, 2, 2, 3, 2, 3], 0.0223),
        (lambda: list(data.DistributedSampler(SEVEN, 3, 2)), [5, 6, 0], 0.4963),
        (
            lambda: [part.indices for part in data.random_split(SEVEN, [0.3, 0.3, 0.4])],
            [[4, 0, 5], [3, 2], [6, 1]],
            0.4901,
        ),
    ],
)
def test_random_draws(draw, values, following):
    assert draw() == values
    assert next_draw() == following


@pytest.mark.parametrize("workers", WORKERS)
def test_shuffling(workers):
    loader = data.DataLoader(SEVEN, 3, shuffle=True, num_workers=workers)
    assert len(loader) == 3 and lists(loader) == [[0, 4, 1], [5, 2, 6], [3]]
    assert next_draw() == 0.3074
    loader.generator = loader.sampler.generator = torch.Generator().manual_seed(1)
    assert lists(loader) + lists(loader) == [[4, 3, 5], [0, 6, 1], [2], [6, 4, 1], [3, 2, 0], [5]]


def test_collating_keeps_the_structure():
    sample = OrderedDict(p=Point(1, 2.0), pair=(np.ones(2, "int16"), "a"), n=np.float32(1))
    batch = data.default_collate([sample, sample])
    assert type(batch) is OrderedDict and type(batch["p"]) is Point
    assert [field.dtype for field in batch["p"]] == [torch.int64, torch.float64]
    assert batch["pair"][0].shape == (2, 2) and batch["pair"][1] == ("a", "a")
    assert batch["n"].dtype == torch.float32
    with pytest.raises(RuntimeError, match="equal size"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])


def test_rows_gathered_at_once_match_single_rows():
    tensors = data.TensorDataset(torch.rand(3, 5).t(), torch.arange(5))
    subset = data.Subset(tensors, [4, -2, 0])
    (gathered,) = data.DataLoader(subset, 3)
    stacked = data.default_collate([subset[index] for index in range(3)])
    assert repr(gathered) == repr(stacked) and gathered[0].is_contiguous()


def test_concatenation():
    joined = data.ConcatDataset([[0, 1], [], [2]])
    assert list(joined) == [0, 1, 2] and joined[-3] == 0


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"num_workers": -1},
        {"prefetch_factor": 2},
        {"shuffle": True, "sampler": SEVEN},
        {"batch_sampler": [SEVEN], "batch_size": 2},
        {"batch_size": None, "drop_last": True},
    ],
)
def test_conflicting_options(options):
    with pytest.raises(ValueError):
        data.DataLoader(SEVEN, **options)


def test_a_stream_in_this_process():
    assert lists(data.DataLoader(UnevenStream(), 2)) == [[0, 1], [2, 3], [4]]
    assert lists(data.DataLoader(UnevenStream(), 2, drop_last=True)) == [[0, 1], [2, 3]]


@pytest.mark.once
class TestWorkers:
    @pytest.fixture(autouse=True)
    def no_worker_is_left(self):
        before = set(multiprocessing.active_children())
        yield
        assert set(multiprocessing.active_children()) <= before

    @staticmethod
    def loader(dataset, batch_size=None, **options):
        options = {"num_workers": 2, "multiprocessing_context": "fork", **options}
        return data.DataLoader(dataset, batch_size, **options)

    def test_seeds(self):
        def draw(_):
            return [torch.randint(100, ()).item(), random.randrange(100), np.random.randint(100)]

        expected = [[6, 27, 10], [24, 98, 23], [10, 35, 41], [2, 20, 74]]
        assert list(self.loader(Calls(draw))) == expected

    def test_streams_take_turns(self):
        loader = self.loader(UnevenStream(), 2, persistent_workers=True)
        next(iter(loader))  # an epoch that is abandoned
        for _ in range(2):
            assert lists(loader) == [[0, 1], [10, 11], [2], [12, 13], [14, 15], [16]]

    def test_spawned_and_out_of_order(self):
        loader = self.loader(SEVEN, in_order=False, multiprocessing_context="spawn")
        assert sorted(loader) == SEVEN

    def test_large_messages_both_ways(self):
        values = torch.arange(900_000)
        batches = self.loader(data.TensorDataset(values), 150_000)
        assert torch.equal(torch.cat([batch for (batch,) in batches]), values)

    def test_only_a_view_s_own_elements_are_sent(self):
        table = torch.rand(4, 1000)
        for index, (column, empty) in enumerate(
            self.loader(Calls(lambda i: (table[:, i], table[:0])))
        ):
            assert torch.equal(column, table[:, index]) and column.untyped_storage().nbytes() == 16
            assert empty.shape == (0, 1000)

    def test_an_exception_arrives_in_its_turn(self):
        batches = iter(self.loader(Calls(lambda index: {0: 0, 2: 2, 3: 3}[index])))
        assert next(batches) == 0
        with pytest.raises(KeyError, match="worker process 1") as caught:
            next(batches)
        del caught
        assert list(batches) == [2, 3]

    @pytest.mark.parametrize(
        ("function", "options", "error", "text"),
        [
            (lambda _: threading.Lock(), {}, TypeError, "pickle"),
            (lambda _: next(iter(())), {}, RuntimeError, "StopIteration"),
            (lambda _: b"\xff".decode(), {}, RuntimeError, "UnicodeDecodeError"),
            (abs, {"worker_init_fn": lambda _: 1 / 0}, ZeroDivisionError, "worker process 0"),
            (lambda _: os._exit(3), {}, RuntimeError, "exited unexpectedly with exit code 3"),
            (lambda _: os.kill(os.getpid(), signal.SIGKILL), {}, RuntimeError, "signal 9"),
            (lambda index: os._exit(0) if index else time.sleep(60), {}, RuntimeError, "exited"),
            (lambda _: time.sleep(60), {"timeout": 0.1}, RuntimeError, "timed out"),
        ],
    )
    def test_failures_reach_the_caller(self, function, options, error, text):
        with pytest.raises(error, match=text):
            list(self.loader(Calls(function), **options))

    def test_workers_leave_when_the_program_is_killed(self, python):
        program = (
            "import os, time, rushlight as torch\n"
            "loader = torch.utils.data.DataLoader([0, 60, 60], num_workers=2,"
            " collate_fn=lambda batch: time.sleep(batch[0] * 9), multiprocessing_context='fork')\n"
            "batches = iter(loader); next(batches); os._exit(0)"
        )
        python("-c", program)  # which waits until no process holds the program's output open


@pytest.mark.parametrize("name", ["DataLoader", "DistributedSampler", "StackDataset", "Subset"])
def test_classes_take_a_subscript_in_annotations(name):
    kind = getattr(torch.utils.data, name)
    assert kind[int].__origin__ is kind


def test_two_loops_over_persistent_workers_are_independent():
    loader = data.DataLoader(range(4), batch_size=None, num_workers=1, persistent_workers=True)
    assert list(zip(loader, loader, strict=True)) == [(n, n) for n in range(4)]


def test_a_batch_keeps_its_layout():
    def collate(samples):
        return torch.stack(samples).contiguous(memory_format=torch.channels_last)

    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    (batch,) = data.DataLoader(torch.ones(2, 3, 4, 4), 2, collate_fn=collate, **options)
    assert batch.is_contiguous(memory_format=torch.channels_last)


def test_a_loop_goes_on_after_a_timeout():
    ready = multiprocessing.get_context("fork").Event()
    options = {"num_workers": 1, "timeout": 0.5, "multiprocessing_context": "fork"}
    batches = iter(data.DataLoader([0], collate_fn=lambda _: ready.wait(60), **options))
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    ready.set()
    assert next(batches) is True
