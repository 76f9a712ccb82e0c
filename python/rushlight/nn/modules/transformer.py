"""The encoder-decoder Transformer and its parts."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules._attention import MultiheadAttention
from rushlight.nn.modules.activation import GELU, ReLU
from rushlight.nn.modules.container import ModuleList
from rushlight.nn.modules.dropout import Dropout
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.normalization import LayerNorm

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_Activation = str | Callable[[Tensor], Tensor]


class _TransformerLayer(Module):
    """Attention blocks and a feed-forward block, each with a norm and a residual connection."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: _Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        common = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, batch_first=batch_first, **common
            )
            self.add_module(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm_first = norm_first
        blocks = range(1, len(self._attentions) + 2)
        for block in blocks:
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, **common))
        for block in blocks:
            self.add_module(f"dropout{block}", Dropout(dropout))
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise RuntimeError(f"activation should be relu/gelu or a function, not {activation!r}")
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def _residual(self, x: Tensor, norm: Module, block: Callable[..., Tensor], *args: Any) -> Any:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(
        self,
        x: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Any:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _feed_forward(self, x: Tensor) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attend(
    attention: Module,
    x: Tensor,
    source: Tensor,
    mask: Tensor | None,
    padding: Tensor | None,
    is_causal: bool,
) -> Any:
    masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
    return attention(x, source, source, need_weights=False, **masks)[0]


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention, then a feed-forward network."""

    _attentions = ("self_attn",)

    def __getstate__(self) -> dict[str, Any]:
        """With what PyTorch reads to choose its kernel."""
        activation = getattr(self, "activation", None)
        is_relu = activation is F.relu or isinstance(activation, ReLU)
        is_gelu = activation is F.gelu or isinstance(activation, GELU)
        return super().__getstate__() | {"activation_relu_or_gelu": is_relu + 2 * is_gelu}

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout2(self._feed_forward(x))

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Any:
        x = self._residual(
            src, self.norm1, self._sa_block, src_mask, src_key_padding_mask, is_causal
        )
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's `memory`, then a feed-forward network."""

    _attentions = ("self_attn", "multihead_attn")

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Any:
        masks = attn_mask, key_padding_mask, is_causal
        return self.dropout2(_attend(self.multihead_attn, x, mem, *masks))

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout3(self._feed_forward(x))

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        own_masks = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        memory_masks = memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(tgt, self.norm1, self._sa_block, *own_masks)
        x = self._residual(x, self.norm2, self._mha_block, memory, *memory_masks)
        return self._residual(x, self.norm3, self._ff_block)


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def _run(self, x: Tensor, *args: Any, **keywords: Any) -> Any:
        return self._finish(self._run_layers(x, *args, **keywords))

    def _run_layers(self, x: Tensor, *args: Any, **keywords: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **keywords)
        return x

    def _finish(self, x: Tensor) -> Any:
        return x if self.norm is None else self.norm(x)


def _is_standard(layer: Module) -> bool:
    """Whether a layer has the settings with which PyTorch's inference leaves padding out."""
    if not isinstance(layer, TransformerEncoderLayer):
        return False
    attention, activation = layer.self_attn, layer.activation
    return bool(
        not layer.norm_first
        and attention.batch_first
        and attention.in_proj_weight is not None
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
        and (activation in (F.relu, F.gelu) or isinstance(activation, (ReLU, GELU)))
        and layer.norm1.eps == layer.norm2.eps
    )


class TransformerEncoder(_Stack):
    """Copies of an encoder layer, which start with equal weights, and then `norm`.

    With `enable_nested_tensor` and standard layers, inference gives zeros at trailing padding.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor = enable_nested_tensor
        self.use_nested_tensor = enable_nested_tensor and _is_standard(encoder_layer)
        self.mask_check = mask_check

    def _zeroes_padding(self, src: Tensor, padding: Tensor) -> bool:
        first = self.layers[0]
        if not self.use_nested_tensor or first.training or src.ndim != 3:
            return False
        if rushlight.is_grad_enabled() and any(x.requires_grad for x in (src, *first.parameters())):
            return False
        if rushlight.is_autocast_enabled() or padding.shape != src.shape[:2]:
            return False
        is_padded = padding.bool()
        return not (is_padded[:, :-1] & ~is_padded[:, 1:]).any()

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        padding = src_key_padding_mask
        if padding is None or mask is not None or not self._zeroes_padding(src, padding):
            return self._run(
                src, src_mask=mask, src_key_padding_mask=padding, is_causal=bool(is_causal)
            )
        padding = padding.bool()
        unused = padding.unsqueeze(2)  # cleared first, since even masked NaNs would spread
        x = self._run_layers(
            src.masked_fill(unused, 0), src_mask=None, src_key_padding_mask=padding, is_causal=False
        )
        return self._finish(x.masked_fill(unused, 0))


class TransformerDecoder(_Stack):
    """Copies of a decoder layer, which start with equal weights, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._run(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder for the source sequence, and a decoder for the target that attends to it."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: _Activation = F.relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        options = dropout, activation, layer_norm_eps, batch_first, norm_first, bias, device, dtype

        def stack(kind: Any, layer: type[_TransformerLayer], count: int) -> Any:
            norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            return kind(layer(d_model, nhead, dim_feedforward, *options), count, norm)

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder = custom_encoder
        self.decoder = custom_decoder
        self._reset_parameters()
        self.d_model = d_model
        self.nhead = nhead
        self.batch_first = batch_first

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
        """The additive mask that hides later positions: -inf above the diagonal, 0 elsewhere."""
        return rushlight.full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        batch = 0 if self.batch_first else 1
        if src.ndim == 3 and src.size(batch) != tgt.size(batch):
            raise RuntimeError(
                f"Transformer: src has a batch of {src.size(batch)}, and tgt of {tgt.size(batch)}"
            )
        if not src.size(-1) == tgt.size(-1) == self.d_model:
            raise RuntimeError(
                f"Transformer: d_model is {self.d_model}, but src has {src.size(-1)} features,"
                f" and tgt {tgt.size(-1)}"
            )
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )


_lazy.complete(__name__)
