"""Times the blocks that a program labels with `record_function`. It does not see single ops."""

from __future__ import annotations

import enum
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "use python -m rushlight --profile")

_running: list[profile] = []


class ProfilerActivity(enum.Enum):
    """What PyTorch's profiler can watch. The choice has no effect here."""

    CPU = 0
    XPU = 1
    CUDA = 2


@dataclass
class Total:
    """The calls of the blocks with one label, and their microseconds."""

    key: str
    count: int = 0
    cpu_time_total: float = 0


class Totals(list[Total]):
    """A `Total` for each label, as `key_averages` gives them."""

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """Any `sort_by` but "count" means the total time, which is all that is measured."""
        field = "count" if sort_by == "count" else "cpu_time_total"
        rows = sorted(self, key=lambda row: -getattr(row, field)) if sort_by else self
        lines = [
            f"{row.key:40}{row.cpu_time_total / 1000:12.3f}ms{row.count:10}\n"
            for row in (rows if row_limit < 0 else rows[:row_limit])
        ]
        return f"{'Name':40}{'CPU total':>14}{'Calls':>10}\n{''.join(lines)}"


class profile:
    """Collects the labelled blocks that end while it runs."""

    def __init__(
        self, *, on_trace_ready: Callable[[profile], object] | None = None, **options: Any
    ) -> None:
        self._on_trace_ready = on_trace_ready
        self._totals: dict[str, Total] = {}
        self.step_num = 0

    def start(self) -> None:
        """Begins collecting, as entering a `with` block does."""
        warnings.warn(
            "torch.profiler times only record_function blocks here, and its options have no"
            " effect; python -m rushlight --profile times each op",
            stacklevel=3,
        )
        _running.append(self)

    def stop(self) -> None:
        """Ends collecting, and calls `on_trace_ready`."""
        _running.remove(self)
        if self._on_trace_ready is not None:
            self._on_trace_ready(self)

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def step(self) -> None:
        """Adds one to `step_num`."""
        self.step_num += 1

    def key_averages(self) -> Totals:
        """The calls and the time of each label so far."""
        return Totals(self._totals.values())

    def export_chrome_trace(self, path: str) -> None:
        """Raises NotImplementedError, since only totals are kept."""
        raise NotImplementedError("profile: no trace is kept; print key_averages().table()")


@contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """Labels a `with` block, or as a decorator a function."""
    start = time.perf_counter()
    try:
        yield
    finally:
        for session in _running:
            total = session._totals.setdefault(name, Total(name))
            total.count += 1
            total.cpu_time_total += 1e6 * (time.perf_counter() - start)
