"""Keeping a weight orthogonal, as a parametrization."""

from __future__ import annotations

import enum
from typing import TypeVar

import rushlight
from rushlight import Tensor, linalg
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.parametrize import register_parametrization

_Module = TypeVar("_Module", bound=Module)


class _OrthMaps(enum.Enum):
    matrix_exp = 1
    cayley = 2
    householder = 3


def _identity(like: Tensor) -> Tensor:
    return rushlight.eye(like.size(-1), dtype=like.dtype, device=like.device)


def _orthogonalised(square: Tensor) -> Tensor:
    slack = 10 * square.size(-1) * rushlight.finfo(square.dtype).eps
    if rushlight.allclose(square.mH @ square, _identity(square), atol=slack):
        return square.clone()
    q, r = linalg.qr(square)
    return q * r.diagonal(0, -2, -1).sgn().unsqueeze(-2)


class _Orthogonal(Module):
    """What is learnt is the part below the diagonal of a tall matrix. `base` turns the result."""

    def __init__(self, weight: Tensor, orthogonal_map: _OrthMaps, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def _tall(self, matrix: Tensor) -> Tensor:
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, X: Tensor) -> Tensor:
        tall = self._tall(X)
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map is _OrthMaps.householder:
            normals, signs = tall.tril(-1), tall.diagonal(0, -2, -1).int().unsqueeze(-2)
            turn = linalg.householder_product(normals, 2 / (normals.square().sum(-2) + 1)) * signs
        else:
            lower = F.pad(tall.tril(), (0, rows - columns))
            skew = lower - lower.mH
            if self.orthogonal_map is _OrthMaps.cayley:
                turn = linalg.solve(_identity(skew) - skew / 2, _identity(skew) + skew / 2)
            else:
                turn = linalg.matrix_exp(skew)
        turn = turn[..., :columns]
        return self._tall(self.base @ turn if "base" in self._buffers else turn)

    @rushlight.no_grad()
    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(
                f"orthogonal: the shape must be {list(self.shape)}, not {list(Q.shape)}"
            )
        tall = self._tall(Q)
        if "base" in self._buffers:
            rest = tall.new_empty((*tall.shape[:-1], tall.size(-2) - tall.size(-1))).normal_()
            self.base = _orthogonalised(rushlight.cat([tall, rest], -1))
            return -rushlight.eye(*Q.shape[-2:], dtype=Q.dtype, device=Q.device).expand_as(Q)
        if self.orthogonal_map is not _OrthMaps.householder:
            raise NotImplementedError("orthogonal: assigning to this map needs use_trivialization")
        reflectors, scales = rushlight.geqrf(tall)
        diagonal = reflectors.diagonal(0, -2, -1)
        diagonal.copy_(rushlight.where(scales == 0, -1, 1) * diagonal.sign())
        return self._tall(reflectors)


def orthogonal(
    module: _Module,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> _Module:
    """Keeps the columns of a weight orthonormal, or its rows if it is wide.

    The map is "matrix_exp", "cayley" or "householder", which is the default for real oblong ones.
    """
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor) or weight.ndim < 2:
        raise ValueError(f"orthogonal: {type(module).__name__} has no matrix named '{name}'")
    is_oblong = weight.size(-2) != weight.size(-1) and not weight.is_complex()
    chosen = orthogonal_map or ("householder" if is_oblong else "matrix_exp")
    if chosen not in _OrthMaps.__members__ or (chosen == "householder" and weight.is_complex()):
        raise ValueError(f"orthogonal: there is no orthogonal_map {chosen!r} for {weight.dtype}")
    step = _Orthogonal(weight, _OrthMaps[chosen], use_trivialization)
    return register_parametrization(module, name, step, unsafe=True)
