"""The settings of PyTorch's code generator. Rushlight runs eagerly, so they have no effect."""

from types import SimpleNamespace

from rushlight._imports._submodules import add_submodule

config = add_submodule(__name__, "config", cpp=SimpleNamespace(), triton=SimpleNamespace())
