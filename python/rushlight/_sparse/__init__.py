"""Sparse tensors: their class, and the table of ops that it serves; see Note [Sparse tensors]."""

from rushlight._sparse import _conversion, _pointwise, _products, _reductions, _shapes
from rushlight._sparse._making import factory_for
from rushlight._sparse._tensor import class_for

__all__ = [
    "_conversion",
    "_pointwise",
    "_products",
    "_reductions",
    "_shapes",
    "class_for",
    "factory_for",
]
