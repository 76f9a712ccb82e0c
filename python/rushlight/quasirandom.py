"""Points that fill the unit cube more evenly than random ones."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from typing import Any

import numpy

import rushlight
from rushlight._core._tensor import Tensor

__all__ = ["SobolEngine"]

_BITS = 30


@functools.cache
def _published_numbers() -> tuple[Any, Any]:
    """Joe and Kuo's polynomials and first direction numbers. SciPy ships them, and is not run."""
    if (scipy := importlib.util.find_spec("scipy")) is None or scipy.origin is None:
        raise ModuleNotFoundError(
            "SobolEngine reads its table from SciPy; get it with `pip install scipy`", name="scipy"
        )
    with numpy.load(Path(scipy.origin).parent / "stats/_sobol_direction_numbers.npz") as table:
        return table["poly"], table["vinit"]


@functools.cache
def _directions(axis: int) -> list[int]:
    polynomials, firsts = _published_numbers()
    polynomial = int(polynomials[axis])
    degree = polynomial.bit_length() - 1
    numbers = firsts[axis, :degree].tolist() if axis else [1] * _BITS
    while len(numbers) < _BITS:
        number = numbers[-degree]
        for back in range(1, degree + 1):
            number ^= (polynomial >> (degree - back) & 1) * numbers[-back] << back
        numbers.append(number)
    return [number << (_BITS - 1 - place) for place, number in enumerate(numbers)]


class SobolEngine:
    """Sobol's sequence. `scramble` mixes each axis's digits and shifts them, from `seed`."""

    MAXBIT = _BITS
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(f"SobolEngine: dimension is {dimension}, not from 1 to {self.MAXDIM}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        self.sobolstate = rushlight.tensor([*map(_directions, range(dimension))], device="cpu")
        self.shift = self.sobolstate.new_zeros(dimension)
        self.num_generated = 0
        if scramble:
            self._scramble(None if seed is None else rushlight.Generator().manual_seed(seed))

    def _scramble(self, generator: rushlight.Generator | None) -> None:
        def random_bits(*shape: int) -> Tensor:
            return rushlight.randint(2, (self.dimension, *shape), generator=generator, device="cpu")

        rising = rushlight.arange(_BITS, device="cpu")
        falling = rising.flip(0).unsqueeze(-1)
        self.shift = (random_bits(_BITS) << rising).sum(-1)
        mixer = random_bits(_BITS, _BITS).tril(-1) + (rising == rising.unsqueeze(-1))
        digits = self.sobolstate.unsqueeze(1) >> falling & 1
        self.sobolstate = ((mixer @ digits & 1) << falling).sum(1)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: Any = None) -> Tensor:
        """The next `n` points, as rows."""
        end = self.num_generated + n
        if end > 2**_BITS:
            raise ValueError(f"SobolEngine: the sequence has only 2 ** {_BITS} points")
        places = rushlight.arange(self.num_generated, end, device="cpu").unsqueeze(-1)
        gray = places ^ places >> 1
        digits = self.shift.repeat(n, 1)
        for bit in range((end - 1).bit_length()):
            digits ^= (gray >> bit & 1) * self.sobolstate[:, bit]
        self.num_generated = end
        points = digits.to(dtype or rushlight.get_default_dtype()) / 2**_BITS
        return points if out is None else out.resize_as_(points).copy_(points)

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: Any = None) -> Tensor:
        """The next `2 ** m` points, which must bring the total to a power of two."""
        if (total := self.num_generated + 2**m).bit_count() != 1:
            raise ValueError(f"draw_base2: {total} points in all is no power of 2; use draw()")
        return self.draw(2**m, out, dtype)

    def reset(self) -> SobolEngine:
        """Goes back to the first point."""
        self.num_generated = 0
        return self

    def fast_forward(self, n: int) -> SobolEngine:
        """Skips `n` points."""
        self.num_generated += n
        return self

    def __repr__(self) -> str:
        extras = ", scramble=True" * self.scramble + f", seed={self.seed}" * (self.seed is not None)
        return f"SobolEngine(dimension={self.dimension}{extras})"
