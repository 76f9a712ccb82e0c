"""What a profile holds: calls, nested by time, and their totals. Times are in microseconds."""

from __future__ import annotations

import enum
import gzip
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class DeviceType(enum.Enum):
    """Where an event ran. Every event is the host's."""

    CPU = 0
    CUDA = 1


class Interval(NamedTuple):
    """When an event began and ended."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        """How long it lasted."""
        return self.end - self.start


@dataclass(eq=False)
class FunctionEventAvg:
    """The calls that share a key. `self_` figures leave out the calls inside them."""

    key: str = "Total"
    count: int = 0
    cpu_time_total: float = 0
    self_cpu_time_total: float = 0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    input_shapes: Any = ""

    device_type = DeviceType.CPU
    device_time = device_time_total = self_device_time_total = 0
    device_memory_usage = self_device_memory_usage = 0

    @property
    def cpu_time(self) -> float:
        """The mean time of a call."""
        return self.cpu_time_total / max(self.count, 1)

    def add(self, other: FunctionEventAvg) -> FunctionEventAvg:
        """Counts other calls too."""
        self.count += other.count
        self.cpu_time_total += other.cpu_time_total
        self.self_cpu_time_total += other.self_cpu_time_total
        self.cpu_memory_usage += other.cpu_memory_usage
        self.self_cpu_memory_usage += other.self_cpu_memory_usage
        return self


@dataclass(eq=False)
class FunctionEvent(FunctionEventAvg):
    """One op, one node of a backward pass, or one labelled block."""

    thread: int = 0
    time_range: Interval = Interval(0, 0)  # noqa: RUF009
    is_user_annotation: bool = False
    cpu_parent: FunctionEvent | None = field(default=None, repr=False)
    cpu_children: list[FunctionEvent] = field(default_factory=list, repr=False)

    @property
    def name(self) -> str:
        """The key."""
        return self.key


def nest(events: Iterable[FunctionEvent]) -> list[FunctionEvent]:
    """In order of their start, each with its parent, its children and its own share."""
    ordered = sorted(events, key=lambda event: (event.time_range.start, -event.time_range.end))
    latest: dict[int, FunctionEvent] = {}
    for event in ordered:
        parent = latest.get(event.thread)
        while parent is not None and parent.time_range.end < event.time_range.end:
            parent = parent.cpu_parent
        event.cpu_parent = parent
        if parent is not None:
            parent.cpu_children.append(event)
        latest[event.thread] = event
    for event in reversed(ordered):
        event.cpu_time_total = event.time_range.elapsed_us()
        inside = event.cpu_children
        event.self_cpu_time_total = event.cpu_time_total - sum(x.cpu_time_total for x in inside)
        event.cpu_memory_usage = event.self_cpu_memory_usage + sum(
            x.cpu_memory_usage for x in inside
        )
    return ordered


def _duration(microseconds: float, unit: str | None) -> str:
    sizes = {"s": 1e6, "ms": 1e3, "us": 1}
    unit = unit or next((name for name, size in sizes.items() if microseconds >= size), "us")
    return f"{microseconds / sizes[unit]:.3f}{unit}"


class EventList(list[Any]):
    """Events, or their totals."""

    def __init__(self, events: Iterable[Any] = (), *, profile_memory: bool = False) -> None:
        super().__init__(events)
        self._profile_memory = profile_memory

    @property
    def self_cpu_time_total(self) -> float:
        """The time of all, with none counted twice."""
        return float(sum(event.self_cpu_time_total for event in self))

    def key_averages(
        self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0
    ) -> EventList:
        """A total for each name, or for each name and list of shapes."""
        totals: dict[object, FunctionEventAvg] = {}
        for event in self:
            key = "ProfilerStep*" if event.key.startswith("ProfilerStep#") else event.key
            shapes = event.input_shapes if group_by_input_shapes else ""
            fresh = FunctionEventAvg(key, input_shapes=shapes)
            totals.setdefault((key, str(shapes)), fresh).add(event)
        return EventList(totals.values(), profile_memory=self._profile_memory)

    def total_average(self) -> FunctionEventAvg:
        """One total of all."""
        total = FunctionEventAvg()
        for event in self:
            total.add(event)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """A row for each, in falling order of the attribute `sort_by`."""
        rows = [x for x in self if not (top_level_events_only and getattr(x, "cpu_parent", None))]
        if sort_by:
            rows.sort(key=lambda row: -getattr(row, sort_by.replace("cuda", "device")))
        whole = self.self_cpu_time_total or 1
        columns: dict[str, Any] = {
            "Name": lambda x: x.key[:max_name_column_width],
            "Self CPU %": lambda x: f"{x.self_cpu_time_total / whole:.2%}",
            "Self CPU": lambda x: _duration(x.self_cpu_time_total, time_unit),
            "CPU total %": lambda x: f"{x.cpu_time_total / whole:.2%}",
            "CPU total": lambda x: _duration(x.cpu_time_total, time_unit),
            "CPU time avg": lambda x: _duration(x.cpu_time, time_unit),
        }
        if self._profile_memory:
            columns["CPU Mem"] = lambda x: f"{x.cpu_memory_usage / 1024:.2f} KB"
            columns["Self CPU Mem"] = lambda x: f"{x.self_cpu_memory_usage / 1024:.2f} KB"
        columns["# of Calls"] = lambda x: str(x.count)
        if any(row.input_shapes for row in rows):
            columns["Input Shapes"] = lambda x: str(x.input_shapes)[:max_shapes_column_width]
        shown = rows if row_limit < 0 else rows[:row_limit]
        cells = [[*columns], *([cell(row) for cell in columns.values()] for row in shown)]
        widths = [max(12, *map(len, column)) for column in zip(*cells, strict=True)]
        titles, *body = ("  ".join(map(str.rjust, line, widths)) for line in cells)
        rule = "  ".join("-" * width for width in widths)
        total = f"Self CPU time total: {_duration(self.self_cpu_time_total, time_unit)}\n"
        return "\n".join([*filter(None, [header]), rule, titles, rule, *body, rule, total])

    def export_chrome_trace(self, path: str | os.PathLike[str], metadata: Any = None) -> None:
        """Writes JSON for Perfetto or chrome://tracing, which is zipped if the name ends in .gz."""
        records = [
            {
                "ph": "X",
                "cat": "user_annotation" if event.is_user_annotation else "cpu_op",
                "name": event.name,
                "pid": os.getpid(),
                "tid": event.thread,
                "ts": event.time_range.start,
                "dur": event.cpu_time_total,
                "args": {"Input Dims": event.input_shapes} if event.input_shapes else {},
            }
            for event in self
        ]
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wt") as file:
            json.dump({"displayTimeUnit": "ms", **(metadata or {}), "traceEvents": records}, file)

    def __str__(self) -> str:
        return self.table()
