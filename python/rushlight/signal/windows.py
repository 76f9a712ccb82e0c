"""Windows of `M` points, under SciPy's names.

Each is symmetric, for filters, or with `sym=False` periodic, for spectra. Each also takes `dtype`,
`layout`, `device` and `requires_grad`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import rushlight
from rushlight._core._tensor import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _window(
    curve: Callable[[Tensor, float], Tensor],
    M: int,
    sym: bool,
    *,
    dtype: Any = None,
    layout: Any = rushlight.strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`curve` gets each point's distance from the middle, and that of the ends."""
    dtype = dtype or rushlight.get_default_dtype()
    if M < 0:
        raise ValueError(f"a window requires non-negative length, not {M=}")
    if dtype not in (rushlight.float32, rushlight.float64) or layout is not rushlight.strided:
        raise ValueError(f"a window is strided, in float32 or float64, and not {layout} {dtype}")
    reach = (M - 1 if sym or M == 1 else M) / 2
    values = curve(rushlight.arange(M, dtype=rushlight.float64, device="cpu") - reach, reach)
    result = rushlight.empty(M, dtype=dtype, device=device).copy_(values)
    return (result if M > 1 else result.nan_to_num_(1)).requires_grad_(requires_grad)


def _check_positive(name: str, value: float) -> None:
    if value <= 0:
        raise ValueError(f"{name} must be positive, not {value}")


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """A sum of harmonics with the weights `a`, which all peak in the middle."""
    if not (weights := list(a)):
        raise ValueError("general_cosine: the coefficients cannot be empty")

    def curve(x: Tensor, reach: float) -> Tensor:
        waves = [weight * (k * math.pi * x / reach).cos() for k, weight in enumerate(weights)]
        return rushlight.stack(waves).sum(0)

    return _window(curve, M, sym, **options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """One cosine on a pedestal of `alpha`."""
    return general_cosine(M, a=[alpha, 1 - alpha], sym=sym, **options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A raised cosine whose ends are 0.08."""
    return general_hamming(M, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A raised cosine whose ends are 0."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A sum of two cosines, with low side lobes."""
    return general_cosine(M, a=[0.42, 0.5, 0.08], sym=sym, **options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The sum of three cosines that has the lowest side lobes."""
    return general_cosine(M, a=[0.3635819, 0.4891775, 0.1365995, 0.0106411], sym=sym, **options)


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    return _window(lambda x, reach: 1 - x.abs() / reach, M, sym, **options)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Half a period of a cosine."""
    return _window(lambda x, reach: (math.pi * x / (2 * reach + 1)).cos(), M, sym, **options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A bell whose standard deviation is `std` points."""
    _check_positive("Standard deviation", std)
    return _window(lambda x, _: ((x / std).square() / -2).exp(), M, sym, **options)


def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any
) -> Tensor:
    """Falls by a factor of e for each `tau` points from the middle, or from `center`."""
    _check_positive("Tau", tau)
    if sym and center is not None:
        raise ValueError("exponential: a symmetric window has no center to set; pass sym=False")

    def curve(x: Tensor, reach: float) -> Tensor:
        return ((x if center is None else x + reach - center).abs() / -tau).exp()

    return _window(curve, M, sym, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """A Bessel window, which narrows as `beta` grows."""
    if beta < 0:
        raise ValueError(f"kaiser: beta must be non-negative, not {beta}")

    def curve(x: Tensor, reach: float) -> Tensor:
        height, i0e = beta * (1 - (x / reach).square()).sqrt(), rushlight.special.i0e
        return i0e(height) / i0e(x.new_tensor(beta)) * (height - beta).exp()

    return _window(curve, M, sym, **options)
