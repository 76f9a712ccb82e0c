"""Follows a program's imports through installed libraries, without running them."""

from __future__ import annotations

import ast
import functools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from rushlight._imports._alias import PACKAGES

_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_TORCH_IMPORT = re.compile(rb"\n(?:import|from) (?:func)?torch|^(?:import|from) torch")
_SKIPPED = {*PACKAGES, "rushlight", *sys.stdlib_module_names}


def _is_for_type_checkers(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)


def run_on_import(node: ast.AST, is_certain: bool = True) -> Iterator[tuple[ast.AST, bool]]:
    """The nodes outside functions' bodies, and whether no `if` or `try` guards each."""
    yield node, is_certain
    children: Sequence[ast.AST | None] = list(ast.iter_child_nodes(node))
    if isinstance(node, _FUNCTIONS):
        children = [*getattr(node, "decorator_list", ()), *node.args.defaults]
    elif isinstance(node, ast.AnnAssign):
        children = [node.value]
    elif isinstance(node, ast.If) and _is_for_type_checkers(node):
        children = node.orelse
    is_guard = isinstance(node, (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.With))
    for child in filter(None, children):
        yield from run_on_import(child, is_certain and not is_guard)


class Libraries:
    """The Python files of other modules that a program would load."""

    def __init__(self, parse: Callable[[Path], ast.AST]) -> None:
        self._parse = parse
        self._seen: set[object] = set()
        self._uses_torch: dict[str, bool] = {}
        self.files: dict[Path, tuple[str, ast.AST, bool]] = {}  # module, tree, and if it must load

    def follow(self, program: ast.AST, folder: Path) -> None:
        """Adds what this program imports anywhere. Its own folder is searched first."""
        search = [str(folder), *sys.path]
        certain = {node for node, is_certain in run_on_import(program) if is_certain}
        pending = [(x, node in certain) for node in ast.walk(program) for x in _imported(node, "")]
        while pending:
            wanted, is_certain = item = pending.pop()
            if item not in self._seen and wanted.partition(".")[0] not in _SKIPPED:
                self._seen.add(item)
                pending += [
                    (x, is_certain and must) for x, must in self._load(wanted, search, is_certain)
                ]

    def _is_torch_library(self, module: str, places: Sequence[str] = ()) -> bool:
        """One that never imports torch is not worth reading."""
        top = module.partition(".")[0]
        if top not in self._uses_torch:
            files = [x for place in map(Path, places) for x in _sources_in(place) or [place]]
            self._uses_torch[top] = any(_TORCH_IMPORT.search(_text(x)) for x in files)
        return self._uses_torch[top]

    def _load(
        self, wanted: str, search: Sequence[str], is_certain: bool
    ) -> Iterator[tuple[str, bool]]:
        """Reads each module along a dotted name, and yields what those import."""
        module = ""
        for part in wanted.split("."):
            if (spec := PathFinder.find_spec(part, search)) is None:
                if module and search and self._is_torch_library(module):
                    yield from ((x, True) for x in _lazy_home(module, Path(search[0]), part))
                return
            module, search = (
                f"{module}.{part}".lstrip("."),
                list(spec.submodule_search_locations or ()),
            )
            path = Path(spec.origin or "")
            if path.suffix != ".py" or not self._is_torch_library(module, search or [str(path)]):
                if search and not spec.origin:  # a namespace
                    continue
                return
            if path in self.files and self.files[path][2] >= is_certain:
                continue
            try:
                tree = self.files[path][1] if path in self.files else self._parse(path)
            except (OSError, SyntaxError, ValueError, RecursionError):
                continue  # a library may ship files for other Pythons
            self.files[path] = module, tree, is_certain
            package = module if search else module.rpartition(".")[0]
            for node, must in _statements(tree):
                yield from ((name, must) for name in _imported(node, package))


def _statements(node: ast.AST, is_certain: bool = True) -> Iterator[tuple[ast.AST, bool]]:
    """`run_on_import`, without looking into expressions, which import nothing."""
    yield node, is_certain
    if not isinstance(node, _FUNCTIONS):
        fields = ["orelse"] if _is_for_type_checkers(node) else ["body", "orelse", "handlers"]
        for child in (x for field in fields for x in getattr(node, field, ())):
            yield from _statements(child, is_certain and not isinstance(node, (ast.If, ast.Try)))


def _imported(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom) or (node.level and not package):
        return []
    parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
    return [".".join(filter(None, [parent, node.module, alias.name])) for alias in node.names]


def _lazy_home(package: str, folder: Path, name: str) -> list[str]:
    """Where a name is defined, in a package that imports its parts only when they are asked for."""
    if not re.search(rb"sys\.modules\[__name__\] =|def __getattr__", _text(folder / "__init__.py")):
        return []
    definition = re.compile(rb"^(?:class|def) " + re.escape(name.encode()) + rb"\b", re.MULTILINE)
    homes = [
        x for x in _sources_in(folder) if name.encode() in _text(x) and definition.search(_text(x))
    ]
    return [
        ".".join([package, *x.relative_to(folder).with_suffix("").parts]).removesuffix(".__init__")
        for x in homes
    ]


@functools.cache
def _sources_in(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.py"))


@functools.cache
def _text(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
