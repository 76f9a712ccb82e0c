"""Differential testing of a torch-like module with short, seeded, random programs.

`record` writes programs, and what PyTorch shows after each line of them, as JSON lines
(compressed if the name ends in .gz). `replay` runs them under another module and compares.
Replay executes the recorded source, so treat a recording as code.

Programs stay clear of anything on which two correct implementations may differ: overlapping
or repeated writes, out-of-range casts, ties, kinks, and thresholds applied to rounded values.
"""

import argparse
import faulthandler
import gzip
import importlib
import json
import sys
import warnings
from typing import IO

from programs.compare import first_failure
from programs.generator import Generator
from programs.nesting import nesting_failure


def open_recording(path: str, writing: bool = False) -> IO[str]:
    if path.endswith(".gz"):
        return gzip.open(path, "wt") if writing else gzip.open(path, "rt")
    return open(path, "w" if writing else "r")


def record_command(args: argparse.Namespace) -> int:
    torch = importlib.import_module("torch")
    with open_recording(args.out, writing=True) as out:
        for number in range(args.count):
            seed = f"{args.seed}/{number}"
            program = {"seed": seed, "lines": Generator(torch, seed).program()}
            print(json.dumps(program, separators=(",", ":")), file=out)
    print(f"recorded {args.count} programs under torch {torch.__version__}")
    return 0


def replay_command(args: argparse.Namespace) -> int:
    faulthandler.enable()
    torch = importlib.import_module(args.module)
    total, failures = 0, []
    with open_recording(args.file) as recording:
        for program in map(json.loads, recording):
            total += 1
            sources = [record["source"] for record in program["lines"]]
            if args.verbose:
                print(f"# program {program['seed']}", *sources, sep="\n", flush=True)
            failure = first_failure(torch, program["lines"])
            if not failure and args.nested and (reason := nesting_failure(torch, program["lines"])):
                failure = len(sources), reason
            if failure:
                count, reason = failure
                text = "\n".join([f"# program {program['seed']}", *sources[:count], f"# {reason}"])
                failures.append((count, len(text), text))
    for *_, text in sorted(failures)[: args.show]:
        print(text, end="\n\n")
    print(f"{total - len(failures)} of {total} programs agree")
    return 1 if failures or not total else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    record = commands.add_parser("record", help="generate programs under PyTorch")
    record.add_argument("out")
    record.add_argument("--seed", type=int, default=0)
    record.add_argument("--count", type=int, default=2000)
    record.set_defaults(command=record_command)
    replay = commands.add_parser("replay", help="compare a module with a recording")
    replay.add_argument("file")
    replay.add_argument("--module", default="rushlight", help="the module under test")
    replay.add_argument("--nested", action="store_true", help="also run under nested transforms")
    replay.add_argument("--show", type=int, default=5, help="how many failures to print")
    replay.add_argument("--verbose", action="store_true", help="print each program before it runs")
    replay.set_defaults(command=replay_command)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    return int(args.command(args))


if __name__ == "__main__":
    sys.exit(main())
