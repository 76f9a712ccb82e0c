"""The functions behind the layers and losses of `nn`."""

from rushlight._imports import _lazy
from rushlight.nn.functional._activations import *
from rushlight.nn.functional._attention import *
from rushlight.nn.functional._fractional_pooling import *
from rushlight.nn.functional._layers import *
from rushlight.nn.functional._losses import *
from rushlight.nn.functional._pooling import *

vars().pop("overridable")
_lazy.export_all(__name__)
