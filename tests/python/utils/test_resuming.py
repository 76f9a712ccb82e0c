"""A loader's `state_dict` resumes it in the middle of an epoch."""

import io
import itertools
import random
import typing
from pathlib import Path

import numpy
import pytest

import rushlight as torch
from rushlight.utils import data

pytestmark = pytest.mark.once


class Noisy(data.Dataset):
    def __len__(self):
        return 23

    def __getitem__(self, index):
        return torch.tensor([index, torch.rand(()), random.random(), numpy.random.rand()])


class Stream(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        order = torch.randperm(11 + (3 * worker.id if worker else 0))
        return (torch.tensor([index]) for index in order.tolist())


class Counting(data.IterableDataset):
    """Knows its own position, so nothing is read twice."""

    start = reads = 0

    def __iter__(self):
        while self.start < 17:
            self.start, self.reads = self.start + 1, self.reads + 1
            yield torch.tensor([self.start])
        self.start = 0

    def state_dict(self):
        return {"start": self.start}

    def load_state_dict(self, state):
        self.start = state["start"]


class ByPython(data.Sampler):
    def __iter__(self):
        return iter(random.sample(range(23), 23))

    def __len__(self):
        return 23


class ByRandomState(data.Sampler):
    def __init__(self):
        self.source = numpy.random.RandomState(random.getrandbits(9))

    def __iter__(self):
        return iter(self.source.permutation(23))


class OwnStream(data.IterableDataset):
    def __init__(self):
        self.source = random.Random(random.getrandbits(9))

    def __iter__(self):
        return (self.source.random() for _ in range(13))


LOADERS = {
    "NumPy's keys": lambda **options: data.DataLoader(
        Noisy(), 3, sampler=ByRandomState(), **options
    ),
    "stream with a generator": lambda **options: data.DataLoader(OwnStream(), 2, **options),
    "shuffled": lambda **options: data.DataLoader(Noisy(), 3, shuffle=True, **options),
    "own generator": lambda **options: data.DataLoader(
        Noisy(), 3, True, generator=torch.Generator().manual_seed(random.getrandbits(9)), **options
    ),
    "own sampler": lambda **options: data.DataLoader(Noisy(), 3, sampler=ByPython(), **options),
    "stream": lambda **options: data.DataLoader(Stream(), 2, **options),
    "stream with state": lambda **options: data.DataLoader(Counting(), 2, **options),
}
WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]


def seed(number):
    torch.manual_seed(number)
    random.seed(number)
    numpy.random.seed(number)


def stored(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def rest_of(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("options", WORKERS, ids=["alone", "workers", "persistent"])
@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("cut", [0, 1, 5])
def test_the_rest_of_this_epoch_and_all_of_the_next_are_the_same(kind, options, cut):
    seed(0)
    loader = LOADERS[kind](**options)
    list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, cut))
    state, streams = stored(loader.state_dict()), (torch.get_rng_state(), random.getstate())
    of_numpy = numpy.random.get_state()
    expected = rest_of(batches), rest_of(loader)

    seed(1)
    resumed = LOADERS[kind](**options)
    resumed.load_state_dict(state)
    torch.set_rng_state(streams[0])
    random.setstate(streams[1])
    numpy.random.set_state(of_numpy)
    assert (rest_of(resumed), rest_of(resumed)) == expected


@pytest.mark.parametrize(("before", "after"), [(0, 0), (2, 2), (2, 0), (0, 2), (2, 3)])
def test_the_order_needs_neither_the_program_s_streams_nor_the_same_workers(before, after):
    def loader(workers):
        return data.DataLoader(range(40), 3, shuffle=True, num_workers=workers)

    first = loader(before)
    batches = iter(first)
    next(batches), next(batches)
    second = loader(after)
    second.load_state_dict(first.state_dict())
    streams = torch.manual_seed(5).get_state()
    resumed = iter(second)
    taken = rest_of([next(resumed)])
    third = loader(after)  # and a resumed loop can be saved again
    third.load_state_dict(second.state_dict())
    assert taken + rest_of(third) == rest_of(batches)
    assert torch.get_rng_state().equal(streams)


def test_a_stream_that_knows_its_position_is_not_read_again():
    first, second = (data.DataLoader(Counting(), 2) for _ in range(2))
    list(itertools.islice(first, 6))
    second.load_state_dict(first.state_dict())
    assert len(list(second)) == 3 and second.dataset.reads == 5


def test_after_the_last_batch_comes_a_whole_epoch():
    first, second = (data.DataLoader(range(6), 2) for _ in range(2))
    list(itertools.islice(first, 3))
    second.load_state_dict(first.state_dict())
    assert rest_of(second) == [[0, 1], [2, 3], [4, 5]]


def test_a_distributed_sampler_keeps_its_epoch():
    first, second = (
        data.DataLoader(range(20), sampler=data.DistributedSampler(range(20), 2, 1))
        for _ in range(2)
    )
    first.sampler.set_epoch(4)
    next(batches := iter(first))
    second.load_state_dict(first.state_dict())
    assert rest_of(second) == rest_of(batches)


def test_a_state_that_does_not_fit_is_refused():
    next(iter(loader := data.DataLoader(range(9), 2)))
    with pytest.raises(ValueError, match="5 batches, and this has 3"):
        data.DataLoader(range(9), 3).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="not what a loader's state_dict"):
        loader.load_state_dict({})
    next(iter(loader := data.DataLoader(Stream())))
    with pytest.raises(ValueError, match="num_workers=0"):
        data.DataLoader(Stream(), num_workers=1).load_state_dict(loader.state_dict())


def test_a_state_of_the_first_format_resumes():
    """Saved after two batches of this loader, under `manual_seed(0)`."""
    loader = data.DataLoader(range(10), batch_size=2, shuffle=True)
    loader.load_state_dict(torch.load(Path(__file__).parents[1] / "fixtures/loader_state_1.pt"))
    assert [batch.tolist() for batch in loader] == [[2, 0], [9, 8], [3, 5]]


def test_another_order_is_refused():
    seed(0)
    first, second = data.DataLoader(range(20), 2, True), data.DataLoader(range(20), 2)
    next(iter(first))
    second.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="does not repeat the order"):
        iter(second)


def test_a_framework_that_looks_for_stateful_loaders_treats_ours_as_pytorchs():
    @typing.runtime_checkable
    class Stateful(typing.Protocol):
        def state_dict(self): ...
        def load_state_dict(self, state): ...

    loader = data.DataLoader(range(3))
    assert hasattr(loader, "load_state_dict") and not isinstance(loader, Stateful)
