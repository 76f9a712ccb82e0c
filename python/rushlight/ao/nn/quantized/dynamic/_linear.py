"""The dynamically quantized Linear."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight._core._tensor import Tensor
from rushlight.ao._rounding import rounding_of
from rushlight.ao.nn.quantized._packing import Holder, LinearPackedParams, PackedLinear


class Linear(Holder):
    """input @ weight.T + bias. With qint8, each input is rounded to 7 bits as a whole."""

    _version = 4

    def __init__(
        self, in_features: int, out_features: int, bias_: bool = True, dtype: Any = rushlight.qint8
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.version = self._version  # which PyTorch expects of a layer that it loads
        self.scale, self.zero_point = 1.0, 0  # which are saved, but serve static quantization
        self._packed_params = LinearPackedParams(
            PackedLinear.of_zeros(out_features, in_features, bias_, dtype)
        )

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> Linear:
        """From a Linear that has a `qconfig`."""
        layer = cls(1, 1)
        layer.set_weight_bias(
            rounding_of(mod, rushlight.qint8, rushlight.float16)(mod.weight), mod.bias
        )
        return layer

    def set_weight_bias(self, w: Tensor, b: Tensor | None) -> None:
        """Takes a weight of qint8, or a float one to keep as float16."""
        self._packed_params = LinearPackedParams(PackedLinear(w, b))
        self.out_features, self.in_features = w.shape

    def _weight_bias(self) -> tuple[Tensor, Tensor | None]:
        return self.weight(), self.bias()

    def weight(self) -> Tensor:
        """A copy of the quantized weight."""
        return self._packed_params._packed_params.weight()

    def bias(self) -> Tensor | None:
        """The bias, in float32."""
        return self._packed_params._packed_params.bias

    def forward(self, x: Tensor) -> Tensor:
        return self._packed_params._packed_params(x)

    def _entry_names(self) -> list[str]:
        return ["scale", "zero_point"]

    def _entries(self) -> dict[str, Any]:
        return {name: rushlight.tensor(getattr(self, name)) for name in self._entry_names()}

    def _restore(self, entries: dict[str, Any]) -> dict[str, Any]:
        return {"scale": float(entries["scale"]), "zero_point": int(entries["zero_point"])}

    def __repr__(self) -> str:
        dtype = self._packed_params.dtype
        scheme = f", qscheme={self.weight().qscheme()}" if dtype is rushlight.qint8 else ""
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"DynamicQuantizedLinear({sizes}, dtype={dtype}{scheme})"
