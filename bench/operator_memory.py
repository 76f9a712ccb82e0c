"""Compare each operator's peak memory with PyTorch's, forward and backward, on about 10 MB.

Every call runs on one thread, in a process of its own. A peak counts the inputs, the results and
the gradients, and leaves out the libraries' code. It fails if it is over twice PyTorch's.
"""

import argparse
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from footprint import status_bytes
from operator_calls import CALLS, SIDE, scope_for
from workloads import PEER_PYTHON

sys.path.append(str(Path(__file__).parents[1] / "parity"))
from cases import flatten, isolated

LIMIT = 2
# Otherwise malloc's own thresholds move, and a freed block may or may not still count.
ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "65536", "OMP_NUM_THREADS": "1"}


class Peak(NamedTuple):
    inputs: int
    total: int


def measure(torch: Any, dtype: Any, call: str, is_backward: bool) -> Peak | str | None:
    """The peak, or the error, or None if there is nothing to differentiate."""
    code, start = status_bytes("RssFile"), status_bytes("RssAnon")
    scope = scope_for(torch, call, dtype, SIDE, lambda leaf: leaf.requires_grad_(is_backward))
    getattr(torch, "empty_host_cache", int)()
    inputs = status_bytes("RssAnon") - start
    Path("/proc/self/clear_refs").write_text("5")
    try:
        with torch.set_grad_enabled(is_backward):
            results = flatten(eval(call, scope))
        if is_backward:
            if not (results := [x for x in results if getattr(x, "requires_grad", False)]):
                return None
            torch.autograd.backward(results, [torch.ones_like(x) for x in results])
    except (RuntimeError, TypeError) as error:
        return str(error)
    code = max(code, status_bytes("RssFile"))
    return Peak(inputs, max(inputs, status_bytes("VmHWM") - code - start))


def serve(module: str, dtype: str, calls: list[str]) -> None:
    torch = importlib.import_module(module)
    warnings.simplefilter("ignore")
    # Both libraries import much on first use, which is not what is being compared.
    torch.nn.Linear(1, 1)(torch.ones(1)).backward(torch.ones(1))
    for call in calls:
        for is_backward in (False, True):
            work = partial(measure, torch, getattr(torch, dtype), call)
            found, ending = isolated(partial(map, work, [is_backward]), 300)
            print(json.dumps(found[0] if found else ending), flush=True)


def peaks(options: list[str], python: str, module: str) -> list[Peak | str | None]:
    command = [python, "-B", __file__, *options, "--serve", module]
    lines = subprocess.check_output(command, env=os.environ | ENVIRONMENT).splitlines()
    return [Peak(*x) if isinstance(x, list) else x for x in map(json.loads, lines)]


def unmeasured() -> set[str]:
    """The operators of the recorded parity corpus that have no call here."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    indexes = cache.glob("rushlight/parity/*-corpus-*/index.json")
    recorded = {name for path in indexes for name in json.loads(path.read_text())["operators"]}
    return recorded - {name.replace("F.", "nn.functional.") for name, _ in CALLS}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the calls that match this")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--over", type=float, default=1.5, help="print the ratios above this")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    calls = [call for _, call in CALLS if re.search(options.only, call)]
    if options.serve:
        serve(options.serve, options.dtype, calls)
        return 0
    peer = subprocess.check_output([PEER_PYTHON], text=True).strip()
    with ThreadPoolExecutor() as pool:
        sides = pool.map(
            partial(peaks, sys.argv[1:]), (peer, sys.executable), ("torch", "rushlight")
        )
    rows = [(call, part) for call in calls for part in ("forward", "backward")]
    ratios, failures = [], [f"no call of {name}" for name in sorted(unmeasured())]
    print("| Call | Pass | Inputs | PyTorch | Rushlight | Ratio |\n|---|---|--:|--:|--:|--:|")
    for (call, part), theirs, ours in zip(rows, *sides, strict=True):
        if not isinstance(theirs, Peak):
            continue
        if not isinstance(ours, Peak):
            failures.append(f"{call}, {part}: {ours or 'no gradient'}")
            continue
        # Below a megabyte, the interpreter's own pages are all that is seen.
        ratios.append(max(ours.total, 2**20) / max(theirs.total, 2**20))
        if ratios[-1] > options.over:
            sizes = " | ".join(f"{size / 1e6:.0f} MB" for size in (*theirs, ours.total))
            print(f"| `{call}` | {part} | {sizes} | {ratios[-1]:.2f} |")
    over = sum(ratio > LIMIT for ratio in ratios)
    print(*failures, sep="\n")
    print(
        f"{len(ratios)} peaks: the median is {statistics.median(ratios):.2f} times PyTorch's, the"
        f" largest {max(ratios):.2f}, and {over} are over {LIMIT}"
    )
    return 1 if over or failures else 0


if __name__ == "__main__":
    sys.exit(main())
