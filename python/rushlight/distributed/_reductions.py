"""The ways to combine ranks' tensors, and how MPI does each for each dtype."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import rushlight
from rushlight._core._tensor import Tensor
from rushlight._core._types import dtype
from rushlight.distributed import _job, _transfers
from rushlight.distributed._group import ProcessGroup
from rushlight.distributed._work import Steps, Wait

# Each rank combines its share of a piece, and a share of this size stays in the cache.
SHARE_BYTES = 1 << 20


class ReduceOp(enum.Enum):
    """How to combine. `PREMUL_SUM(factor)` multiplies each rank's tensor before the sum."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR, PREMUL_SUM = range(9)

    def __call__(self, factor: float | Tensor) -> ScaledSum:
        if self is not ReduceOp.PREMUL_SUM:
            raise TypeError(f"only PREMUL_SUM takes a factor, and this is {self.name}")
        return ScaledSum(float(factor))


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]  # the class of PyTorch's members


class ScaledSum(NamedTuple):
    factor: float


# MPI has no arithmetic for these.
_WIDER = {
    rushlight.bool: rushlight.uint8,
    rushlight.float16: rushlight.float32,
    rushlight.bfloat16: rushlight.float32,
    rushlight.complex32: rushlight.complex64,
}
# Open MPI's sums of these saturate, instead of wrapping.
_NARROW = rushlight.uint8, rushlight.int8, rushlight.int16
_MPI_TYPES = {
    rushlight.float32: "FLOAT",
    rushlight.float64: "DOUBLE",
    rushlight.complex64: "C_FLOAT_COMPLEX",
    rushlight.complex128: "C_DOUBLE_COMPLEX",
}
_MPI_OPS = {ReduceOp.AVG: "SUM", ReduceOp.PREMUL_SUM: "SUM", ReduceOp.PRODUCT: "PROD"}
_BITWISE = ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR


def _flip_negatives(bits: Tensor) -> Tensor:
    """Turns the bits of floats into integers in the same order, and back."""
    return bits.where(bits >= 0, bits ^ rushlight.iinfo(bits.dtype).max)


def _order_keys(floats: Tensor, nan_is_highest: bool) -> Tensor:
    """MPI's choice between NaN and a number, or two zeros, differs by rank. Integers' does not."""
    integer = rushlight.int32 if floats.dtype is rushlight.float32 else rushlight.int64
    limits = rushlight.iinfo(integer)
    keys = _flip_negatives(floats.view(integer))
    return keys.masked_fill_(floats.isnan(), limits.max if nan_is_highest else limits.min)


class Reduction:
    """One way of combining, checked against one dtype. AVG divides by `count`, if given."""

    def __init__(self, name: str, op: ReduceOp | ScaledSum, element: dtype, count: int = 0) -> None:
        if not isinstance(op, (ReduceOp, ScaledSum)) or op is ReduceOp.PREMUL_SUM:
            raise TypeError(f"{name}: op must be a ReduceOp or PREMUL_SUM(factor), not {op!r}")
        self._count = count
        self._factor = op.factor if isinstance(op, ScaledSum) else None
        self.op = op = ReduceOp.PREMUL_SUM if isinstance(op, ScaledSum) else op
        is_exact = not (element.is_floating_point or element.is_complex)
        if element.is_complex and op in (ReduceOp.MIN, ReduceOp.MAX, *_BITWISE):
            raise ValueError(f"{name} does not support {op} on complex tensors")
        if op in ((ReduceOp.AVG, ReduceOp.PREMUL_SUM) if is_exact else _BITWISE):
            wanted = "a floating" if is_exact else "an integral"
            raise RuntimeError(f"{name}: Cannot use {op} with {element}; it needs {wanted} dtype")
        self._wide = _WIDER.get(element, element)
        self._mpi_op = _MPI_OPS.get(op, op.name)
        self._compares_floats = element.is_floating_point and op in (ReduceOp.MIN, ReduceOp.MAX)
        if element is rushlight.bool and op is ReduceOp.SUM:
            self._mpi_op = "MAX"
        elif element in _NARROW and op is ReduceOp.SUM:
            self._wide = rushlight.int32

    def run(self, group: ProcessGroup, flat: Tensor, root: int | None = None) -> Steps:
        """Combine into `flat`, on every rank or on `root` alone. The others' stay as they are."""
        receives = root in (None, group.rank())
        piece_bytes = min(SHARE_BYTES * group.size(), _transfers.PIECE_BYTES)
        for part in flat.split(piece_bytes // self._wide.itemsize) if len(flat) else ():
            wide = part.to(self._wide)
            if self._factor is not None:
                wide = wide * self._factor
            if group.size() > 1 and self._compares_floats:
                keys = _order_keys(wide, nan_is_highest=self.op is ReduceOp.MAX)
                yield Wait([self._start(group, keys, root)])
                wide = _flip_negatives(keys).view(self._wide)
            elif group.size() > 1:
                yield Wait([self._start(group, wide, root)])
            if receives and self.op is ReduceOp.AVG:
                wide.div_(self._count or group.size())
            if receives and wide is not part:
                part.copy_(wide)

    def _start(self, group: ProcessGroup, wide: Tensor, root: int | None) -> Any:
        MPI = _job.MPI
        op = getattr(MPI, self._mpi_op)
        element = getattr(MPI, _MPI_TYPES.get(wide.dtype) or f"{wide.dtype._name.upper()}_T")
        typed = [*_transfers.pieces(wide), element]
        if root is None:
            return group._data.Iallreduce(MPI.IN_PLACE, typed, op)
        if root == group.rank():
            return group._data.Ireduce(MPI.IN_PLACE, typed, op, root)
        return group._data.Ireduce(typed, None, op, root)
