"""Includes follow the order of the layers in docs/architecture.md."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[2]
TABLE = (ROOT / "docs/architecture.md").read_text()
LAYERS = re.findall(r"^\| `src/(\w+)/` \|", TABLE, re.MULTILINE)
BACKENDS = {"cpu", "gpu"}
# See Note [Ops that run on the host].
HOST_OPS = ("ops/fft/", "ops/pointwise/incomplete_gamma.cpp", "ops/linalg/")


def includes(folder):
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".h", ".cpp"):
            for header in re.findall(r"^#include (\S+)", file.read_text(), re.MULTILINE):
                yield file.relative_to(folder).as_posix(), header


def may_include(file, layer):
    own = file.partition("/")[0]
    if layer != own and layer in BACKENDS:
        return layer == "cpu" and file.startswith(HOST_OPS)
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
