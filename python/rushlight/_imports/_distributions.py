"""The distributions that Rushlight stands in for, as packaging tools see them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from rushlight.torch_version import LOCAL_LABEL, PYTORCH_VERSION, TORCHVISION_VERSION

VERSIONS = {
    "torch": PYTORCH_VERSION + LOCAL_LABEL,
    "torchvision": TORCHVISION_VERSION + LOCAL_LABEL,
}
PACKAGES = {"torch": ("torch", "functorch"), "torchvision": ("torchvision",)}


def describe(name: str) -> dict[str, str]:
    """The files of a `.dist-info` folder, other than its record."""
    fields = {
        "Metadata-Version": "2.1",
        "Name": name,
        "Version": VERSIONS[name],
        "Summary": f"Rushlight, in the place of {name}",
        "License": "MIT",
    }
    return {
        "METADATA": "".join(f"{field}: {value}\n" for field, value in fields.items()),
        "WHEEL": "Wheel-Version: 1.0\nGenerator: rushlight\n"
        "Root-Is-Purelib: true\nTag: py3-none-any\n",
        "INSTALLER": "rushlight\n",
        "top_level.txt": "".join(f"{package}\n" for package in PACKAGES[name]),
    }


class _Described(metadata.Distribution):
    def __init__(self, name: str) -> None:
        self._files = describe(name)

    def read_text(self, filename: str) -> str | None:
        return self._files.get(filename)

    def locate_file(self, path: object) -> Path:
        return Path(__file__).parent / "_alias_path" / str(path)


def find(wanted: str | None) -> Iterator[metadata.Distribution]:
    """What `importlib.metadata` gets while `torch` is an alias. None asks for all."""
    for name in VERSIONS:
        if wanted is None or re.sub(r"[-_.]+", "-", wanted).lower() == name:
            yield _Described(name)
