"""The manual's Python examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import guide

pytestmark = pytest.mark.once

ROOT = guide.DOCS.parent
PAGES = [ROOT / "README.md", ROOT / "parity/README.md", *sorted(guide.DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def examples(page):
    return [code for language, code in BLOCK.findall(page.read_text()) if language == "python"]


def prose(page):
    return BLOCK.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


# test_guide.py holds the illustrated guide to its outputs and pictures.
@each([page for page in PAGES if examples(page) and page != guide.PAGE])
def test_examples_run_and_print_what_their_comments_say(page, python, tmp_path):
    program = "\n".join(examples(page))
    (tmp_path / "example.py").write_text(program)
    launcher = ["-m", "rushlight"] if re.search(r"^(import|from) torch", program, re.M) else []
    printed = iter(python(*launcher, "example.py").stdout.splitlines())
    for promised in re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE):
        assert promised in printed


@each(PAGES)
def test_links(page):
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_readme_lists_every_page():
    listed = {Path(link.partition("#")[0]).name for link in links(ROOT / "README.md")}
    assert {page.name for page in guide.DOCS.glob("*.md")} <= listed
