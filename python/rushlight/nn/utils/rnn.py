"""Batches of sequences of different lengths."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import rushlight
from rushlight._core._tensor import Tensor

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _PackedFields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_PackedFields):
    """Sequences, longest first, without padding: `data` has `batch_sizes[t]` rows for time t."""

    def __new__(
        cls,
        data: Any,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if batch_sizes is None:
            data, batch_sizes = data
        if batch_sizes.device.type != "cpu":
            raise ValueError("PackedSequence: batch_sizes should always be on CPU")
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences, with `data` moved or cast as by `Tensor.to`."""
        data = self.data.to(*args, **kwargs)
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return self if data is self.data else type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> PackedSequence:
        """The same sequences on the CPU."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> PackedSequence:
        """The same sequences on a CUDA device. `batch_sizes` stays on the CPU."""
        return self.to(self.data.cuda(device))


def _occupied(batch_sizes: Tensor, batch: int) -> Tensor:
    """For each time and sequence, whether the sequence lasts that long."""
    return rushlight.arange(batch, device="cpu") < batch_sizes[:, None]


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drops the padding from a batch. Unless `enforce_sorted`, lengths may come in any order."""
    if isinstance(lengths, Tensor) and (lengths.ndim != 1 or lengths.device.type != "cpu"):
        raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor; use lengths.cpu()")
    counts = rushlight.as_tensor(lengths, dtype=rushlight.int64, device="cpu")
    input = input.transpose(0, 1) if batch_first else input
    if input.numel() == 0:
        raise RuntimeError("pack_padded_sequence: Cannot pack empty tensors")
    longest, batch = input.size(0), input.size(1)
    if len(counts) != batch:
        raise RuntimeError(f"Expected `len(lengths)` to be the batch size {batch}: {len(counts)}")
    if counts.min() <= 0 or counts.max() > longest:
        raise RuntimeError(
            f"Length of all samples has to be greater than 0 and at most {longest}, but lengths"
            f" runs from {counts.min()} to {counts.max()}"
        )
    order = None
    if not enforce_sorted:
        counts, order = counts.sort(descending=True)
        order = order.to(input.device)
    elif (counts.diff() > 0).any():
        raise RuntimeError(
            "`lengths` array must be sorted in decreasing order, or pass enforce_sorted=False"
        )
    batch_sizes = (counts > rushlight.arange(int(counts[0]), device="cpu")[:, None]).sum(1)
    times, places = _occupied(batch_sizes, batch).nonzero().to(input.device).unbind(1)
    data = input[times, places if order is None else order[places]]
    return PackedSequence(data, batch_sizes, order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded batch and its lengths, in the order from before packing."""
    data, batch_sizes, _, inverse = sequence
    length, batch = len(batch_sizes) if total_length is None else total_length, int(batch_sizes[0])
    if length < len(batch_sizes):
        raise ValueError(
            f"Expected total_length to be at least the longest length, {len(batch_sizes)}, not"
            f" {total_length}"
        )
    occupied = _occupied(batch_sizes, batch)
    padded = data.new_full((length, batch, *data.shape[1:]), padding_value)
    padded[occupied.nonzero().to(data.device).unbind(1)] = data
    padded, lengths = padded.transpose(0, 1) if batch_first else padded, occupied.sum(0)
    if inverse is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, inverse), lengths[inverse.cpu()]


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks sequences, each padded to the length of the longest."""
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence: received an empty list of sequences")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"Expected padding_side to be left or right, not {padding_side!r}")
    first, longest = sequences[0], max(x.size(0) for x in sequences)
    padding = first.new_full((longest, *first.shape[1:]), padding_value)
    step = 1 if padding_side == "right" else -1
    pieces = [piece for x in sequences for piece in (x.to(first), padding[len(x) :])[::step]]
    padded = rushlight.cat(pieces).unflatten(0, (len(sequences), longest))
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """The sequences of a padded batch, each cut to its length."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[: int(length)] for row, length in zip(rows, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs a list of sequences."""
    lengths = [x.size(0) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The list of sequences that was packed."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
