"""How PyTorch's checkpoints hold the packed weights of quantized layers."""

from __future__ import annotations

from typing import Any


class ScriptObject:
    """Plain data, under the name of the class of PyTorch's that it is the state of."""

    __module__ = "rushlight"

    def __init__(self, kind: str, state: Any) -> None:
        self.kind, self.state = kind, state

    def __getstate__(self) -> tuple[Any, str]:
        return self.state, self.kind

    def __setstate__(self, saved: tuple[Any, str]) -> None:
        if not (isinstance(saved, tuple) and len(saved) == 2 and isinstance(saved[1], str)):
            raise TypeError("a ScriptObject's state must be a pair that ends with its class")
        self.state, self.kind = saved
