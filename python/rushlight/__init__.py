"""PyTorch's tensors and autograd, small and fast: `import rushlight as torch`."""

import builtins as _builtins
from os import environ as _environ

from rushlight import _C, _types
from rushlight._C import *
from rushlight._C import Generator as Generator
from rushlight._C import OutOfMemoryError as OutOfMemoryError
from rushlight._C import Size as Size
from rushlight._C import _sample_dirichlet as _sample_dirichlet
from rushlight._C import _standard_gamma as _standard_gamma
from rushlight._C import default_generator as default_generator
from rushlight._dtypes import *
from rushlight._grad_mode import enable_grad as enable_grad
from rushlight._grad_mode import inference_mode as inference_mode
from rushlight._grad_mode import no_grad as no_grad
from rushlight._grad_mode import set_grad_enabled as set_grad_enabled
from rushlight._tensor import Tensor as Tensor
from rushlight._typed_tensors import *
from rushlight._types import channels_last as channels_last
from rushlight._types import channels_last_3d as channels_last_3d
from rushlight._types import contiguous_format as contiguous_format
from rushlight._types import device as device
from rushlight._types import dtype as dtype
from rushlight._types import layout as layout
from rushlight._types import memory_format as memory_format
from rushlight._types import per_channel_affine as per_channel_affine
from rushlight._types import per_channel_affine_float_qparams as per_channel_affine_float_qparams
from rushlight._types import per_channel_symmetric as per_channel_symmetric
from rushlight._types import per_tensor_affine as per_tensor_affine
from rushlight._types import per_tensor_symmetric as per_tensor_symmetric
from rushlight._types import preserve_format as preserve_format
from rushlight._types import qscheme as qscheme
from rushlight._types import set_default_device as set_default_device
from rushlight._types import strided as strided
from rushlight._unique import unique as unique
from rushlight._unique import unique_consecutive as unique_consecutive
from rushlight.torch_version import __version__ as __version__

_C._install(Tensor, _types.DTYPES, _types.MEMORY_FORMATS, strided, device)
if "PMI_RANK" in _environ or "OMPI_COMM_WORLD_RANK" in _environ or "SLURM_PROCID" in _environ:
    from rushlight import _ranks

    _ranks.adopt()

e = 2.718281828459045
pi = 3.141592653589793
inf = _builtins.float("inf")
nan = _builtins.float("nan")
newaxis = None

TYPE_CHECKING = False  # importing typing would take longer than all of Rushlight
if TYPE_CHECKING:
    from rushlight import __config__ as __config__
    from rushlight import _dynamo as _dynamo
    from rushlight import _inductor as _inductor
    from rushlight import accelerator as accelerator
    from rushlight import amp as amp
    from rushlight import ao as ao
    from rushlight import autograd as autograd
    from rushlight import backends as backends
    from rushlight import compiler as compiler
    from rushlight import cpu as cpu
    from rushlight import cuda as cuda
    from rushlight import distributed as distributed
    from rushlight import distributions as distributions
    from rushlight import export as export
    from rushlight import fft as fft
    from rushlight import func as func
    from rushlight import functional as functional
    from rushlight import fx as fx
    from rushlight import hub as hub
    from rushlight import jit as jit
    from rushlight import library as library
    from rushlight import linalg as linalg
    from rushlight import mps as mps
    from rushlight import multiprocessing as multiprocessing
    from rushlight import nested as nested
    from rushlight import nn as nn
    from rushlight import onnx as onnx
    from rushlight import opencl as opencl
    from rushlight import optim as optim
    from rushlight import profiler as profiler
    from rushlight import quantization as quantization
    from rushlight import random as random
    from rushlight import return_types as return_types
    from rushlight import safetensors as safetensors
    from rushlight import serialization as serialization
    from rushlight import sparse as sparse
    from rushlight import special as special
    from rushlight import storage as storage
    from rushlight import testing as testing
    from rushlight import torch_version as torch_version
    from rushlight import types as types
    from rushlight import utils as utils
    from rushlight import version as version
    from rushlight import vision as vision
    from rushlight import xpu as xpu
    from rushlight._alias import use_as_torch as use_as_torch
    from rushlight._asarray import asarray as asarray
    from rushlight._explain.graphs import graph as graph
    from rushlight._explain.memory import explain as explain
    from rushlight._histogram import histogramdd as histogramdd
    from rushlight._layer_ops import adaptive_max_pool1d as adaptive_max_pool1d
    from rushlight._layer_ops import (
        binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
    )
    from rushlight._layer_ops import cosine_embedding_loss as cosine_embedding_loss
    from rushlight._layer_ops import embedding as embedding
    from rushlight._layer_ops import hinge_embedding_loss as hinge_embedding_loss
    from rushlight._layer_ops import kl_div as kl_div
    from rushlight._layer_ops import margin_ranking_loss as margin_ranking_loss
    from rushlight._layer_ops import max_pool1d_with_indices as max_pool1d_with_indices
    from rushlight._layer_ops import poisson_nll_loss as poisson_nll_loss
    from rushlight._layer_ops import triplet_margin_loss as triplet_margin_loss
    from rushlight._lowrank import pca_lowrank as pca_lowrank
    from rushlight._lowrank import svd_lowrank as svd_lowrank
    from rushlight._lu import lu as lu
    from rushlight._old_ops import range as range
    from rushlight._queries import _assert as _assert
    from rushlight._queries import get_device_module as get_device_module
    from rushlight._queries import is_storage as is_storage
    from rushlight._queries import typename as typename
    from rushlight._settings import set_default_tensor_type as set_default_tensor_type
    from rushlight._settings import set_printoptions as set_printoptions
    from rushlight._shapes import broadcast_shapes as broadcast_shapes
    from rushlight._shapes import einsum as einsum
    from rushlight._shapes import gradient as gradient
    from rushlight._shapes import nonzero as nonzero
    from rushlight._shapes import tensordot as tensordot
    from rushlight._type_info import finfo as finfo
    from rushlight._type_info import iinfo as iinfo
    from rushlight.amp import GradScaler as GradScaler
    from rushlight.amp import autocast as autocast
    from rushlight.amp import is_autocast_enabled as is_autocast_enabled
    from rushlight.amp.autocast_mode import get_autocast_cpu_dtype as get_autocast_cpu_dtype
    from rushlight.amp.autocast_mode import get_autocast_dtype as get_autocast_dtype
    from rushlight.amp.autocast_mode import get_autocast_gpu_dtype as get_autocast_gpu_dtype
    from rushlight.amp.autocast_mode import is_autocast_cpu_enabled as is_autocast_cpu_enabled
    from rushlight.backends._switches import (
        are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled,
    )
    from rushlight.backends._switches import (
        get_float32_matmul_precision as get_float32_matmul_precision,
    )
    from rushlight.backends._switches import get_num_interop_threads as get_num_interop_threads
    from rushlight.backends._switches import (
        is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled,  # noqa: E501
    )
    from rushlight.backends._switches import (
        set_float32_matmul_precision as set_float32_matmul_precision,
    )
    from rushlight.backends._switches import set_flush_denormal as set_flush_denormal
    from rushlight.backends._switches import set_num_interop_threads as set_num_interop_threads
    from rushlight.backends._switches import (
        use_deterministic_algorithms as use_deterministic_algorithms,
    )
    from rushlight.compiler import compile as compile
    from rushlight.func import vmap as vmap
    from rushlight.serialization import load as load
    from rushlight.serialization import save as save
    from rushlight.storage import TypedStorage as TypedStorage
    from rushlight.storage import UntypedStorage as UntypedStorage
    from rushlight.utils.dlpack import from_dlpack as from_dlpack
    from rushlight.utils.dlpack import to_dlpack as to_dlpack
else:
    from rushlight._lazy import find as __getattr__
    from rushlight._lazy import names as __dir__
