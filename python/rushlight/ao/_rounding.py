"""How `quantize_dynamic` rounds a weight."""

from __future__ import annotations

from typing import NamedTuple

import rushlight
from rushlight._core import _types
from rushlight._core._tensor import Tensor

_EPSILON = 2.0**-23


class Rounding(NamedTuple):
    """What PyTorch's observer of this kind would choose for a weight."""

    dtype: _types.dtype
    per_row: bool = False

    def __call__(self, weight: Tensor) -> Tensor:
        weight = weight.detach().float()
        if self.dtype is rushlight.float16:
            return weight
        if self.dtype is rushlight.qint8:
            scales = (weight.abs().amax(1 if self.per_row else ()) / 127.5).clamp_(_EPSILON)
            if not self.per_row:
                return rushlight.quantize_per_tensor(weight, scales.item(), 0, self.dtype)
            zero_points = scales.new_zeros(len(scales), dtype=rushlight.int64)
        else:
            least, most = weight.aminmax(dim=1)
            scales = (most - least) / (255 if self.dtype is rushlight.quint8 else 15)
            scales = scales.where(scales > _EPSILON, 1)
            zero_points = -least / scales
        return rushlight.quantize_per_channel(weight, scales, zero_points, 0, self.dtype)


def rounding_of(module: object, *dtypes: _types.dtype) -> Rounding:
    """What a layer's `qconfig` asks for, which must be one of these dtypes."""
    rounding = getattr(getattr(module, "qconfig", None), "weight", None)
    if not isinstance(rounding, Rounding) or rounding.dtype not in dtypes:
        wanted = "default_dynamic" if rushlight.qint8 in dtypes else "float_qparams_weight_only"
        raise AssertionError(
            f"{type(module).__name__} is quantized only to {' or '.join(map(str, dtypes))}; give it"
            f" a qconfig such as {wanted}_qconfig"
        )
    return rounding
