"""Pillow, which is optional, and is imported only once an image is needed."""

from __future__ import annotations

import importlib
import sys
from typing import Any


def pillow(module: str = "Image") -> Any:
    """A module of Pillow, or an error that says how to install it."""
    try:
        return importlib.import_module(f"PIL.{module}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "working with images needs Pillow; install it with `pip install rushlight[vision]`"
        ) from error


def is_image(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, pillow().Image)
