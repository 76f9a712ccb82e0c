"""The two kinds of dataset, and ways to join and split them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.utils.data.sampler import _permutation

_Sample = TypeVar("_Sample", covariant=True)


class Dataset(Generic[_Sample]):
    """Samples by key. A subclass defines `__getitem__`, and usually `__len__`.

    It may also define `__getitems__`, which takes a batch's keys and returns a list of samples.
    """

    def __getitem__(self, index: Any) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Dataset[_Sample]) -> Dataset[_Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Sample], Iterable[_Sample]):
    """A stream of samples. Each worker runs all of `__iter__`; see `get_worker_info`."""

    def __add__(self, other: Dataset[_Sample]) -> Dataset[_Sample]:
        return ChainDataset([self, other])


def _samples_at(dataset: Any, indices: Any) -> Any:
    if get_several := getattr(dataset, "__getitems__", None):
        return get_several(indices)
    return [dataset[index] for index in indices]


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Each sample is a tuple with one row of every tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        lengths = [tensor.size(0) for tensor in tensors]
        if len(set(lengths)) > 1:
            raise AssertionError(f"TensorDataset: Size mismatch between tensors: {lengths} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[_Sample]):
    """Each sample is a tuple with one sample of every dataset, or a dict if they have names."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset: pass some datasets, either all by name or none")
        lengths = [len(dataset) for dataset in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"StackDataset: Size mismatch between datasets: {lengths} samples")
        self.datasets: Any = args or kwargs
        self._length = lengths[0]

    def _parts(self) -> Iterable[Any]:
        parts: Iterable[Any] = self.datasets
        return parts.values() if isinstance(parts, dict) else parts

    def _joined(self, samples: Iterable[Any]) -> Any:
        if isinstance(self.datasets, dict):
            return dict(zip(self.datasets, samples, strict=True))
        return tuple(samples)

    def __getitem__(self, index: Any) -> Any:
        return self._joined(dataset[index] for dataset in self._parts())

    def __getitems__(self, indices: list[int]) -> list[Any]:
        columns = [_samples_at(dataset, indices) for dataset in self._parts()]
        return [self._joined(samples) for samples in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[_Sample]):
    """Several datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset: datasets should not be empty")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset: an IterableDataset needs ChainDataset instead")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        if not -len(self) <= idx < len(self):
            error = ValueError if idx < 0 else IndexError
            raise error(f"ConcatDataset: index {idx} is out of range for {len(self)} samples")
        position = idx + len(self) if idx < 0 else idx
        part = bisect.bisect_right(self.cumulative_sizes, position)
        return self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError(f"ChainDataset: {type(dataset)} is not an IterableDataset")
            yield from dataset

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[_Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[_Sample], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: Any) -> _Sample:
        if isinstance(idx, list):
            return self.dataset[[self.indices[index] for index in idx]]
        return self.dataset[self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[index] for index in indices]
        return _samples_at(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def _lengths_from(fractions: Sequence[float], total: int) -> list[int]:
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"random_split: the fractions {fractions} must be between 0 and 1")
    lengths = [math.floor(total * fraction) for fraction in fractions]
    for extra in range(total - sum(lengths)):
        lengths[extra % len(lengths)] += 1
    if 0 in lengths:
        warnings.warn(f"random_split: a part is empty; the lengths are {lengths}", stacklevel=3)
    return lengths


def random_split(
    dataset: Any, lengths: Sequence[Any], generator: _C.Generator | None = _C.default_generator
) -> list[Subset[Any]]:
    """Deal the samples into parts, given as lengths or as fractions that sum to 1."""
    total = len(dataset)
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1:
        lengths = _lengths_from(lengths, total)
    if sum(lengths) != total or any(length < 0 for length in lengths):
        raise ValueError(
            f"random_split: Sum of input lengths is not the dataset's:"
            f" {list(lengths)} must be counts that sum to {total}, or fractions that sum to 1"
        )
    order = _permutation(total, generator)
    bounds = itertools.pairwise([0, *itertools.accumulate(lengths)])
    return [Subset(dataset, order[start:end]) for start, end in bounds]
