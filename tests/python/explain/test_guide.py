"""docs/memory.md shows what its examples really give. `python tests/python/guide.py` updates it."""

import re
import shutil

import pytest

import guide
from helpers import svg_texts

pytestmark = pytest.mark.once

EXAMPLES = list(guide.EXAMPLE.finditer(guide.PAGE.read_text()))


def each(wanted):
    return pytest.mark.parametrize(
        "example",
        list(filter(wanted, EXAMPLES)),
        ids=lambda example: example["code"].splitlines()[-1],
    )


def test_every_example_and_picture_is_found():
    page = guide.PAGE.read_text()
    assert len(EXAMPLES) == page.count("```python")
    assert sum(bool(example["picture"]) for example in EXAMPLES) == page.count("![")


@each(lambda example: example["kind"] == "text")
def test_output(example):
    assert guide.run(example["code"])[0] == example["output"]


@each(lambda example: example["picture"])
def test_picture(example, need):
    need("graphviz", "torch.graph" not in example["code"] or shutil.which("dot"))
    drawn = guide.run(example["code"])[1][-1].svg()
    # Where things lie depends on Graphviz's version.
    assert sorted(svg_texts(drawn)) == sorted(
        svg_texts((guide.DOCS / example["picture"]).read_text())
    )


@each(lambda example: example["kind"] == "profile")
def test_profile(example):
    def without_times(report):
        lines = re.sub(r"[\d.]+( [num]?s\b|%)", "", report).splitlines()
        return sorted(line.split() for line in lines)

    assert without_times(guide.profile(example["code"])) == without_times(example["output"])
