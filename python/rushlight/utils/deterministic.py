"""Whether `use_deterministic_algorithms` also fills the memory that `empty` hands out."""

import sys
from types import ModuleType

from rushlight import _C
from rushlight.backends._switches import _state

fill_uninitialized_memory: bool


class _Settings(ModuleType):
    @property
    def fill_uninitialized_memory(self) -> bool:
        return bool(_state.fills_memory)

    @fill_uninitialized_memory.setter
    def fill_uninitialized_memory(self, fills: bool) -> None:
        _state.fills_memory = bool(fills)
        _C._set_determinism(_state.is_deterministic, _state.fills_memory)


sys.modules[__name__].__class__ = _Settings
