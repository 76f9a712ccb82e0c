"""Finds the names of torch and torchvision that sources use and we lack, without running them."""

from __future__ import annotations

import ast
import importlib
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from rushlight._imports._absent import is_absent
from rushlight._imports._alias import PACKAGES

_MISSING = object()
_ENDINGS = (".py", ".ipynb")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SHELL_OR_MAGIC = re.compile(r"^(\s*)(\w+\s*=\s*)?[!%][\w%./].*", re.MULTILINE)


def _member(owner: object, name: str) -> object:
    if isinstance(owner, ModuleType) and not hasattr(owner, name):
        with suppress(ModuleNotFoundError):
            return importlib.import_module(f"{owner.__name__}.{name}")
    return getattr(owner, name, _MISSING)


def _missing_part(path: str) -> str | None:
    """The path up to its first name that does not exist, if there is one."""
    parts = path.split(".")
    found: object = importlib.import_module(PACKAGES[parts[0]])
    for count, name in enumerate(parts[1:], 2):
        if not isinstance(found, (ModuleType, type)):
            break
        found = _member(found, name)
        if found is _MISSING or is_absent(found):
            return ".".join(parts[:count])
    return None


def _imports(tree: ast.AST) -> Iterator[tuple[int, str, str, str]]:
    """For each import from torch: the line, the path, the name that it binds, and what to."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for item in node.names:
                if (package := item.name.partition(".")[0]) in PACKAGES:
                    target = item.name if item.asname else package
                    yield node.lineno, item.name, item.asname or package, target
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            for item in node.names:
                path = f"{node.module}.{item.name}".removesuffix(".*")
                if path.partition(".")[0] in PACKAGES:
                    yield node.lineno, path, item.asname or item.name, path


def _path_of(node: ast.AST, bound: dict[str, str]) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = _path_of(node.value, bound)
        return owner and f"{owner}.{node.attr}"
    return bound.get(node.id) if isinstance(node, ast.Name) else None


def _root_name(node: ast.expr) -> str:
    return ast.unparse(node).partition(".")[0]


def _local_names(scope: ast.AST) -> Iterator[str]:
    for node in ast.walk(scope):
        if isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _reassigned(node: ast.AST) -> Iterator[tuple[str, int]]:
    """The names that code outside functions and classes assigns to, with their lines."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id, node.lineno
    elif not isinstance(node, (*_SCOPES, ast.ClassDef, ast.ExceptHandler)):
        for child in ast.iter_child_nodes(node):
            yield from _reassigned(child)


def _uses(tree: ast.AST) -> Iterator[tuple[int, str]]:
    imports = list(_imports(tree))
    yield from ((line, path) for line, path, _, _ in imports)
    # After `optim = optim.Adam(...)`, that name is no longer the module.
    last_lines = dict(reversed(list(_reassigned(tree))))
    for line, _, name, _ in imports:
        if last_lines.get(name, line) < line:
            del last_lines[name]
    pending = [(tree, {name: target for _, _, name, target in imports})]
    while pending:
        node, bound = pending.pop()
        if isinstance(node, _SCOPES):
            hidden = {*_local_names(node), *last_lines}
            bound = {name: target for name, target in bound.items() if name not in hidden}
        is_read = isinstance(getattr(node, "ctx", None), ast.Load)
        if isinstance(node, ast.Attribute) and is_read and (path := _path_of(node, bound)):
            if node.lineno <= last_lines.get(_root_name(node), node.lineno):
                yield node.lineno, path
        else:
            pending += [(child, bound) for child in ast.iter_child_nodes(node)]


def _sources(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, children, files in os.walk(path):
        children[:] = sorted(
            name
            for name in children
            if not name.startswith(".") and not Path(folder, name, "pyvenv.cfg").exists()
        )
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(_ENDINGS))


def _notebook_code(data: bytes) -> str:
    """The code cells, one after another, without the lines that are IPython's own."""
    try:
        cells = [cell for cell in json.loads(data)["cells"] if cell["cell_type"] == "code"]
        sources = ["".join(cell["source"]).removesuffix("\n") for cell in cells]
    except (KeyError, TypeError):
        raise ValueError("it is not a notebook with a list of cells") from None
    foreign = tuple(f"%%{language}" for language in ("bash", "sh", "html", "script", "writefile"))
    code = "\n".join(source for source in sources if not source.startswith(foreign))
    return _SHELL_OR_MAGIC.sub(r"\1pass", code)


def _parse(source: Path) -> ast.AST:
    data = source.read_bytes()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as about an escape in a string
        return ast.parse(_notebook_code(data) if source.suffix == ".ipynb" else data, str(source))


def report(path: str) -> int:
    """Print where each missing name is first used in each file, and return the exit status."""
    missing: set[str] = set()
    read = unread = 0
    for source in _sources(Path(path)):
        try:
            tree = _parse(source)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            print(f"rushlight: cannot read {source}: {error}", file=sys.stderr)
            unread += 1
            continue
        read += 1
        first_lines: dict[str, int] = {}
        for line, used in sorted(_uses(tree)):
            if name := _missing_part(used):
                first_lines.setdefault(name, line)
        for name, line in first_lines.items():
            print(f"{source}:{line}: {name}")
        missing.update(first_lines)
    print(f"Files read: {read}. Names missing: {len(missing)}. Methods of objects are not checked.")
    return 2 if unread else 1 if missing else 0
