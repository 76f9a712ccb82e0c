"""The launcher's `--profile`."""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from rushlight import _C
from rushlight._explain import words

_MOST_OPS, _MOST_COPIES = 25, 15
# These give back their input, or a view of it, when they can. So any new memory is a copy.
_MAY_COPY = {
    "reshape", "reshape_as", "flatten", "ravel", "contiguous", "as_tensor", "to", "type_as", "cpu",
    "cuda", "autocast", "bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float",
    "double", "chalf", "cfloat", "cdouble",
}  # fmt: skip
_BOOKKEEPING = {
    "_shorten_module_slots", "_exchange_grad_mode", "_exchange_inference_mode", "_set_autocast",
    "_describe_module", "_retype", "_watch_writes",
}  # fmt: skip


class _Row(NamedTuple):
    """The calls of one op from one line."""

    op: str
    place: words.Place
    calls: int
    nanoseconds: int
    nbytes: int
    allocating_calls: int


def start() -> None:
    """Count every op from now on, and report when the process ends."""
    process, started = os.getpid(), time.perf_counter_ns()

    @atexit.register
    def finish() -> None:
        rows = [_Row._make(row) for row in _C._stop_profile()]
        rows = [row for row in rows if row.op not in _BOOKKEEPING]
        if os.getpid() == process:  # and not a fork of it
            print(_report(rows, time.perf_counter_ns() - started), file=sys.stderr)

    _C._start_profile()


def _report(rows: Sequence[_Row], elapsed: int) -> str:
    total = sum(row.nanoseconds for row in rows)
    calls = words.count(sum(row.calls for row in rows), "call")
    title = f"Profile: {calls} took {_duration(total)} of the program's {_duration(elapsed)}"
    return "\n".join(["", title, "", *_ops(rows, total), "", *_copies(rows)])


def _ops(rows: Sequence[_Row], total: int) -> list[str]:
    by_op: dict[str, list[_Row]] = {}
    for row in rows:
        name = row.op.lstrip("_").removeprefix("nn_") if not row.op.endswith("__") else row.op
        by_op.setdefault(words.printable(name), []).append(row)
    ranked = sorted(by_op.items(), key=lambda item: -sum(row.nanoseconds for row in item[1]))
    if rest := ranked[_MOST_OPS:]:
        others = [row._replace(place=None) for _, group in rest for row in group]
        ranked[_MOST_OPS:] = [(words.count(len(rest), "other op"), others)]
    table = [["op", "calls", "time", "share", "per call", "allocated", "busiest line"]]
    for name, group in ranked:
        calls = sum(row.calls for row in group)
        spent = sum(row.nanoseconds for row in group)
        busiest = max(group, key=lambda row: row.nanoseconds).place
        table.append(
            [
                name,
                f"{calls:,}",
                _duration(spent),
                f"{spent / max(total, 1):.1%}",
                _duration(spent // calls),
                words.byte_size(sum(row.nbytes for row in group)),
                words.locate(busiest) if busiest else "",
            ]
        )
    return _aligned(table)


def _copies(rows: Sequence[_Row]) -> list[str]:
    copies = [row for row in rows if row.op in _MAY_COPY and row.nbytes]
    if not copies:
        return ["No call of reshape, contiguous or a cast made a copy. Other ops may have, inside."]
    copies.sort(key=lambda row: -row.nbytes)
    table = [["copied by", "copies", "bytes", "line"]]
    table += [
        [row.op, f"{row.allocating_calls:,}", words.byte_size(row.nbytes), words.cite(row.place)]
        for row in copies[:_MOST_COPIES]
    ]
    if rest := copies[_MOST_COPIES:]:
        times, nbytes = sum(row.allocating_calls for row in rest), sum(row.nbytes for row in rest)
        table.append([f"{len(rest):,} more", f"{times:,}", words.byte_size(nbytes), ""])
    return _aligned(table)


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """The first and last columns are text, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), last]).rstrip()
        for name, *numbers, last in table
    ]


def _duration(nanoseconds: int) -> str:
    for scale, unit in ((10**9, "s"), (10**6, "ms"), (10**3, "us")):
        if nanoseconds >= scale:
            return f"{nanoseconds / scale:.1f} {unit}"
    return f"{nanoseconds} ns"
