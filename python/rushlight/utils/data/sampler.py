"""The orders in which a loader visits a dataset. Each draws random numbers as PyTorch's does."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from rushlight import _C
from rushlight._core import _dtypes

_Key = TypeVar("_Key", covariant=True)

_DRAWS_AT_ONCE = 32  # with replacement; a generator that is shared sees the draws in these steps


def _device_of(generator: _C.Generator | None) -> Any:
    return "cpu" if generator is None else generator.device


def _draw_seed(generator: _C.Generator | None) -> int:
    seed = _C.empty((), dtype=_dtypes.int64, device=_device_of(generator))
    return int(seed.random_(generator=generator))


def _permutation(size: int, generator: _C.Generator | None) -> list[int]:
    return list(_C.randperm(size, generator=generator, device=_device_of(generator)).tolist())


def _check_count(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer value, but got {name}={value!r}")


def _check_flag(name: str, value: object, error: type[Exception] = ValueError) -> None:
    if not isinstance(value, bool):
        raise error(f"{name} should be a boolean value, but got {name}={value!r}")


class Sampler(Generic[_Key]):
    """Yields a dataset's keys. A subclass defines `__iter__`, and usually `__len__`."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Older subclasses pass their dataset, which this class has no use for."""

    def __iter__(self) -> Iterator[_Key]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices: from successive shuffles, or independent ones with `replacement`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: _C.Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_flag("replacement", replacement, TypeError)
        _check_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives: by default, as many as there are samples."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size = len(self.data_source)
        generator = self.generator or _C.Generator().manual_seed(_draw_seed(None))
        step = _DRAWS_AT_ONCE if self.replacement else size
        rounds, rest = divmod(self.num_samples, step)
        # The last round shuffles even if nothing is taken from it.
        for count in itertools.chain(itertools.repeat(step, rounds), [rest]):
            if self.replacement:
                drawn = _C.randint(size, (count,), generator=generator, device=generator.device)
                yield from drawn.tolist()
            else:
                yield from _permutation(size, generator)[:count]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: _C.Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in _permutation(len(self.indices), self.generator):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each as likely as its weight says. The weights need not sum to 1."""

    def __init__(
        self,
        weights: Sequence[float],
        num_samples: int,
        replacement: bool = True,
        generator: _C.Generator | None = None,
    ) -> None:
        _check_count("num_samples", num_samples)
        _check_flag("replacement", replacement)
        self.weights = _C.as_tensor(weights, dtype=_dtypes.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"weights should be 1-d, not of shape {list(self.weights.shape)}")
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        yield from _C.multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


def _batch_count(length: int, batch_size: int, drop_last: bool) -> int:
    return length // batch_size if drop_last else -(-length // batch_size)


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`. `drop_last` omits a shorter last one."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        _check_flag("drop_last", drop_last)
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if self.drop_last and len(batch) < self.batch_size:
                return
            yield batch

    def __len__(self) -> int:
        return _batch_count(len(self.sampler), self.batch_size, self.drop_last)
