"""Finds the names that the caller has for its tensors."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType

from rushlight._core._tensor import Tensor


def named_tensors(frame: FrameType) -> Iterator[tuple[str, Tensor]]:
    """The tensors in a frame's variables, locals first, and then its modules' parameters."""
    variables = {**frame.f_locals}
    variables |= {name: value for name, value in frame.f_globals.items() if name not in variables}
    # A name such as `_` or `_3` is the console's, for an earlier result. `type`, unlike
    # `isinstance`, runs none of an object's code.
    public = [(name, value) for name, value in variables.items() if str(name)[:1].isalpha()]
    yield from ((name, value) for name, value in public if issubclass(type(value), Tensor))
    if nn := sys.modules.get("rushlight.nn"):
        for name, value in public:
            if issubclass(type(value), nn.Module) and "_parameters" in vars(value):
                yield from value.named_parameters(prefix=name)
                yield from value.named_buffers(prefix=name)
