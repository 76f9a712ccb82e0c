"""Tuples, lists and dicts of tensors, under the names that programs import."""

from rushlight._core._tree import leaves as tree_leaves
from rushlight._core._tree import mapped as tree_map

__all__ = ["tree_leaves", "tree_map"]
