"""The processor's kernels."""

from rushlight import _C


def get_cpu_capability() -> str:
    """The instruction set in use, as PyTorch names it."""
    return _C.instruction_set().upper().replace("BASELINE", "DEFAULT")
