"""A sparse tensor as text, in PyTorch's form."""

from __future__ import annotations

import functools

from rushlight import _C
from rushlight._core import _dtypes
from rushlight._core._tensor import Tensor

_START = "tensor("


@functools.cache
def _class_named(name: str) -> type[Tensor]:
    return type(name, (Tensor,), {})


def _part(name: str, tensor: Tensor) -> str:
    """A dense tensor prints after its class's name, and lines its rows up under that."""
    text = repr(Tensor._make_subclass(_class_named(f"{_START}{name}=tensor"), tensor.detach()))
    if tensor.is_meta or not tensor.numel():
        return f"{name}=tensor({'...' if tensor.is_meta else '[]'}, size={tuple(tensor.shape)})"
    return text[len(_START) : text.rindex("]") + 1] + ")"


def describe(tensor: Tensor, parts: dict[str, Tensor], count: int) -> str:
    indent = " " * len(_START)
    text = _START + f",\n{indent}".join(_part(name, part) for name, part in parts.items())
    notes = [] if tensor.is_cpu else [f"device='{tensor.device}'"]
    notes += [f"size={tuple(tensor.shape)}", f"nnz={count}"]
    if tensor.dtype not in (_C.get_default_dtype(), _dtypes.int64, _dtypes.bool, _dtypes.complex64):
        notes.append(f"dtype={tensor.dtype}")
    notes.append(f"layout={tensor.layout}")
    if tensor.requires_grad:
        notes.append(
            f"grad_fn=<{tensor.grad_fn.name()}>" if tensor.grad_fn else "requires_grad=True"
        )
    column = len(text) - text.rfind("\n") + 1
    for place, note in enumerate(notes):
        wraps = column + len(note) + 2 > _C._get_printoptions()[3] or (
            place == 0 and tensor.is_sparse
        )
        text += f",\n{indent}{note}" if wraps else f", {note}"
        column = (len(indent) if wraps else column + 2) + len(note)
    return text + ")"
