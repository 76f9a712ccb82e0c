"""`_foreach_add_` and its kin, which apply an op to each tensor of a list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _C, linalg
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor

_WITH_IN_PLACE_FORMS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1
    floor frac lerp lgamma log log10 log1p log2 maximum minimum mul neg pow reciprocal round rsqrt
    sigmoid sign sin sinh sqrt sub tan tanh trunc
"""
# The keywords that an op on one tensor spells differently.
_KEYWORDS = {"scalars": "value", "scalar": "other", "weights": "weight", "tensors1": "end"}


def _scaled(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, tensor1, tensor2, value=1: op(input, tensor1, tensor2, value=value)


def _ops() -> dict[str, Callable[..., Tensor]]:
    ops: dict[str, Callable[..., Tensor]] = {
        "clone": Tensor.clone,
        "copy_": Tensor.copy_,
        "max": Tensor.max,
        "mm": Tensor.mm,
        "norm": linalg.vector_norm,
        "zero_": Tensor.zero_,
    }
    for name in _WITH_IN_PLACE_FORMS.split():
        # Unlike maximum and minimum, the clamps also take numbers.
        spelling = {"maximum": "clamp_min", "minimum": "clamp_max"}.get(name, name)
        ops[name], ops[f"{name}_"] = getattr(_C, spelling), getattr(Tensor, f"{spelling}_")
    ops.update({name: _scaled(op) for name, op in ops.items() if name.startswith("addc")})
    return ops


def _each(name: str, op: Callable[..., Tensor]) -> Callable[..., Any]:
    def foreach(*args: Any, **keywords: Any) -> Any:
        given = [*args, *keywords.values()]
        lengths = {len(item) for item in given if isinstance(item, (list, tuple))}
        if len(lengths) != 1 or 0 in lengths:
            raise RuntimeError(
                f"{name}: needs lists of one length, with at least one tensor, not lengths"
                f" {sorted(lengths)}"
            )
        count = lengths.pop()
        if name.startswith("_foreach_addc") and len(given) == 4 and _is_vector(given[3], count):
            given[3] = given[3].tolist()
        columns = [item if isinstance(item, (list, tuple)) else [item] * count for item in given]
        names = [_KEYWORDS.get(keyword, keyword) for keyword in keywords]
        results = tuple(
            op(*row[: len(args)], **dict(zip(names, row[len(args) :], strict=True)))
            for row in zip(*columns, strict=True)
        )
        return args[0] if name.endswith("_") else results

    foreach.__name__ = foreach.__qualname__ = name
    foreach.__doc__ = f"`{name.removeprefix('_foreach_')}` for each tensor of a list."
    return overridable(foreach)


def _is_vector(value: Tensor | float | Sequence[float], length: int) -> bool:
    return isinstance(value, Tensor) and value.shape == (length,)


FUNCTIONS = {f"_foreach_{name}": _each(f"_foreach_{name}", op) for name, op in _ops().items()}
