"""The wrappers with which scripts spread a model over devices and processes."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from rushlight.nn.parallel.data_parallel import DataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]

if _TYPE_CHECKING:
    from rushlight.nn.parallel.distributed import DistributedDataParallel
else:

    def __getattr__(name: str) -> object:
        if name not in ("DistributedDataParallel", "distributed"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import rushlight.nn.parallel.distributed as distributed

        return distributed if name == "distributed" else distributed.DistributedDataParallel
