"""Times each op, each node of a backward pass, and the blocks that a program labels."""

from __future__ import annotations

import enum
import json
import os
import socket
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from rushlight.profiler._events import DeviceType, EventList, FunctionEvent, nest
from rushlight.profiler._recording import Recording, record_function
from rushlight.profiler._recording import _profiler_enabled as _profiler_enabled

__all__ = [
    "DeviceType",
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class ProfilerActivity(enum.Enum):
    """What PyTorch's profiler can watch. Here an op's time is always the host's."""

    CPU = 0
    XPU = 1
    CUDA = 2
    MTIA = 3
    HPU = 4
    PrivateUse1 = 5


class ProfilerAction(enum.Enum):
    """What a schedule says to do in one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def kineto_available() -> bool:
    """Always True: programs ask this before they use a schedule or a trace."""
    return True


def supported_activities() -> set[ProfilerActivity]:
    """Only the CPU."""
    return {ProfilerActivity.CPU}


def _default_schedule_fn(step: int) -> ProfilerAction:
    return ProfilerAction.RECORD


def schedule(
    *,
    wait: int,
    warmup: int,
    active: int,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, `repeat` rounds of these three phases. 0 repeats for ever."""
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise AssertionError("schedule: active must be positive, and no count may be negative")
    phases = [ProfilerAction.NONE] * wait + [ProfilerAction.WARMUP] * warmup
    phases += [ProfilerAction.RECORD] * (active - 1) + [ProfilerAction.RECORD_AND_SAVE]

    def action(step: int) -> ProfilerAction:
        done, place = divmod(step - skip_first + (wait if skip_first_wait else 0), len(phases))
        return ProfilerAction.NONE if step < skip_first or 0 < repeat <= done else phases[place]

    return action


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each trace into a folder."""

    def write(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        finished.export_chrome_trace(os.path.join(dir_name, name))

    return write


class profile:
    """Records while it runs, or in the steps that `schedule` picks.

    `profile_memory` shows the bytes that each op allocates, with nothing taken off when they are
    freed. `on_trace_ready(self)` is called after each recording.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        acc_events: bool = False,
        **options: Any,
    ) -> None:
        lacking = [name for name, value in options.items() if value]
        lacking += [x.name for x in set(activities or ()) - supported_activities()]
        if lacking:
            warnings.warn(
                f"profile: {', '.join(lacking)} will not be recorded; each op is timed on the host",
                stacklevel=2,
            )
        self.schedule = schedule or _default_schedule_fn
        self.on_trace_ready, self.acc_events = on_trace_ready, acc_events
        self.record_shapes, self.profile_memory = record_shapes, profile_memory
        self.record_steps, self.step_num = schedule is not None, 0
        self.current_action = ProfilerAction.NONE
        self._origin = time.monotonic_ns()
        self._recording: Recording | None = None
        self._step: record_function | None = None
        self._events: list[FunctionEvent] = []
        self._metadata: dict[str, Any] = {}

    def start(self) -> None:
        """Begins, as entering a `with` block does."""
        self._begin_step()

    def stop(self) -> None:
        """Ends, as leaving a `with` block does."""
        self._end_step(saves=True)

    def step(self) -> None:
        """Tells the schedule that the next step begins."""
        self.step_num += 1
        goes_on = self.schedule(self.step_num).value >= ProfilerAction.RECORD.value
        self._end_step(self.current_action is ProfilerAction.RECORD_AND_SAVE or not goes_on)
        self._begin_step()

    def _begin_step(self) -> None:
        self.current_action = self.schedule(self.step_num)
        if self._recording is None and self.current_action.value >= ProfilerAction.RECORD.value:
            self._recording = Recording(self.record_shapes, self._origin)
        if self._recording and self.record_steps:
            self._step = record_function(f"ProfilerStep#{self.step_num}").__enter__()

    def _end_step(self, saves: bool) -> None:
        if self._step:
            self._step.__exit__()
            self._step = None
        if saves and self._recording:
            self._events = self._events * self.acc_events + nest(self._recording.stop())
            self._recording = None
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def events(self) -> EventList:
        """Those of the last recording, or with `acc_events` of all."""
        return EventList(self._events, profile_memory=self.profile_memory)

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> EventList:
        """A total for each name, or for each name and list of shapes."""
        return self.events().key_averages(group_by_input_shape)

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a string to the trace."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Adds a value, written as JSON, to the trace."""
        self._metadata[key] = json.loads(value)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON for Perfetto or chrome://tracing, which is zipped if the name ends in .gz."""
        self.events().export_chrome_trace(path, self._metadata)
