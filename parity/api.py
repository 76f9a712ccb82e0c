"""Report which names from the API lists a module lacks.

A list holds one dotted name per line, relative to the top module; `#` starts a comment.
Presence is all that is checked: it says nothing about behaviour.
"""

import argparse
import importlib
import sys
from pathlib import Path
from types import ModuleType

# Every list in the folder is checked, so adding a file is all it takes to require its names.
LISTS = sorted(Path(__file__).resolve().with_name("names").glob("*.txt"))


def read_names(paths: list[Path]) -> list[str]:
    """Return the distinct names in the lists, in order."""
    lines = (line for path in paths for line in path.read_text(encoding="utf-8").splitlines())
    names = (line.partition("#")[0].strip() for line in lines)
    return list(dict.fromkeys(name for name in names if name))


def member(owner: object, name: str) -> object:
    """Return owner.name, importing it if it is a submodule."""
    if isinstance(owner, ModuleType) and not hasattr(owner, name):
        return importlib.import_module(f"{owner.__name__}.{name}")
    # Every class gets `__eq__`, `__or__` and the like from `object` or `type`: those do not count.
    if isinstance(owner, type) and not any(name in vars(base) for base in owner.__mro__[:-1]):
        raise AttributeError(name)
    return getattr(owner, name)


def resolve(module: ModuleType, dotted: str) -> object:
    """Return what a dotted name stands for. The empty name is the module itself."""
    owner: object = module
    for name in filter(None, dotted.split(".")):
        owner = member(owner, name)
    return owner


def is_present(module: ModuleType, dotted: str) -> bool:
    """Tell whether a dotted name resolves from the module."""
    try:
        resolve(module, dotted)
    except (AttributeError, ImportError):
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "lists", metavar="LIST", nargs="*", type=Path, default=LISTS, help="default: all of names/"
    )
    parser.add_argument("--module", default="rushlight", help="top module (default: %(default)s)")
    args = parser.parse_args()
    try:
        names = read_names(args.lists)
    except (OSError, UnicodeDecodeError) as error:
        parser.error(str(error))
    if not names:
        parser.error("the lists hold no names")
    try:
        module = importlib.import_module(args.module)
    except ImportError as error:
        print(f"cannot import {args.module}: {error}", file=sys.stderr)
        missing = names
    else:
        missing = [name for name in names if not is_present(module, name)]
    for name in missing:
        print(name)
    print(f"{len(names) - len(missing)} of {len(names)} names present")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
