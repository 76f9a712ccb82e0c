"""The writer that stands on tensorboardX."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import tensorboardX  # type: ignore[import-not-found, import-untyped, unused-ignore]

from rushlight._core import _tree
from rushlight.utils.tensorboard._values import as_array, refuse_graph

_Writer: Any = tensorboardX.SummaryWriter


def _taking_tensors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, **keywords: Any) -> Any:
        args, keywords = _tree.mapped(as_array, (args, keywords))
        return method(*args, **keywords)

    return call


class SummaryWriter(_Writer):  # type: ignore[misc]
    """Writes scalars, images, histograms and more to `log_dir`, by default a new one in runs/."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        folder = log_dir and os.fspath(log_dir)
        super().__init__(folder, comment, purge_step, max_queue, flush_secs, filename_suffix)
        self.log_dir: str = self.logdir

    def get_logdir(self) -> str:
        """The folder that holds the log."""
        return self.log_dir

    add_graph = refuse_graph


for _name in dir(_Writer):
    if _name.startswith("add_") and _name not in vars(SummaryWriter):
        setattr(SummaryWriter, _name, _taking_tensors(getattr(_Writer, _name)))
