"""Ops for detectors, and the blocks of models."""

from rushlight._imports import _lazy
from rushlight._imports._submodules import add_submodule as _add_submodule
from rushlight.vision.ops import boxes as boxes
from rushlight.vision.ops import misc as misc
from rushlight.vision.ops._losses import *
from rushlight.vision.ops._regions import *
from rushlight.vision.ops.boxes import *
from rushlight.vision.ops.misc import *

_add_submodule(__name__, "roi_align", RoIAlign=RoIAlign, roi_align=roi_align)
_add_submodule(__name__, "roi_pool", RoIPool=RoIPool, roi_pool=roi_pool)
_add_submodule(
    __name__, "stochastic_depth", StochasticDepth=StochasticDepth, stochastic_depth=stochastic_depth
)
_lazy.export_all(__name__, "boxes", "misc")
_lazy.complete(__name__)
