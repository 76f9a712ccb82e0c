"""Reads one batch from a dataset, in the main process or in a worker."""

from __future__ import annotations

import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.utils.data._collate import collate_tensor_fn, default_collate, default_collate_fn_map
from rushlight.utils.data.dataset import IterableDataset, Subset, TensorDataset, _samples_at


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker: its `id`, `num_workers`, `seed` and `dataset`. Elsewhere None."""
    return this_worker


def _gather_rows(dataset: Any, indices: Any) -> list[Tensor] | None:
    """A TensorDataset's collated batch, for one op per tensor. None for any other dataset."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if type(dataset) is not TensorDataset or type(indices) is not list:
        return None
    if set(map(type, indices)) != {int} or set(map(type, dataset.tensors)) != {Tensor}:
        return None
    rows = _C.tensor(indices, device="cpu")
    return [tensor[rows].contiguous() for tensor in dataset.tensors]


@dataclass
class Fetcher:
    """Reads a dataset's samples, and collates them."""

    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    drop_last: bool
    stream: Iterator[Any] | None = None

    @property
    def is_stream(self) -> bool:
        """Whether the dataset is an iterable one."""
        return isinstance(self.dataset, IterableDataset)

    def started(self) -> Fetcher:
        """A fetcher for one loop, which reads an iterable dataset from its beginning."""
        return replace(self, stream=iter(self.dataset)) if self.is_stream else self

    def dataset_state(self) -> Any:
        """What a stream says of its own position, if it can."""
        is_stateful = self.is_stream and hasattr(self.dataset, "load_state_dict")
        return copy.deepcopy(self.dataset.state_dict()) if is_stateful else None

    def started_at(self, dataset_state: Any) -> Fetcher:
        """Like `started`, from what `dataset_state` gave."""
        if dataset_state is not None:
            self.dataset.load_state_dict(copy.deepcopy(dataset_state))
        return self.started()

    def skip(self, batches: int, keys: Any) -> None:
        """Reads past the batches of a stream, which have as many samples as `keys`."""
        if self.stream is not None:
            samples = batches * (len(keys) if self.is_batched else 1)
            deque(itertools.islice(self.stream, samples), maxlen=0)

    def fetch(self, keys: Any) -> Any:
        """The batch for what the sampler gave. Raises StopIteration at the end of a stream."""
        if self.stream is not None:
            return self.collate(self._take(self.stream, keys))
        if not self.is_batched:
            return self.collate(self.dataset[keys])
        stacks = (
            self.collate is default_collate and default_collate_fn_map[Tensor] is collate_tensor_fn
        )
        if stacks and (batch := _gather_rows(self.dataset, keys)):
            return batch
        return self.collate(_samples_at(self.dataset, keys))

    def _take(self, stream: Iterator[Any], keys: Any) -> Any:
        wanted = len(keys) if self.is_batched else 1
        samples = list(itertools.islice(stream, wanted))
        if len(samples) < wanted:
            self.stream = iter(())  # some iterators start again when they are asked again
            if self.drop_last or not samples:
                raise StopIteration
        return samples if self.is_batched else samples[0]
