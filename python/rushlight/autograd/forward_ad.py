"""Forward mode: tensors that carry a tangent through every op; see Note [Tangents]."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight import _C
from rushlight._core._grad_mode import _decorate
from rushlight._core._tensor import Tensor
from rushlight._imports import _lazy

__all__ = [
    "UnpackedDualTensor",
    "dual_level",
    "enter_dual_level",
    "exit_dual_level",
    "make_dual",
    "unpack_dual",
]


class UnpackedDualTensor(NamedTuple):
    """A dual tensor's value, and its tangent if it has one."""

    primal: Tensor
    tangent: Tensor | None


def _number_of(name: str, level: int | None) -> int:
    levels = _C._dual_levels()
    if not levels or not (level is None or 0 <= level < len(levels)):
        raise RuntimeError(
            f"{name}: no level exists{'' if level is None else f' with the index {level}'};"
            " call this inside `with forward_ad.dual_level():`"
        )
    return levels[-1 if level is None else level]


def enter_dual_level() -> int:
    """Begins a level, inside any that this thread is in, and returns its index."""
    _C._begin_dual_level()
    return len(_C._dual_levels()) - 1


def exit_dual_level(*, level: int | None = None) -> None:
    """Ends the innermost level, which drops all its tangents."""
    if _number_of("exit_dual_level", level) != _C._dual_levels()[-1]:
        raise RuntimeError("exit_dual_level: the level is not the last one that was entered")
    _C._end_dual_level(_C._dual_levels()[-1])


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A tensor over the memory of `tensor`, which carries `tangent` until the level ends."""
    dual: Tensor = _C._make_dual(tensor, tangent, _number_of("make_dual", level))
    return dual


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tensor without its tangent, and that tangent or None."""
    if level is None and not _C._dual_levels():
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(*_C._unpack_dual(tensor, _number_of("unpack_dual", level)))


class dual_level:
    """Inside the block, dual tensors can be made. They are ordinary ones after it."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *exception: object) -> None:
        exit_dual_level()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _decorate(dual_level, function)


def _tangents_of(outputs: Sequence[Tensor]) -> list[Tensor]:
    """With zeros for those that have none."""
    found = [unpack_dual(y).tangent for y in outputs]
    return [_C.zeros_like(y) if t is None else t for t, y in zip(found, outputs, strict=True)]


def __getattr__(name: str) -> Any:
    if name == "_current_level":
        return len(_C._dual_levels()) - 1
    return _lazy.find_more(__name__, name)
