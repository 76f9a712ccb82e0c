"""Weight norm, spectral norm and orthogonality, as parametrizations."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight._core._grad_mode import no_grad
from rushlight._core._tensor import Tensor
from rushlight.nn.modules.conv import _ConvTransposeNd
from rushlight.nn.modules.module import Module
from rushlight.nn.utils._orthogonal import _OrthMaps as _OrthMaps
from rushlight.nn.utils._orthogonal import _Orthogonal as _Orthogonal
from rushlight.nn.utils._orthogonal import orthogonal
from rushlight.nn.utils._reparametrize import as_matrix, slice_lengths, unit_vector
from rushlight.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

_Module = TypeVar("_Module", bound=Module)
_FIRST_ITERATIONS = 15


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_v * (weight_g / slice_lengths(weight_v, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return slice_lengths(weight, self.dim), weight


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        if not -weight.ndim <= dim < weight.ndim:
            raise IndexError(f"Dimension out of range: {dim=} for the shape {list(weight.shape)}")
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
        self.dim = dim % weight.ndim
        self.eps = eps
        self.n_power_iterations = n_power_iterations
        if weight.ndim > 1:
            matrix = as_matrix(weight, self.dim)
            for name, size in zip(("_u", "_v"), matrix.shape, strict=True):
                self.register_buffer(name, unit_vector(matrix.new_empty(size).normal_(), eps))
            self._refine(matrix, _FIRST_ITERATIONS)

    def _refine(self, matrix: Tensor, iterations: int) -> None:
        with no_grad():
            for _ in range(iterations):
                self._u.copy_(unit_vector(matrix @ self._v, self.eps))
                self._v.copy_(unit_vector(matrix.mH @ self._u, self.eps))

    def forward(self, weight: Tensor) -> Any:
        if weight.ndim == 1:
            return unit_vector(weight, self.eps)
        matrix = as_matrix(weight, self.dim)
        self._refine(matrix, self.n_power_iterations if self.training else 0)
        # Copies, because another call may change u and v before the backward pass.
        return weight / self._u.clone().vdot(matrix @ self._v.clone())

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Learns a weight as lengths, one per slice along `dim`, and directions.

    The module also loads the `name_g` and `name_v` that `nn.utils.weight_norm` saves.
    """

    def rename_old_keys(_: Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for i, suffix in enumerate(("_g", "_v")):
            if (old := prefix + name + suffix) in state:
                state[f"{prefix}parametrizations.{name}.original{i}"] = state.pop(old)

    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(rename_old_keys)
    return module


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divides a weight by its largest singular value, whose estimate each training read refines."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer '{name}'")
    if dim is None:
        dim = 1 if isinstance(module, _ConvTransposeNd) else 0
    step = _SpectralNorm(weight, n_power_iterations, dim, eps)
    return register_parametrization(module, name, step)
