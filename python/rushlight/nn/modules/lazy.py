"""Modules that learn the shapes of their parameters from their first input."""

from __future__ import annotations

from typing import Any

from rushlight._core._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


def _initialize(module: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Models that Rushlight 0.1.0 saved name this as their hook."""
    module._infer_parameters(module, args, keywords)


class LazyModuleMixin(Module):
    """Calls `initialize_parameters` before the first `forward`, then becomes `cls_to_become`."""

    cls_to_become: type[Module] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # PyTorch's names, since a saved model refers to them.
        self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(
            self._infer_parameters, with_kwargs=True
        )

    def _lazy_load_hook(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Gives each member that has no shape yet that of its saved value."""
        for name, member in {**self._parameters, **self._buffers}.items():
            saved = state_dict.get(prefix + name)
            if is_lazy(member) and isinstance(saved, Tensor) and not is_lazy(saved):
                member.materialize(saved.shape)

    def _infer_parameters(self, module: Any, args: Any, kwargs: dict[str, Any]) -> None:
        module.initialize_parameters(*args, **kwargs)
        if module.has_uninitialized_params():
            raise RuntimeError(f"module {type(module).__name__} has not been fully initialized")
        hooks = module._forward_pre_hooks
        del hooks[next(k for k, x in hooks.items() if x in (_initialize, module._infer_parameters))]
        vars(module).pop("_initialize_hook", None)
        if handle := vars(module).pop("_load_hook", None):
            handle.remove()
        if module.cls_to_become is not None:
            module.__class__ = module.cls_to_become

    def initialize_parameters(self, input: Tensor) -> None:
        """Materializes the parameters and buffers. It gets the arguments of `forward`."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether a parameter or a buffer is still waiting for its shape."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))
