"""The wrappers with which scripts spread a model over devices and processes."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from rushlight._imports import _lazy
from rushlight.nn.parallel.data_parallel import DataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]

if _TYPE_CHECKING:
    from rushlight.nn.parallel.distributed import DistributedDataParallel
else:

    def __getattr__(name: str) -> object:
        if name != "DistributedDataParallel":
            return _lazy.find_more(__name__, name)
        return _lazy.load("nn.parallel.distributed").DistributedDataParallel
