"""Logs for TensorBoard, written with whichever of tensorboardX and tensorboard is installed."""

import importlib.util
import sys
from typing import TYPE_CHECKING

from rushlight._imports import _lazy

if not TYPE_CHECKING and importlib.util.find_spec("tensorboardX"):
    from rushlight.utils.tensorboard._with_x import SummaryWriter

    summary = sys.modules[f"{__name__}.summary"] = importlib.import_module("tensorboardX.summary")
elif TYPE_CHECKING or importlib.util.find_spec("tensorboard"):
    from rushlight.utils.tensorboard._writer import SummaryWriter
else:
    raise ModuleNotFoundError(
        "utils.tensorboard needs tensorboard or tensorboardX; get one with `pip install"
        " rushlight[tensorboard]`",
        name="tensorboard",
    )

__all__ = ["SummaryWriter"]

_lazy.complete(__name__)
