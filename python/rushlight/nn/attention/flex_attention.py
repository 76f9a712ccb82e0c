"""Attention whose scores and mask are functions of position. It holds all the scores at once."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.attention._grids import over_grid

__all__ = [
    "AuxOutput",
    "AuxRequest",
    "BlockMask",
    "and_masks",
    "create_block_mask",
    "create_mask",
    "flex_attention",
    "noop_mask",
    "or_masks",
]

_Function = Callable[..., Tensor]
_mask_mod_signature = _score_mod_signature = _Function
_DEFAULT_SPARSE_BLOCK_SIZE = 128


class AuxRequest(NamedTuple):
    """Which figures of each query's scores to return."""

    lse: bool = False
    max_scores: bool = False


class AuxOutput(NamedTuple):
    """The `logsumexp` and the largest of each query's scores, or None."""

    lse: Tensor | None = None
    max_scores: Tensor | None = None


def noop_mask(batch: Tensor, head: Tensor, token_q: Tensor, token_kv: Tensor) -> Tensor:
    """Hides nothing."""
    return batch.new_ones((), dtype=rushlight.bool)


def and_masks(*mask_mods: _Function) -> _Function:
    """Shows what all of the masks show."""
    return lambda b, h, q, kv: functools.reduce(
        operator.and_, (mask(b, h, q, kv) for mask in mask_mods), noop_mask(b, h, q, kv)
    )


def or_masks(*mask_mods: _Function) -> _Function:
    """Shows what any of the masks shows."""
    return lambda b, h, q, kv: functools.reduce(
        operator.or_, (mask(b, h, q, kv) for mask in mask_mods), ~noop_mask(b, h, q, kv)
    )


def create_mask(
    mod_fn: _Function, B: int | None, H: int | None, Q_LEN: int, KV_LEN: int, device: Any = None
) -> Tensor:
    """What a mask function shows, or where a score function is not -inf. None is a size of 1."""
    shape = B or 1, H or 1, Q_LEN, KV_LEN
    parameters = inspect.signature(mod_fn).parameters.values()
    if sum(parameter.default is parameter.empty for parameter in parameters) != 5:
        return over_grid(mod_fn, shape, device).contiguous()
    return ~over_grid(mod_fn, shape, device, rushlight.zeros(shape, device=device)).isneginf()


class BlockMask:
    """A mask function, with the blocks of queries and keys in which it shows anything."""

    def __init__(
        self,
        blocks: Tensor,
        seq_lengths: tuple[int, int],
        BLOCK_SIZE: tuple[int, int],
        mask_mod: _Function,
    ) -> None:
        self._blocks, self.seq_lengths = blocks, seq_lengths
        self.BLOCK_SIZE, self.mask_mod = BLOCK_SIZE, mask_mod

    @classmethod
    def from_kv_blocks(
        cls,
        kv_num_blocks: Tensor,
        kv_indices: Tensor,
        full_kv_num_blocks: Tensor | None = None,
        full_kv_indices: Tensor | None = None,
        BLOCK_SIZE: int | tuple[int, int] = _DEFAULT_SPARSE_BLOCK_SIZE,
        mask_mod: _Function | None = None,
        seq_lengths: tuple[int, int] | None = None,
        compute_q_blocks: bool = True,
    ) -> BlockMask:
        """From how many key blocks each query block sees, and a list that starts with them."""
        columns = rushlight.arange(kv_indices.size(-1), device=kv_indices.device)
        blocks = rushlight.zeros_like(kv_indices, dtype=rushlight.bool)
        for counts, indices in (kv_num_blocks, kv_indices), (full_kv_num_blocks, full_kv_indices):
            if counts is not None and indices is not None:
                listed = rushlight.where(columns < counts.unsqueeze(-1), indices, -1)
                blocks |= (listed.unsqueeze(-1) == columns).any(-2)
        rows, width = _pair(BLOCK_SIZE)
        lengths = seq_lengths or (blocks.size(-2) * rows, blocks.size(-1) * width)
        return cls(blocks, lengths, (rows, width), mask_mod or noop_mask)

    @property
    def kv_num_blocks(self) -> Tensor:
        """How many key blocks each query block sees. None is set apart as wholly visible."""
        return self._blocks.sum(-1).int()

    @property
    def kv_indices(self) -> Tensor:
        """For each query block, the key blocks that it sees and then the others."""
        return self._blocks.byte().argsort(dim=-1, descending=True, stable=True).int()

    full_kv_num_blocks = full_kv_indices = None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the whole mask."""
        return *self._blocks.shape[:-2], *self.seq_lengths

    def numel(self) -> int:
        """The elements of the whole mask."""
        return math.prod(self.shape)

    def sparsity(self) -> float:
        """The percentage of the blocks that are hidden."""
        return 100 * (1 - int(self._blocks.sum()) / self._blocks.numel())

    def to_dense(self) -> Tensor:
        """1 for each block that shows anything."""
        return self._blocks.int()

    def to(self, device: Any) -> BlockMask:
        """The same mask on a device."""
        return BlockMask(self._blocks.to(device), self.seq_lengths, self.BLOCK_SIZE, self.mask_mod)

    def __repr__(self) -> str:
        return f"BlockMask(shape={self.shape}, sparsity={self.sparsity():.2f}%)"


def _pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def create_block_mask(
    mask_mod: _Function,
    B: int | None,
    H: int | None,
    Q_LEN: int,
    KV_LEN: int,
    device: Any = None,
    BLOCK_SIZE: int | tuple[int, int] = _DEFAULT_SPARSE_BLOCK_SIZE,
    _compile: bool = False,
) -> BlockMask:
    """For `mask_mod(batch, head, query, key)`, which is true where a query sees a key."""
    rows, width = _pair(BLOCK_SIZE)
    mask = F.pad(
        create_mask(mask_mod, B, H, Q_LEN, KV_LEN, device), (0, -KV_LEN % width, 0, -Q_LEN % rows)
    )
    blocks = mask.unflatten(-1, (-1, width)).any(-1).unflatten(-2, (-1, rows)).any(-2)
    return BlockMask(blocks, (Q_LEN, KV_LEN), (rows, width), mask_mod)


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: _Function | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    *,
    return_aux: AuxRequest | None = None,
) -> Any:
    """Attention over [batch, heads, length, features], after `score_mod(score, b, h, q, kv)`.

    A query that sees no key gives zeros.
    """
    if not query.ndim == key.ndim == value.ndim == 4:
        raise ValueError("flex_attention: query, key and value must each have four dimensions")
    repeats, rest = divmod(query.size(1), key.size(1))
    if rest or (repeats > 1 and not enable_gqa):
        raise ValueError(
            f"flex_attention: there are {query.size(1)} heads of queries and {key.size(1)} of keys;"
            " they must be equal, or with enable_gqa=True a multiple"
        )
    wide = rushlight.promote_types(query.dtype, rushlight.float32)
    key, value = (x.to(wide).repeat_interleave(repeats, 1) for x in (key, value))
    scores = query.to(wide) @ key.mT * (query.size(-1) ** -0.5 if scale is None else scale)
    if score_mod is not None:
        scores = over_grid(score_mod, scores.shape, scores.device, scores).to(wide)
    if block_mask is not None:
        if block_mask.seq_lengths != scores.shape[-2:]:
            raise ValueError(f"flex_attention: {block_mask} does not fit {list(scores.shape)}")
        rows, width = block_mask.BLOCK_SIZE
        blocks = block_mask._blocks.repeat_interleave(rows, -2).repeat_interleave(width, -1)
        shown = over_grid(block_mask.mask_mod, scores.shape, scores.device)
        shown = shown & blocks[..., : scores.size(-2), : scores.size(-1)]
        scores = scores.masked_fill(~shown, -math.inf)
    is_blind = scores.isneginf().all(-1, True)
    weights = scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
    output = (weights @ value).to(query.dtype)
    if return_aux is not None:
        lse = scores.logsumexp(-1) if return_aux.lse else None
        return output, AuxOutput(lse, scores.amax(-1) if return_aux.max_scores else None)
    return (output, scores.logsumexp(-1)) if return_lse else output
