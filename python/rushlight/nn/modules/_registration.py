"""Adding hooks to one module, or to all. `_hooks.py` calls them.

A hook that returns something other than None replaces the value that it is about.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from rushlight.utils.hooks import RemovableHandle

_Hook = Callable[..., Any]
CALL_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
HOOK_TABLES = (
    *CALL_HOOKS,
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)
_MEMBER_HOOKS = {kind: f"_{kind}_registration_hooks" for kind in ("parameter", "buffer", "module")}


class _WrappedHook:
    """A hook that runs before loading, and the module that it takes first, if it takes one."""

    __module__ = "rushlight.nn.modules.module"  # the path by which checkpoints know it

    def __init__(self, hook: _Hook, module: object = None) -> None:
        self.__setstate__({"hook": hook, "module": module})

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args) if self.module is None else self.hook(self.module(), *args)

    def __getstate__(self) -> dict[str, Any]:
        module = self.module and self.module()
        return {"hook": self.hook, "with_module": module is not None, "module": module}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.hook: _Hook = state["hook"]
        self.module = None if state.get("module") is None else weakref.ref(state["module"])


class Hookable:
    """A part of Module: its tables of hooks."""

    _has_global_hooks = False
    _is_full_backward_hook: bool | None = None

    def _add_hook(
        self, table: str, hook: _Hook, prepend: bool = False, **flags: bool
    ) -> RemovableHandle:
        hooks = getattr(self, table)
        marks = [getattr(self, f"{table}_{flag}") for flag, is_set in flags.items() if is_set]
        handle = RemovableHandle(hooks, extra_dict=marks)
        while handle.id in hooks:  # taken by a hook that was pickled in another process
            handle = RemovableHandle(hooks, extra_dict=marks)
        hooks[handle.id] = hook
        hooks.move_to_end(handle.id, last=not prepend)
        for marked in marks:
            marked[handle.id] = True
        return handle

    def _has_call_hooks(self) -> bool:
        return any(vars(self).get(name) for name in CALL_HOOKS)

    def register_forward_pre_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs])` before `forward`."""
        return self._add_hook("_forward_pre_hooks", hook, prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self,
        hook: _Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs], output)` after `forward`."""
        return self._add_hook(
            "_forward_hooks", hook, prepend, with_kwargs=with_kwargs, always_called=always_call
        )

    def register_full_backward_pre_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, grad_output)` when the backward pass reaches the outputs."""
        return self._add_hook("_backward_pre_hooks", hook, prepend)

    def register_full_backward_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` when it reaches the positional inputs."""
        return self._add_backward_hook(hook, prepend, is_full=True)

    def register_backward_hook(self, hook: _Hook) -> RemovableHandle:
        """The older form, whose gradients are those of the last op in `forward`."""
        return self._add_backward_hook(hook, False, is_full=False)

    def _add_backward_hook(self, hook: _Hook, prepend: bool, is_full: bool) -> RemovableHandle:
        if vars(self)["_backward_hooks"] and self._is_full_backward_hook != is_full:
            raise RuntimeError("Cannot use both regular and full backward hooks on one module")
        self._is_full_backward_hook = is_full
        return self._add_hook("_backward_hooks", hook, prepend)

    def register_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before the module's state is collected."""
        return self._add_hook("_state_dict_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, local_metadata)` after it is collected."""
        return self._add_hook("_state_dict_hooks", hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook` with the module and the arguments of `_load_from_state_dict`."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: _Hook, with_module: bool = False
    ) -> RemovableHandle:
        wrapped = _WrappedHook(hook, self if with_module else None)
        return self._add_hook("_load_state_dict_pre_hooks", wrapped)

    def register_load_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)` after the module and its children are loaded."""
        return self._add_hook("_load_state_dict_post_hooks", hook)


class _GlobalHooks(Hookable):
    """The hooks of all modules, which run before each module's own."""

    def __init__(self) -> None:
        tables = (*HOOK_TABLES, *_MEMBER_HOOKS.values())
        vars(self).update({name: OrderedDict() for name in tables})

    def _add_hook(
        self, table: str, hook: _Hook, prepend: bool = False, **flags: bool
    ) -> RemovableHandle:
        handle = super()._add_hook(table, hook, prepend, **flags)
        self.review()
        return handle

    def review(self) -> None:
        Hookable._has_global_hooks = self._has_call_hooks()

    def review_member(self, kind: str, module: object, name: str, value: Any) -> Any:
        """What is registered in place of `value`."""
        for hook in list(vars(self)[_MEMBER_HOOKS[kind]].values()):
            if (changed := hook(module, name, value)) is not None:
                value = changed
        return value


global_hooks = _GlobalHooks()


def register_module_forward_pre_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, args)` before every module's `forward`."""
    return global_hooks.register_forward_pre_hook(hook)


def register_module_forward_hook(
    hook: _Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Calls `hook(module, args[, kwargs], output)` after every module's `forward`."""
    return global_hooks.register_forward_hook(
        hook, with_kwargs=with_kwargs, always_call=always_call
    )


def register_module_full_backward_pre_hook(hook: _Hook) -> RemovableHandle:
    """`register_full_backward_pre_hook` for every module."""
    return global_hooks.register_full_backward_pre_hook(hook)


def register_module_full_backward_hook(hook: _Hook) -> RemovableHandle:
    """`register_full_backward_hook` for every module."""
    return global_hooks.register_full_backward_hook(hook)


def register_module_backward_hook(hook: _Hook) -> RemovableHandle:
    """`register_backward_hook` for every module."""
    return global_hooks.register_backward_hook(hook)


def register_module_parameter_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, parameter)` whenever a module gains a parameter."""
    return global_hooks._add_hook(_MEMBER_HOOKS["parameter"], hook)


def register_module_buffer_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, buffer)` whenever a module gains a buffer."""
    return global_hooks._add_hook(_MEMBER_HOOKS["buffer"], hook)


def register_module_module_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, child)` whenever a module gains a child."""
    return global_hooks._add_hook(_MEMBER_HOOKS["module"], hook)
