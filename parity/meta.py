"""Runs a corpus on the meta device, and holds its shapes, dtypes and strides to PyTorch's.

PyTorch's meta device and its CPU sometimes disagree about strides; then either is right.
"""

import argparse
import importlib
import json
import re
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from cases import Case, Raised, Runner, dtype_name, flatten, is_inplace, isolated, load
from replay import known_patterns


def geometry(values: list[Any]) -> list[Any]:
    """A stride that steps over nothing means nothing."""
    return [
        [
            dtype_name(x),
            list(x.shape),
            [s if n > 1 and x.numel() else 0 for n, s in zip(x.shape, x.stride(), strict=True)],
        ]
        if hasattr(x, "stride")
        else None
        for x in values
    ]


def observe(runner: Runner, case: Case, name: str) -> dict[str, Any]:
    """The geometry of the results, and of each leaf's `grad`; or the error that stopped either."""
    seen: dict[str, Any] = {}
    leaves: list[Any] = []
    aspect = "forward"
    try:
        _, args, kwargs = runner.build(case, leaves if "gradient" in case.expected[name] else None)
        first = args[0].clone() if is_inplace(name) and leaves else args[0]
        results = flatten(runner.call(name, [first, *args[1:]], kwargs))
        seen[aspect], aspect = geometry(results), "backward"
        if roots := [x for x in results if getattr(x, "requires_grad", False)]:
            runner.lib.autograd.backward(roots, [runner.lib.zeros_like(x) for x in roots])
            seen[aspect] = geometry([leaf.grad for leaf in leaves])
    except Exception as error:
        seen[aspect] = " ".join(repr(error).split())[:200]
    return seen


def calls(corpus: Path, op: str) -> Iterator[tuple[Case, str]]:
    for case in load(corpus, op):
        for name, expected in case.expected.items():
            if not isinstance(expected["result"], Raised):
                yield case, name


def observe_all(runner: Runner, corpus: Path, op: str) -> Iterator[dict[str, Any]]:
    return (observe(runner, case, name) for case, name in calls(corpus, op))


def operators(corpus: Path) -> list[str]:
    return list(json.loads((corpus / "index.json").read_text())["operators"])


def record(corpus: Path, recording: Path) -> int:
    torch = importlib.import_module("torch")
    runners = [Runner(torch, device) for device in ("cpu", "meta")]
    found = {
        op: [list(observe_all(runner, corpus, op)) for runner in runners]
        for op in operators(corpus)
    }
    recording.write_text(json.dumps(found))
    return 0


def problem(got: dict[str, Any], on_cpu: dict[str, Any], on_meta: dict[str, Any]) -> str:
    for aspect, want in on_cpu.items():
        answers = [want, on_meta.get(aspect)]
        if got.get(aspect) not in answers and not isinstance(want, str):
            # Where PyTorch cannot run without values, neither need we.
            if not isinstance(answers[1], list) and "meta" in str(got.get(aspect)):
                return ""
            return f"on meta, {aspect}: got {got.get(aspect)}, expected {want}"
    return ""


def replay(corpus: Path, recording: Path, verbose: bool) -> int:
    runner = Runner(importlib.import_module("rushlight"), "meta")
    known = known_patterns()
    failed, need_values, total = set(), set(), 0
    for op, theirs in (recorded := json.loads(recording.read_text())).items():
        ours, ending = isolated(partial(observe_all, runner, corpus, op), 30)
        if ending:
            failed.add(op)
            print(f"FAIL {op}: {ending}")
        for (case, name), got, *wanted in zip(calls(corpus, op), ours, *theirs, strict=False):
            total += 1
            if isinstance(got["forward"], str):
                need_values.add(op)
            report = f"{op} [{case.label}] {(found := problem(got, *wanted))}"
            if found and not any(re.match(pattern, report) for pattern in known):
                if verbose or op not in failed:
                    print(f"FAIL {report} ({name})")
                failed.add(op)
    print("Some calls of these need values:", *sorted(need_values - failed))
    print(f"{len(recorded) - len(failed)} of {len(recorded)} operators pass ({total} calls)")
    return 1 if failed else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["record", "replay"])
    parser.add_argument("corpus", type=Path, help="from record.py")
    parser.add_argument("recording", type=Path)
    parser.add_argument("--verbose", action="store_true", help="show every failing call")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.step == "record":
        sys.exit(record(options.corpus, options.recording))
    sys.exit(replay(options.corpus, options.recording, options.verbose))
