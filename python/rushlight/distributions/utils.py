"""Helpers for writing a distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, Generic, TypeVar

from rushlight import _C
from rushlight._core._grad_mode import enable_grad
from rushlight._core._tensor import Tensor
from rushlight._core._type_info import finfo

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

_T = TypeVar("_T")

euler_constant = 0.5772156649015329


class lazy_property(Generic[_T]):
    """An attribute that is computed on first use. It keeps its history, even under `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], _T]) -> None:
        self.wrapped = wrapped
        self.__doc__ = wrapped.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        if _C.is_grad_enabled():
            value = self.wrapped(instance)
        else:
            with enable_grad():
                value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        if not all(isinstance(x, Number) or hasattr(x, "__torch_function__") for x in values):
            kinds = ", ".join(type(value).__name__ for value in values)
            raise ValueError(f"the parameters must be tensors or numbers, but are {kinds}")
        model = tensors[0] if tensors else _C.empty(())
        tensors = [model.new_tensor(x) if isinstance(x, Number) else x for x in values]  # type: ignore[misc]
    return _C.broadcast_tensors(tensors)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities one rounding error away from 0 and 1."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Finite logarithms of the probabilities, or of their odds if `is_binary`."""
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The sigmoid if `is_binary`, and otherwise the softmax of the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def _one_of(**choices: _T | None) -> _T:
    given = [value for value in choices.values() if value is not None]
    if len(given) != 1:
        raise ValueError(f"exactly one of {' and '.join(choices)} must be specified")
    return given[0]


def _log_chance(probs: Tensor) -> Tensor:
    """The logarithm, with all its digits. As in PyTorch, it is finite at 0 and flat at 0 and 1."""
    limits = finfo(probs.dtype)
    least = min(limits.eps, limits.tiny / limits.eps)  # below this, the gradient could overflow
    return (
        probs.clamp(min=least).masked_fill(probs == 0, limits.eps).masked_fill(probs == 1, 1).log()
    )


def _doubled(x: Tensor) -> Tensor:
    """Log-gamma terms of large parameters nearly cancel, so they are summed in double precision."""
    return _C._at_best_precision(x)


def _narrowed(doubled: Tensor, model: Tensor, other: Tensor | float = 1.0) -> Tensor:
    """Back in the floating dtype that arithmetic on the two would have."""
    dtype = _C.result_type(model, other)
    return doubled.to(dtype if dtype.is_floating_point else _C.get_default_dtype())


def _softplus(x: Tensor) -> Tensor:
    return _C.logaddexp(x, x.new_zeros(()))


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(list(range(-dim, 0))) if dim else value


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below a diagonal of each matrix, row by row."""
    rows, columns = _triangle(mat.size(-1), diag, mat)
    return mat[..., rows, columns]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above that diagonal."""
    count = vec.size(-1)
    for size in range(abs(diag), count + abs(diag) + 2):
        if sum(min(max(row + diag + 1, 0), size) for row in range(size)) == count and size:
            rows, columns = _triangle(size, diag, vec)
            matrix = vec.new_zeros((*vec.shape[:-1], size, size))
            matrix[..., rows, columns] = vec
            return matrix
    raise ValueError(f"vec_to_tril_matrix: {count} elements fill no triangle with {diag=}")


def _triangle(size: int, diag: int, model: Tensor) -> Tensor:
    if not -size <= diag < size:
        raise ValueError(f"a matrix of {size} rows has no diagonal {diag}")
    return _C.tril_indices(size, size, diag, device=model.device)


def _standard_normal(shape: Sequence[int], dtype: Any, device: Any) -> Tensor:
    return _C.empty(shape, dtype=dtype, device=device).normal_()
