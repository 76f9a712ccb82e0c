"""Includes and imports follow the order of the layers in docs/architecture.md."""

import ast
import graphlib
import re

import pytest

from helpers import ROOT

pytestmark = pytest.mark.once

TABLE = (ROOT / "docs/architecture.md").read_text()
LAYERS = re.findall(r"^\| `src/(\w+)/` \|", TABLE, re.MULTILINE)
BACKENDS = {"cpu", "gpu", "transforms"}


def includes(folder):
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".h", ".cpp"):
            for header in re.findall(r"^#include (\S+)", file.read_text(), re.MULTILINE):
                yield file.relative_to(folder).as_posix(), header


def may_include(file, layer):
    own = file.partition("/")[0]
    if layer != own and layer in BACKENDS:
        return False
    return LAYERS.index(layer) <= LAYERS.index(own)


def test_every_folder_is_a_layer():
    assert sorted(LAYERS) == sorted(folder.name for folder in (ROOT / "src").iterdir())


def test_a_layer_includes_only_those_above_it_and_no_backend():
    wrong = [
        (file, header)
        for file, header in includes(ROOT / "src")
        if header.startswith('"') and not may_include(file, header[1:].partition("/")[0])
    ]
    assert not wrong


def test_public_headers_include_only_each_other_and_the_standard_library():
    wrong = [
        (file, header)
        for file, header in includes(ROOT / "include")
        if not re.fullmatch(r"<(\w+|rushlight/[\w/]+\.h)>", header)
    ]
    assert not wrong


def test_the_main_header_reaches_every_public_one():
    included = {header[1:-1] for _, header in includes(ROOT / "include")}
    headers = {
        file.relative_to(ROOT / "include").as_posix() for file in ROOT.glob("include/**/*.h")
    }
    assert headers - included == {"rushlight/rushlight.h"}


PACKAGE = ROOT / "python/rushlight"
MODULES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
    if file != PACKAGE / "__init__.py"
}


def imported_by(node):
    """The package's modules that this code imports when it runs, inside functions too."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        node = ast.Module(node.orelse, [])
    if isinstance(node, ast.Import | ast.ImportFrom):
        home = getattr(node, "module", None)
        for alias in node.names:
            paths = [f"{home}.{alias.name}", home] if home else [alias.name]
            ours = [path[len("rushlight.") :] for path in paths if path.startswith("rushlight.")]
            yield from [path for path in ours if path in MODULES][:1]
    for child in ast.iter_child_nodes(node):
        yield from imported_by(child)


@pytest.fixture(scope="module")
def imports():
    return {name: set(imported_by(ast.parse(file.read_text()))) for name, file in MODULES.items()}


def by_part(imports):
    parts = {}
    for name, used in imports.items():
        part = name.partition(".")[0]
        parts.setdefault(part, set()).update({path.partition(".")[0] for path in used} - {part})
    return parts


def test_no_modules_or_packages_import_each_other_in_a_circle(imports):
    for graph in ({name: used - {name} for name, used in imports.items()}, by_part(imports)):
        assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_the_private_packages_import_only_downward(imports):
    parts = by_part(imports)
    assert parts["_imports"] <= {"torch_version"}
    assert parts["_core"] == {"_imports"}
    assert {part for part, used in parts.items() if "_launcher" in used} == {"__main__"}
