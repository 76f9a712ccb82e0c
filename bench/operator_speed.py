"""Time each operator's forward call beside PyTorch's, at two sizes and in two layouts.

The other layout is `channels_last` for images and volumes, and the transposed one for matrices.
PyTorch reuses its pages. A call that looks slow is timed again, in turns, and its best time counts.
"""

import argparse
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
import warnings
from typing import Any

from compare import PEER_ENV, TUNED_PEER_ENV
from operator_calls import CALLS, SIDE, scope_for
from workloads import PEER_PYTHON

SIDES = (SIDE // 4, SIDE)
SECONDS_PER_CASE = 0.01
RETRIES = 2
Case = tuple[str, int, bool]  # the call, the side, and whether it is in the other layout


def turned(torch: Any, leaf: Any) -> Any:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    if leaf.dim() in formats and leaf.size(-1) == leaf.size(-2):
        return leaf.contiguous(memory_format=formats[leaf.dim()])
    return leaf.mT.contiguous().mT if leaf.dim() == 2 else leaf


def best_time(torch: Any, call: str, side: int, is_turned: bool) -> float | None:
    """None if the call has no such case."""
    torch.manual_seed(0)
    scope = scope_for(
        torch, call, torch.float32, side, lambda x: turned(torch, x) if is_turned else x
    )
    tensors = [x for x in scope.values() if isinstance(x, torch.Tensor)]
    if is_turned and all(x.is_contiguous() for x in tensors):
        return None
    code, times = compile(call, "", "eval"), []
    try:
        while len(times) < 2 or sum(times[1:]) < SECONDS_PER_CASE:
            start = time.perf_counter()
            eval(code, scope)
            times.append(time.perf_counter() - start)
    except RuntimeError as error:
        if not is_turned:
            raise
        print(f"{torch.__name__} skips {call}: {str(error)[:60]}", file=sys.stderr)
        return None
    return min(times)


def serve(module: str, threads: int) -> None:
    torch = importlib.import_module(module)
    torch.set_num_threads(threads)
    warnings.simplefilter("ignore")
    with torch.no_grad():
        print(json.dumps([best_time(torch, *case) for case in json.load(sys.stdin)]))


def times(python: str, module: str, cases: list[Case], threads: int) -> list[float | None]:
    command = [python, "-B", __file__, "--serve", module, "--threads", str(threads)]
    env = os.environ | (PEER_ENV | TUNED_PEER_ENV if module == "torch" else {})
    return json.loads(subprocess.check_output(command, input=json.dumps(cases).encode(), env=env))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the calls that match this")
    parser.add_argument("--under", type=float, default=0.7, help="print and fail the ratios below")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve, options.threads)
        return 0
    peer = subprocess.check_output([PEER_PYTHON], text=True).strip()
    calls = dict.fromkeys(call for _, call in CALLS if re.search(options.only, call))
    slow = [(call, side, other) for call in calls for side in SIDES for other in (False, True)]
    best: dict[Case, tuple[float, float]] = {}
    for _ in range(1 + RETRIES):
        theirs = times(peer, "torch", slow, options.threads)
        ours = times(sys.executable, "rushlight", slow, options.threads)
        for case, peer_time, own_time in zip(slow, theirs, ours, strict=True):
            if peer_time is not None:
                before = best.get(case, (peer_time, float("inf")))
                best[case] = min(before[0], peer_time), min(before[1], own_time or float("inf"))
        if not (slow := [case for case, (a, b) in best.items() if a / b < options.under]):
            break
    print("| Call | N | Layout | PyTorch | Rushlight | Speed-up |\n|---|--:|---|--:|--:|--:|")
    for call, side, other in slow:
        a, b = best[call, side, other]
        cells = f"{'other' if other else 'usual'} | {a * 1e6:.0f} us | {b * 1e6:.0f} us"
        print(f"| `{call}` | {side} | {cells} | {a / b:.2f}x |")
    ratios = [a / b for a, b in best.values()]
    print(
        f"{len(ratios)} cases: the median is {statistics.median(ratios):.2f}x, the worst"
        f" {min(ratios):.2f}x, and {len(slow)} are under {options.under}x"
    )
    return 1 if slow else 0


if __name__ == "__main__":
    sys.exit(main())
