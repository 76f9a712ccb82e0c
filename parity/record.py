"""Records what PyTorch does on the samples of its own operator database, for replay.py."""

import argparse
import contextlib
import importlib.util
import itertools
import json
import random
import re
import sys
import types
import unittest
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from api import read_names
from cases import Array, Case, Raised, Runner, Symbol, TensorArg, is_inplace, isolated, lookup, save
from invariants import gradient_is_unique
from replay import difference

DTYPES = ["float32", "float64", "int64", "uint8", "bool", "float16", "bfloat16", "complex64"]
WIDER = {
    "float16": "float64",
    "bfloat16": "float64",
    "float32": "float64",
    "complex64": "complex128",
}
EXCLUDED = re.compile(
    r"_[a-z]|torch\.|masked\.|sparse\.|to_sparse|nested|jiterator|signal\.|.*(_backward$|triton)"
)
# Uninitialised, or tied to LAPACK's pivots.
SHAPE_ONLY = re.compile(r"(new_)?empty|resize_|linalg\.ldl_factor")
EAGER_TESTS = re.compile(r"None|TestCommon|Test(Unary|Binary)Ufuncs|TestReductions|TestFFT")
# Python operators that the OpInfos leave undeclared.
OPERATORS = {
    "true_divide": ["truediv", "itruediv"],
    "floor_divide": ["floordiv", "ifloordiv"],
    "positive": ["pos"],
    "__rdiv__": ["rtruediv"],
}
MAX_ELEMENTS = 20_000
TORCH = Runner(torch)


def encode(info: Any, label: str, sample: Any) -> Case:
    storages: dict[tuple[int, torch.dtype], Array] = {}

    def walk(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.layout == torch.strided and value.is_cpu:
            tensor = value.detach().resolve_conj().resolve_neg()
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            if size > MAX_ELEMENTS:
                raise ValueError("too large")
            key = (
                id(value) if value.is_conj() or not size else tensor.untyped_storage().data_ptr(),
                tensor.dtype,
            )
            storages[key] = TORCH.read(tensor.as_strided((size,), (1,), 0))
            return TensorArg(
                list(storages).index(key),
                tuple(tensor.shape),
                tensor.stride(),
                int(tensor.storage_offset()),
                value.requires_grad,
            )
        if isinstance(value, (torch.device, str)) and str(value) == "cpu":
            return Symbol("device")
        if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
            return Symbol(str(value).removeprefix("torch."))
        if isinstance(value, (tuple, list)):
            return (list if isinstance(value, list) else tuple)(map(walk, value))
        if value is None or value is ... or type(value) in (bool, int, float, complex, str, slice):
            return value
        raise ValueError(f"holds a {type(value).__name__}")

    args, kwargs = (
        walk((sample.input, *sample.args)),
        {key: walk(value) for key, value in sample.kwargs.items()},
    )
    elementwise = type(info).__name__.endswith("UfuncInfo")
    return Case(
        info.name,
        f"{info.variant_test_name} {label}".strip(),
        [*storages.values()],
        args,
        kwargs,
        elementwise,
    )


def spellings(info: Any, taken: set[str]) -> list[str]:
    """An operator's public names: function, method, in-place form, aliases, Python operators."""
    names = [
        info.name,
        *sorted({alias.name.removeprefix("torch.") for alias in info.aliases} - taken),
    ]
    if (short := info.name.removeprefix("nn.functional.")) not in taken and hasattr(
        torch.Tensor, short
    ):
        names.append(short)
    forms = [
        form for name in names for form in (name, f"Tensor.{name}", f"Tensor.{name}_", f"{name}_")
    ]
    declared = [
        f.__name__.strip("_") for f in (info.operator_variant, info.inplace_operator_variant) if f
    ]
    forms += [f"Tensor.__{name}__" for name in declared + OPERATORS.get(info.name, [])]
    return [
        form
        for form in dict.fromkeys(forms)
        if callable(found := lookup(torch, form))
        or (found is not None and form.startswith("Tensor."))
    ]


def declared_tolerance(info: Any, dtype: torch.dtype) -> tuple[float, float]:
    found = [(0.0, 0.0)]
    for entry in info.decorators:
        if (
            getattr(entry, "device_type", None) in (None, "cpu")
            and dtype in (getattr(entry, "dtypes", ()) or [dtype])
            and EAGER_TESTS.match(str(getattr(entry, "cls_name", None)))
        ):
            for override in getattr(entry, "decorators", [entry]):
                if (value := getattr(override, "d", {}).get(dtype)) is not None:
                    found.append(
                        (value.rtol, value.atol) if hasattr(value, "rtol") else (0.0, value)
                    )
    return max(rtol for rtol, _ in found), max(atol for _, atol in found)


def in_float64(case: Case, name: str) -> list[Array]:
    storages = [
        Array(WIDER[x.dtype], x.shape, x.numpy().astype(WIDER[x.dtype]).tobytes())
        if x.dtype in WIDER
        else x
        for x in case.storages
    ]
    kwargs = {
        k: Symbol(WIDER.get(v.name, v.name)) if isinstance(v, Symbol) else v
        for k, v in case.kwargs.items()
    }
    torch.set_default_dtype(torch.float64)
    seen = dict(
        itertools.islice(TORCH.observe(replace(case, storages=storages, kwargs=kwargs), name), 2)
    )
    torch.set_default_dtype(torch.float32)
    return list(seen.get("values", []))


def record_sample(info: Any, case: Case, sample: Any, names: list[str]) -> None:
    """Fills case.expected for each spelling that reproduces what the OpInfo itself returns."""
    result = (info.op or info.inplace_variant)(sample.input, *sample.args, **sample.kwargs)
    structure, values = TORCH.describe(result), TORCH.values(case, result)
    depth = (
        6
        if not (case.cotangent and gradient_is_unique(case))
        else 9
        if info.supports_gradgrad
        else 8
    )
    for name in names:
        if (name.startswith("Tensor.") or is_inplace(name)) and not isinstance(
            case.args[0], TensorArg
        ):
            continue
        state, seen = torch.get_rng_state(), {}
        # PyTorch cannot differentiate every sample.
        with contextlib.suppress(RuntimeError, TypeError):
            for aspect, value in itertools.islice(TORCH.observe(case, name), depth):
                seen[aspect] = value
        if SHAPE_ONLY.match(info.name) or not torch.equal(state, torch.get_rng_state()):
            seen = {"result": seen["result"]}
        if isinstance(seen["result"], Raised):
            # An in-place form must refuse a result that does not fit.
            keep = (
                is_inplace(name) and seen["result"].kind == "RuntimeError" and bool(case.expected)
            )
        else:
            keep = is_inplace(name) or (
                seen["result"] == structure
                and not difference(case, "values", seen.get("values", values), values, values)
            )
        if keep:
            case.expected[name] = seen
    first = next((name for name, seen in case.expected.items() if "values" in seen), None)
    if first and any(array.dtype in WIDER for array in values):
        case.exact = in_float64(case, first)


def record(info: Any, names: list[str], options: argparse.Namespace) -> Iterator[Case | str]:
    """Yields the cases of one OpInfo, and the reason for each sample that is left out."""
    for dtype in (name for name in DTYPES if getattr(torch, name) in info.supported_dtypes("cpu")):
        random.seed(f"{options.seed} {info.full_name} {dtype}")
        torch.manual_seed(random.getrandbits(32))
        np.random.seed(random.getrandbits(32))
        differentiable = dtype == "float64" and info.supports_autograd
        samples = list(
            info.sample_inputs("cpu", getattr(torch, dtype), differentiable, set_seed=False)
        )
        limit = options.samples if dtype in ("float32", "float64") else (options.samples + 2) // 3
        for number in sorted(random.sample(range(len(samples)), min(limit, len(samples)))):
            sample = samples[number].noncontiguous() if options.noncontiguous else samples[number]
            try:
                case = encode(info, f"{dtype} #{number}", sample)
            except ValueError as reason:
                yield str(reason)
                continue
            case.tolerance = declared_tolerance(info, getattr(torch, dtype))
            case.cotangent = tuple(random.uniform(-1, 1) for _ in range(61 * differentiable))
            with contextlib.suppress(RuntimeError):
                record_sample(info, case, sample, names)
            yield case if case.expected else "no public name reproduces it"
    for number, error in enumerate(
        info.error_inputs("cpu", set_seed=False) if info.error_inputs_func else ()
    ):
        try:
            case = encode(info, f"error #{number}", error.sample_input)
        except ValueError as reason:
            yield str(reason)
            continue
        for name in names:
            seen = next(TORCH.observe(case, name))[1]
            genuine = isinstance(seen, Raised) and seen.kind != "AttributeError"
            # Rushlight allows an overlapping write.
            overlap = genuine and "some elements of the input tensor" in seen.message
            if genuine and not overlap and re.search(error.error_regex, seen.message):
                case.expected[name] = {"result": seen}
        yield case if case.expected else "no public name reproduces the error"


def operator_database() -> dict[str, list[Any]]:
    """PyTorch's OpInfos for public dense operators, by name."""
    # PyTorch imports this only as a base class of its tests.
    if importlib.util.find_spec("expecttest") is None:
        sys.modules["expecttest"] = types.ModuleType("expecttest")
        vars(sys.modules["expecttest"])["TestCase"] = unittest.TestCase
    op_db = importlib.import_module("torch.testing._internal.common_methods_invocations").op_db
    groups = defaultdict(list)
    for info in (info for info in op_db if not EXCLUDED.match(info.full_name)):
        groups[info.name].append(info)
    return groups


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument(
        "--names",
        nargs="+",
        default=[],
        type=Path,
        metavar="LIST.txt",
        help="record only the operators that these names reach",
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--noncontiguous", action="store_true")
    parser.add_argument(
        "--samples", type=int, default=24, help="per OpInfo in float32 and float64; else a third"
    )
    options = parser.parse_args()
    groups, wanted = operator_database(), set(read_names(options.names))
    warnings.simplefilter("ignore")
    options.out_dir.mkdir(parents=True, exist_ok=True)
    index, total, broken = {}, 0, 0
    for op, infos in groups.items():
        names = list(dict.fromkeys(name for info in infos for name in spellings(info, set(groups))))
        if wanted and wanted.isdisjoint(names):
            continue
        work = itertools.chain.from_iterable(record(info, names, options) for info in infos)
        items, ending = isolated(partial(iter, work), 300)
        cases = [item for item in items if isinstance(item, Case)]
        if (skipped := Counter(item for item in items if isinstance(item, str))) or ending:
            print(f"{op}: kept {len(cases)}, left out {dict(skipped)} {ending}")
        if names := [name for name in names if any(name in case.expected for case in cases)]:
            save(options.out_dir, names[0], cases)
            index[names[0]] = names
        total, broken = total + len(cases), broken + bool(ending)
    header = {
        "torch": torch.__version__,
        "seed": options.seed,
        "noncontiguous": options.noncontiguous,
    }
    (options.out_dir / "index.json").write_text(
        json.dumps({**header, "operators": index}, indent=1, sort_keys=True)
    )
    print(f"recorded {total} cases of {len(index)} operators; {broken} ended early")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
