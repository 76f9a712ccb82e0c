"""`--install-as-torch`: writes small distributions named torch and torchvision, with no pip."""

from __future__ import annotations

import base64
import csv
import hashlib
import importlib.machinery
import io
import os
import shlex
import site
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import rushlight
from rushlight._imports import _distributions
from rushlight.torch_version import LOCAL_LABEL

_PACKAGE = '''\
"""Rushlight stands in for this package. `pip uninstall torch torchvision` undoes that."""

try:
    from rushlight._imports import _alias
except ModuleNotFoundError as error:
    if error.name != "rushlight":
        raise
    raise ModuleNotFoundError(
        "this torch only stands in for Rushlight, which is no longer installed;"
        " install it again, or run `pip uninstall torch torchvision`",
        name=__name__,
    ) from None

_alias.stand_in_for(__name__)
'''
# The shell reads the second line, which allows any path to Python. Python takes it for a string.
_TORCHRUN = """\
#!/bin/sh
'''exec' {python} "$0" "$@"
' '''
from torch.distributed.run import main

main()
"""


class Refusal(Exception):
    """Why nothing was installed."""


def _places() -> tuple[Path, Path]:
    """The folders for packages and for scripts: the user's own, if Rushlight is there."""
    is_users = site.USER_SITE is not None and Path(rushlight.__file__).is_relative_to(
        site.USER_SITE
    )
    paths = sysconfig.get_paths(sysconfig.get_preferred_scheme("user" if is_users else "prefix"))
    return Path(paths["purelib"]), Path(paths["scripts"])


def _our_files() -> set[Path]:
    """What an earlier run wrote. Any other torch is refused, even one outside this environment."""
    files: set[Path] = set()
    for name in _distributions.VERSIONS:
        for found in metadata.distributions(name=name):
            if not found.version.endswith(LOCAL_LABEL):
                raise Refusal(
                    f"the real {name} {found.version} is installed in {found.locate_file('')}."
                    f" Remove it with `{sys.executable} -m pip uninstall torch torchvision`, or"
                    " with the tool that installed it, or use a new environment"
                )
            files.update(Path(str(file.locate())).resolve() for file in found.files or ())
    return files


def _files_of(name: str, packages: Path, scripts: Path) -> dict[Path, str]:
    info = packages / f"{name}-{_distributions.VERSIONS[name]}.dist-info"
    files = {packages / part / "__init__.py": _PACKAGE for part in _distributions.PACKAGES[name]}
    files |= {info / file: text for file, text in _distributions.describe(name).items()}
    files[info / "REQUESTED"] = ""
    if name == "torch":
        files[scripts / "torchrun"] = _TORCHRUN.format(python=shlex.quote(sys.executable))
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for path, text in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
        rows.writerow(
            [os.path.relpath(path, packages), f"sha256={digest.decode()}", len(text.encode())]
        )
    rows.writerow([f"{info.name}/RECORD", "", ""])
    return files | {info / "RECORD": record.getvalue()}


def _write(files: dict[Path, str], earlier: set[Path], packages: Path) -> None:
    for folder in {path.parent for path in files}:
        existing = next(place for place in (folder, *folder.parents) if place.exists())
        if not os.access(existing, os.W_OK):
            raise Refusal(f"{existing} cannot be written; use a virtual environment")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if text.startswith("#!"):
            path.chmod(0o755)
    for path in earlier - {path.resolve() for path in files}:  # those of another version
        if path.parent.suffix == ".dist-info" and path.parent.parent == packages:
            path.unlink(missing_ok=True)
            if not any(path.parent.iterdir()):
                path.parent.rmdir()


def install() -> str:
    """Returns what to tell the user. Running it again changes nothing."""
    packages, scripts = _places()
    earlier = _our_files()
    files: dict[Path, str] = {}
    for name in _distributions.VERSIONS:
        files |= _files_of(name, packages.resolve(), scripts.resolve())
    importable = (
        importlib.machinery.PathFinder.find_spec(name, [p for p in sys.path if p != os.getcwd()])
        for name in _distributions.VERSIONS
    )
    for path in [*files, *(Path(spec.origin) for spec in importable if spec and spec.origin)]:
        is_ours = path.resolve() in earlier or path.parent.name.endswith(f"{LOCAL_LABEL}.dist-info")
        if path.exists() and not is_ours and path.read_bytes() != files.get(path, "").encode():
            raise Refusal(f"{path} is in the way, and is not Rushlight's; move or remove it")
    _write(files, earlier, packages.resolve())
    names = " and ".join(f"{name} {version}" for name, version in _distributions.VERSIONS.items())
    return f"Installed {names} in {packages}.\n`pip uninstall torch torchvision` undoes this."
