"""Stands in for `torchvision` in a worker that imports it before `torch`."""

import sys

from rushlight._imports import _alias, _lazy

_alias.install()
sys.modules["torchvision"] = _lazy.load("vision")
