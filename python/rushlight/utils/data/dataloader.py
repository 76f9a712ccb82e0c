"""The loader, which joins a dataset, a sampler and a collating function."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from rushlight import _C
from rushlight.utils.data._collate import default_collate, default_convert
from rushlight.utils.data._fetching import Fetcher, get_worker_info
from rushlight.utils.data.dataset import Dataset, IterableDataset
from rushlight.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    _batch_count,
    _draw_seed,
)

if TYPE_CHECKING:
    from rushlight.utils.data._pool import Workers

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Sample = TypeVar("_Sample", covariant=True)

# The batch sampler was built from these, and would not follow a change.
_FIXED = ("batch_sampler", "batch_size", "dataset", "drop_last", "persistent_workers", "sampler")


class _Indexable(Protocol[_Sample]):
    """A list, an array or a tensor serves as a dataset too."""

    def __getitem__(self, index: Any, /) -> _Sample: ...


class _EndlessSampler(Sampler[None]):
    """For a stream, which has no keys and decides its own end."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


def _refuse_if(is_wrong: object, problem: str) -> None:
    if is_wrong:
        raise ValueError(f"DataLoader: {problem}")


def _stream_length(dataset: Any, batch_size: int | None, drop_last: bool) -> int:
    return _batch_count(len(dataset), batch_size or 1, drop_last)


class DataLoader(Generic[_Sample]):
    """Iterates over a dataset in batches, which `num_workers` processes prepare in advance.

    `sampler` or `shuffle` gives the order of the samples, or `batch_sampler` that of whole
    batches. `collate_fn` joins a list of samples; with `batch_size=None` it converts single ones.
    `timeout` bounds the wait for a worker, in seconds. `pin_memory` has no effect.
    """

    _is_built = False

    def __init__(
        self,
        dataset: Dataset[_Sample] | _Indexable[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: _C.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _refuse_if(num_workers < 0, f"num_workers should be non-negative, not {num_workers}")
        _refuse_if(timeout < 0, f"timeout should be non-negative, not {timeout}")
        _refuse_if(
            prefetch_factor is not None and prefetch_factor < 1,
            f"prefetch_factor should be positive, not {prefetch_factor}",
        )
        _refuse_if(
            num_workers == 0 and (prefetch_factor or persistent_workers or multiprocessing_context),
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0",
        )
        is_ordered = shuffle or sampler is not None
        is_stream = isinstance(dataset, IterableDataset)
        _refuse_if(
            is_stream and (is_ordered or batch_sampler is not None),
            "an IterableDataset has its own order; leave out shuffle, sampler and batch_sampler",
        )
        _refuse_if(shuffle and sampler is not None, "sampler is mutually exclusive with shuffle")
        _refuse_if(
            batch_sampler is not None and (batch_size != 1 or is_ordered or drop_last),
            "batch_sampler is mutually exclusive with batch_size, shuffle, sampler and drop_last",
        )
        _refuse_if(batch_size is None and drop_last, "drop_last needs a batch_size")

        samples: Any = dataset
        if is_stream:
            sampler = _EndlessSampler()
        elif shuffle:
            sampler = RandomSampler(samples, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(samples)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate
        if isinstance(multiprocessing_context, str):
            import multiprocessing

            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)

        self.dataset = samples
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = (prefetch_factor or 2) if num_workers else None
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self._iterator: Workers | None = None
        self._is_built = True

    def __setattr__(self, name: str, value: object) -> None:
        _refuse_if(self._is_built and name in _FIXED, f"{name} cannot be set; make a new loader")
        super().__setattr__(name, value)

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _fetcher(self) -> Fetcher:
        is_batched = self.batch_sampler is not None
        return Fetcher(self.dataset, self.collate_fn, is_batched, self.drop_last)

    def _length_function(self) -> Callable[[], int]:
        """It does not refer to the loader, so a loader and its workers end without a collection."""
        if isinstance(self.dataset, IterableDataset):
            return functools.partial(_stream_length, self.dataset, self.batch_size, self.drop_last)
        return functools.partial(len, self._index_sampler)

    def __len__(self) -> int:
        return self._length_function()()

    def __iter__(self) -> Iterator[Any]:
        workers = self._iterator
        if workers is None or workers.is_closed:
            # The stream matches PyTorch's if the workers' seed is drawn here, even without workers.
            keys = iter(self._index_sampler)
            base_seed = _draw_seed(self.generator)
            if self.num_workers == 0:
                return _LocalIterator(self, keys)
            from rushlight.utils.data._pool import Workers

            workers = Workers(self, base_seed)
            self._iterator = workers if self.persistent_workers else None
        return workers.start_loop(self)


class _LocalIterator:
    def __init__(self, loader: DataLoader[Any], keys: Iterator[Any]) -> None:
        self._length = loader._length_function()
        self._keys = keys
        self._fetcher = loader._fetcher().started()

    def __iter__(self) -> _LocalIterator:
        return self

    def __len__(self) -> int:
        return self._length()

    def __next__(self) -> Any:
        return self._fetcher.fetch(next(self._keys))
