"""Transforms of whole samples: images, videos, masks, boxes and key points, in any nest."""

from rushlight._imports import _lazy
from rushlight.vision.transforms._geometry import InterpolationMode as InterpolationMode
from rushlight.vision.transforms.v2 import functional as functional
from rushlight.vision.transforms.v2._colour import *
from rushlight.vision.transforms.v2._geometry import *
from rushlight.vision.transforms.v2._samples import *
from rushlight.vision.transforms.v2._transform import Compose as Compose
from rushlight.vision.transforms.v2._transform import RandomApply as RandomApply
from rushlight.vision.transforms.v2._transform import RandomChoice as RandomChoice
from rushlight.vision.transforms.v2._transform import RandomOrder as RandomOrder
from rushlight.vision.transforms.v2._transform import Transform as Transform
from rushlight.vision.transforms.v2._transform import query_chw as query_chw
from rushlight.vision.transforms.v2._transform import query_size as query_size

_lazy.export_all(__name__, "functional")
_lazy.complete(__name__)
