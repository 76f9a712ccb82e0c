"""The least time that a workload could take on this machine."""

import json
import subprocess
import timeit
from pathlib import Path
from typing import NamedTuple

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "bench" / "limits"


class Demand(NamedTuple):
    """What one run of a workload cannot avoid."""

    calls: int = 1  # from Python into the library
    traffic: int = 0  # bytes read or written
    flops: float = 0  # in float32; one in float64 counts as two


class Limits(NamedTuple):
    call_seconds: float
    flops: float
    bandwidths: list[tuple[int, float]]  # by the size of the data, since caches hold small data

    def share(self, demand: Demand, seconds: float) -> str:
        """How near `seconds` is to whichever limit binds."""
        fits = [rate for size, rate in self.bandwidths if size <= demand.traffic]
        floors = {
            "calls": demand.calls * self.call_seconds,
            "memory": demand.traffic / (fits[-1] if fits else self.bandwidths[0][1]),
            "FMA": demand.flops / self.flops,
        }
        binding = max(floors, key=floors.__getitem__)
        return f"{floors[binding] / seconds:.0%} {binding}"

    def __str__(self) -> str:
        return (
            f"Limits: {self.flops / 1e9:.0f} GFLOP/s in float32;"
            f" {self.bandwidths[0][1] / 1e9:.0f} GB/s from the nearest cache and"
            f" {self.bandwidths[-1][1] / 1e9:.0f} GB/s from memory;"
            f" {self.call_seconds * 1e9:.0f} ns for an empty Python call"
        )


def measure(threads: int) -> Limits | None:
    """None unless `make bench` has built the program."""
    if not PROGRAM.exists():
        return None
    hardware = json.loads(subprocess.check_output([PROGRAM, str(threads)]))
    calls = 100_000
    seconds = min(timeit.repeat("empty()", "def empty(): pass", number=calls, repeat=9))
    return Limits(seconds / calls, hardware["flops"], hardware["bandwidths"])


def bandwidth(threads: int, size: int) -> float:
    """Bytes a second, when so many are read again and again."""
    return float(subprocess.check_output([PROGRAM, str(threads), str(size)]))
