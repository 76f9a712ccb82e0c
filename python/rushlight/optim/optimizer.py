"""The base class of optimizers."""

from __future__ import annotations

import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._C import _optimizer_zero_grad
from rushlight._core import _types
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy
from rushlight.utils.hooks import RemovableHandle

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

ParamsT = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
StateDict = dict[str, Any]
_Hook = Callable[..., Any]
_Hooks = OrderedDict[int, _Hook]

_MOMENTS = ("step", "state_dict", "load_state_dict")
_HOOK_TABLES = [
    f"_optimizer_{moment}_{side}_hooks" for moment in _MOMENTS for side in ("pre", "post")
]
_global_pre_hooks: _Hooks = OrderedDict()
_global_post_hooks: _Hooks = OrderedDict()


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


required = _Required()
"""As a default, says that every group must give the option."""


def _register(hooks: _Hooks, hook: _Hook, prepend: bool = False) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def register_optimizer_step_pre_hook(hook: _Hook) -> RemovableHandle:
    """Call `hook(optimizer, args, kwargs)` before the step of every optimizer."""
    return _register(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: _Hook) -> RemovableHandle:
    """Call `hook(optimizer, args, kwargs)` after the step of every optimizer."""
    return _register(_global_post_hooks, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        self = args[0]
        self._opt_called = True  # schedulers warn if they step first
        if _global_pre_hooks or self._optimizer_step_pre_hooks:
            for hook in [*_global_pre_hooks.values(), *self._optimizer_step_pre_hooks.values()]:
                if (changed := hook(self, args, kwargs)) is None:
                    continue
                if not isinstance(changed, tuple) or len(changed) != 2:
                    raise RuntimeError(
                        f"a step pre-hook must return None or (args, kwargs), not {changed!r}"
                    )
                args, kwargs = changed
        result = step(*args, **kwargs)
        if _global_post_hooks or self._optimizer_step_post_hooks:
            for hook in [*self._optimizer_step_post_hooks.values(), *_global_post_hooks.values()]:
                hook(self, args, kwargs)
        return result

    vars(hooked)["hooked"] = True
    return hooked


def _copied(value: Any, device: Any = None, dtype: Any = None) -> Any:
    """A copy of saved state. Its tensors, except for `step`, get this device and dtype."""
    import copy

    if isinstance(value, Tensor):
        return value.to(device or value.device, dtype or value.dtype, copy=True)
    if isinstance(value, dict):
        return {
            key: _copied(item) if key == "step" else _copied(item, device, dtype)
            for key, item in value.items()
        }
    if type(value) in (list, tuple, set):
        return type(value)(_copied(item, device, dtype) for item in value)
    return copy.deepcopy(value)


class Optimizer:
    """Holds groups of parameters with their options, and `state[param]` for each parameter.

    A subclass passes its default options to `__init__`, and defines `step`.
    """

    _optimizer_step_pre_hooks: _Hooks
    _optimizer_step_post_hooks: _Hooks
    _optimizer_state_dict_pre_hooks: _Hooks
    _optimizer_state_dict_post_hooks: _Hooks
    _optimizer_load_state_dict_pre_hooks: _Hooks
    _optimizer_load_state_dict_post_hooks: _Hooks

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError(
                "Optimizer: params must be an iterable of Tensors or dicts, not one Tensor;"
                " put it in a list"
            )
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        self._enable_hooks()
        given: list[Any] = list(params)
        if not given:
            raise ValueError(
                "optimizer got an empty parameter list; is the iterator already used up, or are"
                " the layers in a plain list instead of an nn.ModuleList?"
            )
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _enable_hooks(self) -> None:
        for table in _HOOK_TABLES:
            vars(self).setdefault(table, OrderedDict())
        cls: Any = type(self)
        if not getattr(cls.step, "hooked", False):
            cls.step = _with_hooks(cls.step)

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._enable_hooks()

    def __repr__(self) -> str:
        text = f"{type(self).__name__} ("
        for number, group in enumerate(self.param_groups):
            text += f"\nParameter Group {number}\n"
            text += "".join(
                f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params"
            )
        return text + ")"

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. `closure` recomputes the gradients and returns the loss."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        _optimizer_zero_grad(self.param_groups, not not set_to_none)  # noqa: SIM208

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add `{"params": ..., option: ...}`. The options that it leaves out get their defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(
                f"add_param_group: a group must be a dict, not {type(param_group).__name__}"
            )
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError(
                "add_param_group: the order of a set changes between runs, so that a saved state"
                " would not fit; pass a list"
            )
        given = [given] if isinstance(given, Tensor) else list(given)
        names = [item[0] for item in given if isinstance(item, tuple)]
        params = [item[1] if isinstance(item, tuple) else item for item in given]
        is_named = bool(names) or "param_names" in param_group
        if (names and len(names) != len(params)) or (
            self.param_groups and is_named != ("param_names" in self.param_groups[0])
        ):
            raise ValueError("add_param_group: give names to all the parameters, or to none")
        self._check_new(params)
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(f"add_param_group: the group lacks the required option {name}")

        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def _check_new(self, params: list[Any]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(
                    f"optimizer can only optimize Tensors, but was given {type(param).__name__}"
                )
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise ValueError(
                    "can't optimize a non-leaf Tensor; call requires_grad_() after the last op"
                    " that makes it, such as to() or a multiplication"
                )
        distinct = {id(param) for param in params}
        if len(distinct) != len(params):
            import warnings

            message = "a group has duplicate parameters, which each step will update twice"
            warnings.warn(message, stacklevel=4)
        if any(id(param) in distinct for group in self.param_groups for param in group["params"]):
            raise ValueError("some parameters appear in more than one parameter group")

    def state_dict(self) -> StateDict:
        """The state and the groups, with each parameter replaced by its number. Not a copy."""
        for hook in list(self._optimizer_state_dict_pre_hooks.values()):
            hook(self)
        numbers: dict[int, int] = {}
        groups = []
        start = 0
        for group in self.param_groups:
            fresh = {id(p): n for n, p in enumerate(group["params"], start) if id(p) not in numbers}
            numbers.update(fresh)
            start += len(group["params"])
            options = {key: value for key, value in group.items() if key != "params"}
            groups.append({**options, "params": [numbers[id(p)] for p in group["params"]]})
        state = {
            numbers[id(key)] if isinstance(key, Tensor) else key: value
            for key, value in self.state.items()
        }
        result = {"state": state, "param_groups": groups}
        for hook in list(self._optimizer_state_dict_post_hooks.values()):
            if (changed := hook(self, result)) is not None:
                result = changed
        return result

    def _state_dtype(self, param: Tensor) -> _types.dtype:
        return param.dtype

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take the state and the options of an optimizer with groups of the same sizes."""
        import copy

        state_dict = dict(state_dict)
        for hook in list(self._optimizer_load_state_dict_pre_hooks.values()):
            if (changed := hook(self, state_dict)) is not None:
                state_dict = changed
        groups = copy.deepcopy(state_dict["param_groups"])
        ours, theirs = ([len(g["params"]) for g in side] for side in (self.param_groups, groups))
        if ours != theirs:
            raise ValueError(
                "load_state_dict: the loaded state dict doesn't match the size of the optimizer's"
                f" groups: it has groups of {theirs} parameters, and the optimizer {ours}"
            )
        params: dict[int, Tensor] = {}
        for group, saved in zip(self.param_groups, groups, strict=True):
            params.update(zip(saved["params"], group["params"], strict=True))
            saved["params"] = group["params"]
            if "param_names" in group:
                saved.setdefault("param_names", group["param_names"])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            if key in params:
                param = params[key]
                dtype = self._state_dtype(param) if param.is_floating_point() else None
                state[param] = _copied(value, param.device, dtype)
            else:
                state[key] = _copied(value)
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in list(self._optimizer_load_state_dict_post_hooks.values()):
            hook(self)

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new arguments."""
        return _register(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return _register(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return _register(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`. It may return another."""
        return _register(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before loading. It may return another."""
        return _register(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` after loading."""
        return _register(self._optimizer_load_state_dict_post_hooks, hook, prepend)


_lazy.complete(__name__)
