"""The older form of `linalg.lu_factor_ex`, the length of whose result depends on an argument."""

from collections.abc import Sequence

from rushlight import _C
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor


@overridable
def lu(
    A: Tensor, pivot: bool = True, get_infos: bool = False, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """The packed LU factors and their pivots, and with `get_infos` also LAPACK's codes."""
    if out is not None and not get_infos:
        out = (*out, _C.empty(0, dtype=out[-1].dtype, device=A.device))
    result = _C.linalg_lu_factor_ex(A, pivot=pivot, out=out)
    return result if get_infos else result[:2]
