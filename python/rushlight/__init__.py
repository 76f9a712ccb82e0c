"""PyTorch's tensors and autograd, small and fast: `import rushlight as torch`."""

import builtins as _builtins
import sys as _sys
from os import environ as _environ

from rushlight import _C
from rushlight._C import *
from rushlight._C import Generator as Generator
from rushlight._C import OutOfMemoryError as OutOfMemoryError
from rushlight._C import Size as Size
from rushlight._C import _sample_dirichlet as _sample_dirichlet
from rushlight._C import _standard_gamma as _standard_gamma
from rushlight._C import default_generator as default_generator
from rushlight._core import _types
from rushlight._core._dtypes import *
from rushlight._core._grad_mode import enable_grad as enable_grad
from rushlight._core._grad_mode import inference_mode as inference_mode
from rushlight._core._grad_mode import no_grad as no_grad
from rushlight._core._grad_mode import set_grad_enabled as set_grad_enabled
from rushlight._core._tensor import Tensor as Tensor
from rushlight._core._typed_tensors import *
from rushlight._core._types import channels_last as channels_last
from rushlight._core._types import channels_last_3d as channels_last_3d
from rushlight._core._types import contiguous_format as contiguous_format
from rushlight._core._types import device as device
from rushlight._core._types import dtype as dtype
from rushlight._core._types import layout as layout
from rushlight._core._types import memory_format as memory_format
from rushlight._core._types import per_channel_affine as per_channel_affine
from rushlight._core._types import (
    per_channel_affine_float_qparams as per_channel_affine_float_qparams,
)
from rushlight._core._types import per_channel_symmetric as per_channel_symmetric
from rushlight._core._types import per_tensor_affine as per_tensor_affine
from rushlight._core._types import per_tensor_symmetric as per_tensor_symmetric
from rushlight._core._types import preserve_format as preserve_format
from rushlight._core._types import qscheme as qscheme
from rushlight._core._types import set_default_device as set_default_device
from rushlight._core._types import sparse_coo as sparse_coo
from rushlight._core._types import sparse_csc as sparse_csc
from rushlight._core._types import sparse_csr as sparse_csr
from rushlight._core._types import strided as strided
from rushlight._core._unique import unique as unique
from rushlight._core._unique import unique_consecutive as unique_consecutive
from rushlight._imports._lazy import StandInModules as _StandInModules
from rushlight._imports._moved import FormerPaths as _FormerPaths
from rushlight.torch_version import __version__ as __version__

_C._install(Tensor, _types.DTYPES, _types.MEMORY_FORMATS, strided, device)
_sys.meta_path += [_FormerPaths(), _StandInModules()]  # type: ignore[list-item, unused-ignore]
if "PMI_RANK" in _environ or "OMPI_COMM_WORLD_RANK" in _environ or "SLURM_PROCID" in _environ:
    from rushlight._core import _ranks

    _ranks.adopt()

e = 2.718281828459045
pi = 3.141592653589793
inf = _builtins.float("inf")
nan = _builtins.float("nan")
newaxis = None

TYPE_CHECKING = False  # importing typing would take longer than all of Rushlight
if TYPE_CHECKING:
    from rushlight._lazy_names import *
else:
    from rushlight._imports._lazy import find as __getattr__
    from rushlight._imports._lazy import names as __dir__
