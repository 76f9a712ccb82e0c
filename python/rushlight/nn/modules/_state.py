"""Collecting the state_dict of a tree of modules, and loading one."""

from __future__ import annotations

import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from rushlight import _C
from rushlight.__future__ import get_swap_module_params_on_conversion
from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.nn.parameter import Parameter, is_lazy

EXTRA_STATE = "_extra_state"
_COMPILED = "_orig_mod"  # the child of a module that `compile` returns


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"_IncompatibleKeys(missing_keys={self.missing_keys},"
            f" unexpected_keys={self.unexpected_keys})"
        )


def own_tensors(module: Stateful) -> dict[str, Tensor]:
    """The parameters and the persistent buffers that `module` holds directly."""
    members = {**module._parameters, **module._buffers}
    transient = module._non_persistent_buffers_set
    return {name: x for name, x in members.items() if x is not None and name not in transient}


def load_tensor(module: Stateful, name: str, key: str, value: Any, assign: bool) -> str | None:
    """Gives a parameter or a buffer its saved value, or says why it cannot."""
    target = module._parameters[name] if name in module._parameters else module._buffers[name]
    if not isinstance(value, Tensor):
        return f'While copying "{key}": expected a tensor, but found {type(value).__name__}.'
    if is_lazy(value):
        return None if is_lazy(target) else f'"{key}" was saved before it was initialized.'
    if is_lazy(target):
        target.materialize(value.shape)
    if target.ndim == 0 and value.shape == (1,):
        value = value[0]
    if value.shape != target.shape:
        return (
            f"size mismatch for {key}: the state_dict has shape {value.shape}, and the model"
            f" {target.shape}."
        )
    if not assign:
        if target.is_meta and not value.is_meta:
            warnings.warn(
                f"for {key}: copying into a parameter on the meta device is a no-op; pass"
                " assign=True, or call to_empty() first",
                stacklevel=2,
            )
        with no_grad():
            if get_swap_module_params_on_conversion():
                target.data = target.module_load(value)
            else:
                target.copy_(value)
    elif name not in module._parameters:
        setattr(module, name, value)
    elif isinstance(value, Parameter):
        setattr(module, name, value.requires_grad_(target.requires_grad))
    else:
        setattr(module, name, Parameter(value, target.requires_grad))
    return None


def _places(module: Stateful) -> Iterator[tuple[dict[str, Any], str]]:
    for members in (module._parameters, module._buffers):
        yield from ((members, name) for name, x in members.items() if x is not None)
    for child in module._modules.values():
        yield from () if child is None else _places(child)


@contextmanager
def keeping_ties(root: Any, is_same: Callable[[list[Tensor]], bool] = bool) -> Iterator[None]:
    """Names that had one tensor still do, if their new tensors pass `is_same`."""
    ties = defaultdict(list)
    for members, name in _places(root):
        ties[id(members[name])].append((members, name, members[name]))
    yield
    for places in ties.values():
        given = [x[name] for x, name, old in places if x.get(name, old) is not old]
        if given and is_same(given):
            for members, name, _ in places:
                members[name] = given[0]


def _are_one_view(tensors: list[Tensor]) -> bool:
    def place(x: Tensor) -> object:
        return (_C._storage_id(x), x.storage_offset()) if x.is_meta else x.data_ptr()

    return len({(place(x), x.dtype, x.shape, x.stride()) for x in tensors}) == 1


def _renamed(entries: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new + k[len(old) :] if k.startswith(old) else k: v for k, v in entries.items()}


def _compiled_renaming(
    module: Stateful, keys: Iterable[str], prefix: str
) -> tuple[str, str] | None:
    """How to rename keys that were saved with `compile` and are loaded without, or the reverse."""
    inner = f"{prefix}{_COMPILED}."
    was_compiled = any(key.startswith(inner) for key in keys)
    if was_compiled == (_COMPILED in module._modules):
        return None
    return (inner, prefix) if was_compiled else (prefix, inner)


def load(root: Stateful, state: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, not {type(state).__name__}")
    metadata = {k and f"{k}.": v for k, v in (getattr(state, "_metadata", None) or {}).items()}
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []

    def visit(module: Stateful, entries: dict[str, Any], prefix: str) -> None:
        nonlocal metadata
        if renaming := _compiled_renaming(module, entries, prefix):
            entries = _renamed(entries, *renaming)
            metadata = metadata | _renamed(metadata, *renaming)
        local = {**metadata.get(prefix, {}), "assign_to_params_buffers": assign}
        module._load_from_state_dict(entries, prefix, local, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                start = f"{prefix}{name}."
                visit(child, {k: v for k, v in entries.items() if k.startswith(start)}, start)
        for hook in module._load_state_dict_post_hooks.values():
            hook(module, keys)

    with keeping_ties(root, _are_one_view) if assign else nullcontext():
        visit(root, dict(state), "")
    for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
        if strict and names:
            quoted = ", ".join(f'"{name}"' for name in names)
            errors.insert(0, f"{kind} key(s) in state_dict: {quoted}. ")
    if errors:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *errors]))
    return keys


class Stateful:
    """A part of Module: saving and loading."""

    _version = 1
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _state_dict_pre_hooks: dict[int, Any]
    _state_dict_hooks: dict[int, Any]
    _load_state_dict_pre_hooks: dict[int, Any]
    _load_state_dict_post_hooks: dict[int, Any]

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to keep any object in the state_dict."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Override it to take back, from `load_state_dict`, what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in own_tensors(self).items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not Stateful.get_extra_state:
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted name. They share the module's memory."""
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=path, keep_vars=keep_vars)
        for hook in self._state_dict_hooks.values():
            if (replacement := hook(self, destination, prefix, metadata)) is not None:
                destination = replacement
        state: dict[str, Any] = destination
        return state

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module's own entries. Override it to read an older layout."""
        reports = missing_keys, unexpected_keys, error_msgs
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, *reports)
        names = list(own_tensors(self))
        if type(self).set_extra_state is not Stateful.set_extra_state:
            names.append(EXTRA_STATE)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in names:
            if (key := prefix + name) not in state_dict:
                missing_keys += [key] if strict else []
            elif name == EXTRA_STATE:
                self.set_extra_state(state_dict[key])
            elif error := load_tensor(self, name, key, state_dict[key], assign):
                error_msgs.append(error)
        for key in state_dict if strict else ():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if key.startswith(prefix) and name not in (self._modules if dot else names):
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copies in the values of a state_dict or, with `assign`, adopts its tensors."""
        return load(self, state_dict, strict, assign)
