"""Reshaping and permuting by a pattern of named axes."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from rushlight import _C
from rushlight._core._tensor import Tensor

_Groups = list[list[str]]


def _groups(side: str, hidden: Sequence[str]) -> _Groups:
    """The axes that make up each dimension. `hidden` are those that an ellipsis stands for."""
    groups: _Groups = []
    for inside, alone in re.findall(r"\(([^()]*)\)|(\S+?(?=[\s(]|$))", side):
        names = (alone or inside).replace("...", " ".join(hidden)).split()
        if wrong := [name for name in names if not (name.isidentifier() or name in ("1", *hidden))]:
            raise ValueError(f"rearrange: {wrong[0]!r} is not the name of an axis")
        found = [[name] for name in names] if alone else [names]
        groups += [[name for name in group if name != "1"] for group in found]
    return groups


def _lengths(groups: _Groups, shape: Sequence[int], given: dict[str, int]) -> dict[str, int]:
    lengths = dict(given)
    for group, size in zip(groups, shape, strict=True):
        unknown = [name for name in group if name not in lengths]
        known = math.prod(lengths[name] for name in group if name in lengths)
        if len(unknown) > 1 or (size % max(known, 1) if unknown else size != known):
            raise ValueError(
                f"rearrange: cannot split a dimension of size {size} into ({' '.join(group)});"
                " give the lengths of all those axes but one"
            )
        lengths.update(dict.fromkeys(unknown, size // max(known, 1)))
    return lengths


def rearrange(tensor: Tensor | Sequence[Tensor], pattern: str, **axes_lengths: int) -> Tensor:
    """Moves, splits and merges dimensions, as in `rearrange(x, "b (h d) -> h b d", h=2)`."""
    tensor = tensor if isinstance(tensor, Tensor) else _C.stack(tensor)
    left, arrow, right = pattern.partition("->")
    if not arrow or ("..." in right and "..." not in left):
        raise ValueError(f"rearrange: {pattern!r} needs an arrow, and any ellipsis on its left too")
    hidden = [f"#{i}" for i in range(tensor.ndim - len(_groups(left, ())))]
    before, after = _groups(left, hidden), _groups(right, hidden)
    old, new = ([name for group in side for name in group] for side in (before, after))
    if sorted(old) != sorted(new) or len(set(old)) != len(old) or axes_lengths.keys() - set(old):
        raise ValueError(f"rearrange: each axis must be named once on each side of {pattern!r}")
    if len(before) != tensor.ndim:
        raise ValueError(f"rearrange: {pattern!r} does not fit the shape {list(tensor.shape)}")
    lengths = _lengths(before, tensor.shape, axes_lengths)
    moved = tensor.reshape([lengths[name] for name in old]).permute([old.index(n) for n in new])
    return moved.reshape([math.prod(lengths[name] for name in group) for group in after])
