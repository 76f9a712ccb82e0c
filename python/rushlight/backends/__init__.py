"""PyTorch's switches for its libraries. They keep the values they are given, and have no effect."""

from rushlight._imports import _lazy
from rushlight.backends import cpu, cuda, cudnn, mha, mkl, mkldnn, mps, openmp, quantized

__all__ = ["cpu", "cuda", "cudnn", "mha", "mkl", "mkldnn", "mps", "openmp", "quantized"]

fp32_precision = "none"


_lazy.complete(__name__)
