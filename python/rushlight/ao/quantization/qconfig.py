"""The ways in which `quantize_dynamic` can round a weight."""

from __future__ import annotations

from typing import NamedTuple

import rushlight
from rushlight._imports import _lazy
from rushlight.ao._rounding import Rounding


class QConfig(NamedTuple):
    """One of the settings below. Others would need PyTorch's observers."""

    activation: object
    weight: Rounding


default_dynamic_qconfig = QConfig(None, Rounding(rushlight.qint8))
per_channel_dynamic_qconfig = QConfig(None, Rounding(rushlight.qint8, per_row=True))
float16_dynamic_qconfig = QConfig(None, Rounding(rushlight.float16))
float_qparams_weight_only_qconfig = QConfig(None, Rounding(rushlight.quint8, per_row=True))
float_qparams_weight_only_qconfig_4bit = QConfig(None, Rounding(rushlight.quint4x2, per_row=True))


_lazy.complete(__name__)
