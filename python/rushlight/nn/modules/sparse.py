"""Tables of learnt vectors."""

from __future__ import annotations

from typing import Any

from rushlight._core._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules._layer import changed_settings, new_parameter
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]

_USUAL = {"max_norm": None, "norm_type": 2, "scale_grad_by_freq": False}


class _Table(Module):
    def __init__(
        self,
        shape: tuple[int, int],
        padding_idx: int | None,
        max_norm: float | None,
        norm_type: float,
        scale_grad_by_freq: bool,
        sparse: bool,
        weight: Tensor | None,
        device: Any,
        dtype: Any,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = shape
        if padding_idx is not None and not -shape[0] <= padding_idx < shape[0]:
            raise AssertionError(f"padding_idx must be within num_embeddings, not {padding_idx}")
        if weight is not None and weight.shape != shape:
            raise AssertionError(f"Shape of weight does not match: {weight.shape} and {shape}")
        self.padding_idx = None if padding_idx is None else padding_idx % shape[0]
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        if weight is None:
            self.weight = new_parameter(shape, device, dtype)
            self.reset_parameters()
        else:
            self.weight = Parameter(weight, weight.is_floating_point() or weight.is_complex())

    def reset_parameters(self) -> None:
        """Draws a new table from the standard normal, with zeros in the padding row."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def _describe(self, *settings: str) -> str:
        return ", ".join([f"{self.num_embeddings}, {self.embedding_dim}", *settings])


class Embedding(_Table):
    """Maps indices to rows of `weight`. The row `padding_idx` starts at zero and stays there."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__((num_embeddings, embedding_dim), *settings, _weight, device, dtype)
        self.weight.requires_grad_(not _freeze)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Embedding:
        """A table over the memory of a matrix."""
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        count, width = _matrix_shape(embeddings)
        return cls(count, width, *settings, _weight=embeddings, _freeze=freeze)

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )

    def extra_repr(self) -> str:
        return self._describe(*changed_settings(self, padding_idx=None, **_USUAL, sparse=False))


class EmbeddingBag(_Table):
    """The sum, mean or max of each bag of rows: a row of a 2-D input, or a run of a 1-D one."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__((num_embeddings, embedding_dim), *settings, _weight, device, dtype)
        self.mode = mode
        self.include_last_offset = include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> EmbeddingBag:
        """A table over the memory of a matrix."""
        settings = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        count, width = _matrix_shape(embeddings)
        table = cls(count, width, *settings, embeddings, include_last_offset, padding_idx)
        return table.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )

    def extra_repr(self) -> str:
        padding = changed_settings(self, padding_idx=None)
        return self._describe(*changed_settings(self, **_USUAL), f"mode={self.mode!r}", *padding)


def _matrix_shape(embeddings: Tensor) -> tuple[int, int]:
    if embeddings.ndim != 2:
        raise AssertionError(f"embeddings must be 2-dimensional, not {embeddings.shape}")
    return embeddings.shape[0], embeddings.shape[1]
