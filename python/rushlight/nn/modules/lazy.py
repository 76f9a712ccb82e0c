"""Modules that learn the shapes of their parameters from their first input."""

from __future__ import annotations

from typing import Any

from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


def _initialize(module: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **keywords)
    if module.has_uninitialized_params():
        raise RuntimeError(f"module {type(module).__name__} has not been fully initialized")
    hooks = module._forward_pre_hooks
    del hooks[next(key for key, hook in hooks.items() if hook is _initialize)]
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become


class LazyModuleMixin(Module):
    """Calls `initialize_parameters` before the first `forward`, then becomes `cls_to_become`."""

    cls_to_become: type[Module] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_forward_pre_hook(_initialize, with_kwargs=True)

    def initialize_parameters(self, input: Tensor) -> None:
        """Materializes the parameters and buffers. It gets the arguments of `forward`."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether a parameter or a buffer is still waiting for its shape."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))
