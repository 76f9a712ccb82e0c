"""Logs for TensorBoard, which tensorboardX writes."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, NoReturn

from rushlight._core import _dtypes, _tree
from rushlight._core._tensor import Tensor

try:
    import tensorboardX  # type: ignore[import-not-found, import-untyped, unused-ignore]
except ModuleNotFoundError as _error:
    raise ModuleNotFoundError(
        "utils.tensorboard needs tensorboardX; get it with `pip install rushlight[tensorboard]`",
        name=_error.name,
    ) from _error

__all__ = ["SummaryWriter"]

_Writer: Any = tensorboardX.SummaryWriter


def _as_array(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return (value.float() if value.dtype is _dtypes.bfloat16 else value).detach().cpu().numpy()


def _taking_tensors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, **keywords: Any) -> Any:
        args, keywords = _tree.mapped(_as_array, (args, keywords))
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

    def add_graph(self, *args: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(
            "add_graph needs jit.trace, which Rushlight does not have; log str(model) with add_text"
        )


for _name in dir(_Writer):
    if _name.startswith("add_") and _name not in vars(SummaryWriter):
        setattr(SummaryWriter, _name, _taking_tensors(getattr(_Writer, _name)))
