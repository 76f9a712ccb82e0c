"""Truncated singular value decompositions, by random projection."""

from rushlight import _C
from rushlight._core import _types
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor


def _estimate(A: Tensor, row: Tensor | None, q: int, niter: int) -> tuple[Tensor, Tensor, Tensor]:
    """Of A less `row` in each of its rows. That is never formed, so a sparse A stays sparse."""
    adjoint = A.conj().mT

    def times(x: Tensor) -> Tensor:
        return A @ x if row is None else A @ x - row @ x

    def adjoint_times(x: Tensor) -> Tensor:
        return adjoint @ x if row is None else adjoint @ x - row.mH @ x.sum(-2, keepdim=True)

    is_wide = A.size(-2) < A.size(-1)
    lift, lower = (adjoint_times, times) if is_wide else (times, adjoint_times)
    probes = _C.randn(min(A.shape[-2:]), q, dtype=A.dtype, device=A.device)
    basis = _C.linalg_qr(lift(probes))[0]
    for _ in range(niter):
        basis = _C.linalg_qr(lift(_C.linalg_qr(lower(basis))[0]))[0]
    U, S, Vh = _C.linalg_svd(lower(basis).mH, full_matrices=False)
    return (Vh.mH, S, basis @ U) if is_wide else (basis @ U, S, Vh.mH)


@overridable
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Estimates of the first q singular triplets (U, S, V) of A - M. More `niter` sharpens them."""
    matrix = A if M is None else A - M.expand(A.shape)
    return _estimate(matrix, None, 6 if q is None else q, 2 if niter is None else niter)


@overridable
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of the centred rows. The columns of V are their principal directions."""
    rank = min(A.size(-2), A.size(-1))
    if q is not None and not 0 <= q <= rank:
        raise ValueError(f"pca_lowrank: q must be from 0 to the shorter side, {rank}, not {q}")
    if niter < 0:
        raise ValueError(f"pca_lowrank: niter must be non-negative, not {niter}")
    q = min(6, rank) if q is None else q
    if center and A.layout is not _types.strided:
        return _estimate(A, A.sum(-2, keepdim=True).to_dense() / A.size(-2), q, niter)
    return _estimate(A - A.mean(-2, keepdim=True) if center else A, None, q, niter)
