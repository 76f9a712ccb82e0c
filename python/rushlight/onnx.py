"""Rushlight does not export to ONNX. Names can be imported from here, and raise when called."""

from rushlight._imports import _absent

__getattr__ = _absent.names_in(__name__, "save the state_dict, and export it from PyTorch")


def is_in_onnx_export() -> bool:
    """Always False."""
    return False
