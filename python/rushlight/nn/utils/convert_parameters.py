"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

import rushlight
from rushlight._core._tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the parameters' elements, end to end."""
    return rushlight.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Makes the parameters view successive stretches of `vec`."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: expected a tensor, not {type(vec).__name__}")
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    for parameter, values in zip(parameters, vec.data[: sum(sizes)].split(sizes), strict=True):
        parameter.data = values.view_as(parameter)
