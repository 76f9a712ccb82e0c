"""Moves a weight's codes to and from the form of Note [Packed weights]."""

from __future__ import annotations

import rushlight
from rushlight._core._tensor import Tensor
from rushlight.nn import functional as F

PANEL = 16
_NIBBLE_OFFSET = 8


def in_panels(rows: Tensor) -> Tensor:
    """A row for each output, as [panels, columns, 16]."""
    padded = F.pad(rows, (0, 0, 0, -len(rows) % PANEL))
    return padded.unflatten(0, (-1, PANEL)).mT.contiguous()


def rows_of(panels: Tensor, outputs: Tensor) -> Tensor:
    """The reverse, for some outputs."""
    return panels[outputs // PANEL, :, outputs % PANEL]


def as_words(codes: Tensor, bits: int) -> Tensor:
    """Rows of int8, as rows of words."""
    padded = F.pad(codes, (0, -codes.shape[1] % (32 // bits))).contiguous()
    if bits == 8:
        return padded.view(rushlight.int32)
    words = (padded + _NIBBLE_OFFSET).view(rushlight.int32)
    return words[:, ::2] | (words[:, 1::2] << 4)


def from_words(words: Tensor, bits: int) -> Tensor:
    """The reverse, with the padding."""
    if bits == 8:
        return words.contiguous().view(rushlight.int8)
    halves = rushlight.stack([words, words >> 4], -1).flatten(-2) & 0x0F0F0F0F
    return halves.view(rushlight.int8) - _NIBBLE_OFFSET
