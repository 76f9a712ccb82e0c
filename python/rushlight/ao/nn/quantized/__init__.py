"""Quantized tables. `dynamic` has the layers that multiply."""

from rushlight._imports import _lazy
from rushlight._imports._submodules import add_submodule, adopt
from rushlight.ao.nn.quantized import _packing, _tables
from rushlight.ao.nn.quantized._tables import Embedding, EmbeddingBag

__all__ = ["Embedding", "EmbeddingBag"]


def _place(package: str, name: str, *layers: type) -> None:
    """Gives classes PyTorch's paths, which pickles of whole models record."""
    members = {layer.__name__: layer for layer in layers}
    adopt(
        add_submodule(_lazy.load(f"ao.nn.{package}.modules").__name__, name, **members).__name__,
        members,
    )


_place("quantized", "linear", _packing.LinearPackedParams)
_place("quantized", "embedding_ops", Embedding, EmbeddingBag, _tables.EmbeddingPackedParams)
_lazy.complete(__name__)
