"""Safetensors files, in which most published model weights come."""

from __future__ import annotations

import os
from collections.abc import Mapping

from rushlight import _C
from rushlight._core import _types
from rushlight._core._tensor import Tensor

__all__ = ["load_file", "load_metadata", "save_file"]


def _read(filename: str | os.PathLike[str]) -> tuple[dict[str, Tensor], dict[str, str]]:
    os.stat(filename)  # so that a missing file raises FileNotFoundError
    tensors, metadata = _C._load_safetensors(os.fsencode(filename))
    return tensors, metadata


def load_file(
    filename: str | os.PathLike[str], device: _types.device | str | int = "cpu"
) -> dict[str, Tensor]:
    """The tensors by name. On the CPU they map the file, and writing to them leaves it as it is."""
    return {name: tensor.to(device) for name, tensor in _read(filename)[0].items()}


def load_metadata(filename: str | os.PathLike[str]) -> dict[str, str]:
    """The strings that were saved beside the tensors."""
    return _read(filename)[1]


def save_file(
    tensors: Mapping[str, Tensor],
    filename: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Replaces the file only once the new one is complete. Shared memory is written for each."""
    _C._save_safetensors(dict(tensors), dict(metadata or {}), os.fsencode(filename))
