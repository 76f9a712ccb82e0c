"""The wrapper with which scripts spread a model over devices. Here a model runs on one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._core._tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["DataParallel"]


def _moved(value: Any, device: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if type(value) in (list, tuple):
        return type(value)(_moved(item, device) for item in value)
    if type(value) is dict:
        return {key: _moved(item, device) for key, item in value.items()}
    return value


class DataParallel(Module):
    """Runs `module` on the whole batch: on the first of `device_ids`, if there is a CUDA GPU."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids = list(device_ids or [0]) if rushlight.cuda.is_available() else []
        self.output_device = output_device
        self.dim = dim
        if self.device_ids:
            module.to(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        inputs, kwargs = _moved((inputs, kwargs), self.device_ids[0])
        result = self.module(*inputs, **kwargs)
        return result if self.output_device is None else _moved(result, self.output_device)
