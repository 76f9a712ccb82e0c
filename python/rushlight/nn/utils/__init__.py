"""Tools for gradients, weights and sequences."""

from rushlight._imports import _lazy
from rushlight.nn.utils import parametrizations as parametrizations
from rushlight.nn.utils import parametrize as parametrize
from rushlight.nn.utils import rnn as rnn
from rushlight.nn.utils._reparametrize import *
from rushlight.nn.utils.clip_grad import *
from rushlight.nn.utils.convert_parameters import *
from rushlight.nn.utils.fusion import *
from rushlight.nn.utils.init import *
from rushlight.nn.utils.memory_format import *

_lazy.complete(__name__)

_lazy.export_all(__name__, "parametrizations", "parametrize", "rnn")
