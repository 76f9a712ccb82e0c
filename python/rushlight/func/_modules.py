"""Calling a module as a function of its tensors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import rushlight
from rushlight import _C
from rushlight._core._tensor import Tensor

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

_Tensors = dict[str, Tensor]
_ABSENT = object()


def _merged(dicts: Any) -> _Tensors:
    if not isinstance(dicts, Sequence) or not all(isinstance(part, dict) for part in dicts):
        raise ValueError("functional_call: the tensors must come in a dict, or a list of dicts")
    merged: _Tensors = {}
    for part in dicts:
        if repeated := sorted(merged.keys() & part.keys()):
            raise ValueError(f"functional_call: {repeated} appeared in multiple dictionaries")
        merged.update(part)
    return merged


def _with_ties(given: _Tensors, own: _Tensors) -> _Tensors:
    """`given`, and the same tensors under the other names that the module has for them."""
    ties = defaultdict(list)
    for name, tensor in own.items():
        ties[id(tensor)].append(name)
    result = dict(given)
    for names in ties.values():
        values = {id(given[name]): given[name] for name in names if name in given}
        if len(values) > 1:
            raise ValueError(
                f"functional_call got multiple values for keys {names}, which are tied; pass one,"
                " or tie_weights=False"
            )
        for value in values.values():
            result.update(dict.fromkeys(names, value))
    return result


@contextmanager
def _replaced(root: Module, path: str, tensors: _Tensors) -> Iterator[None]:
    """Puts `tensors[path]` in place. If the module assigns another meanwhile, that comes back."""
    parent, _, name = path.rpartition(".")
    module = root.get_submodule(parent)
    homes: list[MutableMapping[str, Any]] = [module._parameters, module._buffers]
    home = next((members for members in homes if name in members), vars(module))
    before = home.get(name, _ABSENT) if name in home else getattr(module, name, _ABSENT)
    for value in (tensors[path], before):
        if not (value is None or value is _ABSENT or isinstance(value, Tensor)):
            raise TypeError(f"functional_call: `{path}` is a {type(value).__name__}, not a tensor")
    if isinstance(getattr(type(module), name, None), property):
        raise TypeError(f"functional_call: `{path}` is computed; replace what it is computed from")
    home[name] = tensors[path]
    try:
        yield
    finally:
        tensors[path] = home[name]
        if before is _ABSENT:
            del home[name]
        else:
            home[name] = before


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: _Tensors | Sequence[_Tensors],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module` with these tensors in place of its own, which it has again afterwards.

    With `tie_weights`, a tensor that has several names is replaced under all of them. With
    `strict`, the names must be exactly the module's.
    """
    dicts = parameter_and_buffer_dicts
    given = dicts if isinstance(dicts, dict) else _merged(dicts)
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    with replacing(module, given, tie_weights, strict):
        return module(*args, **(kwargs or {}))


@contextmanager
def replacing(module: Module, given: _Tensors, tie_weights: bool, strict: bool) -> Iterator[None]:
    own: _Tensors = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    tensors = _with_ties(given, own) if tie_weights else dict(given)
    if strict and tensors.keys() != own.keys():
        raise RuntimeError(
            f"Error(s) in reparametrizing for {type(module).__name__}: Unexpected key(s):"
            f" {sorted(tensors.keys() - own.keys())}. Missing key(s):"
            f" {sorted(own.keys() - tensors.keys())}."
        )
    with ExitStack() as stack:
        stack.callback(lambda: given.update({path: tensors[path] for path in given}))
        for path in tensors:
            stack.enter_context(_replaced(module, path, tensors))
        yield


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Makes every batch norm keep no running statistics, which `vmap` could not update."""
    for module in root.modules():
        if isinstance(module, rushlight.nn.modules.batchnorm._BatchNorm):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root


def stack_module_state(models: Sequence[Module]) -> tuple[_Tensors, _Tensors]:
    """The parameters and the buffers of like models, stacked by name into new leaves, for vmap."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError(
            "stack_module_state: needs at least one model, and all of one class and training mode"
        )

    def stacked(members: Callable[[Module], Iterator[tuple[str, Tensor]]]) -> _Tensors:
        states = [dict(members(model)) for model in models]
        return {name: _stack_leaves(name, [state[name] for state in states]) for name in states[0]}

    return stacked(lambda m: m.named_parameters()), stacked(lambda m: m.named_buffers())


def _stack_leaves(name: str, tensors: list[Tensor]) -> Tensor:
    if len({x.requires_grad for x in tensors}) > 1:
        raise RuntimeError(f"stack_module_state: {name} requires grad in only some of the models")
    return _C.stack([x.detach() for x in tensors]).requires_grad_(tensors[0].requires_grad)
