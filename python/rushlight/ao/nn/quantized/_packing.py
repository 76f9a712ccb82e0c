"""A layer's weight in the form that its kernel reads, and in the form that PyTorch saves."""

from __future__ import annotations

from typing import Any, ClassVar

import rushlight
from rushlight import _C
from rushlight._core._script_object import ScriptObject
from rushlight._core._tensor import Tensor
from rushlight.ao import _panels
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module

CLASSES = "__torch__.torch.classes."


def state_of(saved: Any, kind: str) -> Any:
    if not isinstance(saved, ScriptObject) or saved.kind != CLASSES + kind:
        raise TypeError(f"expected a saved {kind}, not {getattr(saved, 'kind', type(saved))}")
    return saved.state


class PackedLinear:
    """A weight of qint8, or a float one that is kept as float16, with its bias."""

    _KIND = "quantized.LinearPackedParamsBase"

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        if weight.ndim != 2 or not (weight.dtype is rushlight.qint8 or weight.is_floating_point()):
            raise ValueError(
                f"a weight must be a matrix of qint8 or floats, not {weight.dtype} {weight.shape}"
            )
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError(f"a weight of {weight.shape} cannot have a bias of {bias.shape}")
        self.shape = weight.shape
        self.bias = None if bias is None else bias.detach().to("cpu", rushlight.float32, copy=True)
        self.dtype = weight.dtype if weight.is_quantized else rushlight.float16
        if weight.is_quantized:
            self._pack(weight.cpu())
        else:
            self._halves = weight.detach().float().clamp(-65504, 65504).to("cpu", rushlight.float16)

    def _pack(self, weight: Tensor) -> None:
        codes, scales, zero_points = _C._to_codes(weight)
        self._axis = weight.q_per_channel_axis() if scales.ndim else None
        if self._axis:
            raise ValueError("a weight must be quantized per tensor, or per output")
        self._parameters = scales, zero_points
        scales = scales.float().expand(len(codes))
        self._shifts = (zero_points * scales).float() if zero_points.any() else None
        self._bias = self.bias
        if self._shifts is not None:  # one more output sums the input, for the zero points
            codes, scales = F.pad(codes, (0, 0, 0, 1), value=1), F.pad(scales, (0, 1), value=1)
            self._bias = None if self.bias is None else F.pad(self.bias, (0, 1))
        self._codes = _panels.in_panels(_panels.as_words(codes, 8))
        self._scales, self._sums = (
            _panels.in_panels(x[:, None]).squeeze(1) for x in (scales, codes.sum(1).int())
        )
        self._sizes = tuple(codes.shape)

    @classmethod
    def of_zeros(cls, outputs: int, inputs: int, has_bias: bool, dtype: Any) -> PackedLinear:
        if dtype not in (rushlight.qint8, rushlight.float16):
            raise RuntimeError(f"a dynamically quantized layer is qint8 or float16, not {dtype}")
        weight = rushlight.zeros(outputs, inputs, dtype=rushlight.float32, device="cpu")
        bias = weight.new_zeros(outputs) if has_bias else None
        return cls(
            weight if dtype is rushlight.float16 else _C.quantize_per_tensor(weight, 1, 0, dtype),
            bias,
        )

    def weight(self) -> Tensor:
        if self.dtype is rushlight.float16:
            return self._halves.float()
        codes = _panels.from_words(self._codes.mT.flatten(0, 1), 8)[
            : self.shape[0], : self.shape[1]
        ]
        return _C._from_codes(codes.contiguous(), self.dtype, *self._parameters, self._axis)

    def __call__(self, input: Tensor) -> Tensor:
        if self.dtype is rushlight.float16:
            return _C._half_linear(input, self._halves, self.bias)
        out = _C._dynamic_linear(
            input, self._codes, self._scales, self._sums, self._bias, *self._sizes
        )
        return out if self._shifts is None else out[..., :-1] - out[..., -1:] * self._shifts

    def saved(self) -> ScriptObject:
        return ScriptObject(CLASSES + self._KIND, (self.weight(), self.bias))

    @classmethod
    def restored(cls, saved: Any) -> PackedLinear:
        return cls(*state_of(saved, cls._KIND))


class Holder(Module):
    """A module whose state is not tensors. It is pickled with PyTorch's objects for `_packed`."""

    _packed: ClassVar[dict[str, Any]] = {}  # the class of each attribute

    def _entries(self) -> dict[str, Any]:
        return {name: getattr(self, name).saved() for name in self._packed}

    def _restore(self, entries: dict[str, Any]) -> dict[str, Any]:
        """The attributes for some entries."""
        return {name: kind.restored(entries[name]) for name, kind in self._packed.items()}

    def _entry_names(self) -> list[str]:
        return list(self._packed)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: value for name, value in self._entries().items()})

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        missing, _, errors = rest[-3:]
        keys = {name: prefix + name for name in self._entry_names()}
        others = {key: value for key, value in state_dict.items() if key not in keys.values()}
        super()._load_from_state_dict(others, prefix, *rest)
        if absent := [key for key in keys.values() if key not in state_dict]:
            missing += absent
            return
        try:
            found = self._restore({name: state_dict[key] for name, key in keys.items()})
            for name in self._packed:
                if (shape := found[name].shape) != (own := getattr(self, name).shape):
                    raise ValueError(
                        f"size mismatch: the state_dict has {shape}, and the model {own}"
                    )
        except (TypeError, ValueError, AttributeError) as error:
            errors.append(f'While loading "{prefix[:-1]}": {error}.')
        else:
            vars(self).update(found)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | Holder._entries(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | Holder._restore(self, state))


class LinearPackedParams(Holder):
    """Holds a quantized weight and its bias, under PyTorch's keys."""

    _version = 3
    _packed: ClassVar[dict[str, Any]] = {"_packed_params": PackedLinear}

    def __init__(self, packed: PackedLinear) -> None:
        super().__init__()
        self.dtype, self._packed_params = packed.dtype, packed

    def _entry_names(self) -> list[str]:
        return ["dtype", "_packed_params"]

    def _entries(self) -> dict[str, Any]:
        return {"dtype": self.dtype, "_packed_params": self._packed_params.saved().state}

    def _restore(self, entries: dict[str, Any]) -> dict[str, Any]:
        packed = PackedLinear(*entries["_packed_params"])
        return {"dtype": packed.dtype, "_packed_params": packed}

    def __repr__(self) -> str:
        return repr(self._packed_params.saved().state)
