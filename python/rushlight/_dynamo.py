"""The controls of PyTorch's compiler. Rushlight runs eagerly, so they have no effect."""

from rushlight._imports._submodules import add_submodule
from rushlight.compiler import allow_in_graph, disable, is_compiling, reset

__all__ = ["allow_in_graph", "config", "disable", "graph_break", "is_compiling", "reset"]

config = add_submodule(
    __name__, "config", cache_size_limit=8, recompile_limit=8, suppress_errors=False, verbose=False
)

graph_break = reset


def mark_dynamic(t: object, index: object, **limits: object) -> None:
    """Every size is dynamic already."""


mark_static = maybe_mark_dynamic = mark_dynamic
