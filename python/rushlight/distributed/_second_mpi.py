"""An MPI for a process that has started one already, on its own.

A library may import mpi4py only to ask whether mpiexec is there, as Lightning does. That starts a
job of one process, which MPICH can neither start again nor connect to another such job. The loader
takes a library under a new name for a different one, with its own state, and so we load a copy.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import ModuleType

from rushlight.distributed._errors import DistBackendError

_CLOSE_ON_EXEC = 1


def _renamed_copy(path: str) -> str:
    # conda's Pythons lack os.memfd_create. The file is left open: the loader knows it by its path.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"mpi", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb", closefd=False) as copy:
        copy.write(Path(path).read_bytes().replace(b"\0libmpi.so.", b"\0libmp2.so."))
    return f"/proc/self/fd/{descriptor}"


def load_beside(first: ModuleType) -> ModuleType:
    """A new `mpi4py.MPI`, which shares nothing with the `first`."""
    library = re.search(r"/.*/libmpi\.so\..*", Path("/proc/self/maps").read_text())
    if library is None:
        raise DistBackendError(
            "init_process_group: this process has started MPI already, and so can join no other"
            " ranks. Start the program with mpiexec, or use the MPI of `pip install mpich`"
        )
    ctypes.CDLL(_renamed_copy(library[0]))
    loader = ExtensionFileLoader(first.__name__, _renamed_copy(str(first.__file__)))
    spec = importlib.util.spec_from_loader(first.__name__, loader)
    assert spec is not None
    second = importlib.util.module_from_spec(spec)
    loader.exec_module(second)
    return second
