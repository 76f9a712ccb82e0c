"""Record the training cases under PyTorch, or replay them under Rushlight and compare.

Every other file in this folder has `CASES`, a dictionary of functions that are written against
`import torch`, seed themselves, and return nested lists, dicts, strings, numbers and tensors.
"""

import argparse
import importlib.util
import json
import math
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOLERANCE = 1e-4  # relative, and absolute below 1; errors compound over the steps of a case


def cases(only: list[str]) -> Iterator[tuple[str, Callable[[], object]]]:
    for path in sorted(HERE.glob("*.py")):
        if path.name == "run.py" or (only and path.stem not in only):
            continue
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        for name, case in module.CASES.items():
            yield f"{path.stem}: {name}", case


def plain(value: object) -> object:
    """A result in the types of JSON."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        values = plain(value.flatten().tolist())
        return {"dtype": str(value.dtype), "shape": str(list(value.shape)), "values": values}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return [value.real, value.imag] if isinstance(value, complex) else value


def is_close(a: float, b: float) -> bool:
    both_nan = math.isnan(a) and math.isnan(b)
    return both_nan or math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def differences(expected: object, found: object, path: str = "result") -> Iterator[str]:
    kinds = {type(expected), type(found)}
    if kinds == {dict} and expected.keys() == found.keys():
        for key in expected:
            yield from differences(expected[key], found[key], f"{path}[{key!r}]")
    elif kinds == {list} and len(expected) == len(found):
        for i, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, f"{path}[{i}]")
    elif not (is_close(expected, found) if kinds == {float} else expected == found):
        yield f"{path} is {found!r:.300}, and PyTorch's {expected!r:.300}"


def replay(recording: dict[str, object], only: list[str]) -> bool:
    from rushlight._imports import _alias

    _alias.install()
    total = failed = 0
    for name, case in cases(only):
        try:
            problem = next(differences(recording[name], plain(case())), None)
        except Exception:
            problem = traceback.format_exc(limit=-2).strip()
        total += 1
        if problem:
            failed += 1
            print(f"{name}\n    {problem}")
    print(f"{total - failed} of {total} training cases match")
    return total > 0 and not failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "replay"])
    parser.add_argument("recording", type=Path)
    parser.add_argument("--only", action="append", default=[], help="a file's name, without .py")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.action == "replay":
        return 0 if replay(json.loads(args.recording.read_text()), args.only) else 1
    args.recording.write_text(json.dumps({name: plain(case()) for name, case in cases(args.only)}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
