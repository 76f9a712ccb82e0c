"""Run clang-tidy on every C++ source: tidy.py BUILD_FOLDER [FILE...].

Most of its time goes to headers, so a folder's files are checked joined into one. Only if that
finds something are they checked apart, which gives each fault its true place. The kernels are
compiled once per instruction set, but checked only once.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PREFERRED_KERNELS = "-DRUSHLIGHT_ISA=avx2"
# A precompiled header and GCC's tuning parameters mean nothing to another compiler.
COMPILERS_OWN = re.compile(
    r" -Winvalid-pch| (-Xclang )?-include(-pch)? (-Xclang )?\S*cmake_pch\S*| --param=\S+"
)
MOST_JOINED = 16  # so that every core has work
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"].+?[>"])', re.MULTILINE)
BORROWED_NAME = re.compile(r"^\s*(using [\w:]*::[^=;]+;|namespace \w+ =)", re.MULTILINE)


def read_flags(build: Path) -> dict[Path, tuple[str, ...]]:
    """The compiler's flags for each source."""
    entries = json.loads((build / "compile_commands.json").read_text())
    entries.sort(key=lambda entry: PREFERRED_KERNELS in entry["command"])
    flags = {}
    for entry in entries:
        if not (file := Path(entry["file"])).is_relative_to(build):
            words = shlex.split(COMPILERS_OWN.sub("", entry["command"]))
            flags[file] = tuple(words[1 : words.index("-o")])
    return flags


def can_be_joined(file: Path) -> bool:
    """Neighbours would hide a repeated #include, or an unused `using` or namespace alias."""
    text = file.read_text()
    includes = INCLUDE.findall(text)
    return len(set(includes)) == len(includes) and not BORROWED_NAME.search(text)


def batches(files: list[Path], flags: dict[Path, tuple[str, ...]]) -> list[list[Path]]:
    alike = defaultdict(list)
    for file in sorted(files):
        alike[file.parent if can_be_joined(file) else file, flags[file]].append(file)
    found = [
        group[start : start + MOST_JOINED]
        for group in alike.values()
        for start in range(0, len(group), MOST_JOINED)
    ]
    return sorted(found, key=len, reverse=True)


def faults_in(file: Path, flags: tuple[str, ...], *options: str) -> str:
    tidy = Path(sys.executable).with_name("clang-tidy")
    command = [tidy, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", *options, file]
    run = subprocess.run([*command, "--", *flags], capture_output=True, text=True)
    return (run.stdout or run.stderr or f"{file}: clang-tidy failed\n") if run.returncode else ""


def main(build_folder: str, *chosen: str) -> int:
    build = Path(build_folder).resolve()
    flags = read_flags(build)
    files = [Path(file).resolve() for file in chosen] or list(flags)
    if unknown := [file for file in files if file not in flags]:
        sys.exit(f"{unknown[0]} is not a source of the build in {build}")
    (build / "tidy").mkdir(exist_ok=True)

    def are_clean_joined(batch: list[Path]) -> bool:
        # Their text, and not an #include of each: some checks look only at the main file.
        first = batch[0]
        joined = build / "tidy" / "-".join(first.relative_to(ROOT).parts)
        joined.write_bytes(b"".join(file.read_bytes() for file in batch))
        with_folder = (*flags[first], "-iquote", str(first.parent))
        return not faults_in(joined, with_folder, "--checks=-readability-duplicate-include")

    def count_faulty(batch: list[Path]) -> int:
        if len(batch) > 1 and are_clean_joined(batch):
            return 0
        reports = [faults_in(file, flags[file]) for file in batch]
        print(*reports, sep="", end="", flush=True)
        return sum(map(bool, reports))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faulty = sum(pool.map(count_faulty, batches(files, flags)))
    print(f"clang-tidy: {len(files) - faulty} of {len(files)} files are clean")
    return 1 if faulty else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
