"""Rounds the weights of a model's linear layers, in place."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from rushlight import nn
from rushlight.ao._groups import GROUP_GRANULE, QuantizedWeight

_Model = TypeVar("_Model", bound=nn.Module)
_LARGEST_GROUP = 1 << 15
_VOCABULARY = 4096  # a smaller table, such as one of positions, has little to save

_Place = tuple[str, nn.Module, str]  # a parameter's path, its module, and its name there


def _is_under(path: str, name: str) -> bool:
    return not name or f"{path}.".startswith(f"{name}.")


def _is_wanted(places: list[_Place], kinds: tuple[type, ...]) -> bool:
    modules = [module for _, module, name in places if name == "weight"]
    tables = [module for module in modules if isinstance(module, nn.Embedding)]
    if any(table.max_norm is not None for table in tables):  # which writes to its weight
        return False
    return any(isinstance(module, kinds) for module in modules) or any(
        table.num_embeddings >= _VOCABULARY for table in tables
    )


def _replace(places: list[_Place], weight: QuantizedWeight) -> None:
    """The first place owns it, so a tied weight is saved once."""
    for index, (_, module, name) in enumerate(places):
        if module._parameters.pop(name, None) is not None:
            (vars(module) if index else module._modules)[name] = weight
    places[0][1].register_load_state_dict_pre_hook(QuantizedWeight._check_saved_form)


def quantize(
    model: _Model,
    bits: int = 8,
    *,
    group_size: int = 32,
    exclude: Iterable[str] = (),
    transposed: Iterable[type[nn.Module]] = (),
) -> _Model:
    """Rounds the weight of each Linear, and of each large Embedding, to 8 or 4 bits, in place.

    Each `group_size` inputs of an output share a scale. Tables of words, and the layer that scores
    them, always get 8 bits. `exclude` names modules to leave as they are, with all that they hold.
    `transposed` adds types of layer that compute `input @ weight`. The model is returned in
    evaluation mode, and can no longer be trained.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"quantize: needs an nn.Module, not {type(model).__name__}")
    if type(bits) is not int or bits not in (4, 8):
        raise ValueError(f"quantize: bits must be 8 or 4, not {bits!r}")
    if (
        type(group_size) is not int
        or group_size % GROUP_GRANULE
        or not 0 < group_size <= _LARGEST_GROUP
    ):
        raise ValueError(
            f"quantize: group_size must be a multiple of {GROUP_GRANULE} up to {_LARGEST_GROUP},"
            f" not {group_size!r}"
        )
    excluded = [exclude] if isinstance(exclude, str) else list(exclude)
    turned = (transposed,) if isinstance(transposed, type) else tuple(transposed)
    modules = dict(model.named_modules(remove_duplicate=False))
    if unknown := [name for name in excluded if name not in modules]:
        raise ValueError(f"quantize: exclude names {unknown}, which are not in named_modules()")
    if any(isinstance(module, QuantizedWeight) for module in modules.values()):
        raise ValueError("quantize: the model is quantized already; start from the original")

    ties: dict[int, list[_Place]] = defaultdict(list)
    for path, module in modules.items():
        for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
            ties[id(parameter)].append((path, module, name))
    allowed = [
        places
        for places in ties.values()
        if not any(_is_under(path, name) for path, _, _ in places for name in excluded)
    ]
    chosen = [places for places in allowed if _is_wanted(places, (nn.Linear, *turned))]
    if not chosen:
        others = " that is not excluded" if excluded else ""
        raise ValueError(f"quantize: {type(model).__name__} has no Linear layer{others}")
    for (path, module, name), *_ in chosen:
        _check(f"{path}.{name}".lstrip("."), module._parameters[name])
    _warn_if_most_is_left(allowed, chosen)
    tables = [module for module in modules.values() if isinstance(module, nn.Embedding)]
    vocabularies = {table.num_embeddings for table in tables if table.num_embeddings >= _VOCABULARY}
    for places in chosen:
        _, module, name = places[0]
        turns = isinstance(module, turned)
        weight = module._parameters[name].T if turns else module._parameters[name]
        # No later layer averages out an error in a word's score: 4 bits there ruin some models.
        is_for_words = len(weight) in vocabularies or any(
            isinstance(holder, nn.Embedding) for _, holder, _ in places
        )
        rounded = QuantizedWeight(weight, 8 if is_for_words else bits, group_size)
        _replace(places, rounded.t() if turns else rounded)
    return model.eval()


def _warn_if_most_is_left(allowed: list[list[_Place]], chosen: list[list[_Place]]) -> None:
    def size(places: list[_Place]) -> int:
        _, module, name = places[0]
        weight = module._parameters[name]
        return 0 if nn.parameter.is_lazy(weight) or weight.ndim < 2 else weight.numel()

    taken = set(map(id, chosen))
    left = [places for places in allowed if id(places) not in taken]
    if sum(map(size, left)) > sum(map(size, chosen)):
        path, module, name = max(left, key=size)[0]
        warnings.warn(
            f"quantize: most weights stay floats, such as {f'{path}.{name}'.lstrip('.')} of a"
            f" {type(module).__name__}. If that computes `input @ weight`, put its type in"
            " `transposed`",
            stacklevel=3,
        )


def _check(path: str, weight: nn.Parameter) -> None:
    """Nothing is changed until every weight has passed."""
    if nn.parameter.is_lazy(weight):
        raise ValueError(f"quantize: {path} has no values yet; run the model once first")
    if weight.ndim != 2 or not weight.is_floating_point() or not weight.numel():
        raise ValueError(
            f"quantize: {path} is {weight.dtype} of shape {list(weight.shape)}, and not a matrix"
            " of floats; put its module in `exclude`"
        )
    if not weight.is_meta and not all(x.float().isfinite() for x in weight.detach().aminmax()):
        raise ValueError(f"quantize: {path} has a NaN or an infinity")
