"""Tables whose rows are rounded to 8 or 4 bits, each with a scale and a zero point of its own."""

from __future__ import annotations

from typing import Any, ClassVar

import rushlight
from rushlight import _C
from rushlight._core._script_object import ScriptObject
from rushlight._core._tensor import Tensor
from rushlight.ao._rounding import Rounding, rounding_of
from rushlight.ao.nn.quantized._packing import CLASSES, Holder, state_of
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module

_DTYPES = rushlight.quint8, rushlight.quint4x2


class _PackedTable:
    _KIND = "quantized.EmbeddingPackedParamsBase"

    def __init__(self, weight: Tensor) -> None:
        if weight.dtype not in _DTYPES or weight.ndim != 2 or weight.q_per_channel_axis():
            raise ValueError(f"a table must be quantized by rows to one of {_DTYPES}")
        self.shape, self.dtype = weight.shape, weight.dtype
        codes, self._scales, self._zero_points = _C._to_codes(weight.cpu())
        scales, zero_points = self._scales.float(), self._zero_points.float()
        self._lines = rushlight.stack([scales, -zero_points * scales], 1)
        if self.dtype is rushlight.quint4x2:
            codes = F.pad(codes, (0, self.shape[1] % 2))
            codes = codes[:, ::2] | (codes[:, 1::2] << 4)
        self._bytes = codes

    def _codes(self, rows: Tensor) -> Tensor:
        if self.dtype is rushlight.quint8:
            return rows
        return rushlight.stack([rows & 15, rows >> 4], -1).flatten(-2)[..., : self.shape[1]]

    def weight(self) -> Tensor:
        codes = self._codes(self._bytes).clone(memory_format=rushlight.contiguous_format)
        return _C._from_codes(codes, self.dtype, self._scales, self._zero_points, 0)

    def __call__(self, indices: Tensor) -> Tensor:
        scales, shifts = F.embedding(indices, self._lines).split(1, -1)
        return shifts.addcmul(self._codes(F.embedding(indices, self._bytes)), scales)

    def saved(self) -> ScriptObject:
        bits = 8 if self.dtype is rushlight.quint8 else 4
        return ScriptObject(CLASSES + self._KIND, (1, [self.weight()], [], [bits]))

    @classmethod
    def restored(cls, saved: Any) -> _PackedTable:
        return cls(state_of(saved, cls._KIND)[1][0])


class EmbeddingPackedParams(Holder):
    """Holds a quantized table, under PyTorch's keys."""

    _packed_weight: _PackedTable
    _packed: ClassVar[dict[str, Any]] = {"_packed_weight": _PackedTable}

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        vars(self).update(self._restore({"_packed_weight": weight}))

    def _entry_names(self) -> list[str]:
        return ["dtype", "_packed_weight"]

    def _entries(self) -> dict[str, Any]:
        return {"dtype": self.dtype, "_packed_weight": self._packed_weight.weight()}

    def _restore(self, entries: dict[str, Any]) -> dict[str, Any]:
        table = _PackedTable(entries["_packed_weight"])
        return {"dtype": table.dtype, "_packed_weight": table}


class Embedding(Module):
    """Maps indices to the float32 rows of a quantized table."""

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
        dtype: Any = rushlight.quint8,
    ) -> None:
        super().__init__()
        if max_norm is not None:
            raise NotImplementedError("a quantized table cannot be changed, as max_norm would")
        if _weight is None:
            _weight = Rounding(dtype, True)(rushlight.zeros(num_embeddings, embedding_dim))
        if _weight.shape != (num_embeddings, embedding_dim):
            raise AssertionError(f"Shape of weight does not match: {_weight.shape}")
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.set_weight(_weight)

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> Embedding:
        """From a table that has a `qconfig`."""
        weight = rounding_of(mod, *_DTYPES)(mod.weight)
        rows, columns = weight.shape
        return cls(rows, columns, max_norm=mod.max_norm, _weight=weight, **cls._settings_of(mod))

    @staticmethod
    def _settings_of(mod: Any) -> dict[str, Any]:
        return {}

    def set_weight(self, w: Tensor) -> None:
        """Takes a table that is quantized by rows."""
        self._packed_params = EmbeddingPackedParams(w)
        self.dtype = w.dtype

    def weight(self) -> Tensor:
        """A copy of the quantized table."""
        return self._packed_params._packed_weight.weight()

    def forward(self, indices: Tensor) -> Tensor:
        return self._packed_params._packed_weight(indices)

    def _get_name(self) -> str:
        return f"Quantized{type(self).__name__}"

    def _describe_children(self) -> list[tuple[str, str]]:
        return []

    def extra_repr(self) -> str:
        return (
            f"num_embeddings={self.num_embeddings}, embedding_dim={self.embedding_dim},"
            f" dtype={self._packed_params.dtype}, qscheme=torch.per_channel_affine_float_qparams"
        )


class EmbeddingBag(Embedding):
    """The sum, mean or max of each bag of a quantized table's rows."""

    padding_idx: int | None = None

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "sum",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        dtype: Any = rushlight.quint8,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__(
            num_embeddings, embedding_dim, None, max_norm, _weight=_weight, dtype=dtype
        )
        self.mode, self.include_last_offset = mode, include_last_offset
        self.padding_idx = padding_idx
        self.pruned_weights = False  # which PyTorch expects of a layer that it loads

    @staticmethod
    def _settings_of(mod: Any) -> dict[str, Any]:
        return {name: getattr(mod, name) for name in ("mode", "include_last_offset", "padding_idx")}

    def forward(
        self,
        indices: Tensor,
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
    ) -> Tensor:
        used, places = indices.unique(return_inverse=True)
        padding = [] if self.padding_idx is None else (used == self.padding_idx).nonzero()
        return F.embedding_bag(
            places,
            super().forward(used),
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=int(padding[0]) if len(padding) else None,
        )
