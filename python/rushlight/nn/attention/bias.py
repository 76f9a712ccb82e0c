"""Causal masks for `scaled_dot_product_attention` that are made only if it needs them."""

from __future__ import annotations

import enum
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F

__all__ = ["CausalBias", "CausalVariant", "causal_lower_right", "causal_upper_left"]


class CausalVariant(enum.IntEnum):
    """The corner that the diagonal passes through."""

    UPPER_LEFT = 1
    LOWER_RIGHT = 2


class CausalBias(Tensor):
    """An `attn_mask` with which each query sees the keys up to a diagonal."""

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        return Tensor._make_subclass(cls, rushlight.empty(0))

    def __init__(self, variant: CausalVariant, seq_len_q: int, seq_len_kv: int) -> None:
        self.variant, self.seq_len_q, self.seq_len_kv = (
            CausalVariant(variant),
            seq_len_q,
            seq_len_kv,
        )

    @property
    def _diagonal(self) -> int:
        return 0 if self.variant is CausalVariant.UPPER_LEFT else self.seq_len_kv - self.seq_len_q

    def _materialize(self, device: Any = None) -> Tensor:
        shape = self.seq_len_q, self.seq_len_kv
        return rushlight.ones(shape, dtype=rushlight.bool, device=device).tril(self._diagonal)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.scaled_dot_product_attention:
            return super().__torch_function__(func, types, args, kwargs)
        names = "query", "key", "value", "attn_mask", "dropout_p", "is_causal"
        given = dict(zip(names, args, strict=False)) | (kwargs or {})
        bias = given.pop("attn_mask")
        if given.pop("is_causal", False):
            raise ValueError("a CausalBias is causal already; leave out is_causal")
        if bias._diagonal == 0:
            return func(**given, is_causal=True)
        return func(**given, attn_mask=bias._materialize(given["query"].device))

    def __repr__(self) -> str:
        return repr(self._materialize())


def causal_upper_left(*size: int) -> CausalBias:
    """For so many queries and keys, of which the first query sees only the first key."""
    return CausalBias(CausalVariant.UPPER_LEFT, *size)


def causal_lower_right(*size: int) -> CausalBias:
    """For so many queries and keys, of which the last query sees every key."""
    return CausalBias(CausalVariant.LOWER_RIGHT, *size)
