"""Runs a corpus under `vmap`, to match a loop, and in forward mode, to match PyTorch.

Where PyTorch has no forward rule, or one at odds with its own gradient, a tangent must be the
transpose of that gradient.
"""

import argparse
import importlib
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import Array, Case, Runner, TensorArg, dtype_name, flatten, is_inplace, isolated
from invariants import SIGN_FREE
from meta import calls, operators
from replay import difference, known_patterns

SCALES = (1.0, 0.875, 0.75)  # of the floats in each lane


class OverStorages(Runner):
    """Builds a case's arguments as views of these storages."""

    def __init__(self, lib: Any, storages: list[Any]) -> None:
        super().__init__(lib)
        self._storages = iter(storages)

    def tensor(self, values: np.ndarray, dtype: str) -> Any:
        return next(self._storages)


def results_of(runner: Runner, case: Case, name: str, args: list[Any], kwargs: Any) -> list[Any]:
    given = [args[0].clone(), *args[1:]] if is_inplace(name) else args
    results = [x for x in flatten(runner.call(name, given, kwargs)) if hasattr(x, "stride")]
    return [x * x for x in results] if case.op in SIGN_FREE else results


def numbers_like(runner: Runner, case: Case, model: Any, shift: int) -> Any:
    """With a shift below 8, these are the cotangents of the recorded gradient."""
    pool = np.array(case.cotangent) + 1j * np.array(case.cotangent[::-1])
    pool = pool if model.is_complex() else pool.real
    return runner.tensor(np.resize(pool[shift:], tuple(model.shape)), dtype_name(model))


def push(runner: Runner, case: Case, name: str) -> tuple[list[Any], list[Any]]:
    """The tangents that the differentiable inputs are given, and those of the outputs."""
    forward_ad = runner.lib.autograd.forward_ad
    leaves: list[Any] = []
    _, args, kwargs = runner.build(case, leaves)
    is_tracked = [x.requires_grad for x in results_of(runner, case, name, args, kwargs)]
    given = [numbers_like(runner, case, x, 17 + i % 8) for i, x in enumerate(leaves)]
    with forward_ad.dual_level():
        pairs = zip(leaves, given, strict=True)
        duals = {id(x): forward_ad.make_dual(x.detach(), t.clone()) for x, t in pairs}

        def swap(x: Any) -> Any:
            return type(x)(map(swap, x)) if isinstance(x, (tuple, list)) else duals.get(id(x), x)

        outputs = results_of(
            runner, case, name, swap(args), {k: swap(x) for k, x in kwargs.items()}
        )
        kept = [y for y, tracked in zip(outputs, is_tracked, strict=True) if tracked]
        found = [(y, forward_ad.unpack_dual(y).tangent) for y in kept]
        return given, [y.new_zeros(y.shape) if t is None else t.clone() for y, t in found]


def their_tangents(runner: Runner, case: Case, name: str) -> list[Array] | None:
    try:
        has_gradient = "gradient" in case.expected[name]
        return list(map(runner.read, push(runner, case, name)[1])) if has_gradient else None
    except (RuntimeError, AssertionError):
        return None


def forward_problem(runner: Runner, case: Case, name: str, theirs: list[Array] | None) -> str:
    given, tangents = push(runner, case, name)
    seeds = [numbers_like(runner, case, t, i % 8) for i, t in enumerate(tangents)]

    def inner(first: list[Array], second: list[Any]) -> float:
        pairs = zip(first, map(runner.read, second), strict=True)
        return float(sum(np.vdot(a.numpy(), b.numpy()).real for a, b in pairs))

    ours, want = list(map(runner.read, tangents)), inner(case.expected[name]["gradient"], given)
    slack = 1e-9 if all(x.dtype in ("float64", "complex128") for x in ours) else 1e-2
    if theirs is not None and np.isclose(inner(theirs, seeds), want, slack, slack):
        return difference(case, "tangent", ours, theirs, theirs)
    if np.isfinite(want) and not np.isclose(got := inner(ours, seeds), want, 1e-5, 1e-5):
        return f"tangent: its product with a cotangent is {got}, not {want}"
    return ""


class Batching:
    """One call, as a function of its storages, of which some differ from lane to lane."""

    def __init__(self, runner: Runner, case: Case, name: str, mapped: list[int]) -> None:
        self._runner, self._case, self._name, self._lib = runner, case, name, runner.lib
        self._dims = tuple(0 if i in mapped else None for i in range(len(case.storages)))
        self._storages = [
            self._lanes(x) if i in mapped else x for i, x in enumerate(runner.build(case)[0])
        ]
        tensors = [
            x for x in flatten([case.args, *case.kwargs.values()]) if isinstance(x, TensorArg)
        ]
        tracked = {x.storage for x in tensors if x.requires_grad}
        self._tracked = sorted(tracked) if "gradient" in case.expected[name] else []
        self.calls = 0

    def _lanes(self, storage: Any) -> Any:
        if storage.is_floating_point() or storage.is_complex():
            return self._lib.stack([storage * scale for scale in SCALES])
        return self._lib.stack([storage, storage.flip(0), storage])

    def _call(self, *storages: Any) -> list[Any]:
        self.calls += 1
        _, args, kwargs = OverStorages(self._lib, [x.clone() for x in storages]).build(self._case)
        return results_of(self._runner, self._case, self._name, args, kwargs)

    def _loop(self, function: Callable[..., Any], *storages: Any) -> list[Any]:
        rows = [
            function(
                *(x if dim is None else x[i] for x, dim in zip(storages, self._dims, strict=True))
            )
            for i in range(len(SCALES))
        ]
        return [self._lib.stack(column) for column in zip(*rows, strict=True)]

    def _vmap(self, function: Callable[..., Any], *storages: Any) -> list[Any]:
        return list(self._lib.vmap(function, self._dims, randomness="different")(*storages))

    def _gradients(self, function: Callable[..., Any], *storages: Any) -> list[Any]:
        own = [x.detach().requires_grad_(i in self._tracked) for i, x in enumerate(storages)]
        roots = [y for y in function(*own) if y.requires_grad]
        seeds = [numbers_like(self._runner, self._case, y, 0) for y in roots]
        leaves = [own[i] for i in self._tracked]
        if not roots:
            return []
        return list(self._lib.autograd.grad(roots, leaves, seeds, materialize_grads=True))

    def aspects(self) -> Iterator[tuple[str, Callable[[Any], list[Any]]]]:
        """Each is a function of the way to map."""
        yield "vmap", lambda over: over(self._call, *self._storages)
        if self._tracked:
            per_lane = partial(self._gradients, self._call)
            yield "vmap of grad", lambda over: over(per_lane, *self._storages)
            yield (
                "grad of vmap",
                lambda over: self._gradients(partial(over, self._call), *self._storages),
            )

    def problem(self) -> tuple[str, bool]:
        """The first difference from a loop, and whether `vmap` itself had to loop."""
        loops = False
        for aspect, run in self.aspects():
            try:
                want = list(map(self._runner.read, run(self._loop)))
            except (RuntimeError, ValueError, IndexError):  # the other lanes' values do not suit
                break
            self.calls = 0
            got = list(map(self._runner.read, run(self._vmap)))
            loops = loops or self.calls > 1
            if "values" not in self._case.expected[self._name]:
                got, want = ([x._replace(data=b"") for x in side] for side in (got, want))
            if found := difference(self._case, aspect, got, want, want):
                return found, loops
        return "", loops


def check(runner: Runner, case: Case, name: str, theirs: list[Array] | None) -> tuple[str, bool]:
    count, loops = len(case.storages), False
    try:
        if "gradient" in case.expected[name] and (
            found := forward_problem(runner, case, name, theirs)
        ):
            return found, loops
        for mapped in (
            [list(range(count)), *([i] for i in range(count) if count > 1)][:4] if count else []
        ):
            found, looped = Batching(runner, case, name, mapped).problem()
            loops = loops or looped
            if found:
                return f"{found} (mapped: {mapped})", loops
    except Exception as error:
        return " ".join(repr(error).split())[:300], loops
    return "", loops


def distinct_calls(corpus: Path, op: str) -> list[tuple[Case, str]]:
    """Of each case, one spelling that writes in place and one that does not."""
    chosen = {
        (id(case), is_inplace(name)): (case, name) for case, name in list(calls(corpus, op))[::-1]
    }
    return list(chosen.values())


def record(corpus: Path, recording: Path) -> int:
    runner = Runner(importlib.import_module("torch"))
    found = {
        op: [their_tangents(runner, *call) for call in distinct_calls(corpus, op)]
        for op in operators(corpus)
    }
    recording.write_bytes(pickle.dumps(found))
    return 0


def replay_one(
    corpus: Path, device: str, op: str, theirs: list[Any]
) -> tuple[list[str], bool, int]:
    """The failures, whether any call looped, and how many calls there were."""
    runner = Runner(importlib.import_module("rushlight"), device)
    known = known_patterns()
    work = list(zip(distinct_calls(corpus, op), theirs, strict=True))
    results, ending = isolated(lambda: (check(runner, *call, own) for call, own in work), 300)
    reports = [
        f"{op} [{case.label}] {found} ({name})"
        for ((case, name), _), (found, _) in zip(work, results, strict=False)
        if found
    ]
    reports += [f"{op} [{work[len(results)][0][0].label}] {ending}"] if ending else []
    failures = [x for x in reports if not any(re.match(pattern, x) for pattern in known)]
    return failures, any(loops for _, loops in results), len(results)


def replay(options: argparse.Namespace) -> int:
    recorded = pickle.loads(options.recording.read_bytes())
    chosen = options.only or list(recorded)
    run = partial(replay_one, options.corpus, options.device)
    with ProcessPoolExecutor(initializer=warnings.simplefilter, initargs=("ignore",)) as pool:
        outcomes = dict(zip(chosen, pool.map(run, chosen, map(recorded.get, chosen)), strict=True))
    for failures, _, _ in outcomes.values():
        for failure in failures if options.verbose else failures[:1]:
            print(f"FAIL ({len(failures)}) {failure}")
    print("Under vmap, some calls of these loop:", *(op for op in chosen if outcomes[op][1]))
    passing = sum(not failures for failures, _, _ in outcomes.values())
    print(
        f"{passing} of {len(chosen)} operators pass ({sum(x[2] for x in outcomes.values())} calls)"
    )
    return 0 if passing == len(chosen) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["record", "replay"])
    parser.add_argument("corpus", type=Path, help="from record.py")
    parser.add_argument("recording", type=Path)
    parser.add_argument("--only", nargs="+", metavar="OPERATOR")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--verbose", action="store_true", help="show every failing call")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    if arguments.step == "record":
        sys.exit(record(arguments.corpus, arguments.recording))
    sys.exit(replay(arguments))
