"""Truncated singular value decompositions, by random projection."""

from rushlight import _C
from rushlight._core._overriding import overridable
from rushlight._core._tensor import Tensor


@overridable
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Estimates of the first q singular triplets (U, S, V) of A - M. More `niter` sharpens them."""
    matrix = A if M is None else A - M.expand_as(A)
    is_wide = matrix.size(-2) < matrix.size(-1)
    tall = matrix.mH if is_wide else matrix
    probes = _C.randn(tall.size(-1), 6 if q is None else q, dtype=A.dtype, device=A.device)
    basis = _C.linalg_qr(tall @ probes)[0]
    for _ in range(2 if niter is None else niter):
        basis = _C.linalg_qr(tall @ _C.linalg_qr(tall.mH @ basis)[0])[0]
    U, S, Vh = _C.linalg_svd(basis.mH @ tall, full_matrices=False)
    return (Vh.mH, S, basis @ U) if is_wide else (basis @ U, S, Vh.mH)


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
    centred = A - A.mean(-2, keepdim=True) if center else A
    return svd_lowrank(centred, min(6, rank) if q is None else q, niter)
