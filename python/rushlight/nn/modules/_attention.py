"""Multi-head attention."""

from __future__ import annotations

from typing import Any

from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.nn import init
from rushlight.nn.functional._attention import Attention, multi_head_attention_forward
from rushlight.nn.modules._layer import new_parameter
from rushlight.nn.modules.linear import NonDynamicallyQuantizableLinear
from rushlight.nn.modules.module import Module

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Attention, Module):
    """Attention in `num_heads` learnt subspaces. It returns the output, and the weights or None."""

    __module__ = "rushlight.nn.modules.activation"  # the path by which checkpoints know it

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"{embed_dim=} and {num_heads=} must be greater than 0")
        if embed_dim % num_heads:
            raise AssertionError(
                f"embed_dim must be divisible by num_heads: {embed_dim} and {num_heads}"
            )
        super().__init__()
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self._qkv_same_embed_dim = joined = self.kdim == self.vdim == embed_dim
        self.num_heads = num_heads
        self.dropout = dropout
        self.batch_first = batch_first
        self.head_dim = embed_dim // num_heads
        self.add_zero_attn = add_zero_attn
        for name, shape, is_present in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), joined),
            ("q_proj_weight", (embed_dim, embed_dim), not joined),
            ("k_proj_weight", (embed_dim, self.kdim), not joined),
            ("v_proj_weight", (embed_dim, self.vdim), not joined),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            self.register_parameter(
                name, new_parameter(shape, device, dtype) if is_present else None
            )
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        for weight in [self.in_proj_weight] if self._qkv_same_embed_dim else separate:
            init.xavier_uniform_(weight)
        if self.in_proj_bias is not None:
            init.zeros_(self.in_proj_bias)
            init.zeros_(self.out_proj.bias)
        if self.bias_k is not None:
            init.xavier_normal_(self.bias_k)
            init.xavier_normal_(self.bias_v)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Any]:
        """The attended values, and the attention weights or, without `need_weights`, None."""
        if not _C._has_torch_function((query, key, value, self.in_proj_weight)):
            masking = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
            return super().forward(query, key, value, *masking)
        # A hook sees the layer as one call of the public function.
        if turns := self.batch_first and query.ndim == 3:
            query, key, value = (x.transpose(0, 1) for x in (query, key, value))
        output, weights = multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            training=self.training,
            key_padding_mask=key_padding_mask,
            need_weights=need_weights,
            attn_mask=attn_mask,
            use_separate_proj_weight=not self._qkv_same_embed_dim,
            q_proj_weight=self.q_proj_weight,
            k_proj_weight=self.k_proj_weight,
            v_proj_weight=self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return output.transpose(0, 1) if turns else output, weights
