"""Layers with quantized weights, which take and give floats."""

from rushlight._imports import _lazy
from rushlight.ao.nn.quantized import _place
from rushlight.ao.nn.quantized.dynamic._linear import Linear
from rushlight.ao.nn.quantized.dynamic._recurrent import (
    GRU,
    LSTM,
    GRUCell,
    LSTMCell,
    PackedParameter,
    RNNCell,
)

__all__ = ["GRU", "LSTM", "GRUCell", "LSTMCell", "Linear", "RNNCell"]

_place("quantized.dynamic", "linear", Linear)
_place("quantized.dynamic", "rnn", GRU, LSTM, GRUCell, LSTMCell, PackedParameter, RNNCell)
_lazy.complete(__name__)
