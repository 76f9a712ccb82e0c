"""PyTorch's path to these names, which its pickles and libraries use."""

from rushlight._core._tensor import Tensor as Tensor
from rushlight._utils import _rebuild_from_type_v2 as _rebuild_from_type_v2
