"""Image datasets, transforms and models. In PyTorch's place, this package is `torchvision`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from rushlight._imports import _lazy
from rushlight.torch_version import TORCHVISION_VERSION as _VERSION

if _TYPE_CHECKING:
    from rushlight.vision import datasets, io, models, ops, transforms, tv_tensors, utils

__all__ = [
    "datasets",
    "get_image_backend",
    "io",
    "models",
    "ops",
    "transforms",
    "tv_tensors",
    "utils",
]
__version__ = _VERSION


def get_image_backend() -> str:
    """Always "PIL"."""
    return "PIL"


_lazy.complete(__name__)
